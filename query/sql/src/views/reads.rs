//! Finds the table columns that a view's query names. Those columns cannot be dropped while the view exists.

use std::collections::HashSet;

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, TableReference};
use datafusion::logical_expr::{Expr, LogicalPlan};
use fragmenta::{ObjectId, Result, Snapshot};
use fragmenta_provider::{Provider, SearchProvider, from_datafusion, snapshot_of, source_of};

use crate::syntax::has_word;

/// A query that contains one of these words may name a column without leaving a trace in its plan. Its text is then
/// searched for column names too.
const UNTRACED: [&str; 7] = [
    "except",
    "exclude",
    "replace",
    "table_changes",
    "full_text_search",
    "vector_search",
    "hybrid_search",
];

pub(super) struct Reads {
    /// The columns that the plan names, each with the id of its table.
    columns: HashSet<(ObjectId, String)>,
    /// The query in lower case, if it has one of [`UNTRACED`].
    text: Option<String>,
}

impl Reads {
    /// Collects the columns that `query` names, from its unoptimized `plan`.
    pub(super) fn of(plan: &LogicalPlan, query: &str) -> Result<Self> {
        let mut columns = HashSet::new();
        let mut all_tables = Vec::new();
        let mut outer = Vec::new();
        let visited = plan.apply_with_subqueries(|node| {
            let tables: Vec<_> = node.inputs().into_iter().flat_map(tables_in).collect();
            let passes_on = is_generated(node) && !query.contains('$');
            node.apply_expressions(|expr| {
                if passes_on && expr.try_as_col().is_some() {
                    return Ok(TreeNodeRecursion::Continue);
                }
                expr.apply(|part| {
                    match part {
                        Expr::Column(column) => columns.extend(origins(column, &tables)),
                        Expr::OuterReferenceColumn(_, column) => outer.push(column.clone()),
                        _ => {}
                    }
                    Ok(TreeNodeRecursion::Continue)
                })
            })?;
            all_tables.extend(tables);
            Ok(TreeNodeRecursion::Continue)
        });
        visited.map_err(from_datafusion)?;
        columns.extend(outer.iter().flat_map(|column| origins(column, &all_tables)));
        let text = Some(query.to_lowercase())
            .filter(|text| UNTRACED.iter().any(|word| has_word(text, word)));
        Ok(Self { columns, text })
    }

    pub(super) fn has(&self, table: &Snapshot, name: &str) -> bool {
        let is_in = |text: &String| {
            // The change feed has every column.
            has_word(text, &name.to_lowercase()) || has_word(text, "table_changes")
        };
        self.columns.contains(&(table.table().object_id(), name.to_owned()))
            || self.text.as_ref().is_some_and(is_in)
    }
}

/// Returns the tables whose columns pass through `plan` without being named, each with the qualifier that it has in
/// `plan`.
fn tables_in(plan: &LogicalPlan) -> Vec<(TableReference, ObjectId)> {
    match plan {
        LogicalPlan::TableScan(scan) => {
            let is_live = source_of::<SearchProvider>(scan).is_some()
                || source_of::<Provider>(scan).is_some_and(|table| table.latest().is_some());
            let table = snapshot_of(scan).filter(|_| is_live);
            Vec::from_iter(table.map(|table| (scan.table_name.clone(), table.table().object_id())))
        }
        LogicalPlan::SubqueryAlias(named) => {
            tables_in(&named.input).into_iter().map(|(_, id)| (named.alias.clone(), id)).collect()
        }
        LogicalPlan::Projection(_) | LogicalPlan::Aggregate(_) if !is_generated(plan) => Vec::new(),
        other => other.inputs().into_iter().flat_map(tables_in).collect(),
    }
}

/// Whether `plan` is a projection generated for `USING` or `UNNEST`. Such a projection passes on every column and adds
/// one with a generated name, so it does not count as naming them.
fn is_generated(plan: &LogicalPlan) -> bool {
    let LogicalPlan::Projection(projection) = plan else { return false };
    let named =
        if let LogicalPlan::Unnest(_) = *projection.input { &*projection.input } else { plan };
    named.schema().columns().iter().any(|column| column.flat_name().contains('$'))
}

/// Returns the columns of `tables` that `column` may refer to.
fn origins(column: &Column, tables: &[(TableReference, ObjectId)]) -> Vec<(ObjectId, String)> {
    let named = tables.iter().filter(|(name, _)| {
        column.relation.as_ref().is_none_or(|qualifier| qualifier.resolved_eq(name))
    });
    named.map(|(_, id)| (*id, column.name.clone())).collect()
}
