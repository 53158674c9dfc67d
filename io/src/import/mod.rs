//! Imports Parquet, CSV and JSON files into a table, in one commit.
//!
//! Files are always read into a known schema. For an existing table, that is the table's schema. For a new table,
//! a first pass reads every value of every text file and infers the schema, and then the rows are converted. So no
//! type is guessed from a sample. A CSV file's values are kept for the conversion while they fit in memory. Other files
//! are read again.

mod csv;
mod folders;
mod guess;
mod json;
mod number;
mod options;
mod panics;
mod parquet;
mod parse;
mod report;
mod schema;
mod source;
mod text_options;
mod widen;

use std::rc::Rc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Fields, Schema, SchemaRef};
use fragmenta::{Database, Entity, Error, Outcome, Result, Rows, TableName, Version};

pub use self::folders::matching_paths;
pub use self::options::{
    CsvReadOptions, DateOrder, DecimalSeparator, ImportOptions, QuoteEscape, TextEncoding,
};
pub use self::panics::silence_caught_panics;
pub use self::report::{ImportProgress, Imported, Remark};
use self::schema::{infer_schema, with_new_columns, with_types};
pub use self::source::Input;
use self::source::{Context, Source};
use crate::formats::Format;

/// A batch is limited to the memory limit divided by this number, because a write holds several batches at once.
const BATCHES_IN_MEMORY_LIMIT: u64 = 32;

/// The maximum input bytes in a batch, however high the memory limit is.
const MAX_BATCH_BYTES: u64 = 16 << 20;

/// The maximum number of attempts at an import that keeps conflicting with other writers.
const MAX_ATTEMPTS: usize = 10;

type Batches<'a> = Box<dyn Iterator<Item = Result<RecordBatch>> + 'a>;

/// Creates `table` from `inputs`, or adds their rows to it if it exists. Either all rows are committed or none.
///
/// `on_progress` is called on this thread as files are read. The [`Monitor`](fragmenta::Monitor) of `database`
/// cancels the import.
///
/// ```
/// use fragmenta::{Database, TableName};
/// use fragmenta_io::{ImportOptions, Input, import};
///
/// let folder = tempfile::tempdir()?;
/// let path = folder.path().join("prices.csv");
/// std::fs::write(&path, "item;price\ntea;3\nrice;2\n")?;
///
/// let database = Database::in_memory();
/// let table = TableName::parse("prices")?;
/// let imported = import(&database, &table, [Input::Path(path)], &ImportOptions::default(), |_| {})?;
/// assert_eq!(imported.rows_inserted, 2);
/// assert!(imported.remarks[0].to_string().contains("the delimiter is ';'"));
///
/// let changes = r#"{"item": "tea", "price": 4}"#.as_bytes();
/// let changes = Input::Stream { name: "changes".into(), reader: Box::new(changes) };
/// let options = ImportOptions { upsert_keys: vec!["item".into()], ..ImportOptions::default() };
/// assert_eq!(import(&database, &table, [changes], &options, |_| {})?.rows_updated, 1);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// The `parquet` crate panics on some damaged files. The importer turns those panics into errors. They are
/// still printed, unless the program has called [`silence_caught_panics`].
pub fn import<'a>(
    database: &Database,
    table: &TableName,
    inputs: impl IntoIterator<Item = Input<'a>>,
    options: &ImportOptions,
    on_progress: impl Fn(ImportProgress) + 'static,
) -> Result<Imported> {
    options.check()?;
    let batch_bytes = (database.memory_limit() / BATCHES_IN_MEMORY_LIMIT).clamp(1, MAX_BATCH_BYTES);
    let context = Context {
        monitor: database.monitor().clone(),
        on_progress: Rc::new(on_progress),
        batch_bytes: batch_bytes as usize,
        memory: database.memory().clone(),
    };
    let sources = folders::open_sources(inputs, options, &context)?;
    check_options_apply(options, &sources)?;

    // Retrying is safe: a conflict commits nothing, and every source can be read again.
    // One cause of conflicts is a concurrent vacuum that deletes the import's uncommitted files.
    let mut outcome = write(database, table, &sources, options);
    for _ in 1..MAX_ATTEMPTS {
        if matches!(outcome, Err(Error::Conflict { .. })) {
            outcome = write(database, table, &sources, options);
        }
    }
    Ok(Imported { remarks: sources.iter().flat_map(Source::take_remarks).collect(), ..outcome? })
}

/// Rejects an option that applies to none of the files, so that it is not silently ignored.
fn check_options_apply(options: &ImportOptions, sources: &[Source<'_>]) -> Result<()> {
    let has = |formats: &[Format]| sources.iter().any(|source| formats.contains(&source.format));
    if options.csv != CsvReadOptions::default() && !has(&[Format::Csv, Format::Tsv]) {
        return Err(Error::invalid("an option for CSV and TSV is given, and no file is either"));
    }
    if options.encoding.is_some() && !has(&[Format::Csv, Format::Tsv, Format::JsonLines]) {
        return Err(Error::invalid(format!(
            "{} is given, and no file is text",
            options.name_of("encoding")
        )));
    }
    Ok(())
}

/// Makes one attempt to create, append to or upsert into the table. The caller fills in the remarks.
fn write(
    database: &Database,
    name: &TableName,
    sources: &[Source<'_>],
    options: &ImportOptions,
) -> Result<Imported> {
    let keys: Vec<&str> = options.upsert_keys.iter().map(String::as_str).collect();
    if matches!(database.table(name), Err(Error::NotFound { .. })) {
        let schema = with_types(&*infer_schema(sources)?, &options.types)?;
        let rows = match keys.is_empty() {
            true => read(sources, schema, Missing::Null, ColumnRules::default()),
            false => database.merge_duplicates(
                read(sources, schema, Missing::Omitted, ColumnRules::default()),
                &keys,
            )?,
        };
        match database.create_table_with(name, rows, &options.write) {
            // A concurrent writer created the table first, so add the rows to that table.
            Err(Error::AlreadyExists { entity: Entity::Table, .. }) => {}
            created => {
                let snapshot = created?.snapshot_at(Version::new(1))?;
                return Ok(Imported {
                    created: Some(snapshot.schema().clone()),
                    columns_added: Fields::empty(),
                    version: snapshot.version(),
                    rows_inserted: snapshot.row_count(),
                    rows_updated: 0,
                    fragments_added: snapshot.fragment_count() as u64,
                    remarks: Vec::new(),
                });
            }
        }
    }
    let table = database.table(name)?;
    let head = table.snapshot()?;
    let old = head.schema();
    let schema =
        if options.write.adds_columns() { with_new_columns(old, sources)? } else { old.clone() };
    let schema = with_types(&schema, &options.types)?;
    let (kept, added) = schema.fields().split_at(old.fields().len());
    if *kept != old.fields()[..] {
        return Err(Error::invalid(format!(
            "{} cannot change a column of {name}, which exists",
            options.name_of("types")
        )));
    }
    let columns_added = Fields::from(added);
    let names = old.fields().iter().map(|field| field.name().clone());
    let computed = names.filter(|name| head.check_writable([name]).is_err()).collect();
    let Outcome { version, rows_inserted, rows_updated, fragments_added, .. } = if keys.is_empty() {
        let has_default = |name: &str| matches!(head.column_default(name), Ok(Some(_)));
        let has_defaults = old.fields().iter().any(|field| has_default(field.name()));
        let missing = if has_defaults { Missing::Omitted } else { Missing::Null };
        let required =
            old.fields().iter().filter(|field| !field.is_nullable() && !has_default(field.name()));
        let required = required.map(|field| field.name().clone()).collect();
        table.append_with(
            read(sources, schema, missing, ColumnRules { required, computed }),
            &options.write,
        )?
    } else {
        table.upsert(
            read(sources, schema, Missing::Omitted, ColumnRules { required: Vec::new(), computed }),
            &keys,
            &options.write,
        )?
    };
    Ok(Imported {
        created: None,
        columns_added,
        version,
        rows_inserted,
        rows_updated,
        fragments_added,
        remarks: Vec::new(),
    })
}

/// How to represent a key that a JSON object lacks.
#[derive(Clone, Copy, PartialEq)]
enum Missing {
    /// As NULL, so objects with different keys can share a batch.
    Null,
    /// By leaving the column out of the batch. The column then gets its default, or keeps its value in an upsert.
    Omitted,
}

/// The columns of an existing table that a file must have, and those that it cannot set.
#[derive(Clone, Default)]
struct ColumnRules {
    /// A batch that lacks one of these is an error.
    required: Vec<String>,
    /// These are dropped from each batch, because the table computes them, and a file's values may be stale.
    computed: Vec<String>,
}

impl ColumnRules {
    /// Returns the positions of the columns of `schema` that are not computed.
    fn written(&self, schema: &Schema) -> Vec<usize> {
        (0..schema.fields().len())
            .filter(|index| !self.computed.contains(schema.field(*index).name()))
            .collect()
    }

    fn apply(&self, batch: &RecordBatch, source: &Source<'_>) -> Result<RecordBatch> {
        if let Some(absent) = self.required.iter().find(|name| batch.column_by_name(name).is_none())
        {
            return Err(
                source.error(format!("it lacks the column '{absent}', which cannot be NULL"))
            );
        }
        let has_values = |name: &&String| {
            batch
                .column_by_name(name)
                .is_some_and(|values| values.logical_null_count() < values.len())
        };
        for name in self.computed.iter().filter(has_values) {
            source.note(format!(
                "its values of '{name}' are left out, since the table computes that column"
            ));
        }
        Ok(batch.project(&self.written(batch.schema_ref()))?)
    }
}

/// Returns the rows of all `sources`. Each batch has a subset of the columns of `schema`, converted to their types.
fn read<'a>(
    sources: &'a [Source<'a>],
    schema: SchemaRef,
    missing: Missing,
    rules: ColumnRules,
) -> Rows<'a> {
    let written = Schema::new_with_metadata(
        Vec::from_iter(
            rules.written(&schema).into_iter().map(|index| schema.fields()[index].clone()),
        ),
        schema.metadata().clone(),
    );
    let table = schema;
    let batches = sources.iter().flat_map(move |source| {
        let batches = match source.format {
            Format::Parquet => parquet::read(source, &table),
            Format::Csv | Format::Tsv => csv::read(source, &table),
            Format::JsonLines => json::read(source, &table, missing),
        };
        let (table, rules) = (table.clone(), rules.clone());
        let batches = batches.unwrap_or_else(|error| Box::new(std::iter::once(Err(error))));
        batches.map(move |batch| rules.apply(&folders::with_keys(batch?, source, &table)?, source))
    });
    Rows::new(written.into(), batches)
}
