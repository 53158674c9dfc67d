//! Chooses the order of a query's joins, and the side of each that becomes the hash table.
//!
//! DataFusion joins tables in the order in which they are written, and knows nothing of how selective a filter is. This
//! step runs on the optimized plan, just before it becomes a physical one, and works from samples of the tables.

mod estimate;
mod order;

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{JoinType, Result};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, Join, LogicalPlan, Projection};
use datafusion::optimizer::OptimizerRule;
use datafusion::optimizer::optimize_projections::OptimizeProjections;

use self::estimate::Estimate;
use self::order::InnerJoins;
use crate::table::snapshot_of;

/// If no table has more rows than this, the joins take less time than planning them would.
const SMALL_TABLE_ROWS: u64 = 4096;

/// A plan of more operators than this is left as it is.
const MAX_OPERATORS: usize = 300;

/// Two threads share a hash table of up to this many rows, which one of them builds. With more threads the limit is
/// lower. Past it, both sides are partitioned by key, and each thread builds a table.
const SHARED_TABLE_ROWS: f64 = 4e6;

/// Returns whether `plan` joins tables that are large enough for [`plan_joins`] to pay off.
pub(crate) fn has_large_joins(plan: &LogicalPlan) -> Result<bool> {
    let (mut operators, mut has_join, mut has_large_table) = (0, false, false);
    plan.apply_with_subqueries(|node| {
        operators += 1;
        has_join |= matches!(node, LogicalPlan::Join(_));
        if let LogicalPlan::TableScan(scan) = node {
            has_large_table |=
                snapshot_of(scan).is_some_and(|table| table.estimated_rows() > SMALL_TABLE_ROWS);
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(has_join && has_large_table && operators <= MAX_OPERATORS)
}

/// Returns `plan` with its joins rearranged, and makes `state` keep that arrangement. If the size of a join's input is
/// unknown, it changes neither. It blocks.
pub(crate) fn plan_joins(state: &mut SessionState, plan: LogicalPlan) -> Result<LogicalPlan> {
    let mut planner = Planner { state, largest_build: 0.0, is_complete: true };
    let (planned, _) = planner.plan(plan.clone())?;
    let Planner { largest_build, is_complete: true, .. } = planner else { return Ok(plan) };
    let planned = OptimizeProjections::new().rewrite(planned, &*state)?.data;
    let ConfigOptions { optimizer, execution, .. } = state.config_mut().options_mut();
    optimizer.join_reordering = false;
    optimizer.repartition_joins &=
        largest_build * execution.target_partitions.saturating_sub(1) as f64 > SHARED_TABLE_ROWS;
    Ok(planned)
}

/// A plan, and what is known about its rows.
type Planned = (LogicalPlan, Option<Estimate>);

struct Planner<'a> {
    state: &'a SessionState,
    /// The most rows that any hash table is expected to hold.
    largest_build: f64,
    /// Whether every input of a join has an estimate.
    is_complete: bool,
}

impl Planner<'_> {
    fn plan(&mut self, node: LogicalPlan) -> Result<Planned> {
        if let Some(joins) = InnerJoins::starting_at(&node) {
            let inputs = joins.inputs().map(|input| self.input_of_join(input.clone()));
            let Some(inputs) = inputs.collect::<Result<Option<Vec<_>>>>()? else {
                return Ok((node, None));
            };
            let (joined, estimate) = joins.ordered(inputs, &mut self.largest_build)?;
            return with_columns_of(&node, joined, &estimate);
        }
        if let LogicalPlan::Join(join) = &node {
            let left = self.input_of_join(LogicalPlan::clone(&join.left))?;
            let right = self.input_of_join(LogicalPlan::clone(&join.right))?;
            let Some((left, right)) = left.zip(right) else { return Ok((node, None)) };
            let (joined, estimate) = self.with_smaller_side_first(join, left, right)?;
            return with_columns_of(&node, joined, &estimate);
        }
        let node = node.map_subqueries(|query| Ok(Transformed::yes(self.plan(query)?.0)))?.data;
        let mut inputs = Vec::new();
        let node = node.map_children(|input| {
            let (input, estimate) = self.plan(input)?;
            inputs.push(estimate);
            Ok(Transformed::yes(input))
        })?;
        let inputs: Option<Vec<Estimate>> = inputs.into_iter().collect();
        let estimate = inputs.and_then(|inputs| Estimate::of(&node.data, &inputs, self.state));
        Ok((node.data, estimate))
    }

    fn input_of_join(&mut self, input: LogicalPlan) -> Result<Option<(LogicalPlan, Estimate)>> {
        let (input, estimate) = self.plan(input)?;
        self.is_complete &= estimate.is_some();
        Ok(estimate.map(|estimate| (input, estimate)))
    }

    /// Joins two inputs as `join` does. DataFusion builds the hash table from the left one.
    fn with_smaller_side_first(
        &mut self,
        join: &Join,
        mut left: (LogicalPlan, Estimate),
        mut right: (LogicalPlan, Estimate),
    ) -> Result<(LogicalPlan, Estimate)> {
        let (mut on, mut join_type) = (join.on.clone(), join.join_type);
        let can_swap = !join.null_aware && (!on.is_empty() || join_type == JoinType::Inner);
        if can_swap && join_type.supports_swap() && right.1.rows < left.1.rows {
            (left, right, join_type) = (right, left, join_type.swap());
            on.iter_mut().for_each(|(left, right)| std::mem::swap(left, right));
        }
        self.largest_build = self.largest_build.max(left.1.rows);
        let estimate = Estimate::of_join(&left.1, &right.1, &on, join_type, join.filter.is_some());
        let Join { filter, join_constraint, null_equality, null_aware, .. } = join.clone();
        let (left, right) = (Arc::new(left.0), Arc::new(right.0));
        let joined = match join.null_aware {
            true => Join { left, right, ..join.clone() },
            false => Join::try_new(
                left,
                right,
                on,
                filter,
                join_type,
                join_constraint,
                null_equality,
                null_aware,
            )?,
        };
        Ok((LogicalPlan::Join(joined), estimate))
    }
}

/// Gives `joined` the columns of `original`, in their order.
fn with_columns_of(
    original: &LogicalPlan,
    joined: LogicalPlan,
    estimate: &Estimate,
) -> Result<Planned> {
    let columns = original.schema().columns();
    if columns == joined.schema().columns() {
        return Ok((joined, Some(estimate.clone())));
    }
    let columns = columns.into_iter().map(Expr::Column).collect();
    let projected = Projection::try_new(columns, Arc::new(joined))?;
    Ok((LogicalPlan::Projection(projected), Some(estimate.clone())))
}
