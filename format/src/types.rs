//! The Arrow types that a table can hold.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, IntervalUnit};

/// The maximum nesting of a type. A deeper type fails the validation of Arrow's schema encoding.
const MAX_DEPTH: usize = 24;

/// Returns the type that a column of type `given` is stored as. The error describes the part of the
/// type that Parquet cannot hold.
///
/// Only encodings change, never values. A dictionary of strings or bytes gets 32-bit keys, so that
/// the values of later appends still fit. Other dictionaries and run-end encodings are decoded.
pub(crate) fn stored(given: &DataType) -> Result<DataType, String> {
    at_depth(given, 0)
}

fn at_depth(given: &DataType, depth: usize) -> Result<DataType, String> {
    use DataType::*;
    if depth > MAX_DEPTH {
        return Err(format!("a type nested more than {MAX_DEPTH} deep"));
    }
    let child = |field: &FieldRef| -> Result<FieldRef, String> {
        let data_type = at_depth(field.data_type(), depth + 1)?;
        Ok(Arc::new(field.as_ref().clone().with_data_type(data_type)))
    };
    Ok(match given {
        Dictionary(_, values) => match at_depth(values, depth + 1)? {
            values @ (Utf8 | LargeUtf8 | Binary | LargeBinary) => {
                Dictionary(Box::new(Int32), Box::new(values))
            }
            values => values,
        },
        RunEndEncoded(_, values) => at_depth(values.data_type(), depth + 1)?,
        List(item) => List(child(item)?),
        LargeList(item) => LargeList(child(item)?),
        ListView(item) => ListView(child(item)?),
        LargeListView(item) => LargeListView(child(item)?),
        FixedSizeList(item, size @ 1..) => FixedSizeList(child(item)?, *size),
        Map(entries, is_sorted) if matches!(entries.data_type(), Struct(pair) if pair.len() == 2) => {
            Map(child(entries)?, *is_sorted)
        }
        Struct(fields) if !fields.is_empty() => {
            Struct(fields.iter().map(child).collect::<Result<_, _>>()?)
        }
        Decimal32(digits, scale)
        | Decimal64(digits, scale)
        | Decimal128(digits, scale)
        | Decimal256(digits, scale)
            if !u8::try_from(*scale).is_ok_and(|scale| scale <= *digits) =>
        {
            return Err(format!("the type {given}"));
        }
        FixedSizeBinary(..=0)
        | FixedSizeList(..)
        | Map(..)
        | Struct(_)
        | Union(..)
        | Interval(IntervalUnit::MonthDayNano) => return Err(format!("the type {given}")),
        other => other.clone(),
    })
}

/// Returns `field` with `change` applied to it and to every field nested in its type.
pub(crate) fn rewritten(field: &Field, change: fn(Field) -> Field) -> Field {
    use DataType::*;
    let child = |field: &FieldRef| Arc::new(rewritten(field, change));
    let data_type = match field.data_type() {
        List(item) => List(child(item)),
        LargeList(item) => LargeList(child(item)),
        ListView(item) => ListView(child(item)),
        LargeListView(item) => LargeListView(child(item)),
        FixedSizeList(item, size) => FixedSizeList(child(item), *size),
        Map(entries, is_sorted) => Map(child(entries), *is_sorted),
        Struct(fields) => Struct(fields.iter().map(child).collect()),
        other => other.clone(),
    };
    change(field.clone().with_data_type(data_type))
}
