//! Keeps filters from being pushed down a physical plan through a long chain of computed columns.
//!
//! The [fences](super::fence) are gone by then, so a filter would double at each projection such as `a + a AS a`.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::projection::{ProjectionExec, ProjectionExpr};

use super::fence::WRITTEN_OUT_PARTS;

/// Wraps one of DataFusion's rules that push filters down a physical plan, and skips it where it could take too long.
/// The logical rule has already moved the filters that a table takes.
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
        match written_out_size(plan.as_ref()) > WRITTEN_OUT_PARTS {
            true => Ok(plan),
            false => self.0.optimize(plan, options),
        }
    }
}

/// An upper bound on the parts that a column of `plan` has, with every projection below it written out.
fn written_out_size(plan: &dyn ExecutionPlan) -> usize {
    let below = plan
        .children()
        .into_iter()
        .map(|child| written_out_size(child.as_ref()))
        .max()
        .unwrap_or(1);
    let size = |column: &ProjectionExpr| {
        let mut parts = 0usize;
        let _ = column.expr.apply(|part| {
            parts = parts.saturating_add(if part.downcast_ref::<Column>().is_some() {
                below
            } else {
                1
            });
            Ok(TreeNodeRecursion::Continue)
        });
        parts
    };
    let columns = plan.downcast_ref::<ProjectionExec>().map_or(&[][..], ProjectionExec::expr);
    columns.iter().map(size).fold(below, usize::max)
}
