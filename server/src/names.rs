//! Names the columns of a query as PostgreSQL does: `count` for `count(*)`, and `?column?` for `1 + 1`.

use datafusion::sql::sqlparser::ast::{Expr, Ident, SelectItem, SetExpr, Statement};

/// Ends the part of an alias that a client sees. What follows keeps the alias apart from every other name in the query.
const MARK: char = '\0';

/// Gives an alias to each computed column of the result that has none.
pub(crate) fn add_aliases(statement: &mut Statement) -> fragmenta::Result<()> {
    let Statement::Query(query) = statement else { return Ok(()) };
    let mut body = &mut *query.body;
    let select = loop {
        body = match body {
            SetExpr::Select(select) => break select,
            SetExpr::SetOperation { left, .. } => left,
            SetExpr::Query(inner) => &mut inner.body,
            _ => return Ok(()),
        }
    };
    for (position, item) in select.projection.iter_mut().enumerate() {
        if let SelectItem::UnnamedExpr(expr) = item
            && let Some(name) = computed_name(expr)
        {
            let alias = Ident::with_quote('"', format!("{name}{MARK}{position}"));
            *item = SelectItem::ExprWithAlias { expr: expr.clone(), alias };
        }
    }
    Ok(())
}

/// Returns `None` if the query's own name for `expr` is good, or if `expr` may stand for several columns.
fn computed_name(expr: &Expr) -> Option<String> {
    match expr {
        Expr::Function(call) => Some(call.name.0.last()?.as_ident()?.value.to_lowercase())
            .filter(|name| name != "unnest"),
        Expr::Cast { expr, .. } | Expr::Nested(expr) => computed_name(expr),
        Expr::Case { .. } => Some("case".to_owned()),
        Expr::Exists { .. } => Some("exists".to_owned()),
        Expr::Extract { .. } => Some("extract".to_owned()),
        Expr::Array(_) => Some("array".to_owned()),
        Expr::Identifier(_)
        | Expr::CompoundIdentifier(_)
        | Expr::CompoundFieldAccess { .. }
        | Expr::Subquery(_) => None,
        _ => Some("?column?".to_owned()),
    }
}

/// Returns the name that a client sees.
pub(crate) fn shown(name: &str) -> &str {
    name.split(MARK).next().unwrap_or(name)
}
