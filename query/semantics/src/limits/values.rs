//! Rejects a function call whose result would be too large, before the result is allocated.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray};
use datafusion::arrow::compute::cast;
use datafusion::arrow::compute::kernels::length::length;
use datafusion::arrow::datatypes::*;
use datafusion::common::{Result, exec_err};
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::{
    ColumnarValue, Documentation, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF,
    ScalarUDFImpl, Signature,
};

use crate::timestamps::NANOSECONDS_PER_DAY;

/// The maximum size of one value. A table has the same limit.
const MAX_VALUE_BYTES: i128 = 1 << 30;
/// The maximum size of a call's results for one batch, which is all that an Arrow array with 32-bit
/// offsets can hold.
const MAX_BATCH_BYTES: i128 = i32::MAX as i128;

/// One number per row, or a single number that applies to every row. NULL is `None`.
struct Numbers(Vec<Option<i128>>);

impl Numbers {
    fn of(values: &dyn Array) -> Result<Self> {
        let as_integers = |values: &dyn Array, unit: i128| -> Result<Vec<Option<i128>>> {
            let integers = cast(values, &DataType::Int64)?;
            Ok(integers
                .as_primitive::<Int64Type>()
                .iter()
                .map(|number| Some(i128::from(number?) * unit))
                .collect())
        };
        // Dates and intervals are converted to nanoseconds, the unit of the timestamps in a range.
        Ok(Self(match values.data_type() {
            DataType::Date32 => as_integers(values, NANOSECONDS_PER_DAY)?,
            DataType::Interval(IntervalUnit::MonthDayNano) => {
                let nanoseconds = |step: IntervalMonthDayNano| {
                    (i128::from(step.months) * 31 + i128::from(step.days)) * NANOSECONDS_PER_DAY
                        + i128::from(step.nanoseconds)
                };
                values
                    .as_primitive::<IntervalMonthDayNanoType>()
                    .iter()
                    .map(|step| step.map(nanoseconds))
                    .collect()
            }
            _ => as_integers(values, 1)?,
        }))
    }

    /// Returns the length of each string in bytes, or of each list in elements.
    fn lengths(values: &dyn Array) -> Result<Self> {
        if values.data_type().is_null() { Self::of(values) } else { Self::of(&length(values)?) }
    }

    fn at(&self, row: usize) -> Option<i128> {
        self.0[row % self.0.len()]
    }
}

/// Estimates the size in bytes of one element of `values`.
fn element_bytes(values: &dyn Array) -> Result<i128> {
    Ok(match values.data_type().primitive_width() {
        Some(width) => width as i128,
        None => (values.to_data().get_slice_memory_size()? / values.len().max(1)).max(1) as i128,
    })
}

/// Takes a function's arguments, and returns a closure that estimates the size in bytes of the
/// result for a row. A scalar argument is an array of one row.
type SizeEstimator = fn(&[ArrayRef]) -> Result<Box<dyn Fn(usize) -> Option<i128>>>;

fn size_of_result(function: &str) -> Option<SizeEstimator> {
    Some(match function {
        "repeat" => |arguments| {
            let (bytes, times) = (Numbers::lengths(&arguments[0])?, Numbers::of(&arguments[1])?);
            Ok(Box::new(move |row| Some(bytes.at(row)? * times.at(row)?)))
        },
        "lpad" | "rpad" => |arguments| {
            let (text, wanted) = (Numbers::lengths(&arguments[0])?, Numbers::of(&arguments[1])?);
            Ok(Box::new(move |row| text.at(row).and(wanted.at(row))))
        },
        "concat" | "concat_ws" => |arguments| {
            let parts = arguments.iter().filter(|part| !part.data_type().is_nested());
            let parts =
                parts.map(|part| Numbers::lengths(part)).collect::<Result<Vec<Numbers>>>()?;
            Ok(Box::new(move |row| Some(parts.iter().filter_map(|part| part.at(row)).sum())))
        },
        "replace" => |arguments| {
            let [text, from, to] = [0, 1, 2].map(|index| Numbers::lengths(&arguments[index]));
            let (text, from, to, arguments) = (text?, from?, to?, arguments.to_vec());
            Ok(Box::new(move |row| {
                let (bytes, gain) = (text.at(row)?, to.at(row)? - from.at(row)?);
                // Counting matches is slow, so skip it unless they could add 64 KiB.
                let matches = if bytes * gain < 1 << 16 || from.at(row)? == 0 {
                    0
                } else {
                    count_matches(&arguments, row)?
                };
                Some(bytes + matches * gain)
            }))
        },
        "array_to_string" => |arguments| {
            let (elements, between) =
                (Numbers::lengths(&arguments[0])?, Numbers::lengths(&arguments[1])?);
            Ok(Box::new(move |row| Some((elements.at(row)? - 1) * between.at(row)?)))
        },
        "array_repeat" => |arguments| {
            let (bytes, times) = (element_bytes(&arguments[0])?, Numbers::of(&arguments[1])?);
            Ok(Box::new(move |row| Some(bytes * times.at(row)?)))
        },
        "array_resize" => |arguments| {
            let null_bytes = match arguments[0].data_type() {
                DataType::List(item) | DataType::LargeList(item) => {
                    item.data_type().primitive_width()
                }
                _ => None,
            };
            let bytes = arguments
                .get(2)
                .map_or(Ok(null_bytes.unwrap_or(4) as i128), |filler| element_bytes(filler))?;
            let wanted = Numbers::of(&arguments[1])?;
            Ok(Box::new(move |row| Some(bytes * wanted.at(row)?)))
        },
        "range" | "generate_series" => |arguments| {
            let given = arguments
                .iter()
                .map(|values| Numbers::of(values))
                .collect::<Result<Vec<Numbers>>>()?;
            Ok(Box::new(move |row| {
                let (start, end, step) = match &given[..] {
                    [end] => (0, end.at(row)?, 1),
                    [start, end] => (start.at(row)?, end.at(row)?, 1),
                    all => (all[0].at(row)?, all[1].at(row)?, all[2].at(row)?),
                };
                Some((end - start).checked_div(step)? * 8)
            }))
        },
        _ => return None,
    })
}

/// Counts the occurrences of the second argument in the first, for one row.
fn count_matches(arguments: &[ArrayRef], row: usize) -> Option<i128> {
    let [text, wanted] = [0, 1].map(|index| {
        cast(&arguments[index].slice(row % arguments[index].len(), 1), &DataType::Utf8View).ok()
    });
    Some(text?.as_string_view().value(0).matches(wanted?.as_string_view().value(0)).count() as i128)
}

/// Wraps `function` in a check of its result's size, if its result can be far larger than its
/// arguments.
pub(crate) fn bounded(function: Arc<ScalarUDF>) -> Arc<ScalarUDF> {
    match size_of_result(function.name()) {
        Some(size) => Arc::new(ScalarUDF::new_from_impl(Bounded { function, size })),
        None => function,
    }
}

#[derive(Debug)]
struct Bounded {
    function: Arc<ScalarUDF>,
    size: SizeEstimator,
}

impl PartialEq for Bounded {
    fn eq(&self, other: &Self) -> bool {
        self.function == other.function
    }
}

impl Eq for Bounded {}

impl Hash for Bounded {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.function.hash(state);
    }
}

impl Bounded {
    fn check(&self, call: &ScalarFunctionArgs) -> Result<()> {
        let arguments = call
            .args
            .iter()
            .map(|argument| argument.to_array(1))
            .collect::<Result<Vec<ArrayRef>>>()?;
        if arguments.is_empty() || arguments.iter().any(|values| values.is_empty()) {
            return Ok(());
        }
        let size = (self.size)(&arguments)?;
        let mut total = 0;
        let rows = arguments.iter().map(Array::len).max().unwrap_or(1);
        for bytes in (0..rows).filter_map(size) {
            if bytes > MAX_VALUE_BYTES {
                return exec_err!(
                    "{}() would give a value that is longer than the limit of 1 GiB",
                    self.name()
                );
            }
            total += bytes.max(0);
        }
        if total > MAX_BATCH_BYTES {
            return exec_err!(
                "{}() would give more than the limit of 2 GiB for one batch of {rows} rows; run it on fewer rows at a time",
                self.name()
            );
        }
        Ok(())
    }
}

impl ScalarUDFImpl for Bounded {
    fn name(&self) -> &str {
        self.function.name()
    }

    fn aliases(&self) -> &[String] {
        self.function.aliases()
    }

    fn signature(&self) -> &Signature {
        self.function.signature()
    }

    fn coerce_types(&self, arguments: &[DataType]) -> Result<Vec<DataType>> {
        self.function.coerce_types(arguments)
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        self.function.return_type(arguments)
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> Result<FieldRef> {
        self.function.return_field_from_args(call)
    }

    fn is_strict(&self) -> bool {
        self.function.is_strict()
    }

    fn simplify(
        &self,
        arguments: Vec<Expr>,
        context: &SimplifyContext,
    ) -> Result<ExprSimplifyResult> {
        Ok(match self.function.simplify(arguments, context)? {
            ExprSimplifyResult::Simplified(Expr::ScalarFunction(mut call)) => {
                call.func = bounded(call.func);
                ExprSimplifyResult::Simplified(Expr::ScalarFunction(call))
            }
            other => other,
        })
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        self.check(&call)?;
        self.function.invoke_with_args(call)
    }

    fn documentation(&self) -> Option<&Documentation> {
        self.function.documentation()
    }
}
