//! JSON Lines: one object on each line.

use std::collections::BTreeSet;
use std::io::BufRead;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, ListArray, RecordBatch, RecordBatchOptions, StringArray, StructArray,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{DataType, Field, FieldRef, Fields, SchemaRef};
use fragmenta::{Result, convert};
use serde_json::{Map, Value};

use super::source::Source;
use super::{BATCH_BYTES, BATCH_ROWS, Batches, columns_for, guess, parse};

type Object = Map<String, Value>;

pub(super) fn survey(source: &Source) -> Result<Fields> {
    let mut fields = Fields::empty();
    for batch in objects(source, "checking types")? {
        fields = batch?
            .iter()
            .fold(fields, |fields, (_, object)| guess::merge_fields(&fields, &fields_of(object)));
    }
    Ok(fields)
}

pub(super) fn read<'a>(source: &'a Source, table: &SchemaRef) -> Result<Batches<'a>> {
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
    Ok(Box::new(objects(source, "importing")?.map(move |batch| batch.and_then(&typed))))
}

/// Batches of objects, each with its line.
fn objects(
    source: &Source,
    activity: &'static str,
) -> Result<impl Iterator<Item = Result<Vec<(u64, Object)>>>> {
    let mut lines = (1..).zip(source.text(activity)?.split(b'\n'));
    let mut next = move || {
        source.work.monitor.check()?;
        let (mut objects, mut bytes) = (Vec::new(), 0);
        while objects.len() < BATCH_ROWS && bytes < BATCH_BYTES {
            let Some((number, line)) = lines.next() else { break };
            let line = line.map_err(|cause| source.error(cause))?;
            bytes += line.len();
            match serde_json::from_slice(&line) {
                Ok(Value::Object(object)) => objects.push((number, object)),
                Err(_) if line.trim_ascii().is_empty() => bytes -= line.len(),
                Ok(_) => return Err(source.error_at(number, "each line must be one JSON object")),
                Err(cause) => {
                    let cause = cause.to_string().replace(" at line 1 column", " at column");
                    return Err(source
                        .error_at(number, format!("each line must be one JSON object: {cause}")));
                }
            }
        }
        Ok((!objects.is_empty()).then_some(objects))
    };
    Ok(std::iter::from_fn(move || next().transpose()))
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
