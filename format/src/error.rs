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

/// The result of anything that the engine does.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an operation failed. Unless it is [`UnknownOutcome`](Self::UnknownOutcome) or
/// [`Unindexed`](Self::Unindexed), nothing was committed.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The request is wrong, and will be wrong again.
    #[error("{message}")]
    InvalidInput {
        /// What is wrong, with the column, option or value at fault.
        message: String,
    },
    /// Something was named that does not exist.
    #[error("{entity} '{name}' does not exist{}", hint(.nearest, .valid_names))]
    NotFound {
        /// What was looked for.
        entity: Entity,
        /// Its name.
        name: String,
        /// The existing name that is most like it, if one is close.
        nearest: Option<String>,
        /// The names to choose from. Only an option or an index method with no `nearest` has them.
        valid_names: Vec<String>,
    },
    /// A name is taken.
    #[error("{entity} '{name}' already exists")]
    AlreadyExists {
        /// What was to be created.
        entity: Entity,
        /// Its name.
        name: String,
    },
    /// Another writer changed what this one relied on. Starting over from the head may succeed.
    #[error("conflict with a concurrent change: {reason}")]
    Conflict {
        /// What changed.
        reason: String,
    },
    /// A file is missing, or is not what was written.
    #[error("{file} is damaged: {detail}")]
    Corrupt {
        /// The file, relative to the database.
        file: String,
        /// How it is known.
        detail: String,
    },
    /// This release cannot do that, or cannot read what a later one wrote.
    #[error("{what} is not supported")]
    Unsupported {
        /// The type, statement or feature.
        what: String,
    },
    /// The disk or the network failed.
    #[error(transparent)]
    Io(StoreError),
    /// A commit may or may not have happened. The table's history will tell, once it can be read.
    #[error("it is unknown whether the commit happened, as entry {version} of {log}/log: {cause}")]
    UnknownOutcome {
        /// The folder of the database's log.
        log: String,
        /// The position that the commit would have in that log.
        version: Version,
        /// Why it cannot be learned.
        cause: String,
    },
    /// A write was committed, and must not be repeated. The refresh or the wait that followed it failed.
    #[error(
        "version {version} of table '{table}' is committed, but its rows are not indexed yet: {cause}"
    )]
    Unindexed {
        /// The table.
        table: String,
        /// The version that the write made.
        version: Version,
        /// What went wrong after that.
        cause: String,
    },
    /// Work that cannot spill to disk needs more memory than the limit allows. It may succeed under a higher one.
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
    /// An [`InvalidInput`](Self::InvalidInput).
    pub fn invalid(message: impl fmt::Display) -> Self {
        Self::InvalidInput { message: message.to_string() }
    }

    /// An [`Internal`](Self::Internal).
    pub fn internal(message: impl fmt::Display) -> Self {
        Self::Internal { message: message.to_string() }
    }

    /// An [`Unsupported`](Self::Unsupported).
    pub fn unsupported(what: impl fmt::Display) -> Self {
        Self::Unsupported { what: what.to_string() }
    }

    /// A [`Conflict`](Self::Conflict).
    pub fn conflict(reason: impl fmt::Display) -> Self {
        Self::Conflict { reason: reason.to_string() }
    }

    /// A [`Corrupt`](Self::Corrupt).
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

/// The kinds of thing that have names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Entity {
    /// A table.
    Table,
    /// A table that was dropped, and can be brought back.
    DroppedTable,
    /// A column of a table.
    Column,
    /// An index of a table.
    Index,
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
}

impl fmt::Display for Entity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Table => "table",
            Self::DroppedTable => "dropped table",
            Self::Column => "column",
            Self::Index => "index",
            Self::Method => "index method",
            Self::Option => "option",
            Self::Row => "row",
            Self::Fragment => "fragment",
            Self::Version => "version",
            Self::Tag => "tag",
            Self::View => "view",
            Self::MaterializedView => "materialized view",
            Self::Cluster => "cluster",
        })
    }
}

/// What is wrong with some bytes or an edit, before it is known which file they came from.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum FormatError {
    /// No release writes this.
    #[error("{0}")]
    Malformed(String),
    /// A later release wrote this.
    #[error("{0} is not supported")]
    TooNew(String),
}

impl FormatError {
    /// A [`Malformed`](Self::Malformed).
    pub fn malformed(detail: impl fmt::Display) -> Self {
        Self::Malformed(detail.to_string())
    }

    /// Fails with `detail` unless something that must hold does.
    pub fn ensure(holds: bool, detail: &str) -> Result<(), Self> {
        if holds { Ok(()) } else { Err(Self::malformed(detail)) }
    }

    /// The error for this error in `file`.
    pub fn in_file(self, file: &str) -> Error {
        match self {
            Self::Malformed(detail) => Error::corrupt(file, detail),
            Self::TooNew(what) => {
                Error::unsupported(format!("{file} needs a later release: {what}"))
            }
        }
    }
}

/// Separates damage, which a caller may get around, from the other errors. The inner error is [`Error::Corrupt`].
pub fn catch_damage<T>(result: Result<T>) -> Result<Result<T>> {
    match result {
        Err(damage @ Error::Corrupt { .. }) => Ok(Err(damage)),
        other => other.map(Ok),
    }
}
