//! Why a command fails.

use std::fmt::Display;
use std::io;

use arrow::error::ArrowError;

pub(crate) type Result<T, E = Failure> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    #[error(transparent)]
    Engine(#[from] fragmenta::Error),
    #[error("{what}: {source}")]
    Io { what: String, source: io::Error },
}

impl Failure {
    /// For `map_err` on the I/O of a file or a stream.
    pub(crate) fn io(what: impl Display) -> impl Fn(io::Error) -> Self {
        move |source| Self::Io { what: what.to_string(), source }
    }

    /// Prints it, unless it is only that whoever read the output has stopped.
    pub(crate) fn report(&self) {
        if !matches!(self, Self::Io { source, .. } if source.kind() == io::ErrorKind::BrokenPipe) {
            crate::terminal::tell(format_args!("error: {self}"));
        }
    }
}

impl From<ArrowError> for Failure {
    fn from(error: ArrowError) -> Self {
        Self::Engine(error.into())
    }
}
