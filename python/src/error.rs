//! Converts between the engine's errors and Python's exceptions.

use std::io;

use fragmenta::Error;
use fragmenta::store::StoreError;
use pyo3::exceptions::PyKeyboardInterrupt;
use pyo3::prelude::*;

/// Returns the exception for `error`. An exception that [`from_python`] wrapped is returned unchanged.
pub(crate) fn to_python(error: Error) -> PyErr {
    let class = match &error {
        Error::Io(StoreError::Io { source, .. })
            if let Some(raised) =
                source.get_ref().and_then(|inner| inner.downcast_ref::<PyErr>()) =>
        {
            return Python::attach(|py| raised.clone_ref(py));
        }
        Error::Cancelled => return PyKeyboardInterrupt::new_err(()),
        Error::InvalidInput { .. } | Error::Forbidden { .. } => "InvalidInputError",
        Error::Constraint { .. } => "ConstraintError",
        Error::MemoryLimit { .. } => "MemoryLimitError",
        Error::Internal { .. } => "InternalError",
        Error::NotFound { .. } => "NotFoundError",
        Error::AlreadyExists { .. } => "AlreadyExistsError",
        Error::Conflict { .. } => "ConflictError",
        Error::Corrupt { .. } => "CorruptError",
        Error::Unsupported { .. } => "UnsupportedError",
        Error::Io(_) => "StorageError",
        Error::UnknownOutcome { .. } => "UnknownOutcomeError",
        Error::Unindexed { .. } => "UnindexedError",
        _ => "FragmentaError",
    };
    Python::attach(|py| {
        errors(py, class)
            .and_then(|class| class.call1((error.to_string(),)))
            .map_or_else(|other| other, PyErr::from_value)
    })
}

/// Wraps an exception so that it passes through the engine, and [`to_python`] can restore it.
/// A `ConflictError` becomes the engine's own conflict instead, so that the engine can retry.
pub(crate) fn from_python(raised: PyErr) -> Error {
    Python::attach(|py| match errors(py, "ConflictError") {
        Ok(conflict) if raised.is_instance(py, &conflict) => {
            Error::conflict("a task found its table changed")
        }
        _ => StoreError::Io { path: "the executor".to_owned(), source: io::Error::other(raised) }
            .into(),
    })
}

fn errors<'py>(py: Python<'py>, class: &str) -> PyResult<Bound<'py, PyAny>> {
    py.import("fragmenta.errors")?.getattr(class)
}
