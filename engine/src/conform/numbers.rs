//! Conversions between integers, decimals and floats.

use arrow::array::{Array, ArrayRef, AsArray, StringArray};
use arrow::compute::cast;
use arrow::compute::kernels::cmp::distinct;
use arrow::datatypes::{DataType, Float32Type, Float64Type};

use super::{ConversionError, Converted};

/// Converts numbers to the type `to`. A float is rounded to a narrower float, but must be in its
/// range. Every other conversion must be exact.
///
/// A float and a decimal count as equal if they print with the same digits, so `0.1` converts both
/// ways.
pub(super) fn convert(values: &ArrayRef, to: &DataType) -> Converted {
    let from = values.data_type();
    // These casts return NULL for a value that is out of range.
    let (converted, changed) = match (from.is_floating(), to.is_floating()) {
        (true, true) => {
            let converted = cast(values, to)?;
            let changed = first_overflow(values, &converted)?;
            (converted, changed)
        }
        (true, false) if to.is_decimal() => {
            let digits = float_digits(values)?;
            let converted = cast(&digits, to)?;
            let changed = first_difference(&digits, &decimal_digits(&converted)?)?;
            (converted, changed)
        }
        (true, false) => {
            let converted = cast(values, to)?;
            let doubles = cast(values, &DataType::Float64)?;
            let changed = doubles.as_primitive::<Float64Type>().iter().enumerate().position(
                |(row, value)| {
                    value.is_some_and(|value| value.fract() != 0.0 || converted.is_null(row))
                },
            );
            (converted, changed)
        }
        (false, true) if from.is_decimal() => {
            let digits = decimal_digits(values)?;
            let converted = cast(&digits, to)?;
            let changed = first_difference(&digits, &float_digits(&converted)?)?;
            (converted, changed)
        }
        (false, _) => {
            let converted = cast(values, to)?;
            let changed = first_difference(values, &cast(&converted, from)?)?;
            (converted, changed)
        }
    };
    changed.map_or(Ok(converted), |row| Err(ConversionError::of_value(values, row, to)))
}

fn first_difference(left: &dyn Array, right: &dyn Array) -> Result<Option<usize>, ConversionError> {
    Ok(distinct(&left, &right)?.values().set_indices().next())
}

/// Returns the first row whose finite value became infinite.
fn first_overflow(before: &ArrayRef, after: &ArrayRef) -> Result<Option<usize>, ConversionError> {
    let singles = after.as_primitive_opt::<Float32Type>();
    if singles.is_some_and(|singles| !singles.values().iter().any(|value| value.is_infinite())) {
        return Ok(None);
    }
    let before = cast(before, &DataType::Float64)?;
    let after = cast(after, &DataType::Float64)?;
    let mut pairs =
        before.as_primitive::<Float64Type>().iter().zip(after.as_primitive::<Float64Type>());
    Ok(pairs.position(|(before, after)| {
        before.is_some_and(f64::is_finite) && !after.is_some_and(f64::is_finite)
    }))
}

/// Formats each float without an exponent: a whole number exactly, and a fraction with the fewest
/// digits that identify it.
fn float_digits(values: &ArrayRef) -> Result<StringArray, ConversionError> {
    let doubles = cast(values, &DataType::Float64)?;
    let is_single = *values.data_type() == DataType::Float32;
    let digits = |value: f64| match value {
        0.0 => "0".to_owned(),
        _ if value.fract() == 0.0 => format!("{value:.0}"),
        _ if is_single => (value as f32).to_string(),
        _ => value.to_string(),
    };
    Ok(doubles.as_primitive::<Float64Type>().iter().map(|value| value.map(digits)).collect())
}

/// Formats each decimal without trailing zeros in its fraction.
fn decimal_digits(values: &ArrayRef) -> Result<StringArray, ConversionError> {
    let texts = cast(values, &DataType::Utf8)?;
    let trimmed = texts.as_string::<i32>().iter().map(|text| match text? {
        text if text.contains('.') => Some(text.trim_end_matches('0').trim_end_matches('.')),
        text => Some(text),
    });
    Ok(trimmed.collect())
}
