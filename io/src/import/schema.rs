//! The columns of a new table, and those of a table that a file's names mean.

use std::sync::Arc;

use crate::formats::Format;
use crate::parquet::check_same_geometry;
use arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema, SchemaRef};
use fragmenta::{Entity, Error, Result};

use super::guess::{Guess, Members};

use super::source::Source;
use super::widen::widen;
use super::{csv, json, parquet};

/// What the files show of one column: Parquet files a type, and text files and folders' names a guess.
struct Surveyed {
    name: String,
    declared: Option<Field>,
    guess: Guess,
}

/// The schema of a new table that can hold all of `sources`.
pub(super) fn infer_schema(sources: &[Source<'_>]) -> Result<SchemaRef> {
    let mut all: Vec<Surveyed> = Vec::new();
    for source in sources {
        let mut columns = columns_of(source)?;
        for (key, value) in &source.keys {
            if columns.iter().all(|column| !is_alike(&column.name, key)) {
                // Spark and DuckDB both leave `true` in a folder's name text.
                let guess = match value.as_deref().map_or(Guess::Null, Guess::of_text) {
                    Guess::Boolean => Guess::Text,
                    other => other,
                };
                columns.push(Surveyed { name: key.clone(), declared: None, guess });
            }
        }
        let names: Vec<String> = columns.iter().map(|column| column.name.clone()).collect();
        let earlier = all.len();
        for column in columns {
            // Names that differ only in case are one column, unless one file has both.
            let exact = all[..earlier].iter().position(|known| known.name == column.name);
            let alike = || {
                all.iter().position(|known| {
                    is_alike(&known.name, &column.name) && !names.contains(&known.name)
                })
            };
            match exact.or_else(alike) {
                Some(at) => all[at].merge(column).map_err(|cause| source.error(cause))?,
                None => all.push(column),
            }
        }
    }
    csv::check_parts(sources)?;
    match sources.first().filter(|_| all.is_empty()) {
        Some(source) => Err(source.error("it has no columns to make a table from")),
        None => {
            Ok(Arc::new(Schema::new(all.into_iter().map(Surveyed::settle).collect::<Fields>())))
        }
    }
}

fn columns_of(source: &Source<'_>) -> Result<Vec<Surveyed>> {
    let guessed = |members: Members| {
        members.into_iter().map(|(name, guess)| Surveyed { name, declared: None, guess }).collect()
    };
    let declared = |field: &FieldRef| Surveyed {
        name: field.name().clone(),
        declared: Some(Field::clone(field)),
        guess: Guess::Null,
    };
    Ok(match source.format {
        Format::Parquet => parquet::infer_columns(source)?.iter().map(declared).collect(),
        Format::Csv | Format::Tsv => guessed(csv::infer_columns(source)?),
        Format::JsonLines => guessed(json::infer_columns(source)?),
    })
}

impl Surveyed {
    fn merge(&mut self, other: Self) -> Result<()> {
        self.guess.merge(&other.guess);
        self.declared = match (self.declared.take(), other.declared) {
            (Some(a), Some(b)) => {
                check_same_geometry(&b, &a)?;
                Some(widen(&a, &b).ok_or_else(|| {
                    Error::invalid(format!(
                        "column '{}' has the type {} here, and {} in an earlier file",
                        self.name,
                        b.data_type(),
                        a.data_type()
                    ))
                })?)
            }
            (a, b) => a.or(b),
        };
        Ok(())
    }

    /// Text that fits no wider type is read as the declared one, which gives an error with its line.
    fn settle(self) -> Field {
        let guessed = Field::new(&self.name, self.guess.data_type(), true);
        let field = match self.declared {
            Some(declared) if self.guess == Guess::Null => declared,
            Some(declared) => widen(&guessed, &declared).unwrap_or(declared),
            None => guessed,
        };
        field.with_name(self.name).with_nullable(true)
    }
}

fn is_alike(a: &str, b: &str) -> bool {
    a.to_lowercase() == b.to_lowercase()
}

/// `schema`, with the types that `--type` gives.
pub(super) fn with_types(schema: &Schema, types: &[(String, DataType)]) -> Result<SchemaRef> {
    let mut fields = schema.fields().to_vec();
    for (name, data_type) in types {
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
    Ok(Arc::new(Schema::new(columns)))
}

/// The column with exactly this name, or else one whose name differs just in case.
pub(super) fn position_of(name: &str, table: &Schema) -> Result<usize> {
    let names = || table.fields().iter().map(|field| field.name());
    let loosely = || names().position(|own| is_alike(own, name));
    let found = names().position(|own| own == name).or_else(loosely);
    found.ok_or_else(|| Error::not_found(Entity::Column, name, names()))
}
