//! Extends `date_trunc` to timestamps outside the range of nanoseconds (1677 to 2262), which
//! DataFusion rejects.
//!
//! The calendar repeats every 400 years, weekdays included. So such a timestamp is shifted into
//! that range by whole cycles, truncated there, and shifted back. A time zone's rules do not repeat,
//! so for an instant that is done with its clock time.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, BooleanArray};
use datafusion::arrow::compute::cast;
use datafusion::arrow::compute::kernels::numeric::{add, sub};
use datafusion::arrow::compute::kernels::zip::zip;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Int64Type, TimeUnit};
use datafusion::common::Result;
use datafusion::functions::datetime::date_trunc;
use datafusion::logical_expr::preimage::PreimageResult;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
};

use crate::kernel::on_arrays;
use crate::timestamps::{clock_times, nanoseconds_in};

/// The length of the calendar's 400-year cycle.
const CYCLE_SECONDS: i64 = 146_097 * 86_400;
/// Shifted timestamps land in the cycle that starts this many seconds before 1970, in 1850.
const LEAD_SECONDS: i64 = 120 * 365 * 86_400;

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct DateTrunc(Arc<ScalarUDF>);

impl DateTrunc {
    pub(crate) fn function() -> Arc<ScalarUDF> {
        Arc::new(ScalarUDF::from(Self(date_trunc())))
    }

    /// Truncates `times` as `call` asks, each after a shift into the range of nanoseconds.
    fn shifted(
        &self,
        call: &ScalarFunctionArgs,
        times: &ArrayRef,
        unit: TimeUnit,
    ) -> Result<ArrayRef> {
        let per_second = 1_000_000_000 / nanoseconds_in(unit);
        let shift = |ticks: i64| match is_out_of_range(ticks, unit) {
            false => 0,
            true => (ticks / per_second)
                .saturating_add(LEAD_SECONDS)
                .div_euclid(CYCLE_SECONDS)
                .saturating_mul(CYCLE_SECONDS)
                .saturating_mul(per_second),
        };
        let shifts =
            cast(times, &DataType::Int64)?.as_primitive::<Int64Type>().unary::<_, Int64Type>(shift);
        let shifts = cast(&shifts, &DataType::Duration(unit))?;
        let mut call = call.clone();
        call.args[1] = ColumnarValue::Array(sub(times, &shifts)?);
        call.return_field = Arc::new(Field::new("", times.data_type().clone(), true));
        call.number_rows = times.len();
        Ok(add(&self.0.invoke_with_args(call)?.into_array(times.len())?, &shifts)?)
    }
}

fn is_out_of_range(ticks: i64, unit: TimeUnit) -> bool {
    ticks.checked_mul(nanoseconds_in(unit)).is_none()
}

impl ScalarUDFImpl for DateTrunc {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn aliases(&self) -> &[String] {
        self.0.aliases()
    }

    fn signature(&self) -> &Signature {
        self.0.signature()
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        self.0.return_type(arguments)
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> Result<FieldRef> {
        self.0.return_field_from_args(call)
    }

    fn preimage(
        &self,
        arguments: &[Expr],
        result: &Expr,
        context: &SimplifyContext,
    ) -> Result<PreimageResult> {
        self.0.preimage(arguments, result, context)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let DataType::Timestamp(unit, zone) = call.args[1].data_type() else {
            return self.0.invoke_with_args(call);
        };
        on_arrays(&call.args[1..], |times| {
            let times = &times[0];
            let truncated = self.shifted(&call, times, unit)?;
            let Some(zone) = zone else { return Ok(truncated) };
            let ticks = cast(times, &DataType::Int64)?;
            let is_far = BooleanArray::from_unary(ticks.as_primitive::<Int64Type>(), |ticks| {
                is_out_of_range(ticks, unit)
            });
            if is_far.true_count() == 0 {
                return Ok(truncated);
            }
            // A zone's offset is constant that far away, so the instant moves as much as its clock time does.
            let clocks = clock_times(times, unit, &zone)?;
            let moved = sub(&self.shifted(&call, &clocks, unit)?, &clocks)?;
            Ok(zip(&is_far, &add(times, &moved)?, &truncated)?)
        })
    }
}
