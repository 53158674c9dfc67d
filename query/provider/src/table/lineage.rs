//! Traces a plan's columns and scans back to their sources.

use datafusion::catalog::TableProvider;
use datafusion::catalog::default_table_source::source_as_provider;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::{Expr, LogicalPlan, TableScan};
use fragmenta::Snapshot;

use super::{Provider, SearchProvider};

/// The maximum number of nodes in a traced expression. An expression doubles at each projection
/// such as `a + a AS a`.
const MAX_TRACED_NODES: usize = 2_000;

/// Rewrites an expression over the output of a projection or alias as an expression over its input.
/// Returns `None` for any other plan, or if the result would be larger than any index key.
pub(crate) fn below(expr: &Expr, plan: &LogicalPlan) -> Option<Expr> {
    let sources: Vec<Expr> = match plan {
        LogicalPlan::Projection(projection) => projection.expr.clone(),
        LogicalPlan::SubqueryAlias(alias) => {
            alias.input.schema().columns().into_iter().map(Expr::Column).collect()
        }
        _ => return None,
    };
    let source = |expr: Expr| match &expr {
        Expr::Column(column) => {
            Ok(Transformed::yes(sources[plan.schema().index_of_column(column)?].clone()))
        }
        _ => Ok(Transformed::no(expr)),
    };
    let expr = expr.clone().transform_up(source).ok()?.data.unalias_nested().data;
    let mut nodes = 0;
    let is_too_large = expr.exists(|_| {
        nodes += 1;
        Ok(nodes > MAX_TRACED_NODES)
    });
    (!is_too_large.ok()?).then_some(expr)
}

/// Returns the table version that `scan` reads, if it scans or searches one of our tables.
pub fn snapshot_of(scan: &TableScan) -> Option<Snapshot> {
    source_of::<Provider>(scan)
        .map(|table| table.snapshot)
        .or_else(|| source_of::<SearchProvider>(scan).map(|search| search.snapshot))
}

/// Returns the table provider of `scan`, if it is a `T`.
pub fn source_of<T: TableProvider + Clone>(scan: &TableScan) -> Option<T> {
    source_as_provider(&scan.source).ok()?.downcast_ref::<T>().cloned()
}
