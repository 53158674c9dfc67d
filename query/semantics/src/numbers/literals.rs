//! Keeps number literals exact.
//!
//! DataFusion reads `7.25` as a float, which is right beside floats and loses digits beside decimals.
//! Here a literal stays a float only if printing that float gives its digits back, and it takes the
//! kind of number that it meets, by way of those digits.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Cast, Expr, cast, lit};
use datafusion::sql::sqlparser::ast;

const DECIMAL128_DIGITS: usize = 38;
const DECIMAL256_DIGITS: usize = 76;

/// The precision and scale of the narrowest decimal for `digits`, such as `-12.5`.
fn shape(digits: &str) -> Option<(usize, usize)> {
    let unsigned = digits.trim_start_matches('-');
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let precision = (whole.trim_start_matches('0').len() + fraction.len()).max(1);
    let is_plain = whole.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit());
    (is_plain && precision <= DECIMAL256_DIGITS).then_some((precision, fraction.len()))
}

/// Turns a literal that neither an integer nor a float can hold into a decimal.
pub(crate) fn keep_exact(expr: &mut ast::Expr) {
    // A number that an unsigned integer holds may be too low for a signed one.
    let (expr, highest) = match expr {
        ast::Expr::UnaryOp { op: ast::UnaryOperator::Minus, expr } => {
            (&mut **expr, i64::MIN.unsigned_abs())
        }
        other => (other, u64::MAX),
    };
    let ast::Expr::Value(ast::ValueWithSpan { value: ast::Value::Number(digits, _), .. }) = expr
    else {
        return;
    };
    digits.retain(|digit| digit != '_');
    let trimmed = |digits: &str| {
        let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
        format!("{}.{}", whole.trim_start_matches('0'), fraction.trim_end_matches('0'))
    };
    let survives = match digits.parse::<u64>() {
        Ok(whole) => whole <= highest,
        Err(_) => {
            digits.parse::<f64>().is_ok_and(|float| trimmed(&float.to_string()) == trimmed(digits))
        }
    };
    if let Some((precision, scale)) = shape(digits).filter(|_| !survives) {
        let data_type = ast::DataType::Decimal(ast::ExactNumberInfo::PrecisionAndScale(
            precision as u64,
            scale as i64,
        ));
        let text = Box::new(ast::Expr::value(ast::Value::SingleQuotedString(digits.clone())));
        *expr = ast::Expr::Cast { kind: ast::CastKind::Cast, expr: text, data_type, format: None };
    }
}

/// The digits of a literal that is a float, or that [`keep_exact`] made a decimal.
fn digits_of(expr: &Expr) -> Option<String> {
    match expr {
        Expr::Literal(ScalarValue::Float64(Some(float)), _) if float.is_finite() => {
            Some(float.to_string())
        }
        Expr::Negative(inner) => digits_of(inner)
            .map(|digits| digits.strip_prefix('-').map_or(format!("-{digits}"), str::to_owned)),
        Expr::Cast(Cast { expr, field }) => match expr.as_ref() {
            Expr::Literal(ScalarValue::Utf8(Some(digits)), _)
                if decimal_for(digits).as_ref() == Some(field.data_type()) =>
            {
                Some(digits.clone())
            }
            _ => None,
        },
        _ => None,
    }
}

fn decimal_for(digits: &str) -> Option<DataType> {
    shape(digits).map(|(precision, scale)| match precision {
        ..=DECIMAL128_DIGITS => DataType::Decimal128(precision as u8, scale as i8),
        _ => DataType::Decimal256(precision as u8, scale as i8),
    })
}

/// Whether `expr` is a literal with a fraction or an exponent, or with more digits than an integer holds.
pub(crate) fn is_literal(expr: &Expr) -> bool {
    digits_of(expr).is_some()
}

/// The precision and scale of the narrowest decimal that holds both a literal and every value of `met`.
pub(crate) fn shape_beside(literal: &Expr, met: &DataType) -> Option<(usize, usize)> {
    use DataType::*;
    let (Decimal32(all, after)
    | Decimal64(all, after)
    | Decimal128(all, after)
    | Decimal256(all, after)) = *met
    else {
        return None;
    };
    let (precision, scale) = shape(&digits_of(literal)?)?;
    let after = usize::try_from(after).unwrap_or_default();
    let (whole, scale) =
        (usize::from(all).saturating_sub(after).max(precision - scale), scale.max(after));
    (whole + scale <= DECIMAL256_DIGITS).then_some((whole + scale, scale))
}

/// Gives a literal the kind of number that it meets: a decimal beside a decimal, and a `DOUBLE` beside a float.
pub(crate) fn adapt(literal: &mut Expr, met: &DataType) {
    let Some(digits) = digits_of(literal) else { return };
    match (decimal_for(&digits), digits.parse::<f64>()) {
        (Some(decimal), _) if met.is_decimal() => *literal = cast(lit(digits), decimal),
        (_, Ok(float)) if met.is_floating() => *literal = lit(float),
        _ => {}
    }
}

/// Like [`adapt`], for a literal that is compared. It becomes a `FLOAT` beside one, if a `FLOAT` can hold it.
pub(crate) fn adapt_to_compare(literal: &mut Expr, met: &DataType) {
    let Some(digits) = digits_of(literal) else { return };
    let (Ok(single), Ok(double)) = (digits.parse::<f32>(), digits.parse::<f64>()) else { return };
    let is_held = single.is_finite() && (single != 0.0 || double == 0.0);
    // From 2^53 on, several integers are the same double.
    let is_inexact = met.is_integer() && double.abs() >= 2f64.powi(53);
    match decimal_for(&digits) {
        _ if *met == DataType::Float32 && is_held => *literal = lit(single),
        Some(decimal @ DataType::Decimal128(..)) if is_inexact => {
            *literal = cast(lit(digits), decimal)
        }
        _ => match shape_beside(literal, met) {
            // Against a narrower literal, DataFusion would cast the column to a type that cannot hold it.
            Some((precision, scale)) if precision > DECIMAL128_DIGITS => {
                *literal = cast(lit(digits), DataType::Decimal256(precision as u8, scale as i8));
            }
            _ => adapt(literal, met),
        },
    }
}
