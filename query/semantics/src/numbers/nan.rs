//! Keeps every NaN positive.
//!
//! DataFusion compares floats by their bits, and the NaN of `0.0 / 0.0` has its sign set on some processors.
//! It would sort below every number, and differ from a stored NaN. So whatever can make a NaN is followed by a
//! step that replaces it with the one that tables store.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray};
use datafusion::arrow::datatypes::*;
use datafusion::common::{Column, DFSchema, Result};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ExprSchemable, LogicalPlan, ScalarFunctionArgs,
};

use crate::kernel::{Kernel, arguments_of, call, is_kernel, on_arrays, strict_result};

/// `values`, with the positive quiet NaN in the place of every NaN.
pub(crate) fn single_nan(values: ArrayRef) -> ArrayRef {
    fn replace<T: ArrowPrimitiveType>(values: ArrayRef, nan: T::Native) -> ArrayRef {
        let is_nan = |value: T::Native| value.partial_cmp(&value).is_none();
        let floats = values.as_primitive::<T>();
        // Without an early exit, this loop is vectorized.
        match floats.values().iter().fold(false, |found, value| found | is_nan(*value)) {
            true => Arc::new(floats.unary::<_, T>(|value| if is_nan(value) { nan } else { value })),
            false => values,
        }
    }
    match values.data_type() {
        DataType::Float16 => {
            replace::<Float16Type>(values, <Float16Type as ArrowPrimitiveType>::Native::NAN)
        }
        DataType::Float32 => replace::<Float32Type>(values, f32::NAN),
        DataType::Float64 => replace::<Float64Type>(values, f64::NAN),
        _ => values,
    }
}

/// The float columns that `node` reads straight from an aggregate or a window function.
pub(crate) fn aggregated_floats(node: &LogicalPlan) -> Vec<Column> {
    let mut found = Vec::new();
    let mut input = node.inputs().into_iter().next();
    while let Some(plan) = input {
        let (passed_on, below) = match plan {
            LogicalPlan::Filter(filter) => (usize::MAX, Some(&*filter.input)),
            LogicalPlan::Window(window) => {
                (window.input.schema().fields().len(), Some(&*window.input))
            }
            LogicalPlan::Aggregate(aggregate) => {
                (plan.schema().fields().len() - aggregate.aggr_expr.len(), None)
            }
            _ => break,
        };
        let computed = plan.schema().iter().skip(passed_on);
        found.extend(
            computed.filter(|(_, field)| field.data_type().is_floating()).map(Column::from),
        );
        input = below;
    }
    found
}

/// Adds the step after a function or an aggregate that gives floats. Arithmetic and casts have it built in.
pub(super) fn correct(expr: Expr, schema: &DFSchema, aggregated: &[Column]) -> Result<Expr> {
    if let Some([inner]) = arguments_of::<SingleNan>(&expr)
        && arguments_of::<SingleNan>(inner).is_some()
    {
        return Ok(inner.clone());
    }
    let may_make_nan = match &expr {
        Expr::Column(column) => aggregated.contains(column),
        Expr::ScalarFunction(function) => {
            !is_kernel(&function.func)
                && function.name() != "get_field"
                && expr.get_type(schema)?.is_floating()
        }
        _ => false,
    };
    Ok(if may_make_nan { call(SingleNan, [expr]) } else { expr })
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct SingleNan;

impl Kernel for SingleNan {
    fn name(&self) -> &str {
        "single_nan"
    }

    fn result(&self, arguments: &[FieldRef]) -> Result<Field> {
        Ok(strict_result(arguments[0].data_type().clone(), arguments))
    }

    fn invoke(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        on_arrays(&call.args, |values| Ok(single_nan(values[0].clone())))
    }
}
