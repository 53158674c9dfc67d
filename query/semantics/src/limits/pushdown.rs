//! Stops physical filter pushdown through a long chain of projections.
//!
//! The [fences](super::fence) exist only in the logical plan, so in the physical plan a filter
//! would double in size at each projection such as `a + a AS a`.

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::projection::{ProjectionExec, ProjectionExpr};

use super::fence::MAX_INLINED_NODES;

/// Returns whether pushing filters down `plan` could take too long. It can be left out, since the logical optimizer has
/// already pushed down the filters that a table can evaluate.
pub(crate) fn is_too_large_for_pushdown(plan: &dyn ExecutionPlan) -> bool {
    inlined_size(plan) > MAX_INLINED_NODES
}

/// Returns an upper bound on the expression nodes of any column of `plan`, with every projection
/// below it inlined.
fn inlined_size(plan: &dyn ExecutionPlan) -> usize {
    let below =
        plan.children().into_iter().map(|child| inlined_size(child.as_ref())).max().unwrap_or(1);
    let size = |column: &ProjectionExpr| {
        let mut nodes = 0usize;
        let _ = column.expr.apply(|part| {
            nodes = nodes.saturating_add(if part.downcast_ref::<Column>().is_some() {
                below
            } else {
                1
            });
            Ok(TreeNodeRecursion::Continue)
        });
        nodes
    };
    let columns = plan.downcast_ref::<ProjectionExec>().map_or(&[][..], ProjectionExec::expr);
    columns.iter().map(size).fold(below, usize::max)
}
