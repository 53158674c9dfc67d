//! Resolves the names in `ORDER BY` as PostgreSQL does.
//!
//! A key that is just a name refers to an output column. A name inside an expression refers to a column of `FROM`, but
//! DataFusion would take an alias of that name. Such an alias therefore has a hidden name while the `SELECT` is planned.

use datafusion::sql::sqlparser::ast::*;

use super::from::Scope;
use crate::ast::{function_name, ident, is_aggregate, normalized, number};
use crate::walk::has_expression;

/// Appended to an alias to hide it.
const HIDDEN_SUFFIX: &str = "$alias$";

/// Returns whether [`resolve`] may change anything.
pub(super) fn needs_columns(select: &Select, order_by: &Option<OrderBy>) -> bool {
    let Some(OrderBy { kind: OrderByKind::Expressions(keys), .. }) = order_by else { return false };
    keys.iter().any(|key| position_of_call(&key.expr, select).is_some())
        || select.projection.iter().any(|item| shadows_a_column(item, select, keys, |_| true))
}

/// Rewrites `select`, whose wildcards must be expanded, and its sort `keys`.
pub(super) fn resolve(select: &mut Select, keys: &mut [OrderByExpr], scope: &mut Scope) {
    let columns_named = |name: &str| scope.star.iter().filter(|column| column.name == name).count();
    for key in keys.iter_mut() {
        if let Some((name, position)) = position_of_call(&key.expr, select)
            && columns_named(&name) == 0
        {
            key.expr = number(position);
        }
    }
    let shadows = |item| shadows_a_column(item, select, keys, |name| columns_named(name) == 1);
    let are_hidden = Vec::from_iter(select.projection.iter().map(shadows));
    for (item, is_hidden) in select.projection.iter_mut().zip(are_hidden) {
        let (SelectItem::ExprWithAlias { alias, .. }, true) = (item, is_hidden) else { continue };
        let name = normalized(alias);
        *alias = ident(&format!("{name}{HIDDEN_SUFFIX}"));
        let distinct_on = match &mut select.distinct {
            Some(Distinct::On(on)) => &mut on[..],
            _ => &mut [],
        };
        for key in keys.iter_mut().map(|key| &mut key.expr).chain(distinct_on) {
            if matches!(key, Expr::Identifier(written) if normalized(written) == name) {
                *key = Expr::Identifier(alias.clone());
            }
        }
        scope.hidden.push((alias.value.clone(), name));
    }
}

/// PostgreSQL names the column of `count(*)` after its function. If `key` is such a name, of exactly one column, returns
/// the name and the column's position.
fn position_of_call(key: &Expr, select: &Select) -> Option<(String, usize)> {
    let Expr::Identifier(name) = key else { return None };
    let name = normalized(name);
    let mut named = (1..).zip(&select.projection).filter(|(_, item)| match item {
        SelectItem::UnnamedExpr(Expr::Function(call)) => function_name(call) == name,
        SelectItem::ExprWithAlias { alias, .. } => normalized(alias) == name,
        _ => false,
    });
    match (named.next(), named.next()) {
        (Some((position, SelectItem::UnnamedExpr(_))), None) => Some((name, position)),
        _ => None,
    }
}

/// Returns whether `item` has an alias, and one of the sort `keys` reads a column of `FROM` that has the same name.
///
/// Where a key cannot read that column, as after `GROUP BY` of other columns, the name goes on meaning the alias.
fn shadows_a_column(
    item: &SelectItem,
    select: &Select,
    keys: &[OrderByExpr],
    is_column: impl Fn(&str) -> bool,
) -> bool {
    let SelectItem::ExprWithAlias { expr: value, alias } = item else { return false };
    let name = normalized(alias);
    let has_the_name = |expr: &Expr| match expr {
        Expr::Identifier(column) => normalized(column) == name,
        Expr::CompoundIdentifier(path) => path.last().is_some_and(|last| normalized(last) == name),
        _ => false,
    };
    let survives_grouping = match &select.group_by {
        GroupByExpr::Expressions(groups, _) => groups.is_empty() || groups.iter().any(has_the_name),
        GroupByExpr::All(_) => false,
    };
    let calls_aggregate =
        |expr: &Expr| matches!(expr, Expr::Function(call) if is_aggregate(&function_name(call)));
    let reads_column = |key: &Expr| {
        has_expression(key, |part| match part {
            Expr::CompoundIdentifier(_) => has_the_name(part) && part != value,
            _ => {
                has_the_name(part)
                    && !has_the_name(value)
                    && is_column(&name)
                    && (survives_grouping || has_expression(key, calls_aggregate))
            }
        })
    };
    select.distinct != Some(Distinct::Distinct)
        && keys
            .iter()
            .any(|key| !matches!(key.expr, Expr::Identifier(_)) && reads_column(&key.expr))
}
