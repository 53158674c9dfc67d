//! The native side of `fragmenta.Subscription`: the rows of a running `SUBSCRIBE`.

use std::sync::Mutex;
use std::time::Instant;

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use arrow_pyarrow::PyArrowType;
use fragmenta_sql::BlockingOutput;
use pyo3::prelude::*;

use crate::call::{call, check_not_forked};
use crate::lock::locked;

#[pyclass(frozen)]
pub(crate) struct Changes {
    schema: SchemaRef,
    /// `None` once it is closed.
    output: Mutex<Option<BlockingOutput>>,
}

impl Changes {
    pub(crate) fn new(output: BlockingOutput) -> Self {
        Self {
            schema: output.schema().unwrap_or_else(|| Schema::empty().into()),
            output: Mutex::new(Some(output)),
        }
    }
}

#[pymethods]
impl Changes {
    fn schema(&self) -> PyArrowType<Schema> {
        PyArrowType(Schema::clone(&self.schema))
    }

    /// Returns the next rows, an empty batch if there are none within `seconds`, or `None` at the end.
    fn next(&self, py: Python<'_>, seconds: f64) -> PyResult<Option<PyArrowType<RecordBatch>>> {
        let started = Instant::now();
        call(py, |monitor| {
            check_not_forked()?;
            loop {
                // An idle subscription returns empty batches, so the lock is soon free for `close`.
                let next = locked(&self.output).as_mut().and_then(Iterator::next);
                match next.transpose()? {
                    Some(rows)
                        if rows.num_rows() == 0 && started.elapsed().as_secs_f64() < seconds =>
                    {
                        monitor.check()?
                    }
                    rows => return Ok(rows.map(PyArrowType)),
                }
            }
        })
    }

    fn close(&self, py: Python<'_>) {
        py.detach(|| locked(&self.output).take());
    }
}
