//! Measures a plan, in which views have been written out. Each walk stops at its limit.

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{Result, plan_err};
use datafusion::logical_expr::LogicalPlan;

use super::{SUBQUERY_LEVELS, past_limit, too_many_subquery_levels};

const TABLE_READS: usize = 4_000;
const OPERATORS: usize = 40_000;

/// A plan with no more operators and parts of expressions than this is optimized in milliseconds.
const SMALL_PLAN: usize = 200;

/// Fails if `plan` is past a limit. Call it before the analyzer.
pub fn check_plan(plan: &LogicalPlan) -> Result<()> {
    walk(plan, 0, &mut 0, &mut 0)
}

fn walk(plan: &LogicalPlan, level: usize, operators: &mut usize, reads: &mut usize) -> Result<()> {
    if level > SUBQUERY_LEVELS {
        return plan_err!("{}", too_many_subquery_levels());
    }
    plan.apply(|node| {
        *operators += 1;
        *reads += usize::from(matches!(node, LogicalPlan::TableScan(_)));
        for (count, limit, what) in
            [(*reads, TABLE_READS, "reads of tables"), (*operators, OPERATORS, "operators")]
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

/// Whether optimizing `plan` may take long enough for someone to cancel it.
pub fn is_large(plan: &LogicalPlan) -> bool {
    let mut parts = 0;
    let mut count = || {
        parts += 1;
        Ok(if parts > SMALL_PLAN { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
    };
    let _ = plan.apply_with_subqueries(|node| {
        count()?.visit_sibling(|| node.apply_expressions(|expr| expr.apply(|_| count())))
    });
    parts > SMALL_PLAN
}
