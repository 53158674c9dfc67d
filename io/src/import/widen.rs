//! Finds a common type for a column that has different types in different files.

use std::sync::Arc;

use arrow::datatypes::{
    DECIMAL128_MAX_PRECISION, DECIMAL256_MAX_PRECISION, DataType, Field, FieldRef, Fields, TimeUnit,
};

use crate::columns::item_of;

/// Returns a field for the values of both `a` and `b`, or `None` if their types are unrelated.
/// Some values may still not fit it, so the write checks each one.
pub(super) fn widen(a: &Field, b: &Field) -> Option<Field> {
    let described = if a.extension_type_name().is_some() { a } else { b };
    let field = Field::new(
        a.name(),
        wider(a.data_type(), b.data_type())?,
        a.is_nullable() || b.is_nullable(),
    );
    Some(field.with_metadata(described.metadata().clone()))
}

fn wider(a: &DataType, b: &DataType) -> Option<DataType> {
    use DataType::*;
    let child = |a: &FieldRef, b: &FieldRef| widen(a, b).map(Arc::new);
    Some(match (a, b) {
        _ if a == b => a.clone(),
        (Null, other) | (other, Null) => other.clone(),
        (Dictionary(_, plain), other) | (other, Dictionary(_, plain)) => wider(plain, other)?,
        (Struct(a), Struct(b)) => Struct(all_fields(a, b)?),
        (Map(a, _), Map(b, _)) => {
            // A map's entries are a key and a value, whatever a writer called them.
            let (Struct(ours), Struct(theirs)) = (a.data_type(), b.data_type()) else {
                return None;
            };
            let pair =
                ours.iter().zip(theirs).map(|(a, b)| child(a, b)).collect::<Option<Fields>>()?;
            Map(Arc::new(Field::new_struct(a.name(), pair, false)), false)
        }
        (FixedSizeList(a, size), FixedSizeList(b, other)) if size == other => {
            FixedSizeList(child(a, b)?, *size)
        }
        (Timestamp(a, zone), Timestamp(b, other)) if zone.is_some() == other.is_some() => {
            Timestamp(*a.max(b), if zone == other { zone.clone() } else { Some("UTC".into()) })
        }
        (Date32 | Date64, time @ Timestamp(_, None))
        | (time @ Timestamp(_, None), Date32 | Date64) => time.clone(),
        (Date32 | Date64, Date32 | Date64) => Date32,
        (Time32(a) | Time64(a), Time32(b) | Time64(b)) => match *a.max(b) {
            unit @ (TimeUnit::Second | TimeUnit::Millisecond) => Time32(unit),
            unit => Time64(unit),
        },
        (Duration(a), Duration(b)) => Duration(*a.max(b)),
        _ if a.is_numeric() && b.is_numeric() => wider_number(a, b)?,
        _ if a.is_string() && b.is_string() => {
            if [a, b].contains(&&LargeUtf8) {
                LargeUtf8
            } else {
                Utf8
            }
        }
        _ if a.is_binary() && b.is_binary() => {
            if [a, b].contains(&&LargeBinary) {
                LargeBinary
            } else {
                Binary
            }
        }
        _ => List(child(item_of(a)?, item_of(b)?)?),
    })
}

/// Returns the fields of `a`, and then those that only `b` has. A field that only one side has becomes nullable.
fn all_fields(a: &Fields, b: &Fields) -> Option<Fields> {
    let optional = |field: &FieldRef| Field::clone(field).with_nullable(true);
    let ours = a.iter().map(|field| match b.find(field.name()) {
        Some((_, other)) => widen(field, other),
        None => Some(optional(field)),
    });
    let theirs = b.iter().filter(|field| a.find(field.name()).is_none());
    ours.chain(theirs.map(|field| Some(optional(field)))).collect()
}

fn wider_number(a: &DataType, b: &DataType) -> Option<DataType> {
    use DataType::*;
    if a.is_floating() || b.is_floating() {
        return Some(Float64);
    }
    if a.is_unsigned_integer() && b.is_unsigned_integer() {
        return Some(UInt64);
    }
    if a.is_integer() && b.is_integer() && ![a, b].contains(&&UInt64) {
        return Some(Int64);
    }
    // Returns the number of digits before and after the point. An integer has at most 20.
    let digits = |number: &DataType| match number {
        Decimal32(precision, scale)
        | Decimal64(precision, scale)
        | Decimal128(precision, scale)
        | Decimal256(precision, scale) => (i16::from(*precision) - i16::from(*scale), *scale),
        _ => (20, 0),
    };
    let ((whole, scale), (other_whole, other_scale)) = (digits(a), digits(b));
    let scale = scale.max(other_scale);
    let precision = u8::try_from(whole.max(other_whole) + i16::from(scale)).ok()?;
    Some(match precision <= DECIMAL128_MAX_PRECISION {
        true => Decimal128(precision, scale),
        false => Decimal256(precision.min(DECIMAL256_MAX_PRECISION), scale),
    })
}
