//! What Spark records in a file's footer: its calendar, and the types that Parquet has no name for.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{DataType, Date32Type, Int64Type, IntervalUnit, Metadata, TimeUnit};
use chrono::NaiveDate;
use fragmenta::{Error, Result};
use serde_json::Value;

use crate::columns::{relabel, ticks_per_second};

/// 1582-10-15 and 1900-01-01, in days from 1970.
const FIRST_GREGORIAN_DAY: i64 = -141_427;
const FIRST_DAY_OF_1900: i64 = -25_567;

/// The footer of a file that Spark wrote.
pub(super) struct Spark {
    /// Whether dates and 64-bit timestamps before 1582-10-15 are in the Julian calendar.
    has_julian_dates: bool,
    /// Whether `INT96` timestamps before 1582-10-15 are in the Julian calendar.
    has_julian_int96: bool,
    /// The time zone of the Spark session, in which it converted timestamps between the calendars.
    zone: Option<String>,
    /// Spark's name for the type of each leaf.
    leaves: Vec<String>,
}

impl Spark {
    pub(super) fn of(footer: &Metadata) -> Option<Self> {
        let get = |key: &str| footer.get(&format!("org.apache.spark.{key}"));
        let (version, schema) = (get("version"), get("sql.parquet.row.metadata"));
        version.or(schema)?;
        let release: Vec<u32> = version
            .iter()
            .flat_map(|text| text.split('.'))
            .map_while(|part| part.parse().ok())
            .collect();
        let mut leaves = Vec::new();
        if let Some(Ok(schema)) = schema.map(|json| serde_json::from_str(json)) {
            collect_leaves(&schema, &mut leaves);
        }
        // Releases before 2.4.6 record no version.
        Some(Self {
            has_julian_dates: release < vec![3] || get("legacyDateTime").is_some(),
            has_julian_int96: release < vec![3, 1] || get("legacyINT96").is_some(),
            zone: get("timeZone").cloned(),
            leaves,
        })
    }

    /// Converts the values of the leaf at `index` to those that Spark would read.
    pub(super) fn decode(
        &self,
        index: usize,
        is_int96: bool,
        values: ArrayRef,
    ) -> Result<ArrayRef> {
        let is_interval = self.leaves.get(index).is_some_and(|name| name.starts_with("interval "));
        let is_julian = if is_int96 { self.has_julian_int96 } else { self.has_julian_dates };
        match values.data_type() {
            DataType::Int32 if is_interval => {
                relabel(&values, DataType::Interval(IntervalUnit::YearMonth))
            }
            DataType::Int64 if is_interval => {
                relabel(&values, DataType::Duration(TimeUnit::Microsecond))
            }
            DataType::Date32 if is_julian => {
                let days = values.as_primitive::<Date32Type>();
                Ok(Arc::new(days.try_unary::<_, Date32Type, _>(|day| {
                    Ok::<_, Error>(gregorian(day.into())? as i32)
                })?))
            }
            DataType::Timestamp(unit, Some(_)) if is_julian => {
                let ticks = relabel(&values, DataType::Int64)?;
                let ticks = ticks
                    .as_primitive::<Int64Type>()
                    .try_unary::<_, Int64Type, _>(|ticks| self.instant(ticks, *unit))?;
                relabel(&ticks, values.data_type().clone())
            }
            _ => Ok(values),
        }
    }

    /// Converts a timestamp from the legacy calendar. Before 1900, Java's two calendars also disagree on the offset
    /// of every zone but UTC, so an earlier timestamp that was written in another zone is an error.
    fn instant(&self, ticks: i64, unit: TimeUnit) -> Result<i64> {
        let per_day = 86_400 * ticks_per_second(unit);
        let day = ticks.div_euclid(per_day);
        if day >= FIRST_DAY_OF_1900 {
            return Ok(ticks);
        }
        match self.zone.as_deref().map(|zone| zone.trim_start_matches("Etc/")) {
            Some("UTC" | "GMT" | "Z" | "+00:00") => Ok(ticks + (gregorian(day)? - day) * per_day),
            _ => Err(Error::invalid(
                "Spark wrote a time before 1900 in its legacy calendar, and not in UTC; write the file again with \
                 spark.sql.parquet.datetimeRebaseModeInWrite and int96RebaseModeInWrite set to CORRECTED",
            )),
        }
    }
}

fn collect_leaves(data_type: &Value, leaves: &mut Vec<String>) {
    match data_type {
        Value::String(name) => leaves.push(name.clone()),
        nested => {
            let fields =
                nested["fields"].as_array().into_iter().flatten().map(|field| &field["type"]);
            let parts = ["elementType", "keyType", "valueType", "sqlType"]
                .iter()
                .filter_map(|key| nested.get(key));
            fields.chain(parts).for_each(|part| collect_leaves(part, leaves));
        }
    }
}

/// Converts a day number from Spark's legacy calendar to the proleptic Gregorian one, keeping its year, month and day.
/// A 29 February that only the Julian calendar has becomes 1 March, as in Spark.
fn gregorian(day: i64) -> Result<i64> {
    if day >= FIRST_GREGORIAN_DAY {
        return Ok(day);
    }
    // Years start in March here, so that the leap day is their last.
    const JULIAN_FIRST_OF_MARCH_0000: i64 = -719_470;
    let since = day - JULIAN_FIRST_OF_MARCH_0000;
    let year = (4 * since + 3).div_euclid(1461);
    let within = since - (1461 * year).div_euclid(4);
    let march = i32::try_from(year).ok().and_then(|year| NaiveDate::from_ymd_opt(year, 3, 1));
    let march = march
        .ok_or_else(|| Error::invalid("a date is beyond the range of Spark's legacy calendar"))?;
    Ok(i64::from(march.to_epoch_days()) + within)
}
