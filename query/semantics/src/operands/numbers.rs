//! Finds a common type for a mix of integers, decimals and floats.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::{Expr, ExprSchemable, cast};

use super::{Operand, Purpose};
use crate::numbers::literals::{adapt, adapt_to_compare, common_shape, is_literal};

/// Converts literals to the kind of number that the other operands have. If one operand is a float,
/// converts the decimal operands to that float type.
pub(super) fn unify(operands: &mut [Operand<'_>], purpose: Purpose) -> Result<()> {
    let rank = |data_type: &&DataType| match data_type {
        DataType::Float64 => 4,
        float if float.is_floating() => 3,
        decimal if decimal.is_decimal() => 2,
        _ => 1,
    };
    // A literal influences the target type only if it is too long for a double, and so is a
    // decimal.
    let decides =
        |operand: &&Operand<'_>| !is_literal(operand.expr) || operand.data_type().is_decimal();
    let types = operands.iter().filter(decides).map(Operand::data_type);
    let Some(target) = types.filter(|data_type| data_type.is_numeric()).max_by_key(rank).cloned()
    else {
        return Ok(());
    };
    // If no decimal can hold a literal, such as 1e300, the decimal operands become doubles too.
    let exceeds_decimals = |operand: &Operand<'_>| {
        is_literal(operand.expr) && common_shape(operand.expr, &target).is_none()
    };
    let target = if target.is_decimal()
        && operands
            .iter()
            .any(|operand| exceeds_decimals(operand) && operand.data_type().is_floating())
    {
        DataType::Float64
    } else {
        target
    };
    for operand in operands {
        match purpose {
            Purpose::Compare if is_literal(operand.expr) => adapt_to_compare(operand.expr, &target),
            Purpose::Choose if is_literal(operand.expr) && target.is_floating() => {
                adapt(operand.expr, &target)
            }
            _ if target.is_floating() && operand.data_type().is_decimal() => {
                operand.map(target.clone(), |expr| Ok(cast(expr, target.clone())))?
            }
            _ => {}
        }
    }
    Ok(())
}

/// Adapts the literals that a function looks for in a list to the type of the list's elements.
pub(super) fn adapt_to_list(call: &mut ScalarFunction, schema: &DFSchema) {
    const SEARCHES: [&str; 8] = [
        "array_has",
        "array_has_all",
        "array_has_any",
        "array_position",
        "array_positions",
        "array_remove",
        "array_remove_n",
        "array_remove_all",
    ];
    let is_search = SEARCHES.contains(&call.func.name());
    let [list, wanted, ..] = &mut call.args[..] else { return };
    if is_search
        && let Ok(
            DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _),
        ) = list.get_type(schema)
    {
        match wanted {
            Expr::ScalarFunction(several) if several.name() == "make_array" => {
                several
                    .args
                    .iter_mut()
                    .for_each(|literal| adapt_to_compare(literal, item.data_type()));
            }
            one => adapt_to_compare(one, item.data_type()),
        }
    }
}
