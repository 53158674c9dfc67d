//! Gives each placeholder of a kept plan the type of the column that it is compared with, and converts values to it.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, Result, ScalarValue, plan_err};
use datafusion::logical_expr::expr::Placeholder;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, Volatility};
use fragmenta_provider::TextFunction;

/// Returns `plan` with typed placeholders. Fails if its optimized form would depend on anything but its tables' columns.
pub(super) fn typed(plan: LogicalPlan) -> Result<LogicalPlan> {
    let typed = plan.transform_up_with_subqueries(|node| {
        node.apply_expressions(|expr| expr.apply(check))?;
        let LogicalPlan::Filter(filter) = &node else { return Ok(Transformed::no(node)) };
        let columns = filter.input.schema().clone();
        node.map_expressions(|condition| condition.transform_up(|test| with_types(test, &columns)))
    })?;
    // A column that has no alias is named after its expression, which would show the placeholder in a subquery.
    match typed.data.schema().fields().iter().any(|column| column.name().contains('$')) {
        true => plan_err!("a column's name may depend on a value"),
        false => Ok(typed.data),
    }
}

fn check(expr: &Expr) -> Result<TreeNodeRecursion> {
    match expr {
        // The optimizer replaces `now()` with its value, and gives a full-text match the analyzer of an index.
        Expr::ScalarFunction(call)
            if call.func.signature().volatility == Volatility::Stable
                || TextFunction::of(&call.func).is_some() =>
        {
            plan_err!("{} must be planned at each run", call.name())
        }
        _ => Ok(TreeNodeRecursion::Continue),
    }
}

fn with_types(mut test: Expr, columns: &DFSchema) -> Result<Transformed<Expr>> {
    let mut operands: Vec<&mut Expr> = match &mut test {
        Expr::BinaryExpr(binary) => vec![&mut binary.left, &mut binary.right],
        Expr::Between(range) => vec![&mut range.expr, &mut range.low, &mut range.high],
        Expr::InList(list) => std::iter::once(&mut *list.expr).chain(&mut list.list).collect(),
        _ => return Ok(Transformed::no(test)),
    };
    let is_placeholder = |operand: &&mut Expr| matches!(operand, Expr::Placeholder(_));
    if operands.iter().any(is_placeholder) {
        let types = operands
            .iter()
            .filter(|operand| !is_placeholder(operand))
            .map(|other| other.get_type(columns));
        let types = types.collect::<Result<Vec<DataType>>>()?;
        if types.iter().any(|other| *other != types[0]) {
            return plan_err!("a value is compared with several types");
        }
        for operand in &mut operands {
            if let (Expr::Placeholder(placeholder), Some(data_type)) = (operand, types.first()) {
                placeholder.field = Some(Arc::new(Field::new("", data_type.clone(), false)));
            }
        }
    }
    Ok(Transformed::yes(test))
}

/// Returns the value for `placeholder` in its type. Returns `None` unless that value compares with every other exactly
/// as the written one does.
pub(super) fn value_for(placeholder: &Placeholder, values: &[ScalarValue]) -> Option<ScalarValue> {
    let value =
        values.get(placeholder.id.strip_prefix('$')?.parse::<usize>().ok()?.checked_sub(1)?)?;
    let to = placeholder.field.as_ref()?.data_type();
    let is_exact = match value {
        _ if value.is_null() || to.is_nested() || matches!(to, DataType::Interval(_)) => false,
        _ if value.data_type() == *to => return Some(value.clone()),
        ScalarValue::Int64(Some(whole)) => {
            to.is_integer()
                || matches!(to, DataType::Decimal128(_, 0..))
                || (*to == DataType::Float64 && whole.unsigned_abs() < 1 << 53)
        }
        ScalarValue::Utf8(Some(text)) => {
            to.is_string() || (*to == DataType::Date32 && text.len() == "2000-01-01".len())
        }
        _ => false,
    };
    is_exact.then(|| value.cast_to(to).ok())?
}
