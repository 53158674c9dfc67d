//! Rewrites syntax that DataFusion lacks or misreads as equivalent syntax that it plans correctly.

use std::collections::HashSet;
use std::ops::ControlFlow;

use datafusion::arrow::compute::kernels::cast_utils::{
    string_to_datetime, string_to_timestamp_nanos,
};
use datafusion::sql::sqlparser::ast::*;

use super::{tuples, volatile};
use crate::ast::{call, chain, nested, number, take, take_body, value_of};
use crate::json::rewrite_arrow;
use crate::logical_time::LogicalTime;
use crate::numbers::literals::keep_exact;
use crate::patterns::LikeEscape;
use crate::quantified::AnyElement;

/// A chain of `AND`, `OR` or `UNION` that is longer than this is rebalanced, because planning time
/// is quadratic in a tree's depth.
const SHORT_CHAIN: usize = 64;
/// The maximum precision, in bits, for which `FLOAT(n)` is a 32-bit float.
const FLOAT_BITS: u64 = 24;

pub(super) struct Rewrite;

impl VisitorMut for Rewrite {
    type Break = ();

    fn pre_visit_statement(&mut self, statement: &mut Statement) -> ControlFlow<()> {
        match statement {
            Statement::Insert(insert) => insert.has_table_keyword = false,
            Statement::CreateTable(table) => {
                table.columns.iter_mut().for_each(|column| widen_floats(&mut column.data_type))
            }
            _ => {}
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<()> {
        balance_unions(&mut query.body);
        if let Some(OrderBy { kind: OrderByKind::Expressions(keys), .. }) = &mut query.order_by {
            keys.iter_mut().for_each(|key| unwrap_key(&mut key.expr));
        }
        if let Some(Fetch { quantity, .. }) = query.fetch.take() {
            let offset = match query.limit_clause.take() {
                Some(LimitClause::LimitOffset { offset, .. }) => offset,
                _ => None,
            };
            let limit = quantity.or(Some(number(1)));
            query.limit_clause =
                Some(LimitClause::LimitOffset { limit, offset, limit_by: Vec::new() });
        }
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, query: &mut Query) -> ControlFlow<()> {
        if let SetExpr::Values(values) = &mut *query.body {
            share_time_units(values);
        }
        sort_distinct_by_position(query);
        volatile::run_once(query);
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<()> {
        if select.flavor == SelectFlavor::FromFirstNoSelect {
            select.projection = vec![SelectItem::Wildcard(WildcardAdditionalOptions::default())];
        }
        select.flavor = SelectFlavor::Standard;
        if let Some(Distinct::On(keys)) = &mut select.distinct {
            keys.iter_mut().for_each(unwrap_key);
        }
        if let GroupByExpr::Expressions(keys, modifiers) = &mut select.group_by
            && let Some(modifier) = modifiers.pop()
        {
            let sets = keys.drain(..).map(|key| vec![key]).collect();
            keys.push(if modifier == GroupByWithModifier::Rollup {
                Expr::Rollup(sets)
            } else {
                Expr::Cube(sets)
            });
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
        if let Expr::BinaryOp { op: op @ (BinaryOperator::And | BinaryOperator::Or), .. } = expr {
            let op = op.clone();
            balance(expr, &op);
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
        rewrite_arrow(expr);
        match expr {
            Expr::Function(function) => rewrite_call(function),
            Expr::Like { pattern, escape_char, .. } | Expr::ILike { pattern, escape_char, .. } => {
                if let Some(escape) = escape_char.take() {
                    **pattern = call(LikeEscape::NAME, [take(pattern), *escape]);
                }
            }
            Expr::TypedString(TypedString { data_type, value, .. }) => {
                widen_floats(data_type);
                fit_time_literal(data_type, &value.value);
            }
            Expr::Cast { expr, data_type, .. } => {
                widen_floats(data_type);
                if let Expr::Value(literal) = &**expr {
                    fit_time_literal(data_type, &literal.value);
                }
            }
            Expr::AnyOp { .. } | Expr::AllOp { .. } => *expr = quantified(take(expr)),
            // DataFusion refuses a plus sign before text or NULL.
            Expr::UnaryOp { op: UnaryOperator::Plus, expr: operand } => {
                *expr = nested(take(operand))
            }
            _ => keep_exact(expr),
        }
        if let Some(split) = tuples::split(expr) {
            *expr = split;
        }
        ControlFlow::Continue(())
    }
}

/// Removes the parentheses around a key. DataFusion would read `(1)` as a constant, and not as a position.
fn unwrap_key(key: &mut Expr) {
    while let Expr::Nested(inner) = key {
        *key = take(inner);
    }
}

/// Replaces each computed sort key of a `SELECT DISTINCT` with the position of the same expression in the select list.
/// DataFusion would ask for the key's columns to be selected.
fn sort_distinct_by_position(query: &mut Query) {
    let (SetExpr::Select(select), Some(OrderBy { kind: OrderByKind::Expressions(keys), .. })) =
        (&*query.body, &mut query.order_by)
    else {
        return;
    };
    if select.distinct != Some(Distinct::Distinct) {
        return;
    }
    for key in keys.iter_mut().filter(|key| {
        !matches!(
            key.expr,
            Expr::Value(_) | Expr::Identifier(_) | Expr::CompoundIdentifier(_) | Expr::Nested(_)
        )
    }) {
        // After a `*`, the positions are not known yet.
        let mut selected = select.projection.iter().map_while(value_of);
        if let Some(index) = selected.position(|expr| *expr == key.expr) {
            key.expr = number(index + 1);
        }
    }
}

fn rewrite_call(function: &mut Function) {
    if function.name.to_string().eq_ignore_ascii_case("array") {
        function.name = ObjectName::from(vec![Ident::new("make_array")]);
    }
    if let FunctionArguments::List(list) = &mut function.args
        && list.args.is_empty()
        && function.name.to_string().eq_ignore_ascii_case(LogicalTime::NAME)
    {
        list.args.push(FunctionArg::Unnamed(FunctionArgExpr::Expr(call("now", []))));
    }
    // A number in an aggregate's `ORDER BY` is a constant, so drop it. DataFusion would read it as
    // a column position.
    if let FunctionArguments::List(list) = &mut function.args {
        list.clauses.retain_mut(|clause| match clause {
            FunctionArgumentClause::OrderBy(keys) => {
                keys.retain(|key| !matches!(key.expr, Expr::Value(_)));
                !keys.is_empty()
            }
            _ => true,
        });
    }
}

/// Rewrites `ANY` and `ALL` over a list so that they follow SQL's rules for NULL.
fn quantified(expr: Expr) -> Expr {
    use BinaryOperator::{Eq, NotEq};
    match expr {
        Expr::AnyOp { left, compare_op: Eq, right, .. } if matches!(&*right, Expr::Array(list) if !list.elem.is_empty()) => {
            in_list(left, *right, false)
        }
        Expr::AllOp { left, compare_op: NotEq, right } if matches!(&*right, Expr::Array(list) if !list.elem.is_empty()) => {
            in_list(left, *right, true)
        }
        Expr::AnyOp { ref left, ref right, .. } if !matches!(**right, Expr::Subquery(_)) => {
            let (value, list) = ((**left).clone(), (**right).clone());
            call(AnyElement::NAME, [expr, value, list])
        }
        other => other,
    }
}

fn in_list(expr: Box<Expr>, list: Expr, negated: bool) -> Expr {
    let list = if let Expr::Array(array) = list { array.elem } else { vec![list] };
    nested(Expr::InList { expr, list, negated })
}

/// Sets microsecond precision on a timestamp literal that is outside the range of nanoseconds.
fn fit_time_literal(data_type: &mut DataType, literal: &Value) {
    if let (DataType::Timestamp(precision @ None, _), Value::SingleQuotedString(text)) =
        (data_type, literal)
        && string_to_timestamp_nanos(text).is_err()
        && string_to_datetime(&chrono::Utc, text).is_ok()
    {
        *precision = Some(6);
    }
}

/// A column of `VALUES` takes the finest unit among its cells, which may not hold a microsecond
/// literal. So if a column has such a literal, this sets microsecond precision on the other
/// literals that need no more.
fn share_time_units(values: &mut Values) {
    let has_microseconds = |cell: &Expr| {
        matches!(
            cell,
            Expr::TypedString(TypedString { data_type: DataType::Timestamp(Some(6), _), .. })
        )
    };
    let cells = values.rows.iter().flat_map(|row| row.content.iter().enumerate());
    let columns: HashSet<usize> =
        cells.filter(|(_, cell)| has_microseconds(cell)).map(|(column, _)| column).collect();
    for (column, cell) in values.rows.iter_mut().flat_map(|row| row.content.iter_mut().enumerate())
    {
        if let Expr::TypedString(TypedString {
            data_type: DataType::Timestamp(precision @ None, _),
            value,
            ..
        }) = cell
            && let Value::SingleQuotedString(text) = &value.value
            && columns.contains(&column)
            && string_to_timestamp_nanos(text).is_ok_and(|nanoseconds| nanoseconds % 1_000 == 0)
        {
            *precision = Some(6);
        }
    }
}

/// Makes `FLOAT(53)` a `DOUBLE`, as the standard does. DataFusion ignores the precision.
fn widen_floats(data_type: &mut DataType) {
    match data_type {
        DataType::Float(ExactNumberInfo::Precision(bits)) if *bits > FLOAT_BITS => {
            *data_type = DataType::DoublePrecision
        }
        DataType::Array(
            ArrayElemTypeDef::AngleBracket(item) | ArrayElemTypeDef::SquareBracket(item, _),
        ) => widen_floats(item),
        DataType::Struct(fields, _) => {
            fields.iter_mut().for_each(|field| widen_floats(&mut field.field_type))
        }
        DataType::Map(key, value, _) => {
            [key, value].into_iter().for_each(|part| widen_floats(part))
        }
        _ => {}
    }
}

/// Regroups a long chain of `op`, which is associative, and keeps its operands in order.
fn balance(whole: &mut Expr, op: &BinaryOperator) {
    let links = std::iter::successors(Some(&*whole), |link| match link {
        Expr::BinaryOp { left, op: operator, .. } if operator == op => Some(left),
        _ => None,
    });
    if links.count() <= SHORT_CHAIN {
        return;
    }
    let (mut rest, mut operands) = (take(whole), Vec::new());
    loop {
        match rest {
            Expr::BinaryOp { left, op: operator, right } if operator == *op => {
                operands.push(*right);
                rest = *left;
            }
            first => break operands.push(first),
        }
    }
    operands.reverse();
    let list = (*op == BinaryOperator::Or).then(|| tuples::from_alternatives(&operands));
    *whole = list.flatten().unwrap_or_else(|| chain(operands, op));
}

/// Regroups a long chain of one kind of `UNION`, and keeps its queries in order.
fn balance_unions(whole: &mut SetExpr) {
    fn join(mut parts: Vec<SetExpr>, set_quantifier: SetQuantifier) -> SetExpr {
        if parts.len() == 1 {
            return parts.remove(0);
        }
        let later = parts.split_off(parts.len() / 2);
        let [left, right] = [parts, later].map(|half| Box::new(join(half, set_quantifier)));
        SetExpr::SetOperation { left, op: SetOperator::Union, set_quantifier, right }
    }
    let SetExpr::SetOperation { set_quantifier: kind, .. } = *whole else { return };
    let links = std::iter::successors(Some(&*whole), |link| match link {
        SetExpr::SetOperation { left, op: SetOperator::Union, set_quantifier, .. }
            if *set_quantifier == kind =>
        {
            Some(left)
        }
        _ => None,
    });
    let count = links.count();
    if count <= SHORT_CHAIN {
        return;
    }
    let (mut rest, mut parts) = (take_body(whole), Vec::new());
    loop {
        match rest {
            SetExpr::SetOperation { left, right, .. } if parts.len() + 1 < count => {
                parts.push(*right);
                rest = *left;
            }
            first => break parts.push(first),
        }
    }
    parts.reverse();
    *whole = join(parts, kind);
}
