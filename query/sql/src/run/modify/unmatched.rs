//! The names in a `WHEN NOT MATCHED` clause, which has a row of the source and none of the target.

use std::ops::ControlFlow;

use datafusion::arrow::datatypes::Schema;
use datafusion::sql::sqlparser::ast::{Expr, Ident, Query, VisitMut, VisitorMut};
use fragmenta::{Error, Result};

use crate::syntax::normalized;

/// Makes each name in `clause` that the target has too mean the source's column.
pub(super) fn read_the_source(
    clause: &mut impl VisitMut,
    source: Option<Ident>,
    target: &Ident,
    schema: &Schema,
) -> Result<()> {
    clause
        .visit(&mut SourceOnly { source, target, schema, subqueries: 0 })
        .break_value()
        .map_or(Ok(()), Err)
}

struct SourceOnly<'a> {
    source: Option<Ident>,
    target: &'a Ident,
    schema: &'a Schema,
    /// The subqueries around the node, in which a name may mean one of their own columns.
    subqueries: usize,
}

impl VisitorMut for SourceOnly<'_> {
    type Break = Error;

    fn pre_visit_query(&mut self, _: &mut Query) -> ControlFlow<Error> {
        self.subqueries += 1;
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<Error> {
        self.subqueries -= 1;
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        let path = match expr {
            Expr::Identifier(name) if self.subqueries == 0 => std::slice::from_ref(name),
            Expr::CompoundIdentifier(path) if self.subqueries == 0 => &path[..],
            _ => return ControlFlow::Continue(()),
        };
        let is_in = |table: &Ident| path.len() > 1 && normalized(table) == normalized(&path[0]);
        if is_in(self.target) {
            return ControlFlow::Break(Error::invalid(format!(
                "WHEN NOT MATCHED has no row of the target, so it cannot read {expr}"
            )));
        }
        if let Some(source) = &self.source
            && !is_in(source)
            && self.schema.fields().find(&normalized(&path[0])).is_some()
        {
            *expr = Expr::CompoundIdentifier([std::slice::from_ref(source), path].concat());
        }
        ControlFlow::Continue(())
    }
}
