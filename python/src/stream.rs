//! The rows of a query, which runs as they are read.

use std::sync::Mutex;

use arrow::array::RecordBatch;
use arrow_pyarrow::PyArrowType;
use fragmenta::Monitor;
use fragmenta_sql::BlockingOutput;
use pyo3::prelude::*;

use crate::call::{call_under, check_not_forked};
use crate::lock::locked;

#[pyclass(frozen)]
pub(crate) struct Stream {
    pub(crate) output: Mutex<BlockingOutput>,
    /// The query's monitor, so that Ctrl-C stops the query.
    pub(crate) monitor: Monitor,
}

#[pymethods]
impl Stream {
    fn __iter__(this: PyRef<'_, Self>) -> PyRef<'_, Self> {
        this
    }

    fn __next__(&self, py: Python<'_>) -> PyResult<Option<PyArrowType<RecordBatch>>> {
        call_under(py, &self.monitor, |monitor| {
            check_not_forked().and_then(|()| monitor.check())?;
            Ok(locked(&self.output).next().transpose()?.map(PyArrowType))
        })
    }
}
