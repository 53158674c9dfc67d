//! Lists the columns of a plan node, and rewrites its expressions without renaming those columns.

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{Expr, LogicalPlan};

/// Returns a reference to each column of `schema`.
pub(crate) fn columns_of(schema: &DFSchema) -> Vec<Expr> {
    schema.columns().into_iter().map(Expr::Column).collect()
}

/// Applies `rewrite` bottom-up to every expression of `node`. The second argument of `rewrite` is
/// the schema that the expression reads. The node's output columns keep their names.
pub(crate) fn map_expressions(
    node: LogicalPlan,
    rewrite: impl Fn(Expr, &DFSchema) -> Result<Expr>,
) -> Result<LogicalPlan> {
    let schema = match &node {
        LogicalPlan::TableScan(scan) if !scan.filters.is_empty() => {
            DFSchema::try_from_qualified_schema(scan.table_name.clone(), &scan.source.schema())?
        }
        other => merge_schema(&other.inputs()),
    };
    let names = NamePreserver::new(&node);
    let rewrite_named = |expr: Expr| {
        if let Expr::Literal(..) = expr {
            return Ok(Transformed::no(expr));
        }
        let name = names.save(&expr);
        let rewritten = expr.transform_up(|part| rewrite(part, &schema).map(Transformed::yes))?;
        Ok(rewritten.update_data(|expr| name.restore(expr)))
    };
    node.map_expressions(|expr| match expr {
        Expr::GroupingSet(_) => expr.map_children(rewrite_named),
        other => rewrite_named(other),
    })
    .data()
}
