//! Which of DataFusion's casts can be looked through.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::ScalarValue;

/// The digits that a type has before and after the point, if it is an exact number.
fn digits(data_type: &DataType) -> Option<(i32, i32)> {
    use DataType::*;
    match data_type {
        Decimal32(all, after)
        | Decimal64(all, after)
        | Decimal128(all, after)
        | Decimal256(all, after) => Some((i32::from(*all) - i32::from(*after), i32::from(*after))),
        Int8 | UInt8 => Some((3, 0)),
        Int16 | UInt16 => Some((5, 0)),
        Int32 | UInt32 => Some((10, 0)),
        Int64 => Some((19, 0)),
        UInt64 => Some((20, 0)),
        _ => None,
    }
}

/// Whether a value compares with `against` after the cast as it does before.
pub(super) fn keeps_values(from: &DataType, to: &DataType, against: &[&ScalarValue]) -> bool {
    use DataType::*;
    let is_wider = from.primitive_width() < to.primitive_width();
    // Below 2^53 a float holds every integer, and rounding larger ones cannot carry them past it.
    let is_small = |scalar: &&ScalarValue| matches!(scalar, ScalarValue::Float64(float) if float.is_none_or(|float| float.abs() < 2f64.powi(53)));
    match (from, to) {
        _ if from == to => true,
        (List(from) | LargeList(from) | FixedSizeList(from, _), List(to) | LargeList(to)) => {
            keeps_values(from.data_type(), to.data_type(), against)
        }
        (Dictionary(_, from), _) => keeps_values(from, to, against),
        (_, Dictionary(_, to)) => keeps_values(from, to, against),
        (
            Binary | LargeBinary | BinaryView | FixedSizeBinary(_),
            Binary | LargeBinary | BinaryView,
        )
        | (Date32, Date64) => true,
        // A finer unit has a shorter range, so that cast can fail.
        (Timestamp(unit, zone), Timestamp(same, other)) => {
            unit == same && zone.is_some() == other.is_some()
        }
        (_, Float64) if from.is_integer() => against.iter().all(is_small),
        _ if to.is_string() => from.is_string(),
        _ if to.is_floating() => from.is_floating() && is_wider,
        _ if to.is_integer() => {
            from.is_integer() && is_wider && (to.is_signed_integer() || from.is_unsigned_integer())
        }
        _ => {
            digits(from).zip(digits(to)).is_some_and(|(from, to)| from.0 <= to.0 && from.1 <= to.1)
        }
    }
}
