//! `fragmenta import`
//!
//! Files are always read *for* a schema: the table's, or for a new table one that a first pass over
//! the whole of every file has settled. So no guess rests on a sample, and memory stays bounded.

mod csv;
mod guess;
mod json;
mod parquet;
mod parse;
mod source;

use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::{RecordBatch, new_null_array};
use arrow::datatypes::{Field, FieldRef, Fields, Schema, SchemaRef};
use clap::Args;
use fragmenta::{Database, Entity, Error, Outcome, Result, Rows, Table, TableName, WriteOptions};

use self::source::Source;
use crate::error::Failure;
use crate::formats::Format;
use crate::terminal::{Terminal, Work, count, tell};

/// A batch ends at either limit.
const BATCH_ROWS: usize = 8192;
const BATCH_BYTES: usize = 16 << 20;

type Batches<'a> = Box<dyn Iterator<Item = Result<RecordBatch>> + 'a>;

#[derive(Args)]
pub(crate) struct Arguments {
    /// The table, as TABLE or NAMESPACE.TABLE
    table: String,
    /// Parquet, CSV, TSV or JSON Lines, plain or compressed. '-' is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The most rows in one fragment [default: 1048576]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    rows_per_fragment: Option<u32>,
    /// Partition a new table by these columns
    #[arg(long, value_name = "COL,...", value_delimiter = ',')]
    partition_by: Vec<String>,
    /// Refresh the table's indexes before returning
    #[arg(long)]
    refresh: bool,
    /// Update the rows that have the same values in these columns, and append only the others
    #[arg(long, value_name = "KEY,...", value_delimiter = ',')]
    upsert: Vec<String>,
    /// The character between a CSV file's fields, or 'tab' [default: the one that its header uses]
    #[arg(long, value_name = "CHAR", value_parser = csv::parse_delimiter)]
    delimiter: Option<u8>,
}

pub(crate) fn run(
    database: &Database,
    arguments: &Arguments,
    terminal: &Terminal,
) -> Result<(), Failure> {
    let work = terminal.begin();
    let sources = arguments
        .files
        .iter()
        .map(|path| Source::new(path, arguments.delimiter, &work))
        .collect::<Result<Vec<Source>>>()?;
    let mut options = WriteOptions::new().refresh(arguments.refresh);
    options =
        arguments.rows_per_fragment.into_iter().fold(options, WriteOptions::rows_per_fragment);
    if !arguments.partition_by.is_empty() {
        options = options.partition_by(&arguments.partition_by);
    }
    let summary = import(
        &database.with_monitor(work.monitor.clone()),
        &arguments.table.as_str().into(),
        &sources,
        &options,
        &arguments.upsert,
        &work,
    );
    work.end();
    writeln!(io::stdout(), "{}", summary?).map_err(Failure::io("standard output"))
}

fn import(
    database: &Database,
    name: &TableName,
    sources: &[Source],
    options: &WriteOptions,
    keys: &[String],
    work: &Work,
) -> Result<String> {
    let summary = |verb: &str, rows: u64, fragments: u64, version: fragmenta::Version| {
        format!(
            "{verb} {name}: {} in {}, at version {version}.",
            count(rows, "row"),
            count(fragments, "fragment")
        )
    };
    if matches!(database.table(name), Err(Error::NotFound { .. })) {
        let schema = survey(sources)?;
        let rows = match keys.is_empty() {
            true => read(sources, schema),
            // Rows with one key must collapse here too, which takes a table to upsert into.
            false => {
                let scratch = Database::in_memory().create_table(name, schema.clone())?;
                upsert(&scratch, sources, keys, &WriteOptions::new())?;
                scratch.scan()?.batches()?.into()
            }
        };
        match database.create_table_with(name, rows, options) {
            // Another import got there first, so this one appends.
            Err(Error::AlreadyExists { entity: Entity::Table, .. }) => {}
            created => {
                let table = created?.snapshot_at(fragmenta::Version::new(1))?;
                work.end();
                let columns: Vec<String> = table
                    .schema()
                    .fields()
                    .iter()
                    .map(|field| format!("{} {}", field.name(), field.data_type()))
                    .collect();
                tell(format_args!("Columns: {}", columns.join(", ")));
                return Ok(summary(
                    "Created",
                    table.row_count(),
                    table.fragment_count() as u64,
                    table.version(),
                ));
            }
        }
    }
    let table = database.table(name)?;
    if !keys.is_empty() {
        let Outcome { rows_updated, rows_inserted, version, .. } =
            upsert(&table, sources, keys, options)?;
        return Ok(format!(
            "Upserted into {name}: {} updated and {rows_inserted} inserted, at version {version}.",
            count(rows_updated, "row")
        ));
    }
    let written = table.append_with(read(sources, table.snapshot()?.schema().clone()), options)?;
    Ok(summary("Appended to", written.rows_inserted, written.fragments_added, written.version))
}

/// Only the columns that some file has are updated.
fn upsert(
    table: &Table,
    sources: &[Source],
    keys: &[String],
    options: &WriteOptions,
) -> Result<Outcome> {
    let all = table.snapshot()?.schema().clone();
    let batches = read(sources, all.clone()).collect::<Result<Vec<RecordBatch>>>()?;
    let is_given = |field: &&FieldRef| {
        batches.is_empty()
            || batches.iter().any(|batch| batch.column_by_name(field.name()).is_some())
    };
    let schema =
        Arc::new(Schema::new(all.fields().iter().filter(is_given).cloned().collect::<Fields>()));
    let whole = |batch: &RecordBatch| {
        let column = |field: &FieldRef| {
            batch
                .column_by_name(field.name())
                .cloned()
                .unwrap_or_else(|| new_null_array(field.data_type(), batch.num_rows()))
        };
        Ok(RecordBatch::try_new(schema.clone(), schema.fields().iter().map(column).collect())?)
    };
    table.upsert(
        Rows::new(schema.clone(), batches.iter().map(whole)),
        &keys.iter().map(String::as_str).collect::<Vec<&str>>(),
        options,
    )
}

/// The schema of a new table that can hold all of `sources`.
fn survey(sources: &[Source]) -> Result<SchemaRef> {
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

/// The rows of all `sources`. Each batch has some of the columns of `schema`, with their types.
fn read(sources: &[Source], schema: SchemaRef) -> Rows<'_> {
    let target = schema.clone();
    let batches = sources.iter().flat_map(move |source| {
        let batches = match source.format {
            Format::Parquet => parquet::read(source, &target),
            Format::Csv | Format::Tsv => csv::read(source, &target),
            Format::JsonLines => json::read(source, &target),
        };
        batches.unwrap_or_else(|error| Box::new(std::iter::once(Err(error))))
    });
    Rows::new(schema, batches)
}

/// The columns of `table` that a file's `names` mean, in the file's order.
fn columns_for<'a>(names: impl Iterator<Item = &'a str>, table: &Schema) -> Result<SchemaRef> {
    let mut columns: Vec<FieldRef> = Vec::new();
    for name in names {
        let loosely = || {
            table.fields().iter().find(|field| field.name().to_lowercase() == name.to_lowercase())
        };
        let found = table.fields().iter().find(|field| field.name() == name).or_else(loosely);
        let field = found.ok_or_else(|| {
            Error::not_found(Entity::Column, name, table.fields().iter().map(|field| field.name()))
        })?;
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
