//! Corrects the order and equality of values that DataFusion compares by their representation.
//!
//! −0.0 equals 0.0, and intervals are ordered by their total length instead of field by field.

use datafusion::arrow::compute::kernels::cmp::eq;
use datafusion::arrow::compute::nullif;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::float_semantics::{has_float_leaf, normalize_floats};
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::{
    ColumnarValue, Distinct, Expr, ExprSchemable, LogicalPlan, ScalarFunctionArgs, SortExpr,
};

use crate::kernel::{Kernel, arguments_of, call, on_arrays, strict_result};
use crate::numbers::NormalizeNans;
use crate::operands::nanoseconds;

/// The name of the function that makes −0.0 sort as 0.0. It cannot fail.
pub const ORDER_KEY_FUNCTION: &str = "single_zero";

/// Returns whether a function compares its arguments, or list elements, by their bits.
fn compares_bits(function: &str) -> bool {
    ["nullif", "array_has", "array_position", "array_remove", "array_replace"]
        .iter()
        .any(|start| function.starts_with(start))
}

/// Strips the call that makes −0.0 sort as 0.0 from a sort key. Use this when the rows come from a
/// source that already orders the two zeros as equal, such as an index.
pub fn without_order_key(expr: &Expr) -> &Expr {
    arguments_of::<NormalizeZeros>(expr).map_or(expr, |arguments| &arguments[0])
}

/// Strips aliases, and the calls that make equal floats sort together, from a sort key. The result sorts the same way,
/// except for zeros and NaNs.
pub fn bare_sort_key(expr: &Expr) -> &Expr {
    match (without_order_key(expr), arguments_of::<NormalizeNans>(without_order_key(expr))) {
        (_, Some(arguments)) => bare_sort_key(&arguments[0]),
        (Expr::Alias(alias), _) => bare_sort_key(&alias.expr),
        (bare, _) => bare,
    }
}

pub(crate) fn correct_plan(mut node: LogicalPlan) -> Result<LogicalPlan> {
    match &mut node {
        LogicalPlan::Sort(sort) => order_by(&mut sort.expr, sort.input.schema())?,
        LogicalPlan::Distinct(Distinct::On(distinct)) => {
            let schema = distinct.input.schema();
            distinct.on_expr.iter_mut().try_for_each(|key| order_key(key, schema))?;
            order_by(distinct.sort_expr.as_deref_mut().unwrap_or_default(), schema)?;
        }
        _ => {}
    }
    Ok(node)
}

pub(crate) fn correct_expression(mut expr: Expr, schema: &DFSchema) -> Result<Expr> {
    let normalize_all = |values: &mut [Expr]| {
        values.iter_mut().try_for_each(|value| normalize_zeros(value, schema))
    };
    match &mut expr {
        Expr::WindowFunction(window) => {
            window.params.partition_by.iter_mut().try_for_each(|key| order_key(key, schema))?;
            order_by(&mut window.params.order_by, schema)?;
            if window.params.distinct {
                normalize_all(&mut window.params.args)?;
            }
        }
        // With DISTINCT, an aggregate's sort keys must be its arguments.
        Expr::AggregateFunction(aggregate) if aggregate.params.distinct => {
            normalize_all(&mut aggregate.params.args)?;
            aggregate
                .params
                .order_by
                .iter_mut()
                .try_for_each(|key| normalize_zeros(&mut key.expr, schema))?;
        }
        Expr::AggregateFunction(aggregate) => order_by(&mut aggregate.params.order_by, schema)?,
        Expr::ScalarFunction(function)
            if function.name() == "nullif" && function.args[0].get_type(schema)?.is_floating() =>
        {
            return Ok(call(NullIfFloat, std::mem::take(&mut function.args)));
        }
        Expr::ScalarFunction(function) if compares_bits(function.name()) => {
            normalize_all(&mut function.args)?
        }
        _ => {}
    }
    Ok(expr)
}

fn order_by(keys: &mut [SortExpr], schema: &DFSchema) -> Result<()> {
    keys.iter_mut().try_for_each(|key| order_key(&mut key.expr, schema))
}

fn order_key(key: &mut Expr, schema: &DFSchema) -> Result<()> {
    if let DataType::Interval(_) = key.get_type(schema)? {
        *key = nanoseconds(std::mem::take(key));
    }
    normalize_zeros(key, schema)
}

fn normalize_zeros(value: &mut Expr, schema: &DFSchema) -> Result<()> {
    let data_type = value.get_type(schema)?;
    *value = with_single_zero(std::mem::take(value), &data_type);
    Ok(())
}

/// Replaces every −0.0 in `value`, which has this type, with 0.0. Equal values then have equal bits.
pub fn with_single_zero(value: Expr, data_type: &DataType) -> Expr {
    match arguments_of::<NormalizeZeros>(&value).is_none() && has_float_leaf(data_type) {
        true => call(NormalizeZeros, [value]),
        false => value,
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct NormalizeZeros;

impl Kernel for NormalizeZeros {
    fn name(&self) -> &str {
        ORDER_KEY_FUNCTION
    }

    fn result(&self, arguments: &[FieldRef]) -> Result<Field> {
        Ok(strict_result(arguments[0].data_type().clone(), arguments))
    }

    fn invoke(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        on_arrays(&call.args, |values| Ok(normalize_floats(&values[0])))
    }
}

/// A `nullif` that treats −0.0 and 0.0 as equal. A zero that it returns keeps its sign.
#[derive(Debug, PartialEq, Eq, Hash)]
struct NullIfFloat;

impl Kernel for NullIfFloat {
    fn name(&self) -> &str {
        "null_if_float"
    }

    fn result(&self, arguments: &[FieldRef]) -> Result<Field> {
        Ok(strict_result(arguments[0].data_type().clone(), arguments).with_nullable(true))
    }

    fn invoke(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        on_arrays(&call.args, |values| {
            let equal = eq(&normalize_floats(&values[0]), &normalize_floats(&values[1]))?;
            Ok(nullif(&values[0], &equal)?)
        })
    }

    fn is_strict(&self) -> bool {
        false
    }
}
