//! Sorts the I/O errors of the user's files into the engine's error kinds.

use std::fmt::Display;
use std::io::{self, ErrorKind};

use fragmenta::Error;
use fragmenta::store::StoreError;

/// Converts an I/O error on the file `name`.
///
/// A failure of the system, such as a full disk, becomes [`Error::Io`]. A wrong path or malformed content is
/// the caller's mistake, and becomes [`Error::InvalidInput`].
pub(crate) fn file_error(name: impl Display, cause: io::Error) -> Error {
    if let Some(Error::Cancelled) = cause.get_ref().and_then(|inner| inner.downcast_ref()) {
        return Error::Cancelled;
    }
    // An encoder may have wrapped the system's error in one of its own.
    let outermost: &(dyn std::error::Error + 'static) = &cause;
    let is_system_failure = std::iter::successors(Some(outermost), |&error| error.source())
        .filter_map(|error| error.downcast_ref::<io::Error>())
        .any(|error| error.raw_os_error().is_some() && !is_wrong_path(error.kind()));
    match is_system_failure {
        true => StoreError::Io { path: name.to_string(), source: cause }.into(),
        false => Error::invalid(format!("{name}: {cause}")),
    }
}

fn is_wrong_path(kind: ErrorKind) -> bool {
    use ErrorKind::*;
    matches!(kind, NotFound | NotADirectory | IsADirectory | InvalidFilename)
}
