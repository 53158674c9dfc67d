//! Stops physical filter pushdown through a long chain of projections.
//!
//! The [fences](super::fence) exist only in the logical plan, so in the physical plan a filter
//! would double in size at each projection such as `a + a AS a`.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::projection::{ProjectionExec, ProjectionExpr};

use super::fence::MAX_INLINED_NODES;

/// Wraps a physical filter pushdown rule, and skips it for a plan in which it could take too long.
/// The logical optimizer has already pushed down the filters that a table can evaluate.
#[derive(Debug)]
pub(crate) struct BoundedPushdown(pub(crate) Arc<dyn PhysicalOptimizerRule + Send + Sync>);

impl PhysicalOptimizerRule for BoundedPushdown {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn schema_check(&self) -> bool {
        self.0.schema_check()
    }

    fn optimize(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        options: &ConfigOptions,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        match inlined_size(plan.as_ref()) > MAX_INLINED_NODES {
            true => Ok(plan),
            false => self.0.optimize(plan, options),
        }
    }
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
