//! The errors of a store.

use std::io;

/// The result of a store operation.
pub type Result<T> = std::result::Result<T, StoreError>;

/// A failed store operation.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StoreError {
    /// There is no such file.
    #[error("{path} does not exist")]
    NotFound {
        /// The file.
        path: String,
    },
    /// A file of that name exists.
    #[error("{path} already exists")]
    AlreadyExists {
        /// The file.
        path: String,
    },
    /// The file ends before the end of the requested range.
    #[error("{path} is shorter than expected")]
    Truncated {
        /// The file.
        path: String,
    },
    /// The path is not relative, or would leave the store.
    #[error("{path:?} is not a path inside the store")]
    InvalidPath {
        /// The path.
        path: String,
    },
    /// A put failed, and it is certain that its file was not created and never will be.
    #[error(transparent)]
    NotWritten(Box<StoreError>),
    /// A [`Cancellation`](crate::Cancellation) ended the request, which may still take effect.
    #[error("cancelled")]
    Cancelled,
    /// The disk or the network failed.
    #[error("{path}: {source}")]
    Io {
        /// The file or folder.
        path: String,
        /// The cause.
        source: io::Error,
    },
}

impl StoreError {
    /// Wraps this error in [`NotWritten`](Self::NotWritten).
    pub(crate) fn not_written(self) -> Self {
        Self::NotWritten(Box::new(self))
    }
}

/// An `io::Error` cannot be cloned, so the clone keeps only its kind and message.
impl Clone for StoreError {
    fn clone(&self) -> Self {
        match self {
            Self::NotFound { path } => Self::NotFound { path: path.clone() },
            Self::AlreadyExists { path } => Self::AlreadyExists { path: path.clone() },
            Self::Truncated { path } => Self::Truncated { path: path.clone() },
            Self::InvalidPath { path } => Self::InvalidPath { path: path.clone() },
            Self::NotWritten(cause) => Self::NotWritten(cause.clone()),
            Self::Cancelled => Self::Cancelled,
            Self::Io { path, source } => Self::Io {
                path: path.clone(),
                source: io::Error::new(source.kind(), source.to_string()),
            },
        }
    }
}
