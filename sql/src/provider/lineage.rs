//! Where a plan's columns come from.

use datafusion::catalog::default_table_source::source_as_provider;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::{Expr, LogicalPlan, TableScan};
use fragmenta::Snapshot;

use super::{Provider, SearchProvider};

/// An expression over the output of a projection or an alias, as one over its input. `None` for any other plan.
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
    Some(expr.clone().transform_up(source).ok()?.data.unalias_nested().data)
}

/// The version that a scan reads, if it is of one of our tables, or of a search in one.
pub(crate) fn snapshot_of(scan: &TableScan) -> Option<Snapshot> {
    let provider = source_as_provider(&scan.source).ok()?;
    let table = provider.downcast_ref::<Provider>().map(|table| &table.snapshot);
    table
        .or_else(|| provider.downcast_ref::<SearchProvider>().map(|search| &search.snapshot))
        .cloned()
}
