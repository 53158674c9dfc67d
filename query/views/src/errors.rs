//! Decides which errors make a refresh fall back to a rebuild, and adds the view's name to the
//! errors that are reported.

use fragmenta::{Error, Result};
use fragmenta_format::Definition;

/// Returns `None` if `step` failed for a reason that the data or the query can cause, so that the caller can fall
/// back to another method. Every other error is returned.
pub(crate) fn catch_query_error<T>(step: Result<T>) -> Result<Option<T>> {
    match step {
        Err(reason) if is_query_error(&reason) => {
            tracing::debug!(%reason, "a view's step was given up");
            Ok(None)
        }
        step => step.map(Some),
    }
}

/// Whether the data or the query can cause `error`, as with an overflow, a vacuumed version or too large a change.
pub(crate) fn is_query_error(error: &Error) -> bool {
    matches!(
        error,
        Error::InvalidInput { .. }
            | Error::NotFound { .. }
            | Error::Unsupported { .. }
            | Error::MemoryLimit { .. }
    )
}

/// Prefixes an error from a view's query with the view's name.
pub(crate) fn with_view_name(definition: &Definition, error: Error) -> Error {
    let named =
        |cause: String| format!("{} cannot be brought up to date: {cause}", definition.object);
    match error {
        Error::InvalidInput { message } => Error::invalid(named(message)),
        Error::MemoryLimit { message } => Error::MemoryLimit { message: named(message) },
        Error::Unsupported { what } => Error::unsupported(named(what)),
        other => other,
    }
}
