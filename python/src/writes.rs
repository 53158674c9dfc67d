//! The changes to a table that SQL cannot carry: those with Arrow data, or with a Python function.

use std::collections::BTreeMap;

use arrow::ffi_stream::RecordBatchStreamReader;
use arrow_pyarrow::PyArrowType;
use fragmenta::{Database, Outcome, Result, Rows, StagedRows, Table, TableName, WriteOptions};
use pyo3::prelude::*;

use crate::call::call;
use crate::callbacks::function;

type Source = PyArrowType<RecordBatchStreamReader>;

/// The version, and the rows inserted, updated and deleted.
type Written = (u64, u64, u64, u64);

#[derive(FromPyObject)]
struct Options {
    rows_per_fragment: Option<u32>,
    partition_by: Option<Vec<String>>,
    properties: BTreeMap<String, String>,
    refresh: bool,
}

impl From<Options> for WriteOptions {
    fn from(given: Options) -> Self {
        let options = given
            .rows_per_fragment
            .into_iter()
            .fold(Self::new().refresh(given.refresh), Self::rows_per_fragment);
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
        work: impl FnOnce(Table) -> Result<Outcome> + Send,
    ) -> PyResult<Written> {
        self.on_table(py, work)
            .map(|own| (own.version.get(), own.rows_inserted, own.rows_updated, own.rows_deleted))
    }
}

#[pymethods]
impl Writes {
    fn create(
        &self,
        py: Python<'_>,
        rows: Source,
        options: Options,
        replace: bool,
    ) -> PyResult<()> {
        call(py, |monitor| {
            let create =
                if replace { Database::replace_table } else { Database::create_table_with };
            create(
                &self.database.with_monitor(monitor),
                &self.name,
                Rows::from_reader(rows.0),
                &options.into(),
            )
            .map(drop)
        })
    }

    fn append(&self, py: Python<'_>, rows: Source, options: Options) -> PyResult<Written> {
        self.write(py, |table| table.append_with(Rows::from_reader(rows.0), &options.into()))
    }

    fn overwrite(&self, py: Python<'_>, rows: Source, options: Options) -> PyResult<Written> {
        self.write(py, |table| table.overwrite(Rows::from_reader(rows.0), &options.into()))
    }

    fn upsert(
        &self,
        py: Python<'_>,
        rows: Source,
        keys: Vec<String>,
        options: Options,
    ) -> PyResult<Written> {
        self.write(py, |table| {
            table.upsert(
                Rows::from_reader(rows.0),
                &Vec::from_iter(keys.iter().map(String::as_str)),
                &options.into(),
            )
        })
    }

    fn stage(&self, py: Python<'_>, rows: Source, options: Options) -> PyResult<Vec<u8>> {
        self.on_table(py, |table| {
            Ok(table.stage(Rows::from_reader(rows.0), &options.into())?.to_bytes())
        })
    }

    fn commit_staged(
        &self,
        py: Python<'_>,
        staged: Vec<Vec<u8>>,
        overwrites: bool,
    ) -> PyResult<Written> {
        self.write(py, |table| {
            let staged = staged
                .iter()
                .map(|bytes| StagedRows::from_bytes(bytes))
                .collect::<Result<Vec<StagedRows>>>()?;
            if overwrites { table.overwrite_staged(staged) } else { table.append_staged(staged) }
        })
    }

    fn compute(
        &self,
        py: Python<'_>,
        column: &str,
        by: &Bound<'_, PyAny>,
        inputs: Vec<String>,
        is_new: bool,
    ) -> PyResult<()> {
        let computation = function(by)?.of(inputs);
        let define = if is_new { Table::add_computed_column } else { Table::set_computation };
        self.on_table(py, |table| define(&table, column, computation).map(drop))
    }
}
