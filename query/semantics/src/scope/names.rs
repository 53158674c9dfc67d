//! Maps between the column names that a query uses and the hidden names that some columns have in
//! the plan.

use std::ops::ControlFlow;

use datafusion::common::{Column, Result, TableReference};
use datafusion::logical_expr::{Expr as PlanExpr, LogicalPlan, Projection};
use datafusion::sql::sqlparser::ast::*;

use super::from::Scope;
use crate::ast::{ident, normalized};
use crate::walk::walk_mut;

/// A column, with the table name and column name by which the query refers to it.
#[derive(Clone)]
pub(super) struct Named {
    pub(super) relation: Option<TableReference>,
    pub(super) name: String,
    /// The same column in the plan, where it may have a hidden name.
    pub(super) column: Column,
}

impl From<Column> for Named {
    fn from(column: Column) -> Self {
        Self { relation: column.relation.clone(), name: column.name.clone(), column }
    }
}

impl Named {
    pub(super) fn to_syntax(&self) -> Expr {
        to_syntax(&self.column)
    }

    /// Returns whether `qualifier`, such as `t` or `db.t`, names this column's table.
    pub(super) fn is_of(&self, qualifier: &[Ident]) -> bool {
        let actual = self.relation.iter().flat_map(TableReference::to_vec).rev();
        self.relation.is_some()
            && !qualifier.is_empty()
            && actual
                .zip(qualifier.iter().rev())
                .all(|(actual, written)| actual == normalized(written))
    }
}

pub(super) fn to_syntax(column: &Column) -> Expr {
    match &column.relation {
        Some(relation) => Expr::CompoundIdentifier(
            relation.to_vec().iter().chain([&column.name]).map(|part| ident(part)).collect(),
        ),
        None => Expr::Identifier(ident(&column.name)),
    }
}

/// Rewrites each `t.c` in `tree` to use the column's hidden name, if it has one.
pub(super) fn rename(tree: &mut impl VisitMut, scope: &Scope) {
    let hidden: Vec<&Named> =
        scope.columns.iter().filter(|named| named.name != named.column.name).collect();
    if !hidden.is_empty() {
        let _ = walk_mut(tree, &mut Renamer { hidden, shadows: Vec::new() });
    }
}

struct Renamer<'a> {
    hidden: Vec<&'a Named>,
    /// For each subquery that encloses the current node, the names of its tables, which shadow
    /// those of the scope.
    shadows: Vec<Vec<String>>,
}

impl Renamer<'_> {
    fn rename(&self, mut path: Vec<&mut Ident>) {
        let parts: Vec<Ident> = path.iter().map(|part| (**part).clone()).collect();
        for index in 1..parts.len() {
            if self.shadows.iter().flatten().any(|table| *table == normalized(&parts[index - 1])) {
                return;
            }
            if let Some(named) = self.hidden.iter().find(|named| {
                named.name == normalized(&parts[index]) && named.is_of(&parts[..index])
            }) {
                *path[index] = ident(&named.column.name);
                return;
            }
        }
    }
}

fn table_names(from: &[TableWithJoins]) -> Vec<String> {
    let factors = from.iter().flat_map(|from| {
        std::iter::once(&from.relation).chain(from.joins.iter().map(|join| &join.relation))
    });
    let names = |factor: &TableFactor| match factor {
        TableFactor::Table { alias: Some(alias), .. }
        | TableFactor::Derived { alias: Some(alias), .. }
        | TableFactor::Function { alias: Some(alias), .. }
        | TableFactor::UNNEST { alias: Some(alias), .. }
        | TableFactor::NestedJoin { alias: Some(alias), .. } => vec![normalized(&alias.name)],
        TableFactor::Table { name, .. } => {
            name.0.last().and_then(ObjectNamePart::as_ident).map(normalized).into_iter().collect()
        }
        TableFactor::NestedJoin { table_with_joins, .. } => {
            table_names(std::slice::from_ref(table_with_joins))
        }
        _ => Vec::new(),
    };
    factors.flat_map(names).collect()
}

impl VisitorMut for Renamer<'_> {
    type Break = ();

    /// The syntax tree puts `ORDER BY` outside its `SELECT`, but it sees the same tables.
    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<()> {
        self.shadows.push(
            query.body.as_select().map(|select| table_names(&select.from)).unwrap_or_default(),
        );
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<()> {
        self.shadows.pop();
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<()> {
        self.shadows.push(table_names(&select.from));
        ControlFlow::Continue(())
    }

    fn post_visit_select(&mut self, _: &mut Select) -> ControlFlow<()> {
        self.shadows.pop();
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
        match expr {
            Expr::CompoundIdentifier(path) => self.rename(path.iter_mut().collect()),
            Expr::CompoundFieldAccess { root, access_chain } => {
                let Expr::Identifier(first) = &mut **root else { return ControlFlow::Continue(()) };
                let rest = access_chain.iter_mut().map_while(|access| match access {
                    AccessExpr::Dot(Expr::Identifier(part)) => Some(part),
                    _ => None,
                });
                self.rename(std::iter::once(first).chain(rest).collect());
            }
            _ => {}
        }
        ControlFlow::Continue(())
    }
}

/// Replaces the hidden names in the output column names of `plan` with the original names.
pub(super) fn restore(plan: LogicalPlan, scope: &Scope) -> Result<LogicalPlan> {
    let shown = |name: &str| {
        scope
            .hidden
            .iter()
            .rev()
            .fold(name.to_owned(), |name, (hidden, shown)| name.replace(hidden, shown))
    };
    let columns = plan.schema().columns();
    if columns.iter().all(|column| shown(&column.name) == column.name) {
        return Ok(plan);
    }
    let restored = |column: Column| match shown(&column.name) {
        name if name == column.name => PlanExpr::Column(column),
        name => PlanExpr::Column(column.clone()).alias_qualified(column.relation, name),
    };
    Projection::try_new(columns.into_iter().map(restored).collect(), plan.into())
        .map(LogicalPlan::Projection)
}
