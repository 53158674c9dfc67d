//! Keeps number literals exact.
//!
//! DataFusion reads `7.25` as a float. That is right when the other operand is a float, but loses
//! digits when it is a decimal. Here a literal stays a float only if printing the float reproduces
//! its digits. Those digits are later used to convert the literal to the kind of number that the
//! other operand has.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Cast, Expr, cast, lit};
use datafusion::sql::sqlparser::ast;

const DECIMAL128_DIGITS: usize = 38;
const DECIMAL256_DIGITS: usize = 76;

/// Returns the precision and scale of the narrowest decimal that holds `digits`, such as `-12.5`.
fn shape(digits: &str) -> Option<(usize, usize)> {
    let unsigned = digits.trim_start_matches('-');
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let precision = (whole.trim_start_matches('0').len() + fraction.len()).max(1);
    let is_plain = whole.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit());
    (is_plain && precision <= DECIMAL256_DIGITS).then_some((precision, fraction.len()))
}

/// Rewrites a literal that neither an integer nor a float can hold exactly as a cast to a decimal.
pub(crate) fn keep_exact(expr: &mut ast::Expr) {
    // A negated literal must fit a signed integer, and any other may use the unsigned range.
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

/// Returns the digits of a float literal, or of a literal that [`keep_exact`] made a decimal.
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

/// Returns whether `expr` is a literal with a fraction, an exponent, or too many digits for an
/// integer.
pub(crate) fn is_literal(expr: &Expr) -> bool {
    digits_of(expr).is_some()
}

/// Returns the precision and scale of the narrowest decimal that holds both `literal` and every
/// value of the decimal type `other_type`.
pub(crate) fn common_shape(literal: &Expr, other_type: &DataType) -> Option<(usize, usize)> {
    use DataType::*;
    let (Decimal32(type_precision, type_scale)
    | Decimal64(type_precision, type_scale)
    | Decimal128(type_precision, type_scale)
    | Decimal256(type_precision, type_scale)) = *other_type
    else {
        return None;
    };
    let (precision, scale) = shape(&digits_of(literal)?)?;
    let type_scale = usize::try_from(type_scale).unwrap_or_default();
    let (whole, scale) = (
        usize::from(type_precision).saturating_sub(type_scale).max(precision - scale),
        scale.max(type_scale),
    );
    (whole + scale <= DECIMAL256_DIGITS).then_some((whole + scale, scale))
}

/// Converts a literal to a decimal if the other operand is a decimal, and to a `DOUBLE` if it is a
/// float.
pub(crate) fn adapt(literal: &mut Expr, other_type: &DataType) {
    let Some(digits) = digits_of(literal) else { return };
    match (decimal_for(&digits), digits.parse::<f64>()) {
        (Some(decimal), _) if other_type.is_decimal() => *literal = cast(lit(digits), decimal),
        (_, Ok(float)) if other_type.is_floating() => *literal = lit(float),
        _ => {}
    }
}

/// Like [`adapt`], for a literal in a comparison. If the other operand is a `FLOAT` and the literal
/// is within its range, the literal becomes a `FLOAT` too.
pub(crate) fn adapt_to_compare(literal: &mut Expr, other_type: &DataType) {
    let Some(digits) = digits_of(literal) else { return };
    let (Ok(single), Ok(double)) = (digits.parse::<f32>(), digits.parse::<f64>()) else { return };
    let is_held = single.is_finite() && (single != 0.0 || double == 0.0);
    // From 2^53 upward, several integers round to the same double.
    let is_inexact = other_type.is_integer() && double.abs() >= 2f64.powi(53);
    match decimal_for(&digits) {
        _ if *other_type == DataType::Float32 && is_held => *literal = lit(single),
        Some(decimal @ DataType::Decimal128(..)) if is_inexact => {
            *literal = cast(lit(digits), decimal)
        }
        _ => match common_shape(literal, other_type) {
            // With a narrower literal, DataFusion would cast the column to a type that cannot hold
            // its values.
            Some((precision, scale)) if precision > DECIMAL128_DIGITS => {
                *literal = cast(lit(digits), DataType::Decimal256(precision as u8, scale as i8));
            }
            _ => adapt(literal, other_type),
        },
    }
}
