//! Decides which casts of a column can be ignored when a comparison is translated for an index.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::ScalarValue;

/// Returns the number of digits before and after the point, for an integer or decimal type.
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

/// Returns whether casting from `from` to `to` never changes how a value compares with the
/// constants in `against`.
pub(super) fn keeps_values(from: &DataType, to: &DataType, against: &[&ScalarValue]) -> bool {
    use DataType::*;
    let is_wider = from.primitive_width() < to.primitive_width();
    // A double holds every integer below 2^53 exactly, and larger integers never round to below
    // 2^53.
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
        // The units must match: a finer unit has a smaller range, so a cast to it can fail.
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
