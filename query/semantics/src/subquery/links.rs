//! Keeps the groups of a correlated subquery whole when DataFusion rewrites the subquery as a join.
//!
//! A *link* is a condition that compares the subquery's rows with the outer row. DataFusion moves a link above an
//! aggregate or a `DISTINCT` by adding the link's columns to the group keys. That is right only if one outer row matches
//! one value of those columns. `CAST(u.time AS DATE) = t.day` matches many, and would give a group for each time.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, Result, not_impl_err};
use datafusion::logical_expr::utils::{conjunction, split_conjunction};
use datafusion::logical_expr::{
    BinaryExpr, Distinct, Expr, Filter, LogicalPlan, LogicalPlanBuilder, Operator, Projection,
};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

use crate::expressions::columns_of;

/// Computes the inner side of each equality as a column, which then becomes the group key. Refuses a lateral subquery
/// whose groups any other link would split. Runs just before the rules that rewrite subqueries as joins.
#[derive(Debug)]
pub(crate) struct KeepGroupsWhole;

impl OptimizerRule for KeepGroupsWhole {
    fn name(&self) -> &str {
        "keep_groups_whole"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::BottomUp)
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        _: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        match &plan {
            LogicalPlan::Aggregate(_) | LogicalPlan::Distinct(_)
                if has_link(&plan, |link| computed_equality(link).is_some()) =>
            {
                plan.transform_down(|node| match node {
                    LogicalPlan::Filter(filter) => with_key_columns(filter),
                    // The links of a nested lateral subquery refer to another outer row.
                    LogicalPlan::Subquery(_) => {
                        Ok(Transformed::new(node, false, TreeNodeRecursion::Jump))
                    }
                    other => Ok(Transformed::no(other)),
                })
            }
            LogicalPlan::Join(join)
                if let Some(subquery) = lateral_subquery(&join.right)
                    && subquery.exists(|node| Ok(has_split_groups(node)))? =>
            {
                not_impl_err!("DISTINCT or GROUP BY in a LATERAL subquery of this shape")
            }
            _ => Ok(Transformed::no(plan)),
        }
    }
}

/// If `condition` equates an expression over the subquery's rows with one over the outer row, returns both, in that order.
pub(super) fn equality(condition: &Expr) -> Option<(&Expr, &Expr)> {
    let Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) = condition else {
        return None;
    };
    let (inner, outer) = if left.contains_outer() { (right, left) } else { (left, right) };
    (outer.contains_outer() && !outer.any_column_refs() && !inner.contains_outer())
        .then_some((inner, outer))
}

/// Like [`equality`], if the inner side is computed from columns.
fn computed_equality(condition: &Expr) -> Option<(&Expr, &Expr)> {
    equality(condition).filter(|(inner, _)| inner.try_as_col().is_none() && inner.any_column_refs())
}

/// Returns whether `plan` groups rows, and a link below it is no equality and reads a column that is no group key.
pub(super) fn has_split_groups(plan: &LogicalPlan) -> bool {
    let has_groups = match plan {
        LogicalPlan::Aggregate(aggregate) => !aggregate.group_expr.is_empty(),
        other => matches!(other, LogicalPlan::Distinct(Distinct::All(_))),
    };
    has_groups
        && has_link(plan, |link| {
            equality(link).is_none()
                && link.column_refs().iter().any(|column| !plan.schema().has_column(column))
        })
}

/// Returns whether a filter in `plan` has a link that passes `test`.
fn has_link(plan: &LogicalPlan, test: impl Fn(&Expr) -> bool) -> bool {
    let passes = |condition: &Expr| condition.contains_outer() && test(condition);
    let has_one = |node: &LogicalPlan| {
        Ok(matches!(node, LogicalPlan::Filter(filter)
            if split_conjunction(&filter.predicate).into_iter().any(passes)))
    };
    plan.exists(has_one).unwrap_or(false)
}

fn lateral_subquery(plan: &LogicalPlan) -> Option<&LogicalPlan> {
    match plan {
        LogicalPlan::Subquery(lateral) => Some(&lateral.subquery),
        LogicalPlan::SubqueryAlias(alias) => lateral_subquery(&alias.input),
        _ => None,
    }
}

/// Rewrites `filter` so that the inner side of each of its equalities is a column.
fn with_key_columns(filter: Filter) -> Result<Transformed<LogicalPlan>> {
    let (mut keys, mut links, mut others) = (Vec::new(), Vec::new(), Vec::new());
    for condition in split_conjunction(&filter.predicate) {
        match computed_equality(condition) {
            Some((inner, outer)) => {
                let name = format!("$key {inner}");
                links.push(Expr::Column(Column::new_unqualified(&name)).eq(outer.clone()));
                let key = inner.clone().alias(name);
                if !keys.contains(&key) {
                    keys.push(key);
                }
            }
            None if condition.contains_outer() => links.push(condition.clone()),
            None => others.push(condition.clone()),
        }
    }
    let Some(links) = conjunction(links).filter(|_| !keys.is_empty()) else {
        return Ok(Transformed::no(LogicalPlan::Filter(filter)));
    };
    let columns = columns_of(filter.input.schema());
    // The other conditions come first, because they may guard a key that can fail.
    let rows = LogicalPlanBuilder::from(filter.input);
    let rows = conjunction(others).into_iter().try_fold(rows, LogicalPlanBuilder::filter)?;
    let keyed = Projection::try_new([columns.clone(), keys].concat(), Arc::new(rows.build()?))?;
    let linked = Filter::try_new(links, Arc::new(LogicalPlan::Projection(keyed)))?;
    let restored = Projection::try_new(columns, Arc::new(LogicalPlan::Filter(linked)))?;
    Ok(Transformed::yes(LogicalPlan::Projection(restored)))
}
