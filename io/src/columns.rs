//! Operations on Arrow columns that import and export share. The main one visits the leaves of a nested column, in the
//! order of Parquet's columns.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch, RecordBatchOptions, make_array};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Field, FieldRef, SchemaRef, TimeUnit};
use fragmenta::{Error, Result};

/// The key of a field's metadata that names its extension type.
pub(crate) const EXTENSION: &str = "ARROW:extension:name";
pub(crate) const EXTENSION_METADATA: &str = "ARROW:extension:metadata";
pub(crate) const UUID: &str = "arrow.uuid";
pub(crate) const JSON: &str = "arrow.json";

/// A field and its values.
pub(crate) type Column = (Field, ArrayRef);

/// Returns the item field of any kind of list, or `None` for other types.
pub(crate) fn item_of(data_type: &DataType) -> Option<&FieldRef> {
    use DataType::*;
    match data_type {
        List(item)
        | LargeList(item)
        | ListView(item)
        | LargeListView(item)
        | FixedSizeList(item, _) => Some(item),
        _ => None,
    }
}

/// Returns the fields directly inside a nested type, or `None` for a leaf.
pub(crate) fn children(data_type: &DataType) -> Option<&[FieldRef]> {
    match data_type {
        DataType::Map(entries, _) => Some(std::slice::from_ref(entries)),
        DataType::Struct(fields) => Some(fields),
        other => item_of(other).map(std::slice::from_ref),
    }
}

/// Returns the leaf fields of all `fields`, depth first.
pub(crate) fn leaves_of(fields: &[FieldRef]) -> Vec<FieldRef> {
    let below =
        |field: &FieldRef| children(field.data_type()).map_or(vec![field.clone()], leaves_of);
    fields.iter().flat_map(below).collect()
}

/// Replaces each leaf of a column with the result of `change`, and updates the fields' types to match.
///
/// Run-end encoded arrays, and dictionaries of anything but text or bytes, are decoded first.
pub(crate) fn map_leaves(
    field: &Field,
    values: &ArrayRef,
    change: &mut dyn FnMut(Field, ArrayRef) -> Result<Column>,
) -> Result<Column> {
    use DataType::*;
    let typed =
        |field: Field, values: ArrayRef| (field.with_data_type(values.data_type().clone()), values);
    match values.data_type() {
        Dictionary(_, plain) if !matches!(**plain, Utf8 | LargeUtf8 | Binary | LargeBinary) => {
            return map_leaves(field, &strict_cast(values, plain)?, change);
        }
        RunEndEncoded(_, plain) => {
            let field = field.clone().with_nullable(true);
            return map_leaves(&field, &strict_cast(values, plain.data_type())?, change);
        }
        _ => {}
    }
    let Some(old) = children(values.data_type()) else {
        let (field, values) = typed(field.clone(), values.clone());
        return change(field, values).map(|(field, values)| typed(field, values));
    };
    let data = values.to_data();
    let (mut fields, mut parts, mut is_changed) = (Vec::new(), Vec::new(), false);
    for (child, part) in old.iter().zip(data.child_data()) {
        let part = make_array(part.clone());
        let (new_child, new_part) = map_leaves(child, &part, change)?;
        is_changed |= new_child != **child || !Arc::ptr_eq(&new_part, &part);
        fields.push(Arc::new(new_child));
        parts.push(new_part.to_data());
    }
    if !is_changed {
        return Ok(typed(field.clone(), values.clone()));
    }
    let data_type = match values.data_type() {
        List(_) => List(fields.remove(0)),
        LargeList(_) => LargeList(fields.remove(0)),
        ListView(_) => ListView(fields.remove(0)),
        LargeListView(_) => LargeListView(fields.remove(0)),
        FixedSizeList(_, size) => FixedSizeList(fields.remove(0), *size),
        Map(_, is_sorted) => Map(fields.remove(0), *is_sorted),
        _ => Struct(fields.into()),
    };
    let rebuilt = data.into_builder().data_type(data_type).child_data(parts).build()?;
    Ok(typed(field.clone(), make_array(rebuilt)))
}

/// Casts `values`, and fails where Arrow's default cast would return NULL.
pub(crate) fn strict_cast(values: &dyn Array, to: &DataType) -> Result<ArrayRef> {
    Ok(cast_with_options(values, to, &CastOptions { safe: false, ..CastOptions::default() })?)
}

/// Reinterprets the bits of `values` as another type of the same width.
pub(crate) fn relabel(values: &dyn Array, to: DataType) -> Result<ArrayRef> {
    Ok(make_array(values.to_data().into_builder().data_type(to).build()?))
}

/// Builds a batch of `rows` rows, which may have no column.
pub(crate) fn batch_of(
    schema: SchemaRef,
    columns: Vec<ArrayRef>,
    rows: usize,
) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(schema, columns, &options)?)
}

pub(crate) fn ticks_per_second(unit: TimeUnit) -> i64 {
    match unit {
        TimeUnit::Second => 1,
        TimeUnit::Millisecond => 1000,
        TimeUnit::Microsecond => 1_000_000,
        TimeUnit::Nanosecond => 1_000_000_000,
    }
}

/// Returns a function for `map_err` that adds the name of `column` to an error.
pub(crate) fn in_column<E: Into<Error>>(column: &Field) -> impl Fn(E) -> Error {
    |cause| Error::invalid(format!("column '{}': {}", column.name(), cause.into()))
}
