//! Rewrites the clauses of a `SELECT` once its `FROM` is planned: expands wildcards, resolves
//! positions, and renames repeated output columns.

use std::collections::HashMap;
use std::ops::ControlFlow;

use datafusion::common::{Column, Result, plan_err};
use datafusion::sql::sqlparser::ast::*;

use super::from::Scope;
use super::names::{self, Named};
use super::{cast_names, order_by};
use crate::ast::{ident, normalized, take, value_of};
use crate::walk::visit_expressions_mut;

pub(super) fn rewrite(query: &mut Query, scope: &mut Scope) -> Result<()> {
    let SetExpr::Select(select) = &mut *query.body else { return Ok(()) };
    let mut items = Vec::new();
    for item in std::mem::take(&mut select.projection) {
        match item {
            SelectItem::Wildcard(options) => {
                items.extend(expand(scope.star.iter().collect(), options)?)
            }
            SelectItem::QualifiedWildcard(
                SelectItemQualifiedWildcardKind::ObjectName(table),
                options,
            ) => {
                items.extend(expand(columns_of(&table, scope)?, options)?);
            }
            other => items.push(other),
        }
    }
    select.projection = items;
    names::rename(&mut **select, scope);
    names::rename(&mut query.order_by, scope);

    let values: Vec<Expr> = select.projection.iter().filter_map(value_of).cloned().collect();
    for key in grouping_keys(select) {
        if let Some(position) = position(key) {
            let Some(value) = position.checked_sub(1).and_then(|index| values.get(index)) else {
                return plan_err!(
                    "position {position} is not in the select list, which has {} columns",
                    values.len()
                );
            };
            *key = value.clone();
        }
    }
    if let Some(OrderBy { kind: OrderByKind::Expressions(keys), .. }) = &mut query.order_by {
        keys.iter_mut().for_each(|key| prefer_selected(&mut key.expr, &select.projection, scope));
    }
    number_repeats(&mut select.projection, scope);
    if let Some(OrderBy { kind: OrderByKind::Expressions(keys), .. }) = &mut query.order_by {
        order_by::resolve(select, keys, scope);
    }
    if cast_names::clash(select, &query.order_by, Some(scope)) {
        cast_names::show(select, &mut query.order_by);
    }
    Ok(())
}

/// Returns the keys of `DISTINCT ON`, `ROLLUP`, `CUBE` and `GROUPING SETS`. A number there is a
/// position in the select list, but DataFusion would read it as a constant.
pub(super) fn grouping_keys(select: &mut Select) -> Vec<&mut Expr> {
    let mut keys: Vec<&mut Expr> = Vec::new();
    if let Some(Distinct::On(on)) = &mut select.distinct {
        keys.extend(on);
    }
    if let GroupByExpr::Expressions(groups, _) = &mut select.group_by {
        for group in groups {
            if let Expr::Rollup(sets) | Expr::Cube(sets) | Expr::GroupingSets(sets) = group {
                keys.extend(sets.iter_mut().flatten());
            }
        }
    }
    keys
}

pub(super) fn position(key: &Expr) -> Option<usize> {
    let Expr::Value(ValueWithSpan { value: Value::Number(digits, _), .. }) = key else {
        return None;
    };
    digits.parse().ok()
}

fn parts_of(name: &ObjectName) -> Vec<Ident> {
    name.0.iter().filter_map(ObjectNamePart::as_ident).cloned().collect()
}

fn columns_of<'a>(table: &ObjectName, scope: &'a Scope) -> Result<Vec<&'a Named>> {
    let columns: Vec<&Named> =
        scope.columns.iter().filter(|named| named.is_of(&parts_of(table))).collect();
    if columns.is_empty() { plan_err!("{table}.* names no table in FROM") } else { Ok(columns) }
}

fn expand(mut columns: Vec<&Named>, options: WildcardAdditionalOptions) -> Result<Vec<SelectItem>> {
    let excluded = match &options.opt_exclude {
        Some(ExcludeSelectItem::Single(name)) => vec![parts_of(name)],
        Some(ExcludeSelectItem::Multiple(names)) => names.iter().map(parts_of).collect(),
        None => Vec::new(),
    };
    let excepted = options
        .opt_except
        .into_iter()
        .flat_map(|except| std::iter::once(except.first_element).chain(except.additional_elements));
    for path in excluded.into_iter().chain(excepted.map(|name| vec![name])) {
        let Some((name, table)) = path.split_last() else { continue };
        let count = columns.len();
        columns.retain(|named| {
            named.name != normalized(name) || !(table.is_empty() || named.is_of(table))
        });
        if columns.len() == count {
            return plan_err!("* has no column {name} to leave out");
        }
    }
    if columns.is_empty() {
        return plan_err!("* stands for no column here");
    }
    let mut items: Vec<SelectItem> =
        columns.iter().map(|named| SelectItem::UnnamedExpr(named.to_syntax())).collect();
    for replacement in options.opt_replace.into_iter().flat_map(|replace| replace.items) {
        let Some(index) =
            columns.iter().position(|named| named.name == normalized(&replacement.column_name))
        else {
            return plan_err!("* has no column {} to replace", replacement.column_name);
        };
        items[index] =
            SelectItem::ExprWithAlias { expr: replacement.expr, alias: replacement.column_name };
    }
    Ok(items)
}

/// Returns the column that an identifier refers to.
fn resolve<'a>(expr: &Expr, scope: &'a Scope) -> Option<&'a Named> {
    let (name, table) = match expr {
        Expr::Identifier(name) => (name, &[][..]),
        Expr::CompoundIdentifier(path) => path.split_last()?,
        _ => return None,
    };
    let is_of = |named: &Named| table.is_empty() || Named::from(named.column.clone()).is_of(table);
    scope
        .star
        .iter()
        .chain(&scope.columns)
        .find(|named| named.column.name == normalized(name) && is_of(named))
}

/// Makes a bare name in `ORDER BY` refer to the selected column of that name, even if the column
/// currently has a hidden name.
fn prefer_selected(key: &mut Expr, items: &[SelectItem], scope: &Scope) {
    let Expr::Identifier(name) = key else { return };
    let named: Vec<&SelectItem> = items
        .iter()
        .filter(|item| output_name(item, Some(scope)).name == normalized(name))
        .collect();
    if let [SelectItem::UnnamedExpr(selected)] = named[..]
        && resolve(selected, scope).is_some_and(|column| column.name != column.column.name)
    {
        *key = selected.clone();
    }
}

/// Returns a name for `item`, such that two items get the same name if DataFusion would give them
/// the same name. DataFusion omits casts from names. Without a `scope`, additional items may share
/// a name.
pub(super) fn output_name(item: &SelectItem, scope: Option<&Scope>) -> Column {
    let mut expr = match item {
        SelectItem::ExprWithAlias { alias, .. } => {
            return Column::new_unqualified(normalized(alias));
        }
        SelectItem::UnnamedExpr(expr) => expr.clone(),
        other => return Column::new_unqualified(other.to_string()),
    };
    let _ = visit_expressions_mut(&mut expr, |part| {
        match part {
            Expr::Cast { expr: inner, .. }
            | Expr::Nested(inner)
            | Expr::UnaryOp { op: UnaryOperator::Plus, expr: inner } => *part = take(inner),
            Expr::TypedString(literal) => *part = Expr::Value(literal.value.clone()),
            Expr::Value(ValueWithSpan { value: Value::Number(digits, _), .. })
                if let Ok(number) = digits.parse::<f64>() =>
            {
                *digits =
                    format!("{number}{}", if digits.contains(['.', 'e', 'E']) { "." } else { "" });
            }
            Expr::Function(function) => {
                function.name =
                    ObjectName::from(vec![Ident::new(function.name.to_string().to_lowercase())])
            }
            Expr::Identifier(_) | Expr::CompoundIdentifier(_)
                if let Some(named) = scope.and_then(|scope| resolve(part, scope)) =>
            {
                *part = named.to_syntax()
            }
            Expr::Identifier(name) => *name = ident(&normalized(name)),
            Expr::CompoundIdentifier(path) if scope.is_none() => {
                *part = Expr::Identifier(ident(&path.last().map(normalized).unwrap_or_default()))
            }
            _ => {}
        }
        ControlFlow::<()>::Continue(())
    });
    match (&expr, scope.and_then(|scope| resolve(&expr, scope))) {
        (_, Some(named)) => Column::new(named.column.relation.clone(), &named.name),
        (Expr::Identifier(name), None) => Column::new_unqualified(&name.value),
        // The planner names every subquery after its column alone.
        (Expr::Subquery(_) | Expr::Exists { .. }, None) => Column::new_unqualified("subquery"),
        _ => Column::new_unqualified(expr.to_string().replace('"', "")),
    }
}

/// Renames the second `x` of a select list to `x:1`, as DataFusion does in a subquery. `a.x` and
/// `b.x` count as different names.
fn number_repeats(items: &mut [SelectItem], scope: &Scope) {
    let mut earlier: HashMap<String, Vec<Column>> = HashMap::new();
    for item in items {
        let name = output_name(item, Some(scope));
        let same_name = earlier.entry(name.name.clone()).or_default();
        let clashes = |other: &Column| {
            other.relation == name.relation || other.relation.is_none() || name.relation.is_none()
        };
        if same_name.iter().any(clashes)
            && let Some(expr) = value_of(item).cloned()
        {
            *item = SelectItem::ExprWithAlias {
                expr,
                alias: ident(&format!("{}:{}", name.name, same_name.len())),
            };
        }
        same_name.push(name);
    }
}
