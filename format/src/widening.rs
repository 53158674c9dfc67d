//! The changes of a column's type under which its stored cells stay valid.

use arrow::datatypes::{DataType, FieldRef};

/// Returns whether `to` holds every value of `from` exactly, so that a column can change from one to the
/// other without a rewrite.
///
/// That is true for equal types, for a wider number, and for a struct with more nullable fields at its
/// end, at any depth.
///
/// ```
/// use arrow::datatypes::DataType::{Decimal128, Float64, Int32, Int64};
/// use fragmenta_format::is_widening;
///
/// assert!(is_widening(&Int32, &Float64) && is_widening(&Int32, &Decimal128(12, 2)));
/// assert!(!is_widening(&Int64, &Float64));
/// ```
pub fn is_widening(from: &DataType, to: &DataType) -> bool {
    use DataType::*;
    match (from, to) {
        _ if from == to => true,
        (List(from), List(to))
        | (LargeList(from), LargeList(to))
        | (ListView(from), ListView(to))
        | (LargeListView(from), LargeListView(to)) => widens_field(from, to),
        (FixedSizeList(from, size), FixedSizeList(to, other)) => {
            size == other && widens_field(from, to)
        }
        (Map(from, is_sorted), Map(to, other)) => is_sorted == other && widens_field(from, to),
        (Struct(from), Struct(to)) => {
            let is_kept = |(from, to): (&FieldRef, &FieldRef)| {
                from.name() == to.name() && widens_field(from, to)
            };
            from.len() <= to.len()
                && from.iter().zip(to.iter()).all(is_kept)
                && to[from.len()..].iter().all(|added| added.is_nullable())
        }
        _ => widens_number(from, to),
    }
}

fn widens_field(from: &FieldRef, to: &FieldRef) -> bool {
    from.is_nullable() == to.is_nullable()
        && from.extension_type_name() == to.extension_type_name()
        && is_widening(from.data_type(), to.data_type())
}

fn widens_number(from: &DataType, to: &DataType) -> bool {
    if let Some((to_whole, to_scale)) = digits(to).filter(|_| to.is_decimal()) {
        return digits(from).is_some_and(|(whole, scale)| whole <= to_whole && scale <= to_scale);
    }
    let keeps_kind = to.is_floating()
        || from.is_unsigned_integer()
        || (from.is_signed_integer() && to.is_signed_integer());
    keeps_kind && bits(from).zip(bits(to)).is_some_and(|(from, to)| from <= to)
}

/// Returns the most digits that an integer or a decimal has before and after its point.
fn digits(number: &DataType) -> Option<(i16, i16)> {
    use DataType::*;
    Some(match *number {
        Int8 | UInt8 => (3, 0),
        Int16 | UInt16 => (5, 0),
        Int32 | UInt32 => (10, 0),
        Int64 => (19, 0),
        UInt64 => (20, 0),
        Decimal32(precision, scale)
        | Decimal64(precision, scale)
        | Decimal128(precision, scale)
        | Decimal256(precision, scale) => (i16::from(precision) - i16::from(scale), scale.into()),
        _ => return None,
    })
}

/// Returns the significant bits of an integer or a float, without its sign.
fn bits(number: &DataType) -> Option<usize> {
    match number {
        DataType::Float16 => Some(11),
        DataType::Float32 => Some(24),
        DataType::Float64 => Some(53),
        _ if number.is_integer() => {
            Some(8 * number.primitive_width()? - usize::from(number.is_signed_integer()))
        }
        _ => None,
    }
}
