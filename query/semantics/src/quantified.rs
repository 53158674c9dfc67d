//! SQL's NULL rules for `x = ANY (list)`: if no element matches and `x` or an element is NULL, the
//! result is NULL instead of false.

use std::sync::Arc;

use datafusion::arrow::array::{Array, AsArray, BooleanArray};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{Result, plan_err};
use datafusion::logical_expr::{
    BinaryExpr, ColumnarValue, Expr, LogicalPlan, Operator, ScalarFunctionArgs,
};

use crate::kernel::{Kernel, arguments_of, on_arrays};

/// `any_element(found, x, list)`. `found` is DataFusion's result for the comparison, which is
/// reliable only when it is true.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct AnyElement;

impl AnyElement {
    pub(crate) const NAME: &str = "any_element";
}

impl Kernel for AnyElement {
    fn name(&self) -> &str {
        Self::NAME
    }

    fn result(&self, arguments: &[FieldRef]) -> Result<Field> {
        match arguments.len() {
            3 => Ok(Field::new("", DataType::Boolean, true)),
            _ => plan_err!("write x = ANY (list) instead of {}", Self::NAME),
        }
    }

    fn is_strict(&self) -> bool {
        false
    }

    fn invoke(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        on_arrays(&call.args, |arguments| {
            let item = match arguments[2].data_type() {
                DataType::List(item)
                | DataType::LargeList(item)
                | DataType::FixedSizeList(item, _) => item.data_type(),
                other => other,
            };
            let lists = cast(&arguments[2], &DataType::new_large_list(item.clone(), true))?;
            let found = cast(&arguments[0], &DataType::Boolean)?;
            let null_values = arguments[1].logical_nulls();
            let rows = found.as_boolean().iter().zip(lists.as_list::<i64>().iter()).enumerate();
            let answers = rows.map(|(row, (found, list))| {
                let list = list?;
                let is_null = null_values.as_ref().is_some_and(|nulls| nulls.is_null(row));
                match found {
                    _ if list.is_empty() => Some(false),
                    Some(true) if !is_null => Some(true),
                    _ => (!is_null && list.logical_null_count() == 0).then_some(false),
                }
            });
            Ok(Arc::new(answers.collect::<BooleanArray>()))
        })
    }
}

/// Unwraps [`AnyElement`] in a filter, where only `AND` and `OR` enclose it. A filter treats false
/// and NULL alike, so DataFusion's own comparison is enough there, and an index can serve it.
pub(crate) fn simplify_filter(mut node: LogicalPlan) -> LogicalPlan {
    if let LogicalPlan::Filter(filter) = &mut node {
        let mut pending = vec![&mut filter.predicate];
        while let Some(condition) = pending.pop() {
            if let Some(arguments) = arguments_of::<AnyElement>(condition) {
                *condition = arguments[0].clone();
            } else if let Expr::BinaryExpr(BinaryExpr {
                left,
                op: Operator::And | Operator::Or,
                right,
            }) = condition
            {
                pending.extend([&mut **left, &mut **right]);
            }
        }
    }
    node
}
