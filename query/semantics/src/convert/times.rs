//! Converts to and from timestamps in the session's zone. A value that cannot be converted becomes NULL.

use std::sync::Arc;

use chrono::{DateTime, Offset, TimeZone};
use datafusion::arrow::array::timezone::Tz;
use datafusion::arrow::array::{ArrayRef, AsArray, StringArray};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Int64Type, TimeUnit};
use datafusion::arrow::error::ArrowError;

use super::Mode;
use crate::zone::{Zone, nanoseconds_in};

type Result<T> = std::result::Result<T, ArrowError>;

/// Arrow goes by the zone in a column's type, and by UTC where a type has none.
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
        // A whole number counts seconds, as in `CAST`.
        (Int64, Timestamp(TimeUnit::Nanosecond, _)) => convert(
            &cast(values, &zone.instant(TimeUnit::Second))?,
            &zone.instant(TimeUnit::Nanosecond),
            mode,
            zone,
        )
        .and_then(|instants| retyped(&instants, target)),
        (source, _) | (_, source) if source.is_numeric() => cast(values, target),
        (source, Timestamp(unit, label)) if source.is_string() => {
            // Digits beyond the unit are rounded away below, wherever nanoseconds can hold the value.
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

/// What to add to the error for text that did not become a `target`.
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

fn map_ticks(
    values: &ArrayRef,
    target: &DataType,
    map: impl Fn(i64) -> Option<i64>,
) -> Result<ArrayRef> {
    let ticks: ArrayRef = Arc::new(
        cast(values, &DataType::Int64)?.as_primitive::<Int64Type>().unary_opt::<_, Int64Type>(map),
    );
    retyped(&ticks, target)
}

/// The same ticks under another timestamp type.
fn retyped(values: &ArrayRef, target: &DataType) -> Result<ArrayRef> {
    Ok(datafusion::arrow::array::make_array(
        values.to_data().into_builder().data_type(target.clone()).build()?,
    ))
}

/// What the clocks of `zone` show at each instant.
pub(crate) fn clock_times(instants: &ArrayRef, unit: TimeUnit, zone: &str) -> Result<ArrayRef> {
    let (zone, per_second) = (zone.parse::<Tz>()?, 1_000_000_000 / nanoseconds_in(unit));
    map_ticks(instants, &DataType::Timestamp(unit, None), |ticks| {
        let instant = DateTime::from_timestamp(ticks.div_euclid(per_second), 0)?;
        let offset = zone.offset_from_utc_datetime(&instant.naive_utc()).fix().local_minus_utc();
        ticks.checked_add(i64::from(offset) * per_second)
    })
}

/// Texts for a timestamp without a zone. A cast keeps the clock time and drops an offset, as in PostgreSQL.
/// A write takes no offset but zero, since it cannot know whether the clock time or the instant was meant.
fn without_offsets(texts: &ArrayRef, mode: Mode) -> Result<ArrayRef> {
    /// The length of `2024-01-01 09:00`, which has dashes and a space of its own.
    const DATE_AND_TIME: usize = 16;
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
