//! Reads a column whose type has been [widened](crate::is_widening) since its file was written.
//!
//! The column is decoded in the type that it was written with, and then converted. Parquet's decoder cannot
//! be given the wider type: it rejects a struct with more fields, and takes a decimal's scale on trust.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StructArray, make_array, new_null_array};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, FieldRef};
use arrow::error::ArrowError;

/// Converts `values` to the type `to`, which must be a [widening](crate::is_widening) of theirs. The
/// added fields of a struct are NULL.
pub fn widened(values: &ArrayRef, to: &DataType) -> Result<ArrayRef, ArrowError> {
    if values.data_type() == to {
        return Ok(values.clone());
    }
    if let (Some(structs), DataType::Struct(fields)) = (values.as_struct_opt(), to) {
        let children = fields.iter().enumerate().map(|(position, field)| {
            match structs.columns().get(position) {
                Some(child) => widened(child, field.data_type()),
                None => Ok(new_null_array(field.data_type(), structs.len())),
            }
        });
        let children = children.collect::<Result<_, _>>()?;
        return Ok(Arc::new(StructArray::try_new(
            fields.clone(),
            children,
            structs.nulls().cloned(),
        )?));
    }
    if let Some(item) = item_of(to).filter(|_| item_of(values.data_type()).is_some()) {
        let data = values.to_data();
        let items = widened(&make_array(data.child_data()[0].clone()), item.data_type())?;
        let widened = data.into_builder().data_type(to.clone()).child_data(vec![items.to_data()]);
        return widened.build().map(make_array);
    }
    cast_with_options(values, to, &CastOptions { safe: false, ..CastOptions::default() })
}

/// Returns the type that a column was written with, given its `current` type. `plain` is the type that the file's
/// Parquet schema implies. It supplies the numeric types and the struct fields, and `current` supplies Arrow's
/// layouts, such as the kind of list.
pub(super) fn as_written(current: &DataType, plain: &DataType) -> DataType {
    use DataType::*;
    let field = |current: &FieldRef, plain: &FieldRef| {
        let written = as_written(current.data_type(), plain.data_type());
        Arc::new(current.as_ref().clone().with_data_type(written))
    };
    match (current, plain) {
        (List(item), List(plain)) => List(field(item, plain)),
        (LargeList(item), List(plain)) => LargeList(field(item, plain)),
        (ListView(item), List(plain)) => ListView(field(item, plain)),
        (LargeListView(item), List(plain)) => LargeListView(field(item, plain)),
        (FixedSizeList(item, size), List(plain)) => FixedSizeList(field(item, plain), *size),
        (Map(entries, is_sorted), Map(plain, _)) => Map(field(entries, plain), *is_sorted),
        (Struct(fields), Struct(plain)) => Struct(
            fields.iter().zip(plain.iter()).map(|(current, plain)| field(current, plain)).collect(),
        ),
        (
            Decimal32(digits, scale) | Decimal64(digits, scale) | Decimal256(digits, scale),
            Decimal128(plain_digits, plain_scale),
        ) if (digits, scale) == (plain_digits, plain_scale) => current.clone(),
        _ if current.is_numeric() && plain.is_numeric() => plain.clone(),
        _ => current.clone(),
    }
}

/// Returns the item of a list, or the entry of a map.
fn item_of(data_type: &DataType) -> Option<&FieldRef> {
    use DataType::*;
    match data_type {
        List(item)
        | LargeList(item)
        | ListView(item)
        | LargeListView(item)
        | FixedSizeList(item, _)
        | Map(item, _) => Some(item),
        _ => None,
    }
}
