//! Converts dates, timestamps and durations, in the session's zone. A value that cannot be converted becomes NULL.

use std::sync::Arc;

use datafusion::arrow::array::timezone::Tz;
use datafusion::arrow::array::{ArrayRef, AsArray, StringArray};
use datafusion::arrow::compute::cast;
use datafusion::arrow::compute::kernels::length::length;
use datafusion::arrow::datatypes::{
    DataType, Int64Type, IntervalMonthDayNano, IntervalMonthDayNanoType, IntervalUnit, TimeUnit,
};
use datafusion::arrow::error::ArrowError;

use super::Mode;
use crate::timestamps::{NANOSECONDS_PER_DAY, clock_times, map_ticks, nanoseconds_in, retyped};
use crate::zone::Zone;

type Result<T> = std::result::Result<T, ArrowError>;

/// The length of `2024-01-01 09:00`. The search for an offset skips this prefix, whose dashes and
/// space would look like the start of one.
const DATE_AND_TIME: usize = 16;

/// Returns whether Arrow's cast would use the wrong zone. Arrow uses the zone in the column's type,
/// or UTC if the type has none, while SQL uses the session's zone.
pub(super) fn differs_from_arrow(source: &DataType, target: &DataType, zone: &Zone) -> bool {
    use DataType::*;
    match (source, target) {
        (Timestamp(_, Some(_)), Timestamp(_, Some(_))) => false,
        (Timestamp(_, Some(_)), Timestamp(_, None)) => !zone.is_utc(),
        (Timestamp(_, Some(label)), other) | (other, Timestamp(_, Some(label))) => {
            !(other.is_numeric() || other.is_null() || (zone.is_utc() && zone.agrees_with(label)))
        }
        _ => false,
    }
}

pub(super) fn convert(
    values: &ArrayRef,
    target: &DataType,
    mode: Mode,
    zone: &Zone,
) -> Result<ArrayRef> {
    use DataType::*;
    match (values.data_type(), target) {
        // An integer is a number of seconds, as in DataFusion's `CAST`.
        (Int64, Timestamp(TimeUnit::Nanosecond, _)) => convert(
            &cast(values, &zone.instant(TimeUnit::Second))?,
            &zone.instant(TimeUnit::Nanosecond),
            mode,
            zone,
        )
        .and_then(|instants| retyped(&instants, target)),
        (source, _) | (_, source) if source.is_numeric() => cast(values, target),
        (source, Timestamp(unit, label)) if source.is_string() => {
            // Parse as nanoseconds if they can hold every value, so that the recursive call can
            // round the extra digits.
            let texts =
                if label.is_some() { values.clone() } else { without_offsets(values, mode)? };
            let parsed_as = |unit| {
                cast(
                    &texts,
                    &if label.is_some() { zone.instant(unit) } else { Timestamp(unit, None) },
                )
            };
            let fine = parsed_as(TimeUnit::Nanosecond)?;
            let parsed =
                if fine.null_count() == texts.null_count() { fine } else { parsed_as(*unit)? };
            convert(&parsed, target, mode, zone)
        }
        (Date32 | Date64, Timestamp(..)) => {
            let days = cast(&cast(values, &Date32)?, &Int32)?;
            let seconds =
                map_ticks(&days, &Timestamp(TimeUnit::Second, None), |days| Some(days * 86_400))?;
            convert(&seconds, target, mode, zone)
        }
        (Timestamp(given, from), Timestamp(unit, to)) => {
            let moved = match (from, to) {
                (Some(_), None) => clock_times(values, *given, zone.name())?,
                (None, Some(_)) => cast(values, &zone.instant(*given))?,
                _ => values.clone(),
            };
            let (given, wanted) =
                (i128::from(nanoseconds_in(*given)), i128::from(nanoseconds_in(*unit)));
            map_ticks(&moved, target, |ticks| {
                let nanoseconds = i128::from(ticks) * given;
                let kept = match mode {
                    Mode::Assign => nanoseconds + wanted / 2,
                    Mode::Exact if nanoseconds % wanted != 0 => return None,
                    _ => nanoseconds,
                };
                kept.div_euclid(wanted).try_into().ok()
            })
        }
        (Timestamp(unit, Some(_)), _) => cast(&cast(values, &zone.instant(*unit))?, target),
        _ => cast(values, target),
    }
}

/// Converts text to the date that it is written with. Arrow would take the date in UTC of a time with an offset.
pub(super) fn parse_dates(texts: &ArrayRef, target: &DataType) -> Result<ArrayRef> {
    let lengths = cast(&length(texts)?, &DataType::Int64)?;
    match lengths
        .as_primitive::<Int64Type>()
        .values()
        .iter()
        .any(|bytes| *bytes > DATE_AND_TIME as i64)
    {
        true => cast(&without_offsets(texts, Mode::Cast)?, target),
        false => cast(texts, target),
    }
}

pub(super) fn is_duration_to_interval(source: &DataType, target: &DataType) -> bool {
    matches!(source, DataType::Duration(_))
        && *target == DataType::Interval(IntervalUnit::MonthDayNano)
}

/// Splits each duration into days and the rest, as PostgreSQL does with the difference of two timestamps. Arrow would
/// give an interval with no days.
pub(super) fn to_intervals(durations: &ArrayRef) -> Result<ArrayRef> {
    let DataType::Duration(unit) = *durations.data_type() else { return Ok(durations.clone()) };
    let split = |ticks: i64| {
        let nanoseconds = i128::from(ticks) * i128::from(nanoseconds_in(unit));
        let days = (nanoseconds / NANOSECONDS_PER_DAY).try_into().ok()?;
        Some(IntervalMonthDayNano::new(0, days, (nanoseconds % NANOSECONDS_PER_DAY) as i64))
    };
    let ticks = cast(durations, &DataType::Int64)?;
    Ok(Arc::new(ticks.as_primitive::<Int64Type>().unary_opt::<_, IntervalMonthDayNanoType>(split)))
}

/// Returns a hint to append to the error for `text` that could not be cast to `target`.
pub(super) fn advice(text: &str, target: &DataType) -> &'static str {
    let holds = |data_type: DataType| {
        cast(&StringArray::from(vec![text]), &data_type).is_ok_and(|time| time.is_valid(0))
    };
    match target {
        DataType::Timestamp(unit, _) if holds(DataType::Timestamp(*unit, None)) => {
            ", which has no time zone; write TIMESTAMPTZ before it for the session's clock time, or leave the offset out"
        }
        DataType::Timestamp(..) if holds(DataType::Timestamp(TimeUnit::Microsecond, None)) => {
            ": overflow, since nanoseconds reach only from 1677 to 2262; TIMESTAMP(6) holds it"
        }
        _ => "",
    }
}

/// Strips the UTC offsets from texts that will be parsed as timestamps without a zone.
///
/// A cast keeps the local time and drops the offset, as PostgreSQL does. A write accepts only an
/// offset of zero, because it cannot know whether the local time or the instant was meant. A
/// rejected text becomes NULL.
fn without_offsets(texts: &ArrayRef, mode: Mode) -> Result<ArrayRef> {
    let clock = |text: &str| -> Option<String> {
        let rest = text.get(DATE_AND_TIME..).unwrap_or_default();
        let offset = rest.trim_start_matches(|letter: char| {
            letter.is_ascii_digit() || matches!(letter, ':' | '.')
        });
        let name = offset.trim();
        let is_zero = matches!(name, "" | "Z" | "z" | "UTC")
            || name.strip_prefix(['+', '-']).is_some_and(|digits| {
                !digits.is_empty() && digits.trim_matches(['0', ':']).is_empty()
            });
        (is_zero || (mode != Mode::Assign && name.parse::<Tz>().is_ok()))
            .then(|| text[..text.len() - offset.len()].to_owned())
    };
    let texts = cast(texts, &DataType::Utf8)?;
    Ok(Arc::new(texts.as_string::<i32>().iter().map(|text| clock(text?)).collect::<StringArray>()))
}
