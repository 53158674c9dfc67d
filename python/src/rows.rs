//! Receives Arrow data from Python.

use arrow::array::{ArrayData, RecordBatch, RecordBatchReader, make_array};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use arrow::ffi_stream::RecordBatchStreamReader;
use arrow_pyarrow::PyArrowType;
use fragmenta::{Error, Monitor, Result, Rows};
use pyo3::prelude::*;
use pyo3::types::PyIterator;

use crate::call::call_asking;
use crate::error::to_python;
use crate::plain::PlainRows;
use crate::snapshot::Snapshot;

/// A `fragmenta._sources.Rows`, which has validated each batch that it yields.
#[derive(FromPyObject)]
pub(crate) struct Source {
    schema: PyArrowType<Schema>,
    batches: Py<PyIterator>,
    read_from: Vec<Py<Snapshot>>,
}

impl Source {
    /// Runs `work` as [`call`](crate::call::call) does. The batches are pulled on this thread, since
    /// a source such as a database cursor may be bound to it.
    pub(crate) fn feed<T: Send>(
        self,
        py: Python<'_>,
        work: impl FnOnce(Monitor, Rows<'_>) -> Result<T> + Send,
    ) -> PyResult<T> {
        let Self { schema: PyArrowType(schema), batches, read_from } = self;
        let next = |py: Python<'_>| {
            batches.bind(py).clone().next().map(|batch| import(&batch?)).transpose()
        };
        call_asking(py, &Monitor::new(), next, |monitor, ask| {
            let batches = std::iter::from_fn(|| ask().transpose());
            let rows = Rows::new(SchemaRef::new(schema), batches);
            work(
                monitor,
                read_from.iter().map(|source| &source.get().0).fold(rows, Rows::read_from),
            )
        })
    }
}

/// Rows that are in memory, so they can be collected before the write starts.
#[derive(FromPyObject)]
pub(crate) enum InMemoryRows {
    Plain(Py<PlainRows>),
    Arrow(Source),
}

impl InMemoryRows {
    pub(crate) fn collect(self, py: Python<'_>) -> PyResult<(SchemaRef, Vec<RecordBatch>)> {
        match self {
            Self::Plain(rows) => Ok((rows.get().0.schema(), vec![rows.get().0.clone()])),
            Self::Arrow(Source { schema, batches, .. }) => {
                let batches = batches.bind(py).clone().map(|batch| import(&batch?));
                Ok((SchemaRef::new(schema.0), batches.collect::<PyResult<_>>()?))
            }
        }
    }
}

/// Imports a batch through the C stream interface, which avoids validating it a second time.
fn import(batch: &Bound<'_, PyAny>) -> PyResult<RecordBatch> {
    let PyArrowType(mut reader) = batch.extract::<PyArrowType<RecordBatchStreamReader>>()?;
    let batch = reader.next().unwrap_or_else(|| Ok(RecordBatch::new_empty(reader.schema())));
    batch.map_err(|cause| to_python(Error::from(cause)))
}

/// Returns the metadata of an Arrow IPC file's schema, in order and with repeated keys, which pyarrow would drop.
#[pyfunction]
pub(crate) fn ipc_metadata(file: &[u8]) -> Option<Vec<(String, String)>> {
    let (rest, trailer) = file.split_last_chunk()?;
    let start = rest.len().checked_sub(arrow::ipc::reader::read_footer_length(*trailer).ok()?)?;
    let entries = arrow::ipc::root_as_footer(&rest[start..]).ok()?.schema()?.custom_metadata()?;
    entries.iter().map(|entry| Some((entry.key()?.to_owned(), entry.value()?.to_owned()))).collect()
}

/// Converts `values` to the type of `column`, by the same rules as a write.
#[pyfunction]
pub(crate) fn convert(
    values: PyArrowType<ArrayData>,
    column: PyArrowType<Field>,
) -> PyResult<PyArrowType<ArrayData>> {
    let converted =
        fragmenta::conform::convert(&make_array(values.0), &column.0).map_err(to_python)?;
    Ok(PyArrowType(converted.to_data()))
}

/// Returns the type that Spark reads a column of type `given` as.
#[pyfunction]
pub(crate) fn portable(given: PyArrowType<DataType>) -> PyArrowType<DataType> {
    PyArrowType(fragmenta::conform::portable(&given.0))
}
