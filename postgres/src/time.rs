//! Writes dates, times and intervals as PostgreSQL does with `DateStyle` ISO and `IntervalStyle` postgres.

use std::sync::Arc;
use std::time::Duration;

use arrow::array::timezone::Tz;
use arrow::datatypes::{DataType, IntervalMonthDayNano, TimeUnit};
use chrono::{DateTime, Datelike, NaiveDate, Offset, TimeZone, Timelike};

use crate::error::{BAD_VALUE, Failure, Result};

/// The days from Arrow's epoch, 1970, to PostgreSQL's, 2000.
pub(crate) const EPOCH_DAYS: i32 = 10_957;
/// The microseconds from 1970 to 2000.
pub const EPOCH_MICROS: i64 = EPOCH_DAYS as i64 * 86_400_000_000;

/// A session's time zone.
#[derive(Clone, Debug)]
pub struct Zone {
    /// The name that Arrow knows it by.
    pub name: Arc<str>,
    pub(crate) rules: Tz,
}

impl Zone {
    /// Looks up a zone by its name or its offset.
    pub fn named(name: &str) -> Result<Self> {
        // In `GMT+01:00`, which the JDBC driver sends, the sign is POSIX's and so the reverse of an offset's.
        let name = match name.strip_prefix("GMT").and_then(|offset| offset.split_at_checked(1)) {
            Some((sign @ ("+" | "-"), offset)) if offset.contains(':') => {
                format!("{}{offset}", if sign == "+" { "-" } else { "+" })
            }
            _ if name.eq_ignore_ascii_case("UTC") => "UTC".to_owned(),
            _ => name.to_owned(),
        };
        const ADVICE: &str = "write a name such as 'Europe/Oslo', or an offset such as '+02:00'";
        let rules = name.parse().map_err(|_| {
            Failure::new(BAD_VALUE, format!("'{name}' is not a time zone: {ADVICE}"))
        })?;
        Ok(Self { name: name.into(), rules })
    }
}

/// Returns nanoseconds for a time or a timestamp in that unit, or a list of them, and otherwise microseconds.
pub(crate) fn unit_of(data_type: &DataType) -> TimeUnit {
    use DataType::*;
    match data_type {
        Timestamp(TimeUnit::Nanosecond, _) | Time64(TimeUnit::Nanosecond) => TimeUnit::Nanosecond,
        List(item) | LargeList(item) | FixedSizeList(item, _) => unit_of(item.data_type()),
        _ => TimeUnit::Microsecond,
    }
}

pub(crate) fn out_of_range() -> Failure {
    Failure::new("22008", "a date or a time is out of range")
}

/// Returns a date's text, and the suffix ` BC` if it needs one. In a timestamp, the suffix follows the time.
fn day(date: NaiveDate) -> (String, &'static str) {
    let (is_common_era, year) = date.year_ce();
    (
        format!("{year:04}-{:02}-{:02}", date.month(), date.day()),
        if is_common_era { "" } else { " BC" },
    )
}

pub(crate) fn date(days: i32) -> Result<String> {
    let (day, era) = day(NaiveDate::from_epoch_days(days).ok_or_else(out_of_range)?);
    Ok(day + era)
}

/// Writes a time of day, or an interval's hours, minutes and seconds. The fraction has up to nine digits.
pub(crate) fn clock(time: Duration) -> String {
    let seconds = time.as_secs();
    let fraction = format!(".{:09}", time.subsec_nanos());
    let fraction = fraction.trim_end_matches('0').trim_end_matches('.');
    format!("{:02}:{:02}:{:02}{fraction}", seconds / 3600, seconds / 60 % 60, seconds % 60)
}

pub(crate) fn timestamp(seconds: i64, nanos: u32, zone: Option<&Zone>) -> Result<String> {
    let instant = DateTime::from_timestamp(seconds, 0).ok_or_else(out_of_range)?.naive_utc();
    let offset = zone.map(|zone| zone.rules.offset_from_utc_datetime(&instant).fix());
    let local = offset
        .map_or(Some(instant), |offset| instant.checked_add_offset(offset))
        .ok_or_else(out_of_range)?;
    let (day, era) = day(local.date());
    let time = clock(Duration::new(local.num_seconds_from_midnight().into(), nanos));
    let offset = offset.map(|offset| offset.to_string()).unwrap_or_default();
    let offset = offset.strip_suffix(":00").unwrap_or(&offset);
    Ok(format!("{day} {time}{offset}{era}"))
}

pub(crate) fn interval(
    IntervalMonthDayNano { months, days, nanoseconds }: IntervalMonthDayNano,
) -> String {
    let mut parts = Vec::new();
    // A part that follows a negative one shows its sign.
    let mut plus = "";
    for (count, unit) in [(months / 12, "year"), (months % 12, "mon"), (days, "day")] {
        if count != 0 {
            parts.push(format!(
                "{}{count} {unit}{}",
                if count > 0 { plus } else { "" },
                if count == 1 { "" } else { "s" }
            ));
            plus = if count < 0 { "+" } else { "" };
        }
    }
    if nanoseconds != 0 || parts.is_empty() {
        parts.push(format!(
            "{}{}",
            if nanoseconds < 0 { "-" } else { plus },
            clock(Duration::from_nanos(nanoseconds.unsigned_abs()))
        ));
    }
    parts.join(" ")
}
