//! Operations on the ticks of timestamps. A tick is one unit of a timestamp's type, such as a
//! microsecond, and Arrow stores a timestamp as the number of ticks since 1970.

use std::sync::Arc;

use chrono::{DateTime, Offset, TimeZone};
use datafusion::arrow::array::timezone::Tz;
use datafusion::arrow::array::{ArrayRef, AsArray};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Int64Type, TimeUnit};
use datafusion::arrow::error::ArrowError;

type Result<T> = std::result::Result<T, ArrowError>;

pub(crate) const NANOSECONDS_PER_DAY: i128 = 86_400_000_000_000;

/// Returns the number of nanoseconds in one `unit`.
pub(crate) fn nanoseconds_in(unit: TimeUnit) -> i64 {
    match unit {
        TimeUnit::Second => 1_000_000_000,
        TimeUnit::Millisecond => 1_000_000,
        TimeUnit::Microsecond => 1_000,
        TimeUnit::Nanosecond => 1,
    }
}

/// Applies `map` to the ticks of each value, and returns an array of the type `target`. A value for
/// which `map` returns `None` becomes NULL.
pub(crate) fn map_ticks(
    values: &ArrayRef,
    target: &DataType,
    map: impl Fn(i64) -> Option<i64>,
) -> Result<ArrayRef> {
    let ticks: ArrayRef = Arc::new(
        cast(values, &DataType::Int64)?.as_primitive::<Int64Type>().unary_opt::<_, Int64Type>(map),
    );
    retyped(&ticks, target)
}

/// Reinterprets the ticks of `values` as the type `target`, without converting them.
pub(crate) fn retyped(values: &ArrayRef, target: &DataType) -> Result<ArrayRef> {
    Ok(datafusion::arrow::array::make_array(
        values.to_data().into_builder().data_type(target.clone()).build()?,
    ))
}

/// Returns the local time in `zone` of each instant, as timestamps without a zone.
pub(crate) fn clock_times(instants: &ArrayRef, unit: TimeUnit, zone: &str) -> Result<ArrayRef> {
    let (zone, per_second) = (zone.parse::<Tz>()?, 1_000_000_000 / nanoseconds_in(unit));
    map_ticks(instants, &DataType::Timestamp(unit, None), |ticks| {
        let instant = DateTime::from_timestamp(ticks.div_euclid(per_second), 0)?;
        let offset = zone.offset_from_utc_datetime(&instant.naive_utc()).fix().local_minus_utc();
        ticks.checked_add(i64::from(offset) * per_second)
    })
}
