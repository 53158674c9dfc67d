//! Decides which errors a rebuild may get past, and names the view in the others.

use fragmenta::{Error, Result};
use fragmenta_format::Definition;

/// The outcome of an incremental step, or `None` if it could not be taken, and recomputing is the way.
///
/// That covers an expression that fails: only the query itself can tell whether the row is really there.
pub(crate) fn catch_query_error<T>(step: Result<T>) -> Result<Option<T>> {
    match step {
        Err(
            Error::InvalidInput { .. }
            | Error::NotFound { .. }
            | Error::Unsupported { .. }
            | Error::MemoryLimit { .. },
        ) => Ok(None),
        step => step.map(Some),
    }
}

/// Says whose query it was that failed.
pub(crate) fn with_view_name(definition: &Definition, error: Error) -> Error {
    match error {
        Error::InvalidInput { message } => {
            Error::invalid(format!("{} cannot be brought up to date: {message}", definition.object))
        }
        Error::MemoryLimit { message } => Error::MemoryLimit {
            message: format!("{} cannot be brought up to date: {message}", definition.object),
        },
        other => other,
    }
}
