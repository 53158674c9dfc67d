//! Arithmetic that fails on overflow, where DataFusion's would wrap around.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, Datum, Decimal128Array};
use datafusion::arrow::compute::kernels::numeric;
use datafusion::arrow::compute::{CastOptions, cast, cast_with_options, try_binary};
use datafusion::arrow::datatypes::*;
use datafusion::arrow::error::ArrowError;
use datafusion::common::{DFSchema, DataFusionError, Result, exec_datafusion_err};
use datafusion::logical_expr::{
    BinaryExpr, ColumnarValue, Expr, ExprSchemable, Operator, ScalarFunctionArgs,
};
use datafusion::physical_expr_common::datum::apply;

use super::calendar::add_intervals;
use super::{normalize_nans, short_decimals};
use crate::kernel::{Kernel, call, on_arrays, strict_result};
use crate::zone::Zone;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Operation {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    Negate,
    ShiftLeft,
    ShiftRight,
}

/// Replaces an arithmetic operator with its checked version, which has the same result type.
/// Returns any other expression unchanged.
pub(super) fn checked(expr: Expr, schema: &DFSchema) -> Result<Expr> {
    let (operation, first) = match &expr {
        Expr::Negative(operand) => (Operation::Negate, operand),
        Expr::BinaryExpr(BinaryExpr { left, op, right: _ }) => match op {
            Operator::Plus => (Operation::Add, left),
            Operator::Minus => (Operation::Subtract, left),
            Operator::Multiply => (Operation::Multiply, left),
            Operator::Divide => (Operation::Divide, left),
            Operator::Modulo => (Operation::Remainder, left),
            Operator::BitwiseShiftLeft => (Operation::ShiftLeft, left),
            Operator::BitwiseShiftRight => (Operation::ShiftRight, left),
            _ => return Ok(expr),
        },
        _ => return Ok(expr),
    };
    let result = expr.get_type(schema)?;
    // DataFusion has special code for date differences and for times of day. Neither can overflow,
    // so both are left alone.
    let is_checkable = match result {
        DataType::Timestamp(..) | DataType::Duration(_) | DataType::Interval(_) => true,
        _ => result.is_numeric() && first.get_type(schema)?.is_numeric(),
    };
    Ok(match expr {
        Expr::Negative(operand) if is_checkable => call(Checked { operation, result }, [*operand]),
        Expr::BinaryExpr(BinaryExpr { left, op: _, right }) if is_checkable => {
            call(Checked { operation, result }, [*left, *right])
        }
        other => other,
    })
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Checked {
    operation: Operation,
    result: DataType,
}

impl Checked {
    fn finish(&self, computed: Result<ArrayRef, ArrowError>) -> Result<ArrayRef> {
        let overflow = || overflow(&format!("the result of {}", self.name()), &self.result);
        match computed {
            Ok(values) if fits_its_precision(&values) => Ok(normalize_nans(values)),
            Ok(_) | Err(ArrowError::ArithmeticOverflow(_) | ArrowError::CastError(_)) => {
                Err(overflow())
            }
            Err(ArrowError::ComputeError(detail)) if detail.contains("out of range") => {
                Err(overflow())
            }
            Err(other) => Err(other.into()),
        }
    }
}

impl Kernel for Checked {
    fn name(&self) -> &str {
        match self.operation {
            Operation::Add => "addition",
            Operation::Subtract => "subtraction",
            Operation::Multiply => "multiplication",
            Operation::Divide => "division",
            Operation::Remainder => "remainder",
            Operation::Negate => "negation",
            Operation::ShiftLeft => "left_shift",
            Operation::ShiftRight => "right_shift",
        }
    }

    fn result(&self, operands: &[FieldRef]) -> Result<Field> {
        Ok(strict_result(self.result.clone(), operands))
    }

    fn invoke(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let operands = &call.args;
        if matches!(&self.result, DataType::Timestamp(_, Some(zone)) if !Zone::utc().agrees_with(zone))
            && operands.iter().any(|operand| matches!(operand.data_type(), DataType::Interval(_)))
        {
            let subtracts = self.operation == Operation::Subtract;
            return on_arrays(operands, |values| {
                self.finish(add_intervals(&values[0], &values[1], subtracts))
            });
        }
        let short = match self.operation {
            Operation::Add => short_decimals::add(operands, 1, &self.result),
            Operation::Subtract => short_decimals::add(operands, -1, &self.result),
            Operation::Multiply => short_decimals::multiply(operands, &self.result),
            _ => None,
        };
        if let Some(values) = short {
            return Ok(ColumnarValue::Array(Arc::new(values)));
        }
        let compute: fn(&dyn Datum, &dyn Datum) -> Result<ArrayRef, ArrowError> =
            match self.operation {
                Operation::Add => numeric::add,
                Operation::Subtract => numeric::sub,
                Operation::Multiply => numeric::mul,
                Operation::Divide => numeric::div,
                Operation::Remainder => numeric::rem,
                Operation::Negate => {
                    return on_arrays(operands, |values| self.finish(numeric::neg(&values[0])));
                }
                Operation::ShiftLeft | Operation::ShiftRight => {
                    let is_left = self.operation == Operation::ShiftLeft;
                    return on_arrays(operands, |values| {
                        self.finish(shift(&values[0], &values[1], is_left))
                    });
                }
            };
        match apply(&operands[0], &operands[1], compute) {
            Ok(result) => on_arrays(&[result], |values| self.finish(Ok(values[0].clone()))),
            Err(DataFusionError::ArrowError(error, _)) => {
                self.finish(Err(*error)).map(ColumnarValue::Array)
            }
            Err(other) => Err(other),
        }
    }
}

/// Returns the error for a value that `data_type` cannot hold.
pub(super) fn overflow(what: &str, data_type: &DataType) -> DataFusionError {
    exec_datafusion_err!(
        "overflow: {what} does not fit its type, {data_type}; cast the operands to a wider type"
    )
}

/// Returns whether every decimal in `values` fits the precision of its type.
///
/// Arrow checks a decimal only against the range of the underlying integer, which is wider than the
/// maximum precision. Only types of the maximum precision need this check, because a result type of
/// lower precision was chosen to hold every result.
pub(super) fn fits_its_precision(values: &dyn Array) -> bool {
    fn fits<T: DecimalType>(values: &dyn Array) -> bool {
        let values = values.as_primitive::<T>();
        let is_valid = |value| T::is_valid_decimal_precision(value, T::MAX_PRECISION);
        // The first test is faster, but it also sees the arbitrary values in NULL slots.
        values.values().iter().copied().all(is_valid) || values.iter().flatten().all(is_valid)
    }
    match values.data_type() {
        DataType::Decimal32(DECIMAL32_MAX_PRECISION, _) => fits::<Decimal32Type>(values),
        DataType::Decimal64(DECIMAL64_MAX_PRECISION, _) => fits::<Decimal64Type>(values),
        DataType::Decimal128(DECIMAL128_MAX_PRECISION, _) => fits::<Decimal128Type>(values),
        DataType::Decimal256(DECIMAL256_MAX_PRECISION, _) => fits::<Decimal256Type>(values),
        _ => true,
    }
}

/// Shifts integers in 128-bit arithmetic, and fails if a result does not fit the original type.
fn shift(values: &ArrayRef, distances: &ArrayRef, is_left: bool) -> Result<ArrayRef, ArrowError> {
    let wide = DataType::Decimal128(DECIMAL128_MAX_PRECISION, 0);
    let (numbers, distances) = (cast(values, &wide)?, cast(distances, &wide)?);
    let shifted: Decimal128Array = try_binary(
        numbers.as_primitive::<Decimal128Type>(),
        distances.as_primitive::<Decimal128Type>(),
        |number, distance| match distance {
            ..0 => Err(ArrowError::ComputeError(format!("cannot shift by {distance} bits"))),
            _ if is_left => Ok(number.saturating_mul(1 << distance.min(64))),
            _ => Ok(number >> distance.min(64)),
        },
    )?;
    let shifted: ArrayRef = Arc::new(shifted.with_data_type(wide));
    cast_with_options(
        &shifted,
        values.data_type(),
        &CastOptions { safe: false, ..CastOptions::default() },
    )
}
