//! Corrections to DataFusion's optimizer rules.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::aggregates::AggregateExec;

use crate::limits::{is_too_large_for_pushdown, would_cross_a_fence};
use crate::subquery::shielded;

type Rule = Arc<dyn OptimizerRule + Send + Sync>;

/// Applies a rule, which is its second argument, to one node of a plan.
type Apply = fn(LogicalPlan, &dyn Fn(LogicalPlan) -> Rewritten) -> Rewritten;
type Rewritten = Result<Transformed<LogicalPlan>>;

/// Returns `rule` with its correction, if it has one.
pub(crate) fn amended(rule: Rule) -> Rule {
    let apply: Apply = match rule.name() {
        "push_down_leaf_projections" => |plan, rule| {
            if would_cross_a_fence(&plan)? { Ok(Transformed::no(plan)) } else { rule(plan) }
        },
        "push_down_filter" => {
            |plan, rule| if must_stay_above(&plan) { Ok(Transformed::no(plan)) } else { rule(plan) }
        }
        "decorrelate_predicate_subquery" => |plan, rule| shielded(plan, rule),
        // This rule does not go on below a join that it has rewritten. By the optimizer's next pass, it may no longer
        // recognize the lateral joins there.
        "decorrelate_lateral_join" => {
            |plan, rule| Ok(Transformed { tnr: TreeNodeRecursion::Continue, ..rule(plan)? })
        }
        _ => return rule,
    };
    Arc::new(Amended { rule, apply })
}

/// Returns whether `plan` is a filter that would change the answer if it were moved below its input.
///
/// DataFusion moves every condition that reads no column, such as one on a scalar subquery or on `random()`. But an
/// aggregate without keys has a row even for no input, and a volatile condition must be tested once for each group.
fn must_stay_above(plan: &LogicalPlan) -> bool {
    let (mut input, mut is_volatile) = (plan, false);
    while let LogicalPlan::Filter(filter) = input {
        (input, is_volatile) = (&filter.input, is_volatile || filter.predicate.is_volatile());
    }
    match input {
        LogicalPlan::Aggregate(aggregate) => {
            is_volatile || matches!(aggregate.group_expr.first(), None | Some(Expr::GroupingSet(_)))
        }
        LogicalPlan::Window(_) | LogicalPlan::Distinct(_) => is_volatile,
        _ => false,
    }
}

#[derive(Debug)]
struct Amended {
    rule: Rule,
    apply: Apply,
}

impl OptimizerRule for Amended {
    fn name(&self) -> &str {
        self.rule.name()
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        self.rule.apply_order()
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        config: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        (self.apply)(plan, &|plan| self.rule.rewrite(plan, config))
    }
}

type PhysicalRule = Arc<dyn PhysicalOptimizerRule + Send + Sync>;
type Skips = fn(&Arc<dyn ExecutionPlan>) -> Result<bool>;

/// Like [`amended`], for a rule of physical plans.
pub(crate) fn amended_physical(rule: PhysicalRule) -> PhysicalRule {
    let skips: Skips = match rule.name() {
        name if name.starts_with("FilterPushdown") => {
            |plan| Ok(is_too_large_for_pushdown(plan.as_ref()))
        }
        // This rule would look past an aggregate with `FILTER`, and give it the answer of one further down.
        "aggregate_statistics" => has_filtered_aggregate,
        _ => return rule,
    };
    Arc::new(Skipping { rule, skips })
}

fn has_filtered_aggregate(plan: &Arc<dyn ExecutionPlan>) -> Result<bool> {
    let is_filtered = |node: &AggregateExec| node.filter_expr().iter().any(Option::is_some);
    plan.exists(|node| Ok(node.downcast_ref().is_some_and(is_filtered)))
}

/// A rule that leaves a plan as it is if `skips` is true for that plan.
#[derive(Debug)]
struct Skipping {
    rule: PhysicalRule,
    skips: Skips,
}

impl PhysicalOptimizerRule for Skipping {
    fn name(&self) -> &str {
        self.rule.name()
    }

    fn schema_check(&self) -> bool {
        self.rule.schema_check()
    }

    fn optimize(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        options: &ConfigOptions,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        match (self.skips)(&plan)? {
            true => Ok(plan),
            false => self.rule.optimize(plan, options),
        }
    }
}
