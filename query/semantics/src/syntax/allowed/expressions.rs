//! Checks expressions, function calls and types.

use std::collections::HashSet;
use std::sync::LazyLock;

use datafusion::execution::SessionStateDefaults;
use datafusion::sql::sqlparser::ast::*;

use super::{ALLOWED, Verdict, queries, refuse, refuse_any};
use crate::ast::{function_name, is_aggregate};

/// The functions that obey `IGNORE NULLS`.
const SKIP_NULLS: [&str; 6] =
    ["first_value", "last_value", "nth_value", "lag", "lead", "array_agg"];

/// The names of the functions that exist only over a window.
static WINDOW_FUNCTIONS: LazyLock<HashSet<String>> = LazyLock::new(|| {
    SessionStateDefaults::default_window_functions()
        .iter()
        .map(|function| function.name().to_owned())
        .collect()
});

pub(super) fn expression(expr: &Expr) -> Verdict {
    use Expr::*;
    match expr {
        Identifier(_)
        | CompoundIdentifier(_)
        | Nested(_)
        | Subquery(_)
        | Tuple(_)
        | IsFalse(_)
        | IsNotFalse(_)
        | IsTrue(_)
        | IsNotTrue(_)
        | IsNull(_)
        | IsNotNull(_)
        | IsUnknown(_)
        | IsNotUnknown(_)
        | IsDistinctFrom(_, _)
        | IsNotDistinctFrom(_, _)
        | GroupingSets(_)
        | Cube(_)
        | Rollup(_)
        | Dictionary(_)
        | CompoundFieldAccess { root: _, access_chain: _ }
        | JsonAccess { value: _, path: _ }
        | InList { expr: _, list: _, negated: _ }
        | InSubquery { expr: _, subquery: _, negated: _ }
        | Between { expr: _, negated: _, low: _, high: _ }
        | BinaryOp { left: _, op: _, right: _ }
        | UnaryOp { op: _, expr: _ }
        | Like { negated: _, any: false, expr: _, pattern: _, escape_char: _ }
        | ILike { negated: _, any: false, expr: _, pattern: _, escape_char: _ }
        | SimilarTo { negated: _, expr: _, pattern: _, escape_char: None }
        | AnyOp { left: _, compare_op: _, right: _, is_some: _ }
        | AllOp { left: _, compare_op: _, right: _ }
        | AtTimeZone { timestamp: _, time_zone: _ }
        | Extract { field: _, syntax: _, expr: _ }
        | Ceil { expr: _, field: CeilFloorKind::DateTimeField(DateTimeField::NoDateTime) }
        | Floor { expr: _, field: CeilFloorKind::DateTimeField(DateTimeField::NoDateTime) }
        | Position { expr: _, r#in: _ }
        | Substring { expr: _, substring_from: _, substring_for: _, special: _, shorthand: _ }
        | Overlay { expr: _, overlay_what: _, overlay_from: _, overlay_for: _ }
        | Case { case_token: _, end_token: _, operand: _, conditions: _, else_result: _ }
        | Exists { subquery: _, negated: _ }
        | Named { expr: _, name: _ }
        | Map(datafusion::sql::sqlparser::ast::Map { entries: _ })
        | Array(datafusion::sql::sqlparser::ast::Array { elem: _, named: _ })
        | Interval(datafusion::sql::sqlparser::ast::Interval {
            value: _,
            leading_field: _,
            leading_precision: None,
            last_field: None,
            fractional_seconds_precision: None,
        }) => ALLOWED,
        Trim { trim_where: _, trim_what: _, expr: _, trim_characters }
            if trim_characters.as_ref().is_none_or(|sets| sets.len() == 1) =>
        {
            ALLOWED
        }
        Struct { values: _, fields } if fields.is_empty() => ALLOWED,
        Cast { kind: _, expr: _, data_type: to, format: None }
        | TypedString(datafusion::sql::sqlparser::ast::TypedString {
            data_type: to,
            value: _,
            uses_odbc_syntax: _,
        }) => data_type(to),
        Value(ValueWithSpan { value, span: _ }) => literal(value),
        Function(function) => call(function),
        other => refuse(format_args!("the expression {other}")),
    }
}

fn literal(value: &Value) -> Verdict {
    match value {
        Value::Number(digits, _) if digits.parse::<f64>().is_ok_and(f64::is_infinite) => {
            refuse(format_args!("the number {digits}, which is an overflow for every type,"))
        }
        // DataFusion itself rejects the kinds of literal that it does not know.
        _ => ALLOWED,
    }
}

/// Rejects the type options that DataFusion would ignore. It rejects unknown types itself.
pub(super) fn data_type(written: &DataType) -> Verdict {
    match written {
        DataType::Float(
            ExactNumberInfo::PrecisionAndScale(_, _) | ExactNumberInfo::Precision(54..),
        ) => refuse(format_args!("the type {written}")),
        DataType::Array(
            ArrayElemTypeDef::AngleBracket(item) | ArrayElemTypeDef::SquareBracket(item, _),
        ) => data_type(item),
        DataType::Map(key, value, _) => {
            [key, value].into_iter().try_for_each(|part| data_type(part))
        }
        DataType::Struct(fields, _) => {
            fields.iter().try_for_each(|StructField { field_name: _, field_type, options }| {
                refuse_any("a struct's field", [(options.is_some(), "OPTIONS")])?;
                data_type(field_type)
            })
        }
        _ => ALLOWED,
    }
}

fn call(function: &Function) -> Verdict {
    let Function {
        name,
        uses_odbc_syntax: _,
        parameters,
        args,
        within_group,
        filter,
        null_treatment,
        over,
    } = function;
    let mut is_distinct = false;
    let mut is_ordered = !within_group.is_empty();
    let mut treats_nulls = null_treatment.is_some();
    let mut has_star = false;
    let place = format!("a call of {name}");
    match args {
        FunctionArguments::None => {}
        FunctionArguments::Subquery(_) => {
            return refuse(format_args!("a subquery without its own parentheses in {place}"));
        }
        FunctionArguments::List(FunctionArgumentList { duplicate_treatment, args, clauses }) => {
            is_distinct = *duplicate_treatment == Some(DuplicateTreatment::Distinct);
            for clause in clauses {
                match clause {
                    FunctionArgumentClause::OrderBy(_) => is_ordered = true,
                    FunctionArgumentClause::IgnoreOrRespectNulls(_) => treats_nulls = true,
                    other => return refuse(format_args!("{other} in {place}")),
                }
            }
            for argument in args {
                let (FunctionArg::Unnamed(value)
                | FunctionArg::Named { name: _, arg: value, operator: _ }
                | FunctionArg::ExprNamed { name: _, arg: value, operator: _ }) = argument;
                match value {
                    FunctionArgExpr::Expr(_) | FunctionArgExpr::QualifiedWildcard(_) => {}
                    FunctionArgExpr::Wildcard => has_star = true,
                    other => return refuse(format_args!("{other} in {place}")),
                }
            }
        }
    }
    match over {
        Some(WindowType::WindowSpec(spec)) => queries::window_spec(spec),
        Some(WindowType::NamedWindow(_)) | None => {}
    }
    let name = function_name(function);
    let is_window_function = WINDOW_FUNCTIONS.contains(&name);
    // With `OVER`, functions such as `first_value` are window functions, not aggregates.
    let is_aggregate = is_aggregate(&name) && !(is_window_function && over.is_some());
    refuse_any(
        &place,
        [
            (*parameters != FunctionArguments::None, "a second list of arguments"),
            (is_distinct && has_star, "DISTINCT *"),
            (is_distinct && !is_aggregate, "DISTINCT"),
            (
                is_distinct && over.is_some() && !matches!(&*name, "count" | "sum" | "min" | "max"),
                "DISTINCT over a window",
            ),
            (is_ordered && !is_aggregate, "ORDER BY"),
            (filter.is_some() && !is_aggregate, "FILTER"),
            (over.is_some() && !is_aggregate && !is_window_function, "OVER"),
            (treats_nulls && !SKIP_NULLS.contains(&&*name), "IGNORE NULLS or RESPECT NULLS"),
        ],
    )
}
