//! The engine's errors, sorted by what the caller does next.

use std::collections::HashSet;
use std::fmt;
use std::io::ErrorKind;

use arrow::error::ArrowError;
use fragmenta_store::StoreError;

use crate::Version;

/// The maximum edit distance at which an option or an index method is suggested. Options share long
/// prefixes, so a bound that grew with the name's length would make unrelated options look close.
const MAX_OPTION_TYPOS: usize = 3;

/// The result of an engine operation.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an operation failed. Unless it is [`UnknownOutcome`](Self::UnknownOutcome) or
/// [`Unindexed`](Self::Unindexed), nothing was committed.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The caller made a mistake, so retrying the same request fails again.
    #[error("{message}")]
    InvalidInput {
        /// What is wrong, with the column, option or value at fault.
        message: String,
    },
    /// The session's role does not allow the statement.
    #[error("permission denied: {message}")]
    Forbidden {
        /// What was asked for, and the role that it needs.
        message: String,
    },
    /// A write would break a key or a check.
    #[error("{detail}, which breaks constraint '{constraint}' of table '{table}'")]
    Constraint {
        /// The table.
        table: String,
        /// The constraint's name.
        constraint: String,
        /// What is wrong, with the value at fault.
        detail: String,
    },
    /// The request names something that does not exist.
    #[error("{entity} '{name}' does not exist{}", hint(.nearest, .valid_names))]
    NotFound {
        /// The kind of thing that was requested.
        entity: Entity,
        /// The requested name.
        name: String,
        /// The most similar existing name, if one is close.
        nearest: Option<String>,
        /// The names to choose from. Only an option or an index method with no `nearest` has them.
        valid_names: Vec<String>,
    },
    /// The name is already in use.
    #[error("{entity} '{name}' already exists")]
    AlreadyExists {
        /// The kind of thing that was to be created.
        entity: Entity,
        /// The requested name.
        name: String,
    },
    /// A concurrent commit changed data that this operation relied on. Retrying from the latest
    /// version may succeed.
    #[error(
        "conflict with a concurrent change: {reason}. Nothing was committed, and it is safe to retry"
    )]
    Conflict {
        /// What changed.
        reason: String,
    },
    /// A file is missing, or its content differs from what was written.
    #[error("{file} is damaged: {detail}")]
    Corrupt {
        /// The file, relative to the database.
        file: String,
        /// What is wrong with the file.
        detail: String,
    },
    /// This release does not support the request, or cannot read what a later release wrote.
    #[error("{what} is not supported")]
    Unsupported {
        /// The type, statement or feature.
        what: String,
    },
    /// The disk or the network failed.
    #[error(transparent)]
    Io(StoreError),
    /// A commit may or may not have succeeded. Check the table's history once the store is
    /// reachable.
    #[error("it is unknown whether the commit happened, as entry {version} of {log}/log: {cause}")]
    UnknownOutcome {
        /// The folder of the database's log.
        log: String,
        /// The position that the commit would have in that log.
        version: Version,
        /// Why the outcome could not be determined.
        cause: String,
    },
    /// The write was committed and must not be repeated, but refreshing or waiting for its indexes
    /// failed.
    #[error(
        "version {version} of table '{table}' is committed, but its rows are not indexed yet: {cause}"
    )]
    Unindexed {
        /// The table.
        table: String,
        /// The version that the write created.
        version: Version,
        /// Why the refresh or the wait failed.
        cause: String,
    },
    /// Work that cannot spill to disk needs more memory than is available. It may succeed under a
    /// higher limit.
    #[error("{message}")]
    MemoryLimit {
        /// What did not fit, the limit, and how to raise it.
        message: String,
    },
    /// A bug in Fragmenta or in a library that it uses. The request was not at fault.
    #[error("internal error, which is a bug in Fragmenta: {message}")]
    Internal {
        /// What went wrong.
        message: String,
    },
    /// The caller cancelled the work.
    #[error("cancelled")]
    Cancelled,
}

impl Error {
    /// Creates an [`InvalidInput`](Self::InvalidInput) error.
    pub fn invalid(message: impl fmt::Display) -> Self {
        Self::InvalidInput { message: message.to_string() }
    }

    /// Creates an [`Internal`](Self::Internal) error.
    pub fn internal(message: impl fmt::Display) -> Self {
        Self::Internal { message: message.to_string() }
    }

    /// Creates an [`Unsupported`](Self::Unsupported) error.
    pub fn unsupported(what: impl fmt::Display) -> Self {
        Self::Unsupported { what: what.to_string() }
    }

    /// Creates a [`Conflict`](Self::Conflict) error.
    pub fn conflict(reason: impl fmt::Display) -> Self {
        Self::Conflict { reason: reason.to_string() }
    }

    /// Creates a [`Corrupt`](Self::Corrupt) error.
    pub fn corrupt(file: &str, detail: impl fmt::Display) -> Self {
        Self::Corrupt { file: file.to_owned(), detail: detail.to_string() }
    }

    /// Creates a [`NotFound`](Self::NotFound) error that suggests no other name.
    pub fn missing(entity: Entity, name: impl fmt::Display) -> Self {
        Self::NotFound { entity, name: name.to_string(), nearest: None, valid_names: Vec::new() }
    }

    /// Creates a [`NotFound`](Self::NotFound) error that suggests the closest of the `known` names,
    /// if `name` looks like a misspelling of it.
    ///
    /// Options and index methods are few, so their error lists them all when none is close.
    pub fn not_found(
        entity: Entity,
        name: &str,
        known: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Self {
        let mut known: Vec<String> =
            known.into_iter().map(|known| known.as_ref().to_owned()).collect();
        let is_listed = matches!(entity, Entity::Option | Entity::Method);
        let wanted = name.to_lowercase();
        let mut max_distance = wanted.chars().count().div_ceil(3);
        if is_listed {
            max_distance = max_distance.min(MAX_OPTION_TYPOS);
        }
        let distances =
            known.iter().map(|known| (strsim::osa_distance(&wanted, &known.to_lowercase()), known));
        let nearest = distances
            .min()
            .filter(|(distance, _)| *distance <= max_distance)
            .map(|(_, known)| known.clone());
        let mut seen = HashSet::new();
        known.retain(|known| is_listed && nearest.is_none() && seen.insert(known.clone()));
        Self::NotFound { entity, name: name.to_owned(), nearest, valid_names: known }
    }
}

impl From<StoreError> for Error {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::Cancelled => Self::Cancelled,
            StoreError::NotWritten(cause) if matches!(*cause, StoreError::Cancelled) => {
                Self::Cancelled
            }
            other => Self::Io(other),
        }
    }
}

/// Arrow's I/O and memory errors keep their kinds. Its other errors come from the data that it was
/// given, such as a value that cannot be cast, so they are invalid input.
impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        match error {
            ArrowError::ExternalError(cause) => {
                cause.downcast().map_or_else(Self::invalid, |error| *error)
            }
            // A decoder reports malformed or truncated input with these two kinds of I/O error.
            ArrowError::IoError(_, source)
                if !matches!(source.kind(), ErrorKind::InvalidData | ErrorKind::UnexpectedEof) =>
            {
                Self::Io(StoreError::Io { path: "a stream of rows".to_owned(), source })
            }
            ArrowError::MemoryError(detail) => {
                Self::MemoryLimit { message: format!("not enough memory: {detail}") }
            }
            other => Self::invalid(other),
        }
    }
}

/// Returns the end of a [`NotFound`](Error::NotFound) message, which tells the user what to try.
fn hint(nearest: &Option<String>, valid_names: &[String]) -> String {
    match nearest {
        Some(name) => format!("; did you mean '{name}'?"),
        None if valid_names.is_empty() => String::new(),
        None => format!("; the valid names are: {}", valid_names.join(", ")),
    }
}

/// The kind of thing that an error refers to by name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Entity {
    /// A table.
    Table,
    /// A dropped table that can still be recovered.
    DroppedTable,
    /// A column of a table.
    Column,
    /// An index of a table.
    Index,
    /// A constraint of a table.
    Constraint,
    /// An index method.
    Method,
    /// An option of a statement or a method.
    Option,
    /// A row, by its id.
    Row,
    /// A fragment, by its id.
    Fragment,
    /// A version of a table.
    Version,
    /// A name for a version.
    Tag,
    /// A view.
    View,
    /// A materialized view.
    MaterializedView,
    /// A set of arrangements.
    Cluster,
    /// A set of names of tables and views.
    Namespace,
    /// The address of an upstream database.
    Connection,
    /// An upstream database that is followed.
    Source,
}

impl fmt::Display for Entity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Table => "table",
            Self::DroppedTable => "dropped table",
            Self::Column => "column",
            Self::Index => "index",
            Self::Constraint => "constraint",
            Self::Method => "index method",
            Self::Option => "option",
            Self::Row => "row",
            Self::Fragment => "fragment",
            Self::Version => "version",
            Self::Tag => "tag",
            Self::View => "view",
            Self::MaterializedView => "materialized view",
            Self::Cluster => "cluster",
            Self::Namespace => "namespace",
            Self::Connection => "connection",
            Self::Source => "source",
        })
    }
}

/// A problem found while decoding or applying metadata. [`in_file`](Self::in_file) attaches the
/// file's name and turns it into an [`Error`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum FormatError {
    /// The metadata is damaged, or breaks an invariant of the format.
    #[error("{0}")]
    Malformed(String),
    /// The metadata uses something that only a later release understands.
    #[error("{0} is not supported")]
    TooNew(String),
}

impl FormatError {
    /// Creates a [`Malformed`](Self::Malformed) error.
    pub fn malformed(detail: impl fmt::Display) -> Self {
        Self::Malformed(detail.to_string())
    }

    /// Returns a [`Malformed`](Self::Malformed) error with `detail` if `holds` is false.
    pub fn ensure(holds: bool, detail: &str) -> Result<(), Self> {
        if holds { Ok(()) } else { Err(Self::malformed(detail)) }
    }

    /// Converts to an [`Error::Corrupt`] or an [`Error::Unsupported`] that names `file`.
    pub fn in_file(self, file: &str) -> Error {
        match self {
            Self::Malformed(detail) => Error::corrupt(file, detail),
            Self::TooNew(what) => {
                Error::unsupported(format!("{file} needs a later release: {what}"))
            }
        }
    }
}

/// Moves an [`Error::Corrupt`] into the inner result, so that a caller can handle damage and
/// propagate all other errors with `?`.
pub fn catch_damage<T>(result: Result<T>) -> Result<Result<T>> {
    match result {
        Err(damage @ Error::Corrupt { .. }) => Ok(Err(damage)),
        other => other.map(Ok),
    }
}
