//! Adapters that let the engine call Python objects: column functions and executors.

use std::time::Duration;

use arrow::array::{ArrayData, make_array};
use arrow::datatypes::DataType;
use arrow_pyarrow::{PyArrowType, ToPyArrow};
use fragmenta::{Executor, Function, Result, Task};
use pyo3::exceptions::PyException;
use pyo3::prelude::*;

use crate::error::{from_python, remember};

/// Wraps a `fragmenta.Function` as a function of the engine.
pub(crate) fn function(given: &Bound<'_, PyAny>) -> PyResult<Function> {
    let name: String = given.getattr("name")?.extract()?;
    let PyArrowType(data_type): PyArrowType<DataType> = given.getattr("type")?.extract()?;
    let body = given.clone().unbind();
    let function =
        Function::new(&name, given.getattr("version")?.extract()?, data_type, move |rows| {
            let values = Python::attach(|py| {
                body.call1(py, (rows.to_pyarrow(py)?,))?.extract::<PyArrowType<ArrayData>>(py)
            });
            match values {
                Ok(values) => Ok(make_array(values.0)),
                Err(raised) if passes_through(&raised) => Err(from_python(raised).into()),
                Err(raised) => Err(remember(raised).into()),
            }
        });
    let function = function
        .batch_size(given.getattr("batch_size")?.extract()?)
        .retries(
            given.getattr("retries")?.extract()?,
            Duration::from_secs_f64(given.getattr("backoff")?.extract()?),
        )
        .skip_failures(given.getattr("on_error")?.eq("skip")?);
    let concurrency: Option<usize> = given.getattr("max_concurrency")?.extract()?;
    Ok(concurrency.into_iter().fold(function, Function::max_concurrency))
}

/// Whether a function's exception is re-raised unchanged, because the input rows did not cause it.
fn passes_through(raised: &PyErr) -> bool {
    Python::attach(|py| {
        let is_ours = |name| {
            let class = py.import("fragmenta.errors").and_then(|errors| errors.getattr(name));
            class.is_ok_and(|class| raised.is_instance(py, &class))
        };
        !raised.is_instance_of::<PyException>(py)
            || ["CorruptError", "StorageError"].into_iter().any(is_ours)
    })
}

/// An executor in Python. `run` takes a list of serialised tasks, each with the name and version of any function
/// that it needs, and yields the serialised results.
#[derive(Debug)]
pub(crate) struct PythonExecutor {
    pub(crate) run: Py<PyAny>,
    pub(crate) workers: usize,
}

impl Executor for PythonExecutor {
    fn workers(&self) -> usize {
        self.workers
    }

    fn run(&self, tasks: &[Task], done: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let sent: Vec<_> = tasks.iter().map(|task| (task.to_bytes(), task.function())).collect();
        let results =
            Python::attach(|py| Ok(self.run.bind(py).call1((sent,))?.try_iter()?.unbind()))
                .map_err(from_python)?;
        let next = || {
            Python::attach(|py| {
                results.bind(py).clone().next().map(|result| result?.extract::<Vec<u8>>())
            })
        };
        std::iter::from_fn(next).try_for_each(|result| done(&result.map_err(from_python)?))
    }
}
