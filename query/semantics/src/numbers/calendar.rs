//! Adds intervals to instants, using the local time of their zone.
//!
//! Arrow's own addition fails if the result is a local time that a daylight saving change skips or
//! repeats.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, BooleanArray};
use datafusion::arrow::compute::cast;
use datafusion::arrow::compute::kernels::numeric::{add, neg};
use datafusion::arrow::compute::kernels::zip::zip;
use datafusion::arrow::datatypes::{
    DataType, IntervalMonthDayNano, IntervalMonthDayNanoType, IntervalUnit,
};
use datafusion::arrow::error::ArrowError;

use crate::timestamps::clock_times;

/// Adds or subtracts intervals. The months and days of an interval change the local date, and the
/// remainder is elapsed time. The first two arguments may be in either order.
pub(super) fn add_intervals(
    instants: &ArrayRef,
    intervals: &ArrayRef,
    subtracts: bool,
) -> Result<ArrayRef, ArrowError> {
    let DataType::Timestamp(unit, Some(zone)) = instants.data_type() else {
        return add_intervals(intervals, instants, subtracts);
    };
    let intervals = cast(intervals, &DataType::Interval(IntervalUnit::MonthDayNano))?;
    let intervals = if subtracts { neg(&intervals)? } else { intervals };
    let parts = intervals.as_primitive::<IntervalMonthDayNanoType>();
    let part = |keep: fn(IntervalMonthDayNano) -> IntervalMonthDayNano| -> ArrayRef {
        Arc::new(parts.unary::<_, IntervalMonthDayNanoType>(keep))
    };
    let clocks = add(
        &clock_times(instants, *unit, zone)?,
        &part(|all| IntervalMonthDayNano { nanoseconds: 0, ..all }),
    )?;
    // Without months or days, keep the original instant: a repeated local time may convert back to
    // a different one.
    let stays = BooleanArray::from_unary(parts, |all| all.months == 0 && all.days == 0);
    let moved = zip(&stays, instants, &cast(&clocks, instants.data_type())?)?;
    add(&moved, &part(|all| IntervalMonthDayNano::new(0, 0, all.nanoseconds)))
}
