//! Resolves the names in a `WHEN NOT MATCHED` clause, which has a source row but no target row.

use std::ops::ControlFlow;

use datafusion::arrow::datatypes::Schema;
use datafusion::sql::sqlparser::ast::{Expr, Ident, Query, VisitMut, VisitorMut};
use fragmenta::{Error, Result};
use fragmenta_semantics::walk::walk_mut;

use crate::syntax::{is_default, normalized};

/// Qualifies with `source` each name in `clause` that is also a column of the target. Fails if the clause reads the
/// target explicitly.
pub(super) fn qualify_with_source(
    clause: &mut impl VisitMut,
    source: Option<Ident>,
    target: &Ident,
    schema: &Schema,
) -> Result<()> {
    walk_mut(clause, &mut SourceOnly { source, target, schema, subqueries: 0 })
        .break_value()
        .map_or(Ok(()), Err)
}

struct SourceOnly<'a> {
    source: Option<Ident>,
    target: &'a Ident,
    schema: &'a Schema,
    /// The number of subqueries that enclose the current node. Names in a subquery are left alone, because they may
    /// refer to its own tables.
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
            _ if is_default(expr) => return ControlFlow::Continue(()),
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
