//! Supports `t.*` as a function argument, as in `count(DISTINCT t.*)`. Its value is the row of `t`
//! as a struct, or NULL where an outer join found no match.

use std::ops::ControlFlow;

use datafusion::common::{Column, Result};
use datafusion::functions::core::expr_fn::named_struct;
use datafusion::logical_expr::{Expr as PlanExpr, lit};
use datafusion::sql::sqlparser::ast::*;

use super::from::Scope;
use crate::ast::{ident, normalized};
use crate::walk::{visit_expressions, walk_mut};

/// The name of the extra column that holds a table's whole row.
const ROW: &str = "*";

/// Returns whether the select list, `HAVING`, `QUALIFY` or `ORDER BY` has a `t.*` argument.
pub(super) fn are_in(select: &Select, order_by: &Option<OrderBy>) -> bool {
    let is_row = |argument: &FunctionArg| {
        matches!(argument, FunctionArg::Unnamed(FunctionArgExpr::QualifiedWildcard(_)))
    };
    let look = |expr: &Expr| match expr {
        Expr::Function(Function { args: FunctionArguments::List(list), .. })
            if list.args.iter().any(is_row) =>
        {
            ControlFlow::Break(())
        }
        _ => ControlFlow::Continue(()),
    };
    [
        visit_expressions(&select.projection, look),
        visit_expressions(&select.having, look),
        visit_expressions(&select.qualify, look),
        visit_expressions(order_by, look),
    ]
    .iter()
    .any(ControlFlow::is_break)
}

/// Replaces each `t.*` argument with the [`ROW`] column of `t`, and returns the names of those
/// tables.
pub(super) fn replace(select: &mut Select, order_by: &mut Option<OrderBy>) -> Vec<String> {
    let mut replacer = Replacer { tables: Vec::new(), depth: 0 };
    let _ = walk_mut(select, &mut replacer);
    let _ = walk_mut(order_by, &mut replacer);
    replacer.tables
}

struct Replacer {
    tables: Vec<String>,
    /// The number of subqueries that enclose the current node. They are skipped, because each has
    /// its own scope.
    depth: usize,
}

impl VisitorMut for Replacer {
    type Break = ();

    fn pre_visit_query(&mut self, _: &mut Query) -> ControlFlow<()> {
        self.depth += 1;
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<()> {
        self.depth -= 1;
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
        if let (0, Expr::Function(Function { args: FunctionArguments::List(list), .. })) =
            (self.depth, expr)
        {
            for argument in &mut list.args {
                if let FunctionArg::Unnamed(FunctionArgExpr::QualifiedWildcard(table)) = argument {
                    let mut path: Vec<Ident> =
                        table.0.iter().filter_map(ObjectNamePart::as_ident).cloned().collect();
                    self.tables.extend(path.last().map(normalized));
                    path.push(ident(ROW));
                    *argument =
                        FunctionArg::Unnamed(FunctionArgExpr::Expr(Expr::CompoundIdentifier(path)));
                }
            }
        }
        ControlFlow::Continue(())
    }
}

/// Adds the [`ROW`] column to `table`, if its name is among `tables`.
pub(super) fn add(mut table: Scope, tables: &[String]) -> Result<Scope> {
    let relation = table.star.first().and_then(|named| named.relation.clone());
    if relation.as_ref().is_some_and(|relation| tables.iter().any(|name| name == relation.table()))
    {
        let fields = table
            .star
            .iter()
            .flat_map(|named| [lit(&named.name), PlanExpr::Column(named.column.clone())]);
        table.add(named_struct(fields.collect()), &Column::new(relation, ROW))?;
    }
    Ok(table)
}
