//! The `INT96` timestamps of Spark, Hive and Impala: nanoseconds within a Julian day.

use std::sync::Arc;

use arrow::array::{ArrayRef, FixedSizeBinaryArray, Int64Array};
use arrow::datatypes::{DataType, TimeUnit};
use fragmenta::{Error, Result};

use crate::columns::relabel;

const JULIAN_DAY_OF_1970: i128 = 2_440_588;
const DAY_NANOS: i128 = 86_400_000_000_000;

/// Decodes one `INT96` column. It uses microseconds, which have the wider range, unless a value needs nanoseconds.
pub(super) struct Int96 {
    needs_nanos: bool,
    zone: Option<Arc<str>>,
}

impl Int96 {
    pub(super) fn new(zone: Option<Arc<str>>) -> Self {
        Self { needs_nanos: false, zone }
    }

    pub(super) fn observe(&mut self, raw: &FixedSizeBinaryArray) {
        self.needs_nanos |= raw.iter().flatten().any(|bytes| nanos(bytes) % 1000 != 0);
    }

    pub(super) fn decode(&self, raw: &FixedSizeBinaryArray) -> Result<ArrayRef> {
        let (unit, tick, problem) = match self.needs_nanos {
            true => (
                TimeUnit::Nanosecond,
                1,
                "no timestamp type holds both nanoseconds and years outside 1677 to 2262",
            ),
            false => (TimeUnit::Microsecond, 1000, "a time is beyond the range of microseconds"),
        };
        let ticks = raw
            .iter()
            .map(|bytes| bytes.map(|bytes| i64::try_from(nanos(bytes) / tick)).transpose());
        let ticks =
            ticks.collect::<Result<Int64Array, _>>().map_err(|_| Error::invalid(problem))?;
        relabel(&ticks, DataType::Timestamp(unit, self.zone.clone()))
    }
}

/// Returns the nanoseconds from 1970 to an `INT96` timestamp.
fn nanos(bytes: &[u8]) -> i128 {
    let within = bytes.first_chunk().map_or(0, |bytes| i64::from_le_bytes(*bytes));
    let day = bytes.last_chunk().map_or(0, |bytes| i32::from_le_bytes(*bytes));
    (i128::from(day) - JULIAN_DAY_OF_1970) * DAY_NANOS + i128::from(within)
}
