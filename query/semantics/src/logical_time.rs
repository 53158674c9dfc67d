//! Materialize's `mz_now()`. It is `now()`, except that beside a number it counts milliseconds since 1970.

use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, TimeUnit};
use datafusion::common::{DFSchema, Result, plan_err};
use datafusion::logical_expr::{ColumnarValue, Expr, ExprSchemable, ScalarFunctionArgs};

use crate::kernel::{Kernel, arguments_of, call, on_arrays, strict_result};

/// `mz_now(now())`, which the syntax `mz_now()` is rewritten to.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct LogicalTime {
    pub(crate) is_in_milliseconds: bool,
}

impl LogicalTime {
    pub(crate) const NAME: &str = "mz_now";
}

impl Kernel for LogicalTime {
    fn name(&self) -> &str {
        Self::NAME
    }

    fn result(&self, arguments: &[FieldRef]) -> Result<Field> {
        match arguments {
            [_] if self.is_in_milliseconds => Ok(strict_result(DataType::Int64, arguments)),
            [time] if matches!(time.data_type(), DataType::Timestamp(..)) => {
                Ok(strict_result(time.data_type().clone(), arguments))
            }
            _ => plan_err!("{}() takes no argument", Self::NAME),
        }
    }

    fn invoke(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        on_arrays(&call.args, |time| match (self.is_in_milliseconds, time[0].data_type()) {
            (true, DataType::Timestamp(_, zone)) => Ok(cast(
                &cast(&time[0], &DataType::Timestamp(TimeUnit::Millisecond, zone.clone()))?,
                &DataType::Int64,
            )?),
            _ => Ok(time[0].clone()),
        })
    }
}

/// If one of the `operands` of a comparison is a number, makes each `mz_now()` among them count milliseconds.
pub(crate) fn compare_with_numbers(operands: &mut [&mut Expr], schema: &DFSchema) {
    let is_time = |operand: &&mut Expr| arguments_of::<LogicalTime>(operand).is_some();
    let is_number = |operand: &&mut Expr| {
        operand.get_type(schema).is_ok_and(|data_type| data_type.is_numeric())
    };
    if operands.iter().any(is_time) && operands.iter().any(is_number) {
        for operand in operands {
            if let Some(time) = arguments_of::<LogicalTime>(operand) {
                **operand = call(LogicalTime { is_in_milliseconds: true }, time);
            }
        }
    }
}
