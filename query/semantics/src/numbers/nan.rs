//! Replaces every computed NaN with the canonical, positive NaN.
//!
//! DataFusion compares floats by their bits, and on some processors the NaN of `0.0 / 0.0` has its
//! sign bit set. That NaN would sort below every number, and differ from a stored NaN. So every
//! operation that can produce a NaN is followed by a step that normalizes it.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray};
use datafusion::arrow::datatypes::*;
use datafusion::common::{Column, DFSchema, Result};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ExprSchemable, LogicalPlan, ScalarFunctionArgs,
};

use crate::kernel::{Kernel, arguments_of, call, is_kernel, on_arrays, strict_result};

/// Replaces every NaN in `values` with the positive quiet NaN.
pub(crate) fn normalize_nans(values: ArrayRef) -> ArrayRef {
    fn replace<T: ArrowPrimitiveType>(values: ArrayRef, nan: T::Native) -> ArrayRef {
        let is_nan = |value: T::Native| value.partial_cmp(&value).is_none();
        let floats = values.as_primitive::<T>();
        // This loop has no early exit, so that the compiler can vectorize it.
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

/// Returns the float columns that `node` reads directly from an aggregate or a window function.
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

/// Wraps a function call or an aggregate's column in [`NormalizeNans`] if its type is a float.
/// Arithmetic and casts normalize their own results.
pub(super) fn correct(expr: Expr, schema: &DFSchema, aggregated: &[Column]) -> Result<Expr> {
    if let Some([inner]) = arguments_of::<NormalizeNans>(&expr)
        && arguments_of::<NormalizeNans>(inner).is_some()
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
    Ok(if may_make_nan { call(NormalizeNans, [expr]) } else { expr })
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct NormalizeNans;

impl Kernel for NormalizeNans {
    fn name(&self) -> &str {
        "single_nan"
    }

    fn result(&self, arguments: &[FieldRef]) -> Result<Field> {
        Ok(strict_result(arguments[0].data_type().clone(), arguments))
    }

    fn invoke(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        on_arrays(&call.args, |values| Ok(normalize_nans(values[0].clone())))
    }
}
