//! Converts between the engine's errors and Python's exceptions.

use std::collections::VecDeque;
use std::io;
use std::sync::Mutex;

use fragmenta::Error;
use fragmenta::store::StoreError;
use pyo3::exceptions::PyKeyboardInterrupt;
use pyo3::prelude::*;

use crate::lock::locked;

/// The latest exceptions of users' functions, each with its text. The engine's errors carry only that text.
static CAUSES: Mutex<VecDeque<(String, PyErr)>> = Mutex::new(VecDeque::new());
const MAX_CAUSES: usize = 16;

/// Returns the text of a function's exception, and keeps the exception as the `__cause__` of the error that quotes it.
pub(crate) fn remember(raised: PyErr) -> String {
    let text = raised.to_string();
    let mut causes = locked(&CAUSES);
    let oldest = (causes.len() == MAX_CAUSES).then(|| causes.pop_back());
    causes.push_front((text.clone(), raised));
    // Dropping an exception can run Python code, which must not find the lock held.
    drop((causes, oldest));
    text
}

fn take_cause(message: &str) -> Option<PyErr> {
    let mut causes = locked(&CAUSES);
    let position = causes.iter().position(|(text, _)| message.ends_with(text))?;
    causes.remove(position).map(|(_, cause)| cause)
}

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
        let message = error.to_string();
        let raised = errors(py, class)
            .and_then(|class| class.call1((&message,)))
            .map_or_else(|other| other, PyErr::from_value);
        take_cause(&message).into_iter().for_each(|cause| raised.set_cause(py, Some(cause)));
        raised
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
