//! The error type of the command.

use std::fmt::Display;
use std::io;

use arrow::error::ArrowError;

pub(crate) type Result<T, E = Failure> = std::result::Result<T, E>;

/// An error from the engine, or from the command's own files and streams.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    #[error(transparent)]
    Engine(#[from] fragmenta::Error),
    #[error("{what}: {source}")]
    Io { what: String, source: io::Error },
    /// An error in a script, with the line that it is about.
    #[error("{cause}\n{excerpt}")]
    Located { cause: Box<Self>, excerpt: String },
}

impl Failure {
    /// Returns a function for `map_err` that names the file or stream of an I/O error.
    pub(crate) fn io(what: impl Display) -> impl Fn(io::Error) -> Self {
        move |source| Self::Io { what: what.to_string(), source }
    }

    /// Whether the reader of the output has closed the pipe, as `head` does.
    pub(crate) fn is_broken_pipe(&self) -> bool {
        matches!(self, Self::Io { source, .. } if source.kind() == io::ErrorKind::BrokenPipe)
    }
}

impl From<ArrowError> for Failure {
    fn from(error: ArrowError) -> Self {
        Self::Engine(error.into())
    }
}
