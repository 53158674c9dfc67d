//! Makes the functions that compare intervals go by their total length. DataFusion compares the months, then the days,
//! and then the rest, so that 36 hours would be less than 1 day.

use datafusion::arrow::array::{Array, new_null_array};
use datafusion::arrow::compute::interleave;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{DFSchema, Result, not_impl_err};
use datafusion::functions_aggregate::first_last::first_value_udaf;
use datafusion::logical_expr::{ColumnarValue, Expr, ExprSchemable, ScalarFunctionArgs};

use crate::kernel::{Kernel, call, on_arrays};
use crate::operands::{count_nanoseconds, nanoseconds};

/// Replaces a call of `min`, `max`, `least`, `greatest` or `nullif` on intervals.
pub(crate) fn correct(mut expr: Expr, schema: &DFSchema) -> Result<Expr> {
    let are_intervals = |arguments: &[Expr]| {
        let first = arguments.first().map(|first| first.get_type(schema));
        matches!(first, Some(Ok(DataType::Interval(_))))
    };
    match &mut expr {
        Expr::AggregateFunction(aggregate)
            if matches!(aggregate.func.name(), "min" | "max")
                && are_intervals(&aggregate.params.args) =>
        {
            let length = nanoseconds(aggregate.params.args[0].clone());
            aggregate.params.order_by = vec![length.sort(aggregate.func.name() == "min", false)];
            (aggregate.func, aggregate.params.distinct) = (first_value_udaf(), false);
        }
        Expr::WindowFunction(window)
            if matches!(window.fun.name(), "min" | "max") && are_intervals(&window.params.args) =>
        {
            return not_impl_err!("{} of intervals over a window", window.fun.name());
        }
        Expr::ScalarFunction(function) => {
            let choice = match function.name() {
                "least" => IntervalChoice::Least,
                "greatest" => IntervalChoice::Greatest,
                "nullif" => IntervalChoice::NullIf,
                _ => return Ok(expr),
            };
            if are_intervals(&function.args) {
                return Ok(call(choice, std::mem::take(&mut function.args)));
            }
        }
        _ => {}
    }
    Ok(expr)
}

/// A function that returns one of its arguments, or NULL.
#[derive(Debug, PartialEq, Eq, Hash)]
enum IntervalChoice {
    Least,
    Greatest,
    NullIf,
}

impl Kernel for IntervalChoice {
    fn name(&self) -> &str {
        match self {
            Self::Least => "least_interval",
            Self::Greatest => "greatest_interval",
            Self::NullIf => "null_if_interval",
        }
    }

    fn result(&self, arguments: &[FieldRef]) -> Result<Field> {
        Ok(Field::new("", arguments[0].data_type().clone(), true))
    }

    fn is_strict(&self) -> bool {
        false
    }

    fn invoke(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        on_arrays(&call.args, |arguments| {
            let lengths = arguments.iter().map(count_nanoseconds).collect::<Result<Vec<_>>>()?;
            let null = new_null_array(arguments[0].data_type(), 1);
            let choose = |row: usize| {
                let length = |argument: &usize| lengths[*argument].value(row);
                let mut given = (0..lengths.len()).filter(|index| lengths[*index].is_valid(row));
                let chosen = match self {
                    Self::Least => given.min_by_key(length),
                    Self::Greatest => given.max_by_key(length),
                    Self::NullIf => {
                        (!given.any(|index| index == 1 && length(&0) == length(&1))).then_some(0)
                    }
                };
                chosen.map_or((arguments.len(), 0), |argument| (argument, row))
            };
            let sources = Vec::from_iter(arguments.iter().chain([&null]).map(AsRef::as_ref));
            Ok(interleave(&sources, &Vec::from_iter((0..arguments[0].len()).map(choose)))?)
        })
    }
}
