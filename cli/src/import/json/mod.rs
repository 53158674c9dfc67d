//! JSON: objects, whose keys are the columns.

mod objects;
mod syntax;
mod values;

use std::collections::BTreeSet;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::{Schema, SchemaRef};
use fragmenta::{Result, limits};
use serde_json::Value;

use self::objects::{Object, Objects};
pub(super) use self::values::parse_nested;
use super::guess::{Guess, Members, is_not_finite};
use super::source::Source;
use super::{Batches, Missing, columns_for, parse};

pub(super) fn survey(source: &Source<'_>) -> Result<Members> {
    let mut all = Guess::Null;
    for batch in Objects::open(source, "checking types")? {
        for (line, object) in batch? {
            let own = guess_of(&Value::Object(object));
            let is_within = |guess: &Guess| guess.inner_fields() <= limits::COLUMNS;
            if is_within(&own) {
                all.merge(&own);
            }
            if !is_within(&own) || !is_within(&all) {
                let problem = format!("by here there are more than {} keys", limits::COLUMNS);
                return Err(source.error_at(line, problem));
            }
        }
    }
    Ok(if let Guess::Struct(members) = all { members } else { Members::new() })
}

fn guess_of(value: &Value) -> Guess {
    match value {
        Value::Null => Guess::Null,
        Value::Bool(_) => Guess::Boolean,
        Value::Number(number) => Guess::of_number(number.as_str()).unwrap_or(Guess::Text),
        Value::String(text) if is_not_finite(text) => Guess::NotFinite,
        Value::String(_) => Guess::Text,
        Value::Array(items) => {
            let mut all = Guess::Null;
            items.iter().for_each(|item| all.merge(&guess_of(item)));
            Guess::List(Box::new(all))
        }
        Value::Object(object) => Guess::Struct(
            object.iter().map(|(key, value)| (key.clone(), guess_of(value))).collect(),
        ),
    }
}

pub(super) fn read<'a>(
    source: &'a Source<'a>,
    table: &SchemaRef,
    missing: Missing,
) -> Result<Batches<'a>> {
    let table = table.clone();
    // A batch names the same columns for all its rows.
    let share_a_batch = move |(_, a): &(u64, Object), (_, b): &(u64, Object)| {
        missing == Missing::Null || (a.len() == b.len() && a.keys().all(|key| b.contains_key(key)))
    };
    Ok(Box::new(Objects::open(source, "importing")?.flat_map(move |objects| match objects {
        Ok(objects) => {
            objects.chunk_by(share_a_batch).map(|run| batch_of(run, source, &table)).collect()
        }
        Err(error) => vec![Err(error)],
    })))
}

fn batch_of(objects: &[(u64, Object)], source: &Source<'_>, table: &Schema) -> Result<RecordBatch> {
    let keys: BTreeSet<&str> =
        objects.iter().flat_map(|(_, object)| object.keys()).map(String::as_str).collect();
    let schema = columns_for(keys.iter().copied(), table).map_err(|cause| source.error(cause))?;
    let columns = keys.iter().zip(schema.fields()).map(|(key, field)| {
        let cells: Vec<&Value> =
            objects.iter().map(|(_, object)| object.get(*key).unwrap_or(&Value::Null)).collect();
        parse::or_blame(cells.len(), |rows| values::column(&cells[rows], field)).map_err(|row| {
            let value = Some(cells[row]).filter(|value| !value.is_null());
            source.error_at(objects[row].0, parse::misfit(field, value))
        })
    });
    let options = RecordBatchOptions::new().with_row_count(Some(objects.len()));
    Ok(RecordBatch::try_new_with_options(
        schema.clone(),
        columns.collect::<Result<_>>()?,
        &options,
    )?)
}
