//! Finds out what the select list of `RETURNING` reads.

use std::ops::ControlFlow;

use datafusion::arrow::datatypes::Schema;
use datafusion::sql::sqlparser::ast::{
    Expr, FunctionArguments, Ident, OutputClause, Query, SelectItem, Statement, VisitorMut,
};
use fragmenta::{Error, FRAGMENT_ID, ROW_ADDRESS, ROW_ID, Result};
use fragmenta_semantics::walk::walk_mut;

use crate::planning::identifiers;
use crate::syntax::{except, ident, normalized, select_items};

const MERGE_ACTION: &str = "merge_action";

/// The select list of `RETURNING`, as a list over one table that has `columns` and then a column for each of `extras`.
pub(super) struct Returned {
    pub(super) items: Vec<SelectItem>,
    /// The target's columns that the list may read.
    pub(super) columns: Vec<String>,
    /// The values that only the query of the change can supply: columns of its other tables, and `merge_action()`.
    pub(super) extras: Vec<Expr>,
}

/// Returns the name by which the select list reads an extra value.
pub(super) fn extra_name(number: usize) -> String {
    format!("$extra {number}")
}

/// Whether `expr` is PostgreSQL's `merge_action()`, or DuckDB's `merge_action`.
pub(super) fn is_merge_action(expr: &Expr) -> bool {
    match expr {
        Expr::Identifier(name) => name.quote_style.is_none() && normalized(name) == MERGE_ACTION,
        Expr::Function(call) => {
            matches!(&call.args, FunctionArguments::List(list) if list.args.is_empty())
                && call.over.is_none()
                && call.to_string().eq_ignore_ascii_case("merge_action()")
        }
        _ => false,
    }
}

impl Returned {
    /// Returns `None` if `statement` has no `RETURNING`. `target` qualifies the columns of its table, which are `schema`.
    pub(super) fn of(
        statement: &Statement,
        target: &Ident,
        schema: &Schema,
    ) -> Result<Option<Self>> {
        let (items, has_others) = match statement {
            Statement::Insert(insert) => (insert.returning.as_ref(), false),
            Statement::Update(update) => (update.returning.as_ref(), update.from.is_some()),
            Statement::Delete(delete) => (delete.returning.as_ref(), delete.using.is_some()),
            Statement::Merge(merge) => match &merge.output {
                Some(OutputClause::Returning { select_items, .. }) => (Some(select_items), true),
                _ => (None, true),
            },
            _ => (None, false),
        };
        let Some(mut items) = items.cloned() else { return Ok(None) };
        let is_merge = matches!(statement, Statement::Merge(_));
        let mut names = Names {
            target,
            schema,
            has_others,
            is_merge,
            depth: 0,
            reads_all: false,
            extras: Vec::new(),
        };
        for item in &mut items {
            names.rewrite(item)?;
        }
        let Names { reads_all, extras, .. } = names;
        for item in &mut items {
            if let SelectItem::Wildcard(options) | SelectItem::QualifiedWildcard(_, options) = item
            {
                except(options, (0..extras.len()).map(|number| ident(&extra_name(number))));
            }
        }
        let words = identifiers(&mut select_items(items.clone(), Vec::new(), None))?;
        let all = schema.fields().iter().map(|field| field.name().clone());
        let columns = all.filter(|name| reads_all || words.contains(name)).collect();
        Ok(Some(Self { items, columns, extras }))
    }
}

/// Replaces the references to other tables with references to extra columns.
struct Names<'a> {
    target: &'a Ident,
    schema: &'a Schema,
    has_others: bool,
    is_merge: bool,
    /// The number of enclosing subqueries, lambdas and field accesses. A name inside one need not be a column.
    depth: usize,
    reads_all: bool,
    extras: Vec<Expr>,
}

impl Names<'_> {
    fn rewrite(&mut self, item: &mut SelectItem) -> Result<()> {
        self.reads_all |=
            matches!(item, SelectItem::Wildcard(_)) || item.to_string().contains(".*");
        let name = match &*item {
            SelectItem::UnnamedExpr(Expr::Identifier(name)) => Some(name.clone()),
            SelectItem::UnnamedExpr(Expr::CompoundIdentifier(path)) => path.last().cloned(),
            SelectItem::UnnamedExpr(call) if is_merge_action(call) => Some(ident(MERGE_ACTION)),
            SelectItem::UnnamedExpr(other) => Some(ident(&other.to_string())),
            _ => None,
        };
        let before = self.extras.len();
        walk_mut(item, self).break_value().map_or(Ok(()), Err)?;
        if let (SelectItem::UnnamedExpr(expr), Some(alias)) = (&*item, name)
            && self.extras.len() > before
        {
            *item = SelectItem::ExprWithAlias { expr: expr.clone(), alias };
        }
        Ok(())
    }

    fn is_column(&self, name: &Ident) -> bool {
        self.schema.fields().find(&normalized(name)).is_some()
    }

    fn is_target(&self, name: &Ident) -> bool {
        normalized(name) == normalized(self.target)
    }
}

fn hides_names(expr: &Expr) -> bool {
    matches!(expr, Expr::Lambda(_) | Expr::CompoundFieldAccess { .. })
}

impl VisitorMut for Names<'_> {
    type Break = Error;

    fn pre_visit_query(&mut self, _: &mut Query) -> ControlFlow<Error> {
        self.depth += 1;
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<Error> {
        self.depth -= 1;
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        self.depth += usize::from(hides_names(expr));
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        self.depth -= usize::from(hides_names(expr));
        let root =
            if let Expr::CompoundFieldAccess { root, .. } = &*expr { &**root } else { &*expr };
        let path = match root {
            Expr::Identifier(name) => std::slice::from_ref(name),
            Expr::CompoundIdentifier(path) => &path[..],
            _ => &[],
        };
        // A table's name alone stands for its whole row.
        self.reads_all |= matches!(path, [name] if self.is_target(name));
        if self.depth > 0 {
            return ControlFlow::Continue(());
        }
        if let Some(name) = path.last().filter(|name| !self.is_column(name))
            && [ROW_ID, ROW_ADDRESS, FRAGMENT_ID].contains(&normalized(name).as_str())
        {
            return ControlFlow::Break(Error::unsupported(format!(
                "the hidden column {name} in RETURNING"
            )));
        }
        let is_extra = match path.first() {
            Some(first) => self.has_others && !self.is_target(first) && !self.is_column(first),
            None => self.is_merge && is_merge_action(expr),
        };
        if is_extra {
            let column = Expr::Identifier(ident(&extra_name(self.extras.len())));
            self.extras.push(std::mem::replace(expr, column));
        }
        ControlFlow::Continue(())
    }
}
