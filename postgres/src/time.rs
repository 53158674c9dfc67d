//! Writes dates, times and intervals as PostgreSQL does with `DateStyle` ISO and `IntervalStyle` postgres.

use std::sync::Arc;

use arrow::array::timezone::Tz;
use arrow::datatypes::IntervalMonthDayNano;
use chrono::{DateTime, Datelike, NaiveDate, Offset, TimeZone, Timelike};

use crate::error::{BAD_VALUE, Failure, Result};

/// The days from 1970, where Arrow counts from, to 2000, where PostgreSQL does.
pub(crate) const EPOCH_DAYS: i32 = 10_957;
/// The microseconds from 1970 to 2000.
pub const EPOCH_MICROS: i64 = EPOCH_DAYS as i64 * 86_400_000_000;

/// A session's time zone.
#[derive(Clone, Debug)]
pub struct Zone {
    /// The name that Arrow knows it by.
    pub name: Arc<str>,
    rules: Tz,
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
        let rules = name
            .parse()
            .map_err(|_| Failure::new(BAD_VALUE, format!("'{name}' is not a time zone")))?;
        Ok(Self { name: name.into(), rules })
    }
}

pub(crate) fn out_of_range() -> Failure {
    Failure::new("22008", "a date or a time is out of range")
}

/// Returns a day's text, and the era that must end the value.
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

/// Writes a time of day, or the part of an interval that is under a day.
pub(crate) fn clock(micros: u64) -> String {
    let seconds = micros / 1_000_000;
    let fraction = format!(".{:06}", micros % 1_000_000);
    let fraction = fraction.trim_end_matches('0').trim_end_matches('.');
    format!("{:02}:{:02}:{:02}{fraction}", seconds / 3600, seconds / 60 % 60, seconds % 60)
}

pub(crate) fn timestamp(micros: i64, zone: Option<&Zone>) -> Result<String> {
    let instant = DateTime::from_timestamp_micros(micros).ok_or_else(out_of_range)?.naive_utc();
    let offset = zone.map(|zone| zone.rules.offset_from_utc_datetime(&instant).fix());
    let local = offset
        .map_or(Some(instant), |offset| instant.checked_add_offset(offset))
        .ok_or_else(out_of_range)?;
    let (day, era) = day(local.date());
    let time = clock(
        u64::from(local.num_seconds_from_midnight()) * 1_000_000
            + micros.rem_euclid(1_000_000) as u64,
    );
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
    let micros = nanoseconds / 1000;
    if micros != 0 || parts.is_empty() {
        parts.push(format!(
            "{}{}",
            if micros < 0 { "-" } else { plus },
            clock(micros.unsigned_abs())
        ));
    }
    parts.join(" ")
}
