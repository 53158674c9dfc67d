//! The writes that cannot be sent as SQL, because they take Arrow data or a Python function.

use std::collections::BTreeMap;

use arrow::datatypes::Schema;
use arrow_pyarrow::PyArrowType;
use fragmenta::{
    Constraint, Database, DraftTable, Monitor, ObjectId, Outcome, Predicate, Result, Rows,
    StagedRows, Table, TableName, WriteOptions,
};
use fragmenta_io::{ImportOptions, Input, Remark, import, matching_paths, silence_caught_panics};
use pyo3::prelude::*;

use crate::call::{call, call_short};
use crate::callbacks::function;
use crate::parameters::{Parameters, predicate};
use crate::rows::{InMemoryRows, Source};
use crate::snapshot::Snapshot;

/// The new version, and the numbers of rows inserted, updated and deleted.
type Written = (u64, u64, u64, u64);

fn written(outcome: Outcome) -> Written {
    (outcome.version.get(), outcome.rows_inserted, outcome.rows_updated, outcome.rows_deleted)
}

#[derive(FromPyObject)]
struct Options {
    rows_per_fragment: Option<u32>,
    partition_by: Option<Vec<String>>,
    properties: BTreeMap<String, String>,
    refresh: bool,
    add_columns: bool,
}

impl From<Options> for WriteOptions {
    fn from(given: Options) -> Self {
        let options = given.rows_per_fragment.into_iter().fold(
            Self::new().refresh(given.refresh).add_columns(given.add_columns),
            Self::rows_per_fragment,
        );
        let options = given.partition_by.into_iter().fold(options, Self::partition_by);
        given
            .properties
            .iter()
            .fold(options, |options, (name, value)| options.property(name, value))
    }
}

#[pyclass(frozen)]
pub(crate) struct Writes {
    pub(crate) database: Database,
    pub(crate) name: TableName,
}

impl Writes {
    fn on_table<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(Table) -> Result<T> + Send,
    ) -> PyResult<T> {
        call(py, |monitor| work(self.database.with_monitor(monitor).table(&self.name)?))
    }

    fn write(
        &self,
        py: Python<'_>,
        source: Source,
        work: impl FnOnce(Table, Rows<'_>) -> Result<Outcome> + Send,
    ) -> PyResult<Written> {
        source
            .feed(py, |monitor, rows| {
                work(self.database.with_monitor(monitor).table(&self.name)?, rows)
            })
            .map(written)
    }

    fn draft(&self, database: &Database, id: u128) -> DraftTable {
        database.resume_draft(&self.name, ObjectId::new(id))
    }
}

fn append(read: &Snapshot, monitor: Monitor, rows: Rows<'_>, options: Options) -> Result<Outcome> {
    read.0.table().with_monitor(monitor).append_after(&read.0, rows, &options.into())
}

fn parse_staged(staged: &[Vec<u8>]) -> Result<Vec<StagedRows>> {
    staged.iter().map(|bytes| StagedRows::from_bytes(bytes)).collect()
}

#[pymethods]
impl Writes {
    fn create(
        &self,
        py: Python<'_>,
        source: Source,
        options: Options,
        replace: bool,
        primary_key: Option<Vec<String>>,
    ) -> PyResult<()> {
        source.feed(py, |monitor, rows| {
            let database = self.database.with_monitor(monitor);
            let (operation, options) =
                (if replace { "replace_table" } else { "create_table" }, options.into());
            let create = |database: &Database| match replace {
                true => database.replace_table(&self.name, rows, &options),
                false => database.create_table_with(&self.name, rows, &options),
            };
            match primary_key.map(Constraint::primary_key) {
                Some(key) => database.atomically(operation, |database| {
                    create(database)?.add_constraint(&key).map(drop)
                }),
                None => create(&database).map(drop),
            }
        })
    }

    fn append(
        &self,
        py: Python<'_>,
        read: &Snapshot,
        source: Source,
        options: Options,
    ) -> PyResult<Written> {
        source.feed(py, |monitor, rows| append(read, monitor, rows, options)).map(written)
    }

    /// Appends rows that are in memory. To save starting a thread, this runs on the caller's thread if it can:
    /// when that thread receives no signals and no refresh follows.
    fn append_in_memory(
        &self,
        py: Python<'_>,
        read: &Snapshot,
        source: InMemoryRows,
        options: Options,
        receives_signals: bool,
    ) -> PyResult<Written> {
        let (schema, batches) = source.collect(py)?;
        // A refresh may plan an expression, which needs a large stack.
        let needs_thread = receives_signals || options.refresh;
        let append = |monitor| {
            append(read, monitor, Rows::new(schema, batches.into_iter().map(Ok)), options)
        };
        if needs_thread {
            call(py, append)
        } else {
            call_short(py, false, || append(Monitor::new()))
        }
        .map(written)
    }

    fn overwrite(
        &self,
        py: Python<'_>,
        source: Source,
        options: Options,
        filter: Option<&str>,
        parameters: Option<&Parameters>,
    ) -> PyResult<Written> {
        self.write(py, source, |table, rows| {
            let Some(filter) = filter else { return table.overwrite(rows, &options.into()) };
            let filter =
                predicate(&table.snapshot()?, filter, parameters, table.database().monitor())?;
            table.overwrite_where(filter, rows, &options.into())
        })
    }

    /// If `deletes_missing`, it also deletes the rows that match `filter`, and whose keys the source lacks.
    fn upsert(
        &self,
        py: Python<'_>,
        source: Source,
        keys: Vec<String>,
        options: Options,
        deletes_missing: bool,
        filter: Option<(String, Option<Py<Parameters>>)>,
    ) -> PyResult<Written> {
        let keys = Vec::from_iter(keys.iter().map(String::as_str));
        self.write(py, source, |table, rows| {
            let missing = match filter {
                Some((filter, values)) => Some(predicate(
                    &table.snapshot()?,
                    &filter,
                    values.as_ref().map(Py::get),
                    table.database().monitor(),
                )?),
                None => deletes_missing.then(|| Predicate::all([])),
            };
            table.upsert(
                rows,
                &keys,
                &missing.into_iter().fold(options.into(), WriteOptions::delete_missing),
            )
        })
    }

    /// Imports the files that match `patterns`. Returns the outcome, the importer's notes, and its warnings.
    fn import_files(
        &self,
        py: Python<'_>,
        patterns: Vec<String>,
        upsert_keys: Vec<String>,
        write: Options,
        overrides: Vec<(String, String)>,
    ) -> PyResult<(Written, Vec<String>, Vec<String>)> {
        silence_caught_panics();
        call(py, |monitor| {
            let mut options =
                ImportOptions { write: write.into(), upsert_keys, ..ImportOptions::default() };
            overrides.iter().try_for_each(|(name, value)| options.set(name, value))?;
            let paths = patterns
                .iter()
                .map(|pattern| matching_paths(pattern))
                .collect::<Result<Vec<_>>>()?;
            let inputs = paths.into_iter().flatten().map(Input::Path);
            let imported =
                import(&self.database.with_monitor(monitor), &self.name, inputs, &options, |_| {})?;
            let (mut notes, mut warnings) = (Vec::new(), Vec::new());
            for remark in imported.remarks {
                match remark {
                    Remark::Note(note) => notes.push(note),
                    Remark::Warning(warning) => warnings.push(warning),
                }
            }
            Ok((
                (imported.version.get(), imported.rows_inserted, imported.rows_updated, 0),
                notes,
                warnings,
            ))
        })
    }

    /// Creates the table as a draft, which readers cannot see, and returns the draft's id.
    fn start_draft(
        &self,
        py: Python<'_>,
        schema: PyArrowType<Schema>,
        options: Options,
    ) -> PyResult<u128> {
        call(py, |_| {
            Ok(self.database.draft_table(&self.name, schema.0.into(), &options.into())?.id().get())
        })
    }

    /// Writes files for the table or its draft without committing them, and returns their serialised description.
    fn stage(
        &self,
        py: Python<'_>,
        source: Source,
        options: Options,
        draft: Option<u128>,
    ) -> PyResult<Vec<u8>> {
        source.feed(py, |monitor, rows| {
            let database = self.database.with_monitor(monitor);
            let options = options.into();
            let staged = match draft {
                Some(id) => self.draft(&database, id).stage(rows, &options),
                None => database.table(&self.name)?.stage(rows, &options),
            };
            Ok(staged?.to_bytes())
        })
    }

    fn publish_draft(&self, py: Python<'_>, draft: u128, staged: Vec<Vec<u8>>) -> PyResult<()> {
        call(py, |_| self.draft(&self.database, draft).publish(parse_staged(&staged)?).map(drop))
    }

    fn discard_draft(&self, py: Python<'_>, draft: u128) -> PyResult<()> {
        call(py, |_| self.draft(&self.database, draft).discard())
    }

    fn append_staged(&self, py: Python<'_>, staged: Vec<Vec<u8>>) -> PyResult<()> {
        self.on_table(py, |table| table.append_staged(parse_staged(&staged)?).map(drop))
    }

    /// Commits staged rows as an overwrite. If `is_dynamic` is `None`, the table's property decides what is replaced.
    fn overwrite_staged(
        &self,
        py: Python<'_>,
        staged: Vec<Vec<u8>>,
        is_dynamic: Option<bool>,
    ) -> PyResult<()> {
        let options =
            is_dynamic.into_iter().fold(WriteOptions::new(), WriteOptions::dynamic_overwrite);
        self.on_table(py, |table| {
            table.overwrite_staged_with(parse_staged(&staged)?, &options).map(drop)
        })
    }

    fn compute(
        &self,
        py: Python<'_>,
        column: &str,
        by: &Bound<'_, PyAny>,
        inputs: Vec<String>,
        change: &str,
    ) -> PyResult<()> {
        let computation = function(by)?.of(inputs);
        let define = match change {
            "add" => Table::add_computed_column,
            "adopt" => Table::adopt_column,
            _ => Table::set_computation,
        };
        self.on_table(py, |table| define(&table, column, computation).map(drop))
    }
}
