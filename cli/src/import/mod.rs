//! `fragmenta import`
//!
//! Files are always read *for* a schema: the table's, or for a new table one that a first pass over
//! the whole of every file has settled. So no guess rests on a sample, and memory stays bounded.

mod csv;
mod folders;
mod guess;
mod hints;
mod json;
mod number;
mod parquet;
mod parse;
mod schema;
mod source;
mod widen;

use std::path::PathBuf;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use clap::Args;
use fragmenta::{Database, Entity, Error, Outcome, Result, Rows, Table, TableName, WriteOptions};
use fragmenta_io::Format;

use self::hints::{CsvHints, Hints};
use self::schema::{columns_for, survey, with_types};
use self::source::Source;
use crate::error::Failure;
use crate::terminal::{Terminal, Work, count, say, tell};

/// A batch ends at either limit.
const BATCH_ROWS: usize = 8192;
const BATCH_BYTES: usize = 16 << 20;
/// A batch takes no more than this share of the memory limit, since a write holds several.
const BATCHES_IN_MEMORY_LIMIT: u64 = 32;

/// How often an import starts before a conflict ends it.
const ATTEMPTS: usize = 10;

/// The longest row of a text file.
const RECORD_BYTES: usize = 256 << 20;

type Batches<'a> = Box<dyn Iterator<Item = Result<RecordBatch>> + 'a>;

#[derive(Args)]
pub(crate) struct Arguments {
    /// The table, as TABLE or NAMESPACE.TABLE
    table: String,
    /// Parquet, CSV, TSV, JSON Lines or a JSON array, plain or compressed, or a folder of such files. '-' is standard input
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
    #[command(flatten)]
    hints: Hints,
}

pub(crate) fn run(
    database: &Database,
    arguments: &Arguments,
    terminal: &Terminal,
) -> Result<(), Failure> {
    let work = terminal.begin();
    let mut sources = folders::sources(&arguments.files, &arguments.hints, &work)?;
    let batch_bytes =
        (database.memory_limit() / BATCHES_IN_MEMORY_LIMIT).clamp(1, BATCH_BYTES as u64);
    sources.iter_mut().for_each(|source| source.batch_bytes = batch_bytes as usize);
    check_hints(&arguments.hints, &sources)?;
    let mut options = WriteOptions::new().refresh(arguments.refresh);
    options =
        arguments.rows_per_fragment.into_iter().fold(options, WriteOptions::rows_per_fragment);
    if !arguments.partition_by.is_empty() {
        options = options.partition_by(&arguments.partition_by);
    }
    let attempt = || {
        import(
            &database.with_monitor(work.monitor.clone()),
            &TableName::parse(&arguments.table)?,
            &sources,
            &options,
            arguments,
            &work,
        )
    };
    // A conflict has written nothing. A vacuum that deletes unverified files causes one, and every source can be read again.
    let mut summary = attempt();
    for _ in 1..ATTEMPTS {
        if matches!(summary, Err(Error::Conflict { .. })) {
            summary = attempt();
        }
    }
    work.end();
    let summary = summary?;
    sources.iter().flat_map(Source::take_remarks).for_each(tell);
    say(summary)
}

/// A flag that no file has a use for would seem to have been followed.
fn check_hints(hints: &Hints, sources: &[Source<'_>]) -> Result<()> {
    let has = |formats: &[Format]| sources.iter().any(|source| formats.contains(&source.format));
    if hints.csv != CsvHints::default() && !has(&[Format::Csv, Format::Tsv]) {
        return Err(Error::invalid("a flag for CSV and TSV is given, and no file is either"));
    }
    if hints.encoding.is_some() && !has(&[Format::Csv, Format::Tsv, Format::JsonLines]) {
        return Err(Error::invalid("--encoding is given, and no file is text"));
    }
    Ok(())
}

fn import(
    database: &Database,
    name: &TableName,
    sources: &[Source<'_>],
    options: &WriteOptions,
    Arguments { upsert: keys, hints, .. }: &Arguments,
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
        let schema = with_types(&*survey(sources)?, hints)?;
        let rows = match keys.is_empty() {
            true => read(sources, schema, Missing::Null),
            false => {
                let keys = Vec::from_iter(keys.iter().map(String::as_str));
                database.merge_duplicates(read(sources, schema, Missing::Unchanged), &keys)?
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
                    .map(|field| match field.extension_type_name() {
                        Some(extension) => format!("{} {extension}", field.name()),
                        None => format!("{} {}", field.name(), field.data_type()),
                    })
                    .collect();
                sources.iter().flat_map(Source::take_remarks).for_each(tell);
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
    let schema = table.snapshot()?.schema().clone();
    if with_types(&schema, hints)? != schema {
        return Err(Error::invalid(format!(
            "--type cannot change a column of {name}, which exists"
        )));
    }
    if !keys.is_empty() {
        let Outcome { rows_updated, rows_inserted, version, .. } =
            upsert(&table, sources, keys, options)?;
        return Ok(format!(
            "Upserted into {name}: {} updated and {rows_inserted} inserted, at version {version}.",
            count(rows_updated, "row")
        ));
    }
    let written = table.append_with(read(sources, schema, Missing::Null), options)?;
    Ok(summary("Appended to", written.rows_inserted, written.fragments_added, written.version))
}

/// Each row sets only the columns that its file, or its JSON object, names.
fn upsert(
    table: &Table,
    sources: &[Source<'_>],
    keys: &[String],
    options: &WriteOptions,
) -> Result<Outcome> {
    let rows = read(sources, table.snapshot()?.schema().clone(), Missing::Unchanged);
    table.upsert(rows, &keys.iter().map(String::as_str).collect::<Vec<&str>>(), options)
}

/// What becomes of a cell that a row does not name.
#[derive(Clone, Copy, PartialEq)]
enum Missing {
    Null,
    Unchanged,
}

/// The rows of all `sources`. Each batch has some of the columns of `schema`, with their types.
fn read<'a>(sources: &'a [Source<'a>], schema: SchemaRef, missing: Missing) -> Rows<'a> {
    let table = schema.clone();
    let batches = sources.iter().flat_map(move |source| {
        let batches = match source.format {
            Format::Parquet => parquet::read(source, &table),
            Format::Csv | Format::Tsv => csv::read(source, &table),
            Format::JsonLines => json::read(source, &table, missing),
        };
        let table = table.clone();
        batches.unwrap_or_else(|error| Box::new(std::iter::once(Err(error)))).map(move |batch| {
            let batch = folders::with_keys(batch?, source, &table)?;
            let mut needed = table
                .fields()
                .iter()
                .filter(|field| missing == Missing::Null && !field.is_nullable());
            match needed.find(|field| batch.column_by_name(field.name()).is_none()) {
                Some(lacked) => Err(source.error(format!(
                    "it lacks the column '{}', which cannot be NULL",
                    lacked.name()
                ))),
                None => Ok(batch),
            }
        })
    });
    Rows::new(schema, batches)
}
