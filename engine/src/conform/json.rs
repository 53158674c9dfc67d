//! Checks the `JSON` values of a column, at any depth.

use arrow::array::{ArrayRef, AsArray};
use arrow::compute::{filter, is_not_null};
use arrow::datatypes::{DataType, Field, FieldRef};
use jiter::Jiter;

use super::nested::Lists;
use super::{ConversionError, strict_cast};

/// Fails if a part of `values` that `field` declares as `JSON` is not JSON. `values` must have the type of `field`.
pub(super) fn check(values: &ArrayRef, field: &Field) -> Result<(), ConversionError> {
    if !has_json(field) {
        return Ok(());
    }
    match (children(field), Lists::of(values)) {
        ([], _) => strict_cast(values, &DataType::LargeUtf8)?
            .as_string::<i64>()
            .iter()
            .flatten()
            .try_for_each(check_text),
        ([item], Some(lists)) => check(&lists.visible_items()?, item),
        (fields, _) => {
            let structs = filter(values, &is_not_null(values)?)?;
            let mut columns = structs.as_struct().columns().iter().zip(fields);
            columns.try_for_each(|(values, field)| check(values, field))
        }
    }
}

fn check_text(text: &str) -> Result<(), ConversionError> {
    let mut reader = Jiter::new(text.as_bytes());
    reader
        .next_skip()
        .and_then(|()| reader.finish())
        .map_err(|cause| ConversionError(format!("of type JSON cannot hold '{text:.60}': {cause}")))
}

fn has_json(field: &Field) -> bool {
    field.extension_type_name() == Some("arrow.json")
        || children(field).iter().any(|child| has_json(child))
}

/// Returns the fields of a struct, or the item of a list or a map.
fn children(field: &Field) -> &[FieldRef] {
    use DataType::*;
    match field.data_type() {
        Struct(fields) => fields,
        List(item)
        | LargeList(item)
        | ListView(item)
        | LargeListView(item)
        | FixedSizeList(item, _)
        | Map(item, _) => std::slice::from_ref(item),
        _ => &[],
    }
}
