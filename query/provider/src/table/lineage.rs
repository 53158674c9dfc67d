//! Where a plan's columns come from.

use datafusion::catalog::TableProvider;
use datafusion::catalog::default_table_source::source_as_provider;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::{Expr, LogicalPlan, TableScan};
use fragmenta::Snapshot;

use super::{Provider, SearchProvider};

/// Through a chain of projections such as `a + a AS a`, an expression doubles at each step. It is followed up to this size.
const KEY_PARTS: usize = 2_000;

/// An expression over the output of a projection or an alias, as one over its input. `None` for any other plan,
/// and where the expression would be larger than any key of an index.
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
    let (expr, mut parts) = (expr.clone().transform_up(source).ok()?.data.unalias_nested().data, 0);
    let is_too_large = expr.exists(|_| {
        parts += 1;
        Ok(parts > KEY_PARTS)
    });
    (!is_too_large.ok()?).then_some(expr)
}

/// The version that a scan reads, if it is of one of our tables, or of a search in one.
pub fn snapshot_of(scan: &TableScan) -> Option<Snapshot> {
    source_of::<Provider>(scan)
        .map(|table| table.snapshot)
        .or_else(|| source_of::<SearchProvider>(scan).map(|search| search.snapshot))
}

/// What a scan reads, if that is a `T`.
pub fn source_of<T: TableProvider + Clone>(scan: &TableScan) -> Option<T> {
    source_as_provider(&scan.source).ok()?.downcast_ref::<T>().cloned()
}
