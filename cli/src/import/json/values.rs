//! JSON values as a column's type.

use std::sync::Arc;

use arrow::array::{ArrayRef, ListArray, StringArray, StructArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{DataType, Field, FieldRef, Fields};
use fragmenta::convert;
use fragmenta_io::item_of;
use serde_json::Value;

use super::objects::Object;
use super::syntax::{self, repeats_a_key};
use crate::import::parse;

/// `values` for `field`, or `None` if one does not fit it. In a text column, anything but a string is its JSON.
pub(super) fn column(values: &[&Value], field: &Field) -> Option<ArrayRef> {
    use DataType::*;
    let nested = match field.data_type() {
        list if let Some(item) = item_of(list) => lists(values, item)?,
        Map(entries, _) => {
            let Struct(pair) = entries.data_type() else { return None };
            let as_entries = |value: &&Value| match value {
                Value::Object(object) => Value::from_iter(object.iter().map(|(key, value)| {
                    Value::from_iter([
                        (pair[0].name(), key.as_str().into()),
                        (pair[1].name(), value.clone()),
                    ])
                })),
                other => Value::clone(other),
            };
            let maps: Vec<Value> = values.iter().map(as_entries).collect();
            lists(&maps.iter().collect::<Vec<&Value>>(), entries)?
        }
        Struct(fields) => structs(values, fields)?,
        // A number is not hexadecimal, though its digits look so.
        bytes if bytes.is_binary() && values.iter().any(|value| value.is_number()) => return None,
        _ => {
            let text = |value: &&Value| {
                (!value.is_null())
                    .then(|| value.as_str().map_or_else(|| value.to_string(), str::to_owned))
            };
            return parse::parse(&values.iter().map(text).collect::<StringArray>(), field);
        }
    };
    convert(&nested, field).ok()
}

/// The values of a list, struct or map column from their JSON, as a CSV file holds them.
pub(in crate::import) fn parse_nested(texts: &StringArray, field: &Field) -> Option<ArrayRef> {
    let read = |text: &str| {
        syntax::parse(text.as_bytes()).ok().filter(|value| !repeats_a_key(text.as_bytes(), value))
    };
    let values: Vec<Option<Value>> = parse::each(texts, read)?;
    column(
        &values.iter().map(|value| value.as_ref().unwrap_or(&Value::Null)).collect::<Vec<&Value>>(),
        field,
    )
}

fn lists(values: &[&Value], item: &FieldRef) -> Option<ArrayRef> {
    let lists = values.iter().map(|value| {
        if value.is_null() { Some(&[][..]) } else { value.as_array().map(Vec::as_slice) }
    });
    let (lists, item): (Vec<&[Value]>, _) = (lists.collect::<Option<_>>()?, nullable(item));
    let items = column(&lists.iter().copied().flatten().collect::<Vec<&Value>>(), &item)?;
    let offsets = OffsetBuffer::from_lengths(lists.iter().map(|list| list.len()));
    Some(Arc::new(ListArray::try_new(item, offsets, items, nulls(values)).ok()?))
}

fn structs(values: &[&Value], fields: &Fields) -> Option<ArrayRef> {
    let fits = |object: &Object| object.keys().all(|key| fields.find(key).is_some());
    values
        .iter()
        .all(|value| value.is_null() || value.as_object().is_some_and(fits))
        .then_some(())?;
    let fields: Fields = fields.iter().map(nullable).collect();
    let member = |field: &FieldRef| {
        column(&values.iter().map(|value| &value[field.name()]).collect::<Vec<&Value>>(), field)
    };
    let members = fields.iter().map(member).collect::<Option<_>>()?;
    Some(Arc::new(StructArray::try_new(fields, members, nulls(values)).ok()?))
}

fn nulls(values: &[&Value]) -> Option<NullBuffer> {
    Some(values.iter().map(|value| !value.is_null()).collect())
}

/// A field under a NULL parent has no value. The last conversion checks the NULLs that matter.
fn nullable(field: &FieldRef) -> FieldRef {
    Arc::new(Field::clone(field).with_nullable(true))
}
