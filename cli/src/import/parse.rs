//! Reads text as a column's type, exactly or not at all.

use std::fmt::Display;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StringArray};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Field, Float64Type, TimeUnit};
use fragmenta::convert;

use super::guess::{fraction_digits, is_missing};

pub(super) fn is_text(data_type: &DataType) -> bool {
    data_type.is_string()
        || matches!(data_type, DataType::Dictionary(_, values) if values.is_string())
}

/// The values of `texts` for `column`, or `None` if one of them does not fit it.
pub(super) fn parse(texts: &StringArray, column: &Field) -> Option<ArrayRef> {
    use DataType::*;
    let to = column.data_type();
    if is_text(to) {
        return convert(&(Arc::new(texts.clone()) as ArrayRef), column).ok();
    }
    let cleaned = texts.iter().map(|text| {
        text.map(str::trim).filter(|text| !is_missing(text)).map(|text| {
            match text.split_once('.') {
                Some((whole, zeros))
                    if to.is_integer() && zeros.bytes().all(|byte| byte == b'0') =>
                {
                    whole
                }
                _ => text,
            }
        })
    });
    let texts: StringArray = cleaned.collect();
    let fits = |digits: usize| texts.iter().flatten().all(|text| fraction_digits(text) <= digits);

    // Arrow's parsers round. So read with room to spare, and let the engine refuse what would be lost.
    let roomy = match to {
        _ if texts.null_count() == texts.len() => Utf8,
        Timestamp(TimeUnit::Nanosecond, _) if fits(9) => to.clone(),
        Timestamp(_, zone) if fits(6) => Timestamp(TimeUnit::Microsecond, zone.clone()),
        Date32 | Date64 if fits(6) => Timestamp(TimeUnit::Microsecond, None),
        Time32(_) | Time64(_) if fits(9) => Time64(TimeUnit::Nanosecond),
        Decimal32(digits, scale)
        | Decimal64(digits, scale)
        | Decimal128(digits, scale)
        | Decimal256(digits, scale)
            if fits(76) =>
        {
            Decimal256(76, (76 - *digits as i8 + *scale).min(*scale + 30))
        }
        _ if to.is_integer() || to.is_floating() || *to == Boolean => to.clone(),
        _ => return None,
    };
    let values =
        cast_with_options(&texts, &roomy, &CastOptions { safe: false, ..CastOptions::default() })
            .ok()?;
    convert(&values, column).ok().filter(|values| !to.is_floating() || !overflows(&texts, values))
}

/// Whether a number became infinite for being too large.
fn overflows(texts: &StringArray, floats: &ArrayRef) -> bool {
    arrow::compute::cast(floats, &DataType::Float64).is_ok_and(|floats| {
        let mut pairs = floats.as_primitive::<Float64Type>().iter().zip(texts);
        pairs.any(|(float, text)| {
            float.is_some_and(f64::is_infinite)
                && text.is_some_and(|text| text.ends_with(|c: char| c.is_ascii_digit()))
        })
    })
}

/// Reads `rows` values with `read`. If that fails, it gives the first row that is to blame.
pub(super) fn or_blame(
    rows: usize,
    read: impl Fn(Range<usize>) -> Option<ArrayRef>,
) -> Result<ArrayRef, usize> {
    read(0..rows).ok_or_else(|| (0..rows).find(|row| read(*row..row + 1).is_none()).unwrap_or(0))
}

/// Says that `value`, or NULL, does not fit `column`.
pub(super) fn misfit(column: &Field, value: Option<impl Display>) -> String {
    const SHOWN: usize = 100;
    match value {
        Some(value) => format!(
            "column '{}' of type {} cannot hold {:.SHOWN$}",
            column.name(),
            column.data_type(),
            value.to_string()
        ),
        None => format!("column '{}' cannot be NULL", column.name()),
    }
}
