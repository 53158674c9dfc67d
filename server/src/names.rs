//! Names the columns of a query as PostgreSQL does: `count` for `count(*)`, and `?column?` for `1 + 1`.

use datafusion::sql::sqlparser::ast::{
    Distinct, Expr, Ident, OrderByKind, Select, SelectItem, SetExpr, Statement,
};
use fragmenta_postgres::HIDDEN_SUFFIX;
use fragmenta_semantics::syntax::normalized;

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
    let names = Vec::from_iter(select.projection.iter().filter_map(name_of_item));
    // As in `ORDER BY count`, a key may be the name of one output column.
    let is_key = |name: &String| {
        keys.iter()
            .any(|key| matches!(key.expr, Expr::Identifier(_)) && name_of(&key.expr) == *name)
            && names.iter().filter(|other| *other == name).count() == 1
    };
    for (position, item) in select.projection.iter_mut().enumerate() {
        if let SelectItem::UnnamedExpr(expr) = item
            && is_computed(expr)
            && let name = name_of(expr)
            // `unnest` may expand to several columns, which cannot share an alias.
            && name != "unnest"
        {
            let alias =
                if is_key(&name) { name } else { format!("{name}{HIDDEN_SUFFIX}{position}") };
            let alias = Ident::with_quote('"', alias);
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

fn name_of_item(item: &SelectItem) -> Option<String> {
    match item {
        SelectItem::UnnamedExpr(expr) => Some(name_of(expr)),
        SelectItem::ExprWithAlias { alias, .. } => Some(normalized(alias)),
        _ => None,
    }
}

fn name_of(expr: &Expr) -> String {
    let name = match expr {
        Expr::Identifier(name) => Some(normalized(name)),
        Expr::CompoundIdentifier(parts) => parts.last().map(normalized),
        Expr::Function(call) => call.name.0.last().and_then(|part| part.as_ident()).map(normalized),
        Expr::Cast { expr, .. } | Expr::Nested(expr) => Some(name_of(expr)),
        Expr::CompoundFieldAccess { root, .. } => Some(name_of(root)),
        Expr::Subquery(query) => query
            .body
            .as_select()
            .and_then(|select| select.projection.first())
            .and_then(name_of_item),
        Expr::Case { .. } => Some("case".to_owned()),
        Expr::Exists { .. } => Some("exists".to_owned()),
        Expr::Extract { .. } => Some("extract".to_owned()),
        Expr::Array(_) => Some("array".to_owned()),
        _ => None,
    };
    name.unwrap_or_else(|| "?column?".to_owned())
}
