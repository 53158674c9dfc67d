//! Extends `date_trunc` to timestamps outside the range of nanoseconds (1677 to 2262), which
//! DataFusion rejects.
//!
//! The calendar repeats every 400 years, weekdays included. So such a timestamp is shifted into
//! that range by whole cycles, truncated there, and shifted back.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray};
use datafusion::arrow::compute::cast;
use datafusion::arrow::compute::kernels::numeric::{add, sub};
use datafusion::arrow::datatypes::{DataType, FieldRef, Int64Type};
use datafusion::common::Result;
use datafusion::functions::datetime::date_trunc;
use datafusion::logical_expr::preimage::PreimageResult;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
};

use crate::kernel::on_arrays;
use crate::timestamps::nanoseconds_in;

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
        let DataType::Timestamp(unit, _) = call.args[1].data_type() else {
            return self.0.invoke_with_args(call);
        };
        on_arrays(&call.args[1..], |times| {
            let per_second = 1_000_000_000 / nanoseconds_in(unit);
            let ticks = cast(&times[0], &DataType::Int64)?;
            let shifts =
                ticks.as_primitive::<Int64Type>().unary::<_, Int64Type>(|ticks| {
                    match ticks.checked_mul(nanoseconds_in(unit)) {
                        Some(_) => 0,
                        None => (ticks / per_second)
                            .saturating_add(LEAD_SECONDS)
                            .div_euclid(CYCLE_SECONDS)
                            .saturating_mul(CYCLE_SECONDS)
                            .saturating_mul(per_second),
                    }
                });
            let shifts: ArrayRef = cast(&shifts, &DataType::Duration(unit))?;
            let mut shifted = call.clone();
            shifted.args[1] = ColumnarValue::Array(sub(&times[0], &shifts)?);
            shifted.number_rows = shifts.len();
            Ok(add(&self.0.invoke_with_args(shifted)?.into_array(shifts.len())?, &shifts)?)
        })
    }
}
