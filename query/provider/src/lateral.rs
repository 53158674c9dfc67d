//! Plans `LATERAL vector_search(…)`, which searches for a vector from each row of the preceding tables.

use std::collections::HashSet;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{Result, not_impl_err};
use datafusion::execution::context::QueryPlanner;
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::{Expr, LogicalPlan, UserDefinedLogicalNode};
use datafusion::optimizer::AnalyzerRule;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_planner::{DefaultPhysicalPlanner, ExtensionPlanner, PhysicalPlanner};
use fragmenta_semantics::LateralCall;

use crate::table::{LateralSearchExec, SearchProvider, source_of};

/// Removes the columns of a lateral search that the query never names. DataFusion prunes only a node's inputs.
#[derive(Debug)]
pub(crate) struct PruneLateralColumns;

impl AnalyzerRule for PruneLateralColumns {
    fn name(&self) -> &str {
        "prune_lateral_columns"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        let stop_at_call = |node: &LogicalPlan| {
            Ok(LateralCall::of(node)
                .map_or(TreeNodeRecursion::Continue, |_| TreeNodeRecursion::Stop))
        };
        if plan.apply_with_subqueries(stop_at_call)? != TreeNodeRecursion::Stop {
            return Ok(plan);
        }
        let mut named: HashSet<String> =
            plan.schema().fields().iter().map(|field| field.name().clone()).collect();
        let mut note = |expr: &Expr| {
            if let Expr::Column(column) | Expr::OuterReferenceColumn(_, column) = expr {
                named.insert(column.name.clone());
            }
            Ok(TreeNodeRecursion::Continue)
        };
        plan.apply_with_subqueries(|node| node.apply_expressions(|expr| expr.apply(&mut note)))?;
        let prune = |node: LogicalPlan| {
            let Some(mut call) = LateralCall::of(&node).cloned() else {
                return node.recompute_schema().map(Transformed::yes);
            };
            let columns = call.table.schema().clone();
            call.columns.retain(|position| named.contains(columns.field(*position).name()));
            call.into_plan().map(Transformed::yes)
        };
        plan.transform_up_with_subqueries(prune).data()
    }
}

/// DataFusion's physical planner, which also plans lateral searches.
#[derive(Debug)]
pub(crate) struct Planner;

#[async_trait]
impl QueryPlanner for Planner {
    async fn create_physical_plan(
        &self,
        plan: &LogicalPlan,
        session: &dyn Session,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let planner = DefaultPhysicalPlanner::with_extension_planners(vec![Arc::new(Self)]);
        planner.create_physical_plan(plan, session).await
    }
}

#[async_trait]
impl ExtensionPlanner for Planner {
    async fn plan_extension(
        &self,
        planner: &dyn PhysicalPlanner,
        node: &dyn UserDefinedLogicalNode,
        _: &[&LogicalPlan],
        inputs: &[Arc<dyn ExecutionPlan>],
        session: &dyn Session,
        context: &PhysicalPlanningContext,
    ) -> Result<Option<Arc<dyn ExecutionPlan>>> {
        let Some(call) = node.as_any().downcast_ref::<LateralCall>() else { return Ok(None) };
        // Only aliases lie above the scan, so its columns have the same positions.
        let mut table = &call.table;
        while let [input] = table.inputs()[..] {
            table = input;
        }
        let LogicalPlan::TableScan(scan) = table else { return Ok(None) };
        let Some(search) = source_of::<SearchProvider>(scan) else {
            return not_impl_err!("a LATERAL call of {}", scan.table_name);
        };
        let vector =
            planner.create_physical_expr(&call.argument, call.input.schema(), session, context)?;
        let search = search.projected(Some(&call.columns))?;
        let schema = node.schema().inner().clone();
        Ok(Some(Arc::new(LateralSearchExec::new(
            inputs[0].clone(),
            vector,
            search,
            call.is_outer,
            schema,
        ))))
    }
}
