//! Converts times and intervals to exact 128-bit counts of nanoseconds, so that values of different
//! units can be compared.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, Decimal128Array};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::*;
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::interval_arithmetic::Interval;
use datafusion::logical_expr::preimage::PreimageResult;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{ColumnarValue, Expr, ScalarFunctionArgs};

use crate::kernel::{Kernel, call, on_arrays, strict_result};
use crate::timestamps::{NANOSECONDS_PER_DAY, nanoseconds_in};

pub(super) const NANOSECONDS: DataType = DataType::Decimal128(DECIMAL128_MAX_PRECISION, 0);

/// Returns an expression for the nanoseconds since 1970 of a date or timestamp, or for the length
/// of an interval. A month counts as 30 days, as in PostgreSQL.
pub(crate) fn nanoseconds(time: Expr) -> Expr {
    call(Nanoseconds, [time])
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Nanoseconds;

/// Returns the nanoseconds per tick, for a type that is stored as one integer.
fn step_of(data_type: &DataType) -> Option<i128> {
    match data_type {
        DataType::Date32 => Some(NANOSECONDS_PER_DAY),
        DataType::Date64 => Some(nanoseconds_in(TimeUnit::Millisecond).into()),
        DataType::Timestamp(unit, _) | DataType::Duration(unit) => {
            Some(nanoseconds_in(*unit).into())
        }
        _ => None,
    }
}

/// Evaluates [`nanoseconds`] for an array.
pub(crate) fn count_nanoseconds(values: &ArrayRef) -> Result<Decimal128Array> {
    if let DataType::Dictionary(_, plain) = values.data_type() {
        return count_nanoseconds(&cast(values, plain)?);
    }
    Ok(match step_of(values.data_type()) {
        Some(step) => cast(values, &DataType::Int64)?
            .as_primitive::<Int64Type>()
            .unary(|steps| i128::from(steps) * step),
        None => cast(values, &DataType::Interval(IntervalUnit::MonthDayNano))?
            .as_primitive::<IntervalMonthDayNanoType>()
            .unary(|parts| {
                (i128::from(parts.months) * 30 + i128::from(parts.days)) * NANOSECONDS_PER_DAY
                    + i128::from(parts.nanoseconds)
            }),
    })
}

impl Kernel for Nanoseconds {
    fn name(&self) -> &str {
        "nanoseconds"
    }

    fn result(&self, arguments: &[FieldRef]) -> Result<Field> {
        Ok(strict_result(NANOSECONDS, arguments))
    }

    fn invoke(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        on_arrays(&call.args, |values| {
            Ok(Arc::new(count_nanoseconds(&values[0])?.with_data_type(NANOSECONDS)))
        })
    }

    /// The range is empty if `result` falls between two values of the argument's type.
    fn preimage(
        &self,
        time: &Expr,
        result: &Expr,
        context: &SimplifyContext,
    ) -> Option<PreimageResult> {
        let ScalarValue::Decimal128(Some(wanted), ..) = *result.as_literal()? else { return None };
        let data_type = context.get_data_type(time).ok()?;
        let step = step_of(&data_type)?;
        let value = |steps: i128| {
            let steps = i64::try_from(steps).ok()?;
            Some(match &data_type {
                DataType::Timestamp(TimeUnit::Second, zone) => {
                    ScalarValue::TimestampSecond(Some(steps), zone.clone())
                }
                DataType::Timestamp(TimeUnit::Millisecond, zone) => {
                    ScalarValue::TimestampMillisecond(Some(steps), zone.clone())
                }
                DataType::Timestamp(TimeUnit::Microsecond, zone) => {
                    ScalarValue::TimestampMicrosecond(Some(steps), zone.clone())
                }
                DataType::Timestamp(TimeUnit::Nanosecond, zone) => {
                    ScalarValue::TimestampNanosecond(Some(steps), zone.clone())
                }
                other => ScalarValue::from(steps).cast_to(other).ok()?,
            })
        };
        let (first, after) =
            (value((wanted + step - 1).div_euclid(step))?, value(wanted.div_euclid(step) + 1)?);
        Some(PreimageResult::Range {
            expr: time.clone(),
            interval: Box::new(Interval::try_new(first, after).ok()?),
        })
    }
}
