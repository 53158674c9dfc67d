//! Infers the schema of a new table from its files, and matches a file's column names to a table's columns.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema, SchemaRef};
use fragmenta::{Entity, Error, Result};

use super::guess::{Guess, Members};
use super::source::Source;
use super::widen::widen;
use super::{csv, json, parquet};
use crate::columns::{EXTENSION, EXTENSION_METADATA};
use crate::formats::Format;
use crate::parquet::check_same_geometry;

/// The evidence for the type of one column, from all files so far.
struct InferredColumn {
    name: String,
    /// The type that Parquet files declare.
    declared: Option<Field>,
    /// The type that the values in text files and folder names suggest.
    guess: Guess,
}

/// Returns the schema of a new table that can hold all of `sources`.
pub(super) fn infer_schema(sources: &[Source<'_>]) -> Result<SchemaRef> {
    let mut all: Vec<InferredColumn> = Vec::new();
    for source in sources {
        let mut columns = columns_of(source)?;
        for (key, value) in &source.keys {
            if columns.iter().all(|column| !eq_ignore_case(&column.name, key)) {
                // Like Spark and DuckDB, treat `true` and `false` in a folder's name as text.
                let guess = match value.as_deref().map_or(Guess::Null, Guess::of_text) {
                    Guess::Boolean => Guess::Text,
                    other => other,
                };
                columns.push(InferredColumn { name: key.clone(), declared: None, guess });
            }
        }
        let names: Vec<String> = columns.iter().map(|column| column.name.clone()).collect();
        let earlier = all.len();
        for column in columns {
            // Names that differ only in case are one column, unless one file has both.
            let exact = all[..earlier].iter().position(|known| known.name == column.name);
            let alike = || {
                all.iter().position(|known| {
                    eq_ignore_case(&known.name, &column.name) && !names.contains(&known.name)
                })
            };
            match exact.or_else(alike) {
                Some(index) => all[index].merge(column).map_err(|cause| source.error(cause))?,
                None => all.push(column),
            }
        }
    }
    csv::check_parts(sources)?;
    match sources.first().filter(|_| all.is_empty()) {
        Some(source) => Err(source.error("it has no columns to make a table from")),
        None => Ok(Arc::new(Schema::new(
            all.into_iter().map(InferredColumn::into_field).collect::<Fields>(),
        ))),
    }
}

fn columns_of(source: &Source<'_>) -> Result<Vec<InferredColumn>> {
    let guessed = |members: Members| {
        members
            .into_iter()
            .map(|(name, guess)| InferredColumn { name, declared: None, guess })
            .collect()
    };
    let declared = |field: &FieldRef| InferredColumn {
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

impl InferredColumn {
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

    /// Chooses the column's type. If no type holds both the declared type and the guess, the declared type wins.
    /// Reading the text file then fails at the line of the value that does not fit.
    fn into_field(self) -> Field {
        let guessed = Field::new(&self.name, self.guess.data_type(), true);
        let field = match self.declared {
            Some(declared) if self.guess == Guess::Null => declared,
            Some(declared) => widen(&guessed, &declared).unwrap_or(declared),
            None => guessed,
        };
        field.with_name(self.name).with_nullable(true)
    }
}

fn eq_ignore_case(a: &str, b: &str) -> bool {
    a.to_lowercase() == b.to_lowercase()
}

/// Returns the columns of `table`, followed by those of `sources` that it lacks.
pub(super) fn with_new_columns(table: &Schema, sources: &[Source<'_>]) -> Result<SchemaRef> {
    let given = infer_schema(sources)?;
    let new = given.fields().iter().filter(|field| position_of(field.name(), table).is_err());
    let fields: Fields = table.fields().iter().chain(new).cloned().collect();
    Ok(Arc::new(Schema::new_with_metadata(fields, table.metadata().clone())))
}

/// Returns `schema` with the named columns changed to `types`. They lose their extension types, such as JSON.
pub(super) fn with_types(schema: &Schema, types: &[(String, DataType)]) -> Result<SchemaRef> {
    let mut fields = schema.fields().to_vec();
    for (name, data_type) in types {
        let index = position_of(name, schema)?;
        let field = Arc::make_mut(&mut fields[index]);
        field.set_data_type(data_type.clone());
        field.metadata_mut().remove(EXTENSION);
        field.metadata_mut().remove(EXTENSION_METADATA);
    }
    Ok(Arc::new(Schema::new_with_metadata(fields, schema.metadata().clone())))
}

/// Returns the columns of `table` that match a file's column `names`, in the file's order.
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

/// Returns the position of the column with exactly this name, or else of one whose name differs only in case.
pub(super) fn position_of(name: &str, table: &Schema) -> Result<usize> {
    let names = || table.fields().iter().map(|field| field.name());
    let loosely = || names().position(|column| eq_ignore_case(column, name));
    let found = names().position(|column| column == name).or_else(loosely);
    found.ok_or_else(|| Error::not_found(Entity::Column, name, names()))
}
