//! JSON: objects, whose keys are the columns.

mod objects;

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, ListArray, RecordBatch, RecordBatchOptions, StringArray, StructArray,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema, SchemaRef};
use fragmenta::{Result, convert, limits};
use serde_json::Value;

use self::objects::{Object, Objects};
use super::source::Source;
use super::{Batches, columns_for, guess, parse};

pub(super) fn survey(source: &Source<'_>) -> Result<Fields> {
    let mut fields = Fields::empty();
    for batch in Objects::open(source, "checking types")? {
        for (line, object) in batch? {
            let own = fields_of(&object);
            if own == fields {
                continue;
            }
            let count = |fields: &Fields| Schema::new(fields.clone()).flattened_fields().len();
            let merged =
                (count(&own) <= limits::COLUMNS).then(|| guess::merge_fields(&fields, &own));
            fields = merged.filter(|merged| count(merged) <= limits::COLUMNS).ok_or_else(|| {
                source
                    .error_at(line, format!("by here there are more than {} keys", limits::COLUMNS))
            })?;
        }
    }
    Ok(fields)
}

pub(super) fn read<'a>(source: &'a Source<'a>, table: &SchemaRef) -> Result<Batches<'a>> {
    let table = table.clone();
    let typed = move |objects: Vec<(u64, Object)>| {
        let keys: BTreeSet<&str> =
            objects.iter().flat_map(|(_, object)| object.keys()).map(String::as_str).collect();
        let schema =
            columns_for(keys.iter().copied(), &table).map_err(|cause| source.error(cause))?;
        let columns = keys.iter().zip(schema.fields()).map(|(key, field)| {
            let values: Vec<&Value> = objects
                .iter()
                .map(|(_, object)| object.get(*key).unwrap_or(&Value::Null))
                .collect();
            parse::or_blame(values.len(), |rows| column(&values[rows], field)).map_err(|row| {
                source.error_at(
                    objects[row].0,
                    parse::misfit(field, Some(values[row]).filter(|value| !value.is_null())),
                )
            })
        });
        let options = RecordBatchOptions::new().with_row_count(Some(objects.len()));
        Ok(RecordBatch::try_new_with_options(
            schema.clone(),
            columns.collect::<Result<_>>()?,
            &options,
        )?)
    };
    Ok(Box::new(Objects::open(source, "importing")?.map(move |batch| batch.and_then(&typed))))
}

fn fields_of(object: &Object) -> Fields {
    object.iter().map(|(key, value)| Field::new(key, type_of(value), true)).collect()
}

fn type_of(value: &Value) -> DataType {
    match value {
        Value::Null => DataType::Null,
        Value::Bool(_) => DataType::Boolean,
        Value::Number(number) => guess::type_of_number(number.as_str()).unwrap_or(DataType::Utf8),
        Value::String(_) => DataType::Utf8,
        Value::Array(items) => DataType::new_list(
            items.iter().fold(DataType::Null, |all, item| guess::merge(&all, &type_of(item))),
            true,
        ),
        Value::Object(object) => DataType::Struct(fields_of(object)),
    }
}

/// `values` for `field`, or `None` if one does not fit it. In a text column, anything but a string is its JSON.
fn column(values: &[&Value], field: &Field) -> Option<ArrayRef> {
    use DataType::*;
    let nulls = || Some(values.iter().map(|value| !value.is_null()).collect::<NullBuffer>());
    let loose = |field: &FieldRef| Arc::new(Field::clone(field).with_nullable(true));
    let nested: ArrayRef = match field.data_type() {
        List(item)
        | LargeList(item)
        | ListView(item)
        | LargeListView(item)
        | FixedSizeList(item, _) => {
            let lists = values.iter().map(|value| {
                if value.is_null() { Some(&[][..]) } else { value.as_array().map(Vec::as_slice) }
            });
            let lists: Vec<&[Value]> = lists.collect::<Option<_>>()?;
            let items =
                column(&lists.iter().copied().flatten().collect::<Vec<&Value>>(), &loose(item))?;
            Arc::new(
                ListArray::try_new(
                    loose(item),
                    OffsetBuffer::from_lengths(lists.iter().map(|list| list.len())),
                    items,
                    nulls(),
                )
                .ok()?,
            )
        }
        Struct(fields) => {
            let fits = |object: &Object| object.keys().all(|key| fields.find(key).is_some());
            values
                .iter()
                .all(|value| value.is_null() || value.as_object().is_some_and(fits))
                .then_some(())?;
            let fields: Fields = fields.iter().map(loose).collect();
            let member = |field: &FieldRef| {
                column(
                    &values.iter().map(|value| &value[field.name()]).collect::<Vec<&Value>>(),
                    field,
                )
            };
            Arc::new(
                StructArray::try_new(
                    fields.clone(),
                    fields.iter().map(member).collect::<Option<_>>()?,
                    nulls(),
                )
                .ok()?,
            )
        }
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
