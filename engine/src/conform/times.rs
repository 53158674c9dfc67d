//! Conversions between dates, timestamps, times of day and durations.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, Int64Array, IntervalDayTimeArray, IntervalYearMonthArray,
};
use arrow::compute::cast;
use arrow::datatypes::{
    DataType, Int64Type, IntervalDayTime, IntervalMonthDayNano, IntervalMonthDayNanoType,
    IntervalUnit, TimeUnit,
};

use super::{ConversionError, Converted, strict_cast};

const DAY_NANOS: i128 = 86_400_000_000_000;

/// The time zone names that mean UTC.
const UTC: [&str; 9] =
    ["UTC", "Z", "+00:00", "-00:00", "+0000", "+00", "Etc/UTC", "GMT", "Etc/GMT"];

/// Converts each value to the unit of `to`. The value must be a whole number of that unit, and in
/// range.
pub(super) fn convert(values: &ArrayRef, to: &DataType) -> Converted {
    use DataType::*;
    let from = values.data_type();
    match (from, to) {
        (Date32 | Date64 | Timestamp(..), Date32 | Date64 | Timestamp(..)) => {
            check_zones(from, to)?;
            rescale(values, to)
        }
        (Time32(_) | Time64(_), Time32(_) | Time64(_)) | (Duration(_), Duration(_)) => {
            rescale(values, to)
        }
        (Interval(_), Interval(_) | Duration(_)) => from_interval(values, to),
        _ => Err(ConversionError::of_type(from, to)),
    }
}

/// Allows a conversion between values with and without a time zone only if the zone is UTC. In any
/// other zone it is ambiguous whether to keep the instant or the wall-clock time.
fn check_zones(from: &DataType, to: &DataType) -> Result<(), ConversionError> {
    let zone = |data_type: &DataType| match data_type {
        DataType::Timestamp(_, zone) => zone.clone(),
        _ => None,
    };
    let is_utc = |zone: &str| UTC.iter().any(|name| name.eq_ignore_ascii_case(zone));
    match (zone(from), zone(to)) {
        (Some(zone), None) if !is_utc(&zone) => Err(ConversionError(format!(
            "of type {to} has no time zone, and these values are in {zone}; convert them to UTC or remove their zone"
        ))),
        (None, Some(zone)) if !is_utc(&zone) => Err(ConversionError(format!(
            "is in the time zone {zone}, and these values of type {from} have none; give them a zone"
        ))),
        _ => Ok(()),
    }
}

/// Returns the length in nanoseconds of one unit of `data_type`.
fn unit_nanos(data_type: &DataType) -> i128 {
    use DataType::*;
    match data_type {
        Timestamp(unit, _) | Time32(unit) | Time64(unit) | Duration(unit) => match unit {
            TimeUnit::Second => 1_000_000_000,
            TimeUnit::Millisecond => 1_000_000,
            TimeUnit::Microsecond => 1000,
            TimeUnit::Nanosecond => 1,
        },
        Date64 => 1_000_000,
        _ => DAY_NANOS,
    }
}

/// Returns the integer type in which `data_type` is stored.
fn storage(data_type: &DataType) -> DataType {
    if data_type.primitive_width() == Some(4) { DataType::Int32 } else { DataType::Int64 }
}

fn rescale(values: &ArrayRef, to: &DataType) -> Converted {
    let from = values.data_type();
    let numbers = cast(&cast(values, &storage(from))?, &DataType::Int64)?;
    let numbers = numbers.as_primitive::<Int64Type>();
    let unit = unit_nanos(from);
    from_nanos(values, to, |row| Some(i128::from(numbers.value(row)) * unit))
}

/// Builds an array of type `to` with the NULLs of `values`. `nanos` returns a row's value in
/// nanoseconds, or `None` if it has no exact value.
fn from_nanos(
    values: &ArrayRef,
    to: &DataType,
    nanos: impl Fn(usize) -> Option<i128>,
) -> Converted {
    let unit = unit_nanos(to);
    let is_narrow = storage(to) == DataType::Int32;
    let step = if *to == DataType::Date64 { DAY_NANOS } else { unit };
    let numbers: Int64Array = each_row(values, to, |row| {
        let number = i64::try_from(nanos(row).filter(|nanos| nanos % step == 0)? / unit).ok()?;
        (!is_narrow || i32::try_from(number).is_ok()).then_some(number)
    })?;
    // Relabel the type without a cast, which would read the numbers as wall-clock times in the
    // zone.
    let data = strict_cast(&numbers, &storage(to))?.to_data();
    Ok(arrow::array::make_array(data.into_builder().data_type(to.clone()).build()?))
}

/// Converts intervals. A month has no fixed length, so it fits only a type that stores months. In a
/// duration, a day is 24 hours.
fn from_interval(values: &ArrayRef, to: &DataType) -> Converted {
    let parts = cast(values, &DataType::Interval(IntervalUnit::MonthDayNano))?;
    let part = |row: usize| parts.as_primitive::<IntervalMonthDayNanoType>().value(row);
    match to {
        DataType::Interval(IntervalUnit::MonthDayNano) => Ok(parts),
        DataType::Interval(IntervalUnit::YearMonth) => {
            let months: IntervalYearMonthArray = each_row(values, to, |row| {
                let IntervalMonthDayNano { months, days, nanoseconds } = part(row);
                (days == 0 && nanoseconds == 0).then_some(months)
            })?;
            Ok(Arc::new(months))
        }
        DataType::Interval(IntervalUnit::DayTime) => {
            let days: IntervalDayTimeArray = each_row(values, to, |row| {
                let IntervalMonthDayNano { months, days, nanoseconds } = part(row);
                let millis = i32::try_from(nanoseconds / 1_000_000).ok()?;
                (months == 0 && nanoseconds % 1_000_000 == 0)
                    .then_some(IntervalDayTime::new(days, millis))
            })?;
            Ok(Arc::new(days))
        }
        _ => from_nanos(values, to, |row| {
            let IntervalMonthDayNano { months, days, nanoseconds } = part(row);
            (months == 0).then(|| i128::from(days) * DAY_NANOS + i128::from(nanoseconds))
        }),
    }
}

/// Applies `convert` to each non-NULL row, and fails on the first row for which it returns `None`.
fn each_row<T, A: FromIterator<Option<T>>>(
    values: &ArrayRef,
    to: &DataType,
    convert: impl Fn(usize) -> Option<T>,
) -> Result<A, ConversionError> {
    let converted = |row| convert(row).ok_or_else(|| ConversionError::of_value(values, row, to));
    (0..values.len()).map(|row| values.is_valid(row).then(|| converted(row)).transpose()).collect()
}
