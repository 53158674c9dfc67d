//! Formats the types that Arrow's own formatter prints incorrectly or does not know.

use std::sync::Arc;

use arrow::array::timezone::Tz;
use arrow::array::{ArrayRef, AsArray, LargeStringArray};
use arrow::datatypes::{DataType, Field, Int64Type, TimeUnit};
use chrono::{DateTime, Offset, SecondsFormat};
use fragmenta::conform::is_uuid;
use fragmenta::{Error, Result};
use uuid::Uuid;

use crate::columns::{in_column, map_leaves, relabel, ticks_per_second};

/// Converts UUIDs, durations and timestamps in a named zone to text, at any depth of `values`.
/// Arrow's formatter is exact for every other type.
pub fn printable(column: &Field, values: &ArrayRef) -> Result<ArrayRef> {
    let mut leaf = |field: Field, values: ArrayRef| {
        let each_number = |write: &dyn Fn(i64) -> Result<String>| {
            let numbers = relabel(&values, DataType::Int64)?;
            let numbers = numbers.as_primitive::<Int64Type>().iter();
            numbers
                .map(|number| number.map(write).transpose())
                .collect::<Result<LargeStringArray>>()
        };
        let texts: LargeStringArray = match field.data_type() {
            _ if is_uuid(&field) => {
                let uuids = values.as_fixed_size_binary().iter();
                uuids.map(|bytes| Some(Uuid::from_slice(bytes?).ok()?.to_string())).collect()
            }
            DataType::Duration(unit) => each_number(&|ticks| Ok(duration(ticks, *unit)))?,
            DataType::Timestamp(unit, Some(zone)) if !zone.starts_with(['+', '-']) => {
                let zone: Tz = zone.parse()?;
                each_number(&|ticks| instant(ticks, *unit, zone))?
            }
            _ => return Ok((field, values)),
        };
        Ok((field, Arc::new(texts) as ArrayRef))
    };
    Ok(map_leaves(column, values, &mut leaf).map_err(in_column(column))?.1)
}

/// Formats a duration in ISO 8601, as a number of seconds. Arrow prints `<invalid>` for the longest durations.
fn duration(ticks: i64, unit: TimeUnit) -> String {
    if ticks == 0 {
        return "P0D".to_owned();
    }
    let sign = if ticks < 0 { "-" } else { "" };
    let length = ticks.unsigned_abs();
    let per_second = ticks_per_second(unit).unsigned_abs();
    let digits = per_second.ilog10();
    let seconds = format!("{}.{:02$}", length / per_second, length % per_second, digits as usize);
    format!("{sign}PT{}S", seconds.trim_end_matches('0').trim_end_matches('.'))
}

/// Formats a timestamp in RFC 3339, whose offsets are whole minutes. A timestamp whose offset has seconds,
/// as was common before standard time, is written in UTC.
fn instant(ticks: i64, unit: TimeUnit, zone: Tz) -> Result<String> {
    let per_second = ticks_per_second(unit);
    let nanos = ticks.rem_euclid(per_second) * (1_000_000_000 / per_second);
    let utc =
        DateTime::from_timestamp(ticks.div_euclid(per_second), nanos as u32).ok_or_else(|| {
            Error::invalid(format!("the timestamp {ticks} is beyond any year that can be written"))
        })?;
    let offset = utc.with_timezone(&zone).offset().fix();
    Ok(match offset.local_minus_utc() % 60 {
        0 => utc.with_timezone(&offset).to_rfc3339_opts(SecondsFormat::AutoSi, true),
        _ => utc.to_rfc3339_opts(SecondsFormat::AutoSi, true),
    })
}
