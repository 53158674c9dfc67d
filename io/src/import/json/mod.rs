//! Imports JSON Lines, pretty-printed objects, or a JSON array of objects. Each object is a row, and its keys are the column names.

mod infer;
mod objects;
mod syntax;
mod text;
mod values;

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use fragmenta::Result;

pub(super) use self::infer::infer_columns;
use self::objects::{Object, Objects};
pub(super) use self::values::parse_nested;
use super::schema::columns_for;
use super::source::Source;
use super::{Batches, Missing, parse};
use crate::columns::batch_of;

pub(super) fn read<'a>(
    source: &'a Source<'a>,
    table: &SchemaRef,
    missing: Missing,
) -> Result<Batches<'a>> {
    let table = table.clone();
    // In an upsert, an absent key differs from NULL, so only objects with the same keys can share a batch.
    let share_a_batch = move |(_, a): &(u64, Object), (_, b): &(u64, Object)| {
        missing == Missing::Null || keys_of(a) == keys_of(b)
    };
    Ok(Box::new(Objects::open(source, "importing")?.flat_map(move |objects| match objects {
        Ok(objects) => {
            objects.chunk_by(share_a_batch).map(|run| convert(run, source, &table)).collect()
        }
        Err(error) => vec![Err(error)],
    })))
}

fn keys_of(object: &Object) -> BTreeSet<Cow<'_, str>> {
    object.json().members().map(|(key, _)| key).collect()
}

fn convert(objects: &[(u64, Object)], source: &Source<'_>, table: &Schema) -> Result<RecordBatch> {
    let mut members: BTreeMap<Cow<'_, str>, values::Sparse<'_>> = BTreeMap::new();
    for (row, (_, object)) in objects.iter().enumerate() {
        object
            .json()
            .members()
            .for_each(|(key, value)| members.entry(key).or_default().push((row, value)));
    }
    let schema = columns_for(members.keys().map(AsRef::as_ref), table)
        .map_err(|cause| source.error(cause))?;
    let columns = members.values().zip(schema.fields()).map(|(given, field)| {
        let cells = values::with_nulls(given, objects.len());
        parse::read_or_find_bad_row(cells.len(), |rows| values::column(&cells[rows], field))
            .map_err(|row| {
                let value = Some(cells[row]).filter(|value| !value.is_null());
                source.error_at(objects[row].0, parse::mismatch_message(field, value))
            })
    });
    batch_of(schema.clone(), columns.collect::<Result<_>>()?, objects.len())
}
