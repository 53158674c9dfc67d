//! Converts JSON values to Arrow arrays of a column's type.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, ListArray, StringArray, StructArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::concat;
use arrow::datatypes::{DataType, Field, FieldRef, Fields};
use fragmenta::conform::convert;

use super::syntax;
use super::text::{Json, Kind};
use crate::columns::item_of;
use crate::import::parse;

/// The maximum number of list items that are converted at once, which bounds the memory of intermediate arrays.
const ITEMS_AT_ONCE: usize = 64 << 10;

/// The values that one key has, each with its row.
pub(super) type Sparse<'a> = Vec<(usize, Json<'a>)>;

/// Expands `given` to one value for each of `rows` rows, with null for the rows that it lacks.
pub(super) fn with_nulls<'a>(given: &Sparse<'a>, rows: usize) -> Vec<Json<'a>> {
    let mut values = vec![Json::NULL; rows];
    given.iter().for_each(|(row, value)| values[*row] = *value);
    values
}

/// Converts `values` to the type of `field`, or returns `None` if any does not fit.
/// In a text column, a value that is not a string is stored as its JSON.
pub(super) fn column(values: &[Json<'_>], field: &Field) -> Option<ArrayRef> {
    use DataType::*;
    let are_all = |kinds: &[Kind]| {
        values.iter().all(|value| value.is_null() || kinds.contains(&value.kind())).then_some(())
    };
    let nested = match field.data_type() {
        list if let Some(item) = item_of(list) => {
            are_all(&[Kind::Array]).and_then(|()| lists(values, item))?
        }
        Map(entries, _) => {
            are_all(&[Kind::Array, Kind::Object]).and_then(|()| lists(values, entries))?
        }
        Struct(fields) => {
            are_all(&[Kind::Object, Kind::Entry]).and_then(|()| structs(values, fields))?
        }
        // Reject numbers in a binary column, or their digits would be decoded as hexadecimal.
        bytes if bytes.is_binary() && values.iter().any(|value| value.kind() == Kind::Number) => {
            return None;
        }
        _ => {
            let text = values.iter().map(|value| (!value.is_null()).then(|| value.to_text()));
            return parse::parse(&text.collect::<StringArray>(), field);
        }
    };
    convert(&nested, field).ok()
}

/// Parses the values of a list, struct or map column from JSON text, which is how a CSV file holds them.
pub(in crate::import) fn parse_nested(texts: &StringArray, field: &Field) -> Option<ArrayRef> {
    let checked: Vec<Option<String>> = parse::each(texts, |text| syntax::check(text.into()).ok())?;
    column(
        &Vec::from_iter(checked.iter().map(|text| text.as_deref().map_or(Json::NULL, Json::new))),
        field,
    )
}

fn lists(values: &[Json<'_>], item: &FieldRef) -> Option<ArrayRef> {
    let item = nullable(item);
    let (mut lengths, mut pending, mut parts) = (vec![0; values.len()], Vec::new(), Vec::new());
    for (list, length) in values.iter().zip(&mut lengths) {
        for entry in list.entries() {
            if pending.len() == ITEMS_AT_ONCE {
                parts.push(column(&pending, &item)?);
                pending.clear();
            }
            pending.push(entry);
            *length += 1;
        }
    }
    parts.push(column(&pending, &item)?);
    let items = concat(&parts.iter().map(AsRef::as_ref).collect::<Vec<&dyn Array>>()).ok()?;
    Some(Arc::new(
        ListArray::try_new(item, OffsetBuffer::from_lengths(lengths), items, nulls(values)).ok()?,
    ))
}

/// Converts objects to structs. For a map column, `values` are an object's entries, and each fills a key and a value.
fn structs(values: &[Json<'_>], fields: &Fields) -> Option<ArrayRef> {
    let places: HashMap<&str, usize> =
        fields.iter().map(|field| field.name().as_str()).zip(0..).collect();
    let mut given = vec![Sparse::new(); fields.len()];
    for (row, value) in values.iter().enumerate() {
        if value.kind() == Kind::Entry {
            let parts = <[Json<'_>; 2]>::from(value.split());
            given.iter_mut().zip(parts).for_each(|(given, part)| given.push((row, part)));
        }
        for (key, member) in value.members() {
            given[*places.get(&*key)?].push((row, member));
        }
    }
    let fields: Fields = fields.iter().map(nullable).collect();
    let members = given
        .iter()
        .zip(&fields)
        .map(|(given, field)| column(&with_nulls(given, values.len()), field));
    let members = members.collect::<Option<_>>()?;
    Some(Arc::new(StructArray::try_new(fields, members, nulls(values)).ok()?))
}

fn nulls(values: &[Json<'_>]) -> Option<NullBuffer> {
    Some(values.iter().map(|value| !value.is_null()).collect())
}

/// Makes `field` nullable, because it has no value under a NULL parent. The final conversion checks the other NULLs.
fn nullable(field: &FieldRef) -> FieldRef {
    Arc::new(Field::clone(field).with_nullable(true))
}
