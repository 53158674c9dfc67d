//! Names the columns of a query as PostgreSQL does: `count` for `count(*)`, and `?column?` for `1 + 1`.

use datafusion::sql::planner::IdentNormalizer;
use datafusion::sql::sqlparser::ast::{
    Distinct, Expr, Ident, OrderByKind, Select, SelectItem, SetExpr, Statement,
};
use fragmenta_postgres::HIDDEN_SUFFIX;

/// Gives an alias to each computed column of the result that has none. A hidden suffix keeps the alias apart from every
/// other name in the query.
pub(crate) fn add_aliases(statement: &mut Statement) -> fragmenta::Result<()> {
    let Statement::Query(query) = statement else { return Ok(()) };
    let keys = match query.order_by.as_ref().map(|order| &order.kind) {
        Some(OrderByKind::Expressions(keys)) => &keys[..],
        _ => &[],
    };
    // After `DISTINCT` or a set operation, `ORDER BY` finds a computed column by its original name, so that must stay.
    let is_sorted_by_name = !matches!(&*query.body, SetExpr::Select(select) if !matches!(select.distinct, Some(Distinct::Distinct)));
    let has_computed_key =
        keys.iter().any(|key| !matches!(key.expr, Expr::Value(_)) && is_computed(&key.expr));
    let Some(select) =
        first_select(&mut query.body).filter(|_| !(is_sorted_by_name && has_computed_key))
    else {
        return Ok(());
    };
    for (position, item) in select.projection.iter_mut().enumerate() {
        if let SelectItem::UnnamedExpr(expr) = item
            && is_computed(expr)
            && let name = name_of(expr)
            // `unnest` may expand to several columns, which cannot share an alias.
            && name != "unnest"
        {
            let alias = Ident::with_quote('"', format!("{name}{HIDDEN_SUFFIX}{position}"));
            *item = SelectItem::ExprWithAlias { expr: expr.clone(), alias };
        }
    }
    Ok(())
}

fn first_select(body: &mut SetExpr) -> Option<&mut Select> {
    match body {
        SetExpr::Select(select) => Some(select),
        SetExpr::SetOperation { left, .. } => first_select(left),
        SetExpr::Query(inner) if inner.order_by.is_none() => first_select(&mut inner.body),
        _ => None,
    }
}

fn is_computed(expr: &Expr) -> bool {
    match expr {
        Expr::Nested(inner) => is_computed(inner),
        _ => !matches!(expr, Expr::Identifier(_) | Expr::CompoundIdentifier(_)),
    }
}

fn name_of(expr: &Expr) -> String {
    let normalized = |name: &Ident| IdentNormalizer::default().normalize(name.clone());
    let name = match expr {
        Expr::Identifier(name) => Some(normalized(name)),
        Expr::CompoundIdentifier(parts) => parts.last().map(normalized),
        Expr::Function(call) => call.name.0.last().and_then(|part| part.as_ident()).map(normalized),
        Expr::Cast { expr, .. } | Expr::Nested(expr) => Some(name_of(expr)),
        Expr::CompoundFieldAccess { root, .. } => Some(name_of(root)),
        Expr::Subquery(query) => {
            match query.body.as_select().and_then(|select| select.projection.first()) {
                Some(SelectItem::UnnamedExpr(expr)) => Some(name_of(expr)),
                Some(SelectItem::ExprWithAlias { alias, .. }) => Some(normalized(alias)),
                _ => None,
            }
        }
        Expr::Case { .. } => Some("case".to_owned()),
        Expr::Exists { .. } => Some("exists".to_owned()),
        Expr::Extract { .. } => Some("extract".to_owned()),
        Expr::Array(_) => Some("array".to_owned()),
        _ => None,
    };
    name.unwrap_or_else(|| "?column?".to_owned())
}
