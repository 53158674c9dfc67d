//! Errors as PostgreSQL reports them: with a SQLSTATE code.

use std::fmt::Display;
use std::io;

use arrow::error::ArrowError;
use fragmenta::{Entity, Error};

/// The result of an operation whose error goes to a client.
pub type Result<T, E = Failure> = std::result::Result<T, E>;

/// The code of a syntax error.
pub const SYNTAX: &str = "42601";
/// The code of an invalid value.
pub const BAD_VALUE: &str = "22023";
/// The code of an exceeded limit.
pub const PAST_LIMIT: &str = "54000";
/// The code of a cancelled statement.
pub const CANCELLED: &str = "57014";
/// The code of a bug.
pub const INTERNAL: &str = "XX000";
const PROTOCOL: &str = "08P01";
const LOST: &str = "08006";

/// The codes of [`Error::InvalidInput`], by a phrase in its message. The first match counts.
const CODES_BY_WORDS: &[(&str, &str)] = &[
    ("transaction has failed", "25P02"),
    ("transaction is read-only", "25006"),
    ("inside a transaction", "25001"),
    ("needs an open transaction", "25P01"),
    ("savepoint '", "3B001"),
    ("prepared statement '", "26000"),
    ("syntax error", SYNTAX),
    ("no field named", "42703"),
    ("ambiguous", "42702"),
    ("invalid function", "42883"),
    ("no function matches", "42883"),
    ("must appear in the group by", "42803"),
    ("cannot be null", "23502"),
    ("not nullable", "23502"),
    ("divide by zero", "22012"),
    ("division by zero", "22012"),
    ("overflow", "22003"),
    ("out of range", "22003"),
    ("characters", "22001"),
    ("error parsing timestamp", "22007"),
    ("' to timestamp", "22007"),
    ("' to date", "22007"),
    ("cannot cast the text", "22P02"),
    ("cannot cast string", "22P02"),
    ("cannot cast value '", "22P02"),
    ("cannot coerce", "42804"),
    ("cannot infer common", "42883"),
    ("more than one row", "21000"),
    ("which is the limit", PAST_LIMIT),
    ("parameter", "42P02"),
];

/// An error with its SQLSTATE code.
#[derive(Debug)]
pub struct Failure {
    /// The SQLSTATE code.
    pub code: &'static str,
    /// What went wrong.
    pub message: String,
    /// Whether the connection ends.
    pub is_fatal: bool,
    /// The table and the constraint that a write broke.
    pub constraint: Option<Box<(String, String)>>,
}

impl Failure {
    /// Creates an error after which the connection goes on.
    pub fn new(code: &'static str, message: impl Display) -> Self {
        Self { code, message: message.to_string(), is_fatal: false, constraint: None }
    }

    /// Creates an error that ends the connection.
    pub fn fatal(code: &'static str, message: impl Display) -> Self {
        Self { is_fatal: true, ..Self::new(code, message) }
    }

    /// The client has broken the protocol.
    pub fn protocol(message: impl Display) -> Self {
        Self::fatal(PROTOCOL, message)
    }

    /// A well-formed message does not fit the statement that it is for.
    pub fn mismatch(message: impl Display) -> Self {
        Self::new(PROTOCOL, message)
    }

    /// Whether the connection is lost, so that the error cannot be sent.
    pub fn is_lost_connection(&self) -> bool {
        self.code == LOST
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::fatal(LOST, error)
    }
}

impl From<ArrowError> for Failure {
    fn from(error: ArrowError) -> Self {
        Error::from(error).into()
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let mut failure = Self::new(code_of(&error), &error);
        if let Error::Constraint { table, constraint, .. } = error {
            failure.constraint = Some(Box::new((table, constraint)));
        }
        failure
    }
}

fn code_of(error: &Error) -> &'static str {
    match error {
        Error::InvalidInput { message } => {
            let message = message.to_lowercase();
            CODES_BY_WORDS
                .iter()
                .find(|(words, _)| message.contains(words))
                .map_or(BAD_VALUE, |(_, code)| code)
        }
        Error::Forbidden { .. } => "42501",
        Error::Constraint { detail, .. } if detail.starts_with("duplicate key") => "23505",
        Error::Constraint { .. } => "23514",
        Error::NotFound { entity, .. } => match entity {
            Entity::Table | Entity::View | Entity::MaterializedView => "42P01",
            Entity::Column => "42703",
            Entity::Namespace => "3F000",
            _ => "42704",
        },
        Error::AlreadyExists { entity, .. } => match entity {
            Entity::Table | Entity::View | Entity::MaterializedView | Entity::Index => "42P07",
            Entity::Column => "42701",
            Entity::Namespace => "42P06",
            _ => "42710",
        },
        Error::Conflict { .. } => "40001",
        Error::Unsupported { .. } => "0A000",
        Error::Corrupt { .. } => "XX001",
        Error::Io(_) => "58030",
        Error::UnknownOutcome { .. } => "40003",
        Error::Unindexed { .. } => "55000",
        Error::MemoryLimit { .. } => "53200",
        Error::Cancelled => CANCELLED,
        _ => INTERNAL,
    }
}
