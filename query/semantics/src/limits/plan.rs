//! Measures a logical plan after its views have been inlined. Each traversal stops as soon as it
//! exceeds its limit.

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{Result, plan_err};
use datafusion::logical_expr::LogicalPlan;

use super::{MAX_SUBQUERY_LEVELS, past_limit, too_many_subquery_levels};

/// The maximum number of table scans in a plan, which bounds the time to optimize it.
const MAX_TABLE_READS: usize = 4_000;
/// The maximum number of operators in a plan, for the same reason.
const MAX_OPERATORS: usize = 40_000;

/// A plan with at most this many operators and expression nodes is optimized in milliseconds.
const SMALL_PLAN_NODES: usize = 200;

/// Fails if `plan` has too many operators, table scans or levels of subqueries. Call this before
/// the analyzer runs.
pub fn check_plan(plan: &LogicalPlan) -> Result<()> {
    walk(plan, 0, &mut 0, &mut 0)
}

fn walk(plan: &LogicalPlan, level: usize, operators: &mut usize, reads: &mut usize) -> Result<()> {
    if level > MAX_SUBQUERY_LEVELS {
        return plan_err!("{}", too_many_subquery_levels());
    }
    plan.apply(|node| {
        *operators += 1;
        *reads += usize::from(matches!(node, LogicalPlan::TableScan(_)));
        for (count, limit, what) in
            [(*reads, MAX_TABLE_READS, "reads of tables"), (*operators, MAX_OPERATORS, "operators")]
        {
            if count > limit {
                return plan_err!(
                    "{}, with each view counted at each use",
                    past_limit(limit, what)
                );
            }
        }
        node.apply_subqueries(|subquery| {
            walk(subquery, level + 1, operators, reads).map(|()| TreeNodeRecursion::Continue)
        })
    })
    .map(drop)
}

/// Returns whether optimizing `plan` may take long enough that it should be cancellable.
pub fn is_large(plan: &LogicalPlan) -> bool {
    let mut nodes = 0;
    let mut count = || {
        nodes += 1;
        Ok(if nodes > SMALL_PLAN_NODES {
            TreeNodeRecursion::Stop
        } else {
            TreeNodeRecursion::Continue
        })
    };
    let _ = plan.apply_with_subqueries(|node| {
        count()?.visit_sibling(|| node.apply_expressions(|expr| expr.apply(|_| count())))
    });
    nodes > SMALL_PLAN_NODES
}
