//! Adds intervals to instants by the clocks of their zone.
//!
//! Arrow fails where the result is a clock time that the zone skips or repeats.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, BooleanArray};
use datafusion::arrow::compute::cast;
use datafusion::arrow::compute::kernels::numeric::{add, neg};
use datafusion::arrow::compute::kernels::zip::zip;
use datafusion::arrow::datatypes::{
    DataType, IntervalMonthDayNano, IntervalMonthDayNanoType, IntervalUnit,
};
use datafusion::arrow::error::ArrowError;

use crate::convert::clock_times;

/// Months and days move the clock time, and the rest of an interval is time that passes.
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
    // A clock time that the zone repeats would not always lead back to the instant that it came from.
    let stays = BooleanArray::from_unary(parts, |all| all.months == 0 && all.days == 0);
    let moved = zip(&stays, instants, &cast(&clocks, instants.data_type())?)?;
    add(&moved, &part(|all| IntervalMonthDayNano::new(0, 0, all.nanoseconds)))
}
