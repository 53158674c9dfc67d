//! The fast path for arithmetic on decimals whose digits fit in 64 bits, as they nearly always do. Their sums and
//! products have at most 38 digits, and so need no check.

use datafusion::arrow::array::{Array, AsArray, Decimal128Array};
use datafusion::arrow::buffer::NullBuffer;
use datafusion::arrow::datatypes::{DataType, Decimal128Type};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::ColumnarValue;

/// Returns the sums, or with a `sign` of −1 the differences. Returns `None` if an operand is not a short decimal.
pub(super) fn add(
    operands: &[ColumnarValue],
    sign: i64,
    result: &DataType,
) -> Option<Decimal128Array> {
    let factor = |operand: &ColumnarValue| match (operand.data_type(), result) {
        (DataType::Decimal128(_, from), DataType::Decimal128(_, to)) => {
            10_i64.checked_pow(u32::try_from(to.checked_sub(from)?).ok()?)
        }
        _ => None,
    };
    let (left_factor, right_factor) = (factor(&operands[0])?, sign * factor(&operands[1])?);
    combine(operands, result, |left, right| {
        product(left, left_factor) + product(right, right_factor)
    })
}

/// Returns the products, or `None` if an operand is not a short decimal.
pub(super) fn multiply(operands: &[ColumnarValue], result: &DataType) -> Option<Decimal128Array> {
    combine(operands, result, product)
}

fn product(left: i64, right: i64) -> i128 {
    i128::from(left) * i128::from(right)
}

fn combine(
    operands: &[ColumnarValue],
    result: &DataType,
    operation: impl Fn(i64, i64) -> i128,
) -> Option<Decimal128Array> {
    use ColumnarValue::{Array, Scalar};
    let mut are_short = true;
    let mut apply = |left: i128, right: i128| {
        are_short &= (i128::from(left as i64) == left) & (i128::from(right as i64) == right);
        operation(left as i64, right as i64)
    };
    let (values, nulls): (Vec<i128>, _) = match operands {
        [Array(left), Array(right)] => {
            let pairs = digits(left)?.iter().zip(digits(right)?);
            (
                pairs.map(|(left, right)| apply(*left, *right)).collect(),
                NullBuffer::union(left.nulls(), right.nulls()),
            )
        }
        [Array(left), Scalar(ScalarValue::Decimal128(Some(right), ..))] => {
            (digits(left)?.iter().map(|left| apply(*left, *right)).collect(), left.nulls().cloned())
        }
        [Scalar(ScalarValue::Decimal128(Some(left), ..)), Array(right)] => (
            digits(right)?.iter().map(|right| apply(*left, *right)).collect(),
            right.nulls().cloned(),
        ),
        _ => return None,
    };
    are_short.then(|| Decimal128Array::new(values.into(), nulls).with_data_type(result.clone()))
}

fn digits(values: &dyn Array) -> Option<&[i128]> {
    values.as_primitive_opt::<Decimal128Type>().map(|values| &values.values()[..])
}
