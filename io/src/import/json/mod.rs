//! Imports JSON Lines, or a JSON array of objects. Each object is a row, and its keys are the column names.

mod objects;
mod syntax;
mod text;
mod values;

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::{Schema, SchemaRef};
use fragmenta::Result;
use fragmenta_format::limits;

use self::objects::{Object, Objects};
use self::text::{Json, Kind};
pub(super) use self::values::parse_nested;
use super::guess::{Guess, Members, is_not_finite};
use super::schema::columns_for;
use super::source::Source;
use super::{Batches, Missing, parse};

pub(super) fn infer_columns(source: &Source<'_>) -> Result<Members> {
    let mut all = Guess::Null;
    for batch in Objects::open(source, "checking types")? {
        for (line, object) in batch? {
            let guess = guess_of(object.json());
            guess.iter().for_each(|guess| all.merge(guess));
            if guess.is_none() || all.inner_fields() > limits::COLUMNS {
                let problem = format!("by here there are more than {} keys", limits::COLUMNS);
                return Err(source.error_at(line, problem));
            }
        }
    }
    Ok(if let Guess::Struct(members) = all { members } else { Members::new() })
}

/// Guesses the type of `value`. Returns `None` as soon as it has more keys than a table can have columns.
fn guess_of(value: Json<'_>) -> Option<Guess> {
    Some(match value.kind() {
        Kind::Null => Guess::Null,
        Kind::Boolean => Guess::Boolean,
        Kind::Number => Guess::of_number(value.text()).unwrap_or(Guess::Text),
        Kind::String if is_not_finite(&value.to_text()) => Guess::NotFinite,
        Kind::String | Kind::Entry => Guess::Text,
        Kind::Array => {
            let mut all = Guess::Null;
            for item in value.entries() {
                all.merge(&guess_of(item)?);
                if matches!(&all, Guess::Struct(members) if members.len() > limits::COLUMNS) {
                    return None;
                }
            }
            Guess::List(Box::new(all))
        }
        Kind::Object => {
            let (mut members, mut fields) = (Members::new(), 0);
            for (key, member) in value.members() {
                let guess = guess_of(member)?;
                fields += 1 + guess.inner_fields();
                (fields <= limits::COLUMNS).then(|| members.push((key.into_owned(), guess)))?;
            }
            Guess::Struct(members)
        }
    })
}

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
            objects.chunk_by(share_a_batch).map(|run| batch_of(run, source, &table)).collect()
        }
        Err(error) => vec![Err(error)],
    })))
}

fn keys_of(object: &Object) -> BTreeSet<Cow<'_, str>> {
    object.json().members().map(|(key, _)| key).collect()
}

fn batch_of(objects: &[(u64, Object)], source: &Source<'_>, table: &Schema) -> Result<RecordBatch> {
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
    let options = RecordBatchOptions::new().with_row_count(Some(objects.len()));
    Ok(RecordBatch::try_new_with_options(
        schema.clone(),
        columns.collect::<Result<_>>()?,
        &options,
    )?)
}
