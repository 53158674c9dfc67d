//! Parquet's `INTERVAL`: months, days and milliseconds, each in 32 bits.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, FixedSizeBinaryArray, IntervalDayTimeArray,
    IntervalMonthDayNanoArray, IntervalYearMonthArray,
};
use arrow::datatypes::{
    DataType, IntervalDayTime, IntervalMonthDayNano, IntervalMonthDayNanoType, IntervalUnit,
};
use fragmenta::{Error, Result};

use super::RAW_BYTES;
use crate::columns::strict_cast;

const DAY_MILLIS: u32 = 86_400_000;

/// Chooses the Arrow type of a column from its values, and decodes them.
#[derive(Default)]
pub(super) struct Intervals {
    has_months: bool,
    has_days_or_time: bool,
    /// Whether Arrow wrote the column. Arrow's milliseconds are signed, although Parquet specifies them as unsigned.
    is_signed: bool,
}

impl Intervals {
    /// `recorded` is the column's type in the Arrow schema of the footer.
    pub(super) fn new(recorded: Option<&DataType>) -> Self {
        Self {
            has_months: recorded == Some(&DataType::Interval(IntervalUnit::YearMonth)),
            has_days_or_time: false,
            is_signed: recorded == Some(&DataType::Interval(IntervalUnit::DayTime)),
        }
    }

    pub(super) fn observe(&mut self, raw: &FixedSizeBinaryArray) {
        for [months, days, millis] in raw.iter().flatten().map(parts) {
            self.has_months |= months != 0;
            self.has_days_or_time |= days != 0 || millis != 0;
        }
    }

    pub(super) fn decode(&self, raw: &FixedSizeBinaryArray) -> ArrayRef {
        let each = raw.iter().map(|bytes| {
            let [months, days, millis] = parts(bytes?);
            if millis >= 0 || self.is_signed {
                return Some((months, days, millis));
            }
            // More than 24 days of milliseconds overflow Arrow's `i32`, so carry whole days over.
            let millis = millis.cast_unsigned();
            Some((
                months,
                days.saturating_add_unsigned(millis / DAY_MILLIS),
                (millis % DAY_MILLIS) as i32,
            ))
        });
        match (self.has_months, self.has_days_or_time) {
            (true, false) => {
                Arc::new(each.map(|value| Some(value?.0)).collect::<IntervalYearMonthArray>())
            }
            (false, _) => {
                let values = each
                    .map(|value| value.map(|(_, days, millis)| IntervalDayTime::new(days, millis)));
                Arc::new(values.collect::<IntervalDayTimeArray>())
            }
            (true, true) => {
                let whole = |(months, days, millis)| {
                    IntervalMonthDayNano::new(months, days, i64::from(millis) * 1_000_000)
                };
                Arc::new(each.map(|value| value.map(whole)).collect::<IntervalMonthDayNanoArray>())
            }
        }
    }
}

fn parts(bytes: &[u8]) -> [i32; 3] {
    let (words, _) = bytes.as_chunks::<4>();
    [0, 1, 2].map(|index| i32::from_le_bytes(words[index]))
}

/// Encodes intervals of any unit in Parquet's 12 bytes.
pub(super) fn encode(values: &dyn Array) -> Result<ArrayRef> {
    let whole = strict_cast(values, &DataType::Interval(IntervalUnit::MonthDayNano))?;
    let bytes = |IntervalMonthDayNano { months, days, nanoseconds }| {
        let millis = i32::try_from(nanoseconds / 1_000_000).ok();
        let millis = millis
            .filter(|_| nanoseconds >= 0 && nanoseconds % 1_000_000 == 0)
            .ok_or_else(|| {
                Error::invalid(
                    "the time in a Parquet interval must be whole milliseconds, from 0 to 24 days",
                )
            })?;
        Ok([months, days, millis].map(i32::to_le_bytes).concat())
    };
    let each = whole.as_primitive::<IntervalMonthDayNanoType>().iter();
    let each = each.map(|value| value.map(bytes).transpose()).collect::<Result<Vec<_>>>()?;
    Ok(Arc::new(FixedSizeBinaryArray::try_from_sparse_iter_with_size(each.into_iter(), RAW_BYTES)?))
}
