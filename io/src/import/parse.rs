//! Parses text as a column's type. A value that would be rounded or truncated is rejected.

use std::fmt::Display;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryArray, Int64Array, PrimitiveBuilder, StringArray,
    new_null_array,
};
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Field, Float64Type, Int64Type, IntervalUnit, TimeUnit,
};
use fragmenta::conform::{convert, is_uuid};

use super::guess::{fraction_digits, is_missing, zone_of};
use super::json;
use super::number::{Digits, is_rounded_integer};
use crate::columns::{strict_cast, ticks_per_second};

/// The zone suffixes that a column without a time zone accepts. Their offset is zero, so the time is stored as written.
const NO_OFFSET: [&str; 8] = ["", "Z", "z", "UTC", "+00", "+0000", "+00:00", "-00:00"];

fn plain(data_type: &DataType) -> &DataType {
    if let DataType::Dictionary(_, values) = data_type { values } else { data_type }
}

/// Whether a value of this type has locale-specific notations, as numbers, dates and booleans do.
pub(super) fn has_notations(data_type: &DataType) -> bool {
    use DataType::*;
    data_type.is_numeric() || matches!(data_type, Boolean | Date32 | Date64 | Timestamp(..))
}

/// Parses `texts` as the type of `column`. Returns `None` if any value does not fit.
pub(super) fn parse(texts: &StringArray, column: &Field) -> Option<ArrayRef> {
    let to = plain(column.data_type());
    if to.is_string() {
        return convert(&(Arc::new(texts.clone()) as ArrayRef), column).ok();
    }
    if let Some(numbers) = plain_numbers(texts, to) {
        return convert(&numbers, column).ok();
    }
    let may_be_empty = to.is_binary() && !matches!(to, DataType::FixedSizeBinary(_));
    let is_value = |text: &&str| !is_missing(text) || (text.is_empty() && may_be_empty);
    let cleaned = texts.iter().map(|text| {
        text.map(str::trim).filter(is_value).map(|text| match text.split_once('.') {
            Some((whole, zeros)) if to.is_integer() && zeros.bytes().all(|byte| byte == b'0') => {
                whole
            }
            _ => text,
        })
    });
    let texts: StringArray = cleaned.collect();
    let values: ArrayRef = match to {
        _ if texts.null_count() == texts.len() => new_null_array(to, texts.len()),
        _ if is_uuid(column) => Arc::new(texts.clone()),
        _ if to.is_nested() => return json::parse_nested(&texts, column),
        _ if to.is_binary() => Arc::new(each::<_, BinaryArray>(&texts, bytes)?),
        DataType::Duration(unit) => {
            strict_cast(&each::<_, Int64Array>(&texts, |text| duration(text, *unit))?, to).ok()?
        }
        _ => strict_cast(&texts, &exact_type(&texts, to)?).ok()?,
    };
    convert(&values, column).ok().filter(|values| !to.is_floating() || !overflows(&texts, values))
}

/// Parses the commonest kinds of column in one step. Returns `None` if any value needs cleaning or a closer look.
fn plain_numbers(texts: &StringArray, to: &DataType) -> Option<ArrayRef> {
    fn each_number<T: ArrowPrimitiveType>(
        texts: &StringArray,
        read: impl Fn(&str) -> Option<T::Native>,
    ) -> Option<ArrayRef> {
        let mut numbers = PrimitiveBuilder::<T>::with_capacity(texts.len());
        for text in texts {
            match text.and_then(&read) {
                Some(number) => numbers.append_value(number),
                None => text.is_none_or(is_missing).then(|| numbers.append_null())?,
            }
        }
        Some(Arc::new(numbers.finish()))
    }
    let float = |text: &str| {
        text.parse().ok().filter(|float: &f64| float.is_finite() && !is_rounded_integer(text))
    };
    match to {
        DataType::Int64 => each_number::<Int64Type>(texts, |text| text.parse().ok()),
        DataType::Float64 => each_number::<Float64Type>(texts, float),
        _ => None,
    }
}

/// Returns a type into which Arrow can parse all of `texts` exactly. Arrow's parsers silently round and truncate.
/// The engine then refuses the values that the column's own type cannot hold.
fn exact_type(texts: &StringArray, to: &DataType) -> Option<DataType> {
    use DataType::*;
    let all = |is_fit: &dyn Fn(&str) -> bool| texts.iter().flatten().all(is_fit);
    let fits = |digits: usize| all(&|text| fraction_digits(text) <= digits);
    Some(match to {
        Date32 | Date64 if all(&|text| !text.contains(['T', 't', ' '])) => Date32,
        Timestamp(_, None) | Date32 | Date64
            if !all(&|text| NO_OFFSET.contains(&zone_of(text))) =>
        {
            return None;
        }
        Timestamp(TimeUnit::Nanosecond, _) if fits(9) => to.clone(),
        Timestamp(_, zone) if fits(6) => Timestamp(TimeUnit::Microsecond, zone.clone()),
        Date32 | Date64 if fits(6) => Timestamp(TimeUnit::Microsecond, None),
        // Arrow would take a bare number for nanoseconds, or for months.
        Time32(_) | Time64(_) if fits(9) && all(&|text| text.contains(':')) => {
            Time64(TimeUnit::Nanosecond)
        }
        Interval(_) if fits(9) && all(&|text| text.ends_with(char::is_alphabetic)) => {
            Interval(IntervalUnit::MonthDayNano)
        }
        Decimal32(_, scale) | Decimal64(_, scale) | Decimal128(_, scale) | Decimal256(_, scale)
            if all(&|text| {
                Digits::of(text).is_some_and(|digits| digits.scale as isize <= isize::from(*scale))
            }) =>
        {
            to.clone()
        }
        _ if to.is_floating() && !all(&|text| !is_rounded_integer(text)) => return None,
        _ if to.is_integer() || to.is_floating() || *to == Boolean => to.clone(),
        _ => return None,
    })
}

/// Applies `read` to each non-null text. Returns `None` if it fails on any.
pub(super) fn each<T, A: FromIterator<Option<T>>>(
    texts: &StringArray,
    read: impl Fn(&str) -> Option<T>,
) -> Option<A> {
    texts.iter().map(|text| text.map_or(Some(None), |text| read(text).map(Some))).collect()
}

/// Decodes hexadecimal, as an export writes it. PostgreSQL's `\x` prefix is allowed.
fn bytes(text: &str) -> Option<Vec<u8>> {
    let (pairs, rest) = text.strip_prefix("\\x").unwrap_or(text).as_bytes().as_chunks::<2>();
    let digit = |byte: u8| char::from(byte).to_digit(16).map(|digit| digit as u8);
    let bytes = pairs.iter().map(|[high, low]| Some(digit(*high)? << 4 | digit(*low)?));
    bytes.collect::<Option<_>>().filter(|_| rest.is_empty())
}

/// Parses an ISO 8601 duration with no months, such as `-PT1.5S` or `P1DT2H`, as a whole number of `unit`.
fn duration(text: &str, unit: TimeUnit) -> Option<i64> {
    let (sign, text) = text.strip_prefix('-').map_or((1, text), |rest| (-1, rest));
    let text = text.strip_prefix('P').filter(|parts| !parts.is_empty())?;
    let (days, time) = text.split_once('T').unwrap_or((text, ""));
    let mut nanos: i128 = 0;
    for (mut rest, marks) in
        [(days, &[('D', 86_400)][..]), (time, &[('H', 3600), ('M', 60), ('S', 1)])]
    {
        for (mark, seconds) in marks {
            let Some((number, after)) = rest.split_once(*mark) else { continue };
            let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
            let fraction =
                format!("{fraction:0<9}").parse::<u32>().ok().filter(|_| fraction.len() <= 9)?;
            nanos += (i128::from(whole.parse::<u64>().ok()?) * 1_000_000_000
                + i128::from(fraction))
                * seconds;
            rest = after;
        }
        rest.is_empty().then_some(())?;
    }
    let tick = i128::from(1_000_000_000 / ticks_per_second(unit));
    i64::try_from(sign * nanos / tick).ok().filter(|_| nanos % tick == 0)
}

/// Whether a finite number in `texts` was too large for its type, and became infinite in `floats`.
fn overflows(texts: &StringArray, floats: &ArrayRef) -> bool {
    arrow::compute::cast(floats, &DataType::Float64).is_ok_and(|floats| {
        let mut pairs = floats.as_primitive::<Float64Type>().iter().zip(texts);
        pairs.any(|(float, text)| {
            float.is_some_and(f64::is_infinite)
                && text.is_some_and(|text| text.ends_with(|c: char| c.is_ascii_digit()))
        })
    })
}

/// Reads `rows` values with `read`. If that fails, the error is the first row that `read` rejects.
pub(super) fn read_or_find_bad_row(
    rows: usize,
    read: impl Fn(Range<usize>) -> Option<ArrayRef>,
) -> Result<ArrayRef, usize> {
    read(0..rows).ok_or_else(|| (0..rows).find(|row| read(*row..row + 1).is_none()).unwrap_or(0))
}

/// Returns the message for a `value` that does not fit `column`. `None` is NULL.
pub(super) fn mismatch_message(column: &Field, value: Option<impl Display>) -> String {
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
