//! The columns of a new table, and those of a table that a file's names mean.

use std::sync::Arc;

use arrow::datatypes::{Field, FieldRef, Fields, Schema, SchemaRef};
use fragmenta::{Entity, Error, Result};

use super::hints::Hints;
use super::source::Source;
use super::{csv, guess, json, parquet};
use crate::formats::Format;

/// The schema of a new table that can hold all of `sources`.
pub(super) fn survey(sources: &[Source<'_>]) -> Result<SchemaRef> {
    let mut all: Option<Fields> = None;
    for source in sources {
        let own = match source.format {
            Format::Parquet => parquet::survey(source)?,
            Format::Csv | Format::Tsv => csv::survey(source)?,
            Format::JsonLines => json::survey(source)?,
        };
        all = Some(all.map_or(own.clone(), |all| guess::merge_fields(&all, &own)));
    }
    // In a text file, a column with no value is best taken for text.
    let is_text = sources.iter().any(|source| source.format != Format::Parquet);
    let settle = |field: &FieldRef| {
        Field::clone(field).with_nullable(true).with_data_type(if is_text {
            guess::settle(field.data_type())
        } else {
            field.data_type().clone()
        })
    };
    let fields: Fields = all.unwrap_or_default().iter().map(settle).collect();
    match sources.first().filter(|_| fields.is_empty()) {
        Some(source) => Err(source.error("it has no columns to make a table from")),
        None => Ok(Arc::new(Schema::new(fields))),
    }
}

/// `schema`, with the types that `--type` gives.
pub(super) fn with_types(schema: &Schema, hints: &Hints) -> Result<SchemaRef> {
    let mut fields = schema.fields().to_vec();
    for (name, data_type) in &hints.types {
        let at = position_of(name, schema)?;
        fields[at] = Arc::new(Field::clone(&fields[at]).with_data_type(data_type.clone()));
    }
    Ok(Arc::new(Schema::new_with_metadata(fields, schema.metadata().clone())))
}

/// The columns of `table` that a file's `names` mean, in the file's order.
pub(super) fn columns_for<'a>(
    names: impl Iterator<Item = &'a str>,
    table: &Schema,
) -> Result<SchemaRef> {
    let mut columns: Vec<FieldRef> = Vec::new();
    for name in names {
        let field = &table.fields()[position_of(name, table)?];
        if columns.iter().any(|other| other.name() == field.name()) {
            return Err(Error::invalid(format!("column '{name}' is given twice")));
        }
        columns.push(field.clone());
    }
    match table.fields().iter().find(|field| !field.is_nullable() && !columns.contains(field)) {
        Some(lacked) => Err(Error::invalid(format!(
            "it lacks the column '{}', which cannot be NULL",
            lacked.name()
        ))),
        None => Ok(Arc::new(Schema::new(columns))),
    }
}

/// The column with exactly this name, or else one whose name differs just in case.
fn position_of(name: &str, table: &Schema) -> Result<usize> {
    let names = || table.fields().iter().map(|field| field.name());
    let loosely = || names().position(|own| own.to_lowercase() == name.to_lowercase());
    let found = names().position(|own| own == name).or_else(loosely);
    found.ok_or_else(|| Error::not_found(Entity::Column, name, names()))
}
