//! Converts errors between DataFusion and the engine.

mod unsupported;

use std::error::Error as StdError;
use std::io;
use std::sync::Arc;

use datafusion::arrow::error::ArrowError;
use datafusion::error::DataFusionError;
use datafusion::sql::sqlparser::parser::ParserError;
use fragmenta::Error;
use fragmenta::store::StoreError;

use self::unsupported::missing_feature;

/// Parts of the messages that DataFusion reports as internal errors, although a mistake in the query causes them.
const QUERY_MISTAKES: [&str; 4] = [
    "Failed to coerce types",
    "unnest on struct can only be applied",
    "Nth value indices are 1 based",
    "array_slice got invalid stride",
];

/// Wraps an engine error so that it passes through DataFusion. [`from_datafusion`] unwraps it.
pub fn to_datafusion(error: Error) -> DataFusionError {
    DataFusionError::External(Box::new(error))
}

/// Converts DataFusion's error to the engine's error of the same kind. An engine error that passed through DataFusion
/// comes back unchanged.
///
/// DataFusion's `Execution` errors are about values, such as a malformed date, so they count as invalid input.
pub fn from_datafusion(error: DataFusionError) -> Error {
    match error {
        DataFusionError::External(cause) => match cause.downcast::<DataFusionError>() {
            Ok(inner) => from_datafusion(*inner),
            Err(cause) => match cause.downcast::<io::Error>() {
                Ok(source) => spill_failed(*source),
                Err(cause) => cause.downcast().map_or_else(Error::invalid, |ours| *ours),
            },
        },
        DataFusionError::Context(_, inner) | DataFusionError::Diagnostic(_, inner) => {
            from_datafusion(*inner)
        }
        DataFusionError::Shared(inner) => {
            from_datafusion(Arc::try_unwrap(inner).unwrap_or_else(|shared| copy_of_cause(&shared)))
        }
        // The only files that DataFusion opens are those that it spills to.
        DataFusionError::IoError(source) => spill_failed(source),
        DataFusionError::Collection(mut errors) if !errors.is_empty() => {
            from_datafusion(errors.remove(0))
        }
        DataFusionError::ArrowError(error, _) => match *error {
            // Arrow has several wordings for a number that a cast cannot hold.
            ArrowError::CastError(detail) | ArrowError::InvalidArgumentError(detail)
                if detail.starts_with("Can't cast value")
                    || detail.contains("to store in a Decimal") =>
            {
                Error::invalid(format!("overflow: {detail}"))
            }
            ArrowError::ExternalError(cause) => from_datafusion(DataFusionError::External(cause)),
            ArrowError::IoError(_, source) => spill_failed(source),
            ArrowError::MemoryError(message) => Error::MemoryLimit { message },
            other => other.into(),
        },
        DataFusionError::ResourcesExhausted(message) => Error::MemoryLimit { message },
        DataFusionError::Internal(detail) => {
            // The text before a mistake's message is the assertion that failed.
            match QUERY_MISTAKES.iter().find_map(|mistake| detail.find(mistake)) {
                Some(start) => Error::invalid(&detail[start..]),
                None => Error::internal(detail),
            }
        }
        DataFusionError::ExecutionJoin(task) if task.is_cancelled() => Error::Cancelled,
        DataFusionError::ExecutionJoin(task) => Error::internal(task),
        DataFusionError::SQL(error, _) => from_parser(*error),
        DataFusionError::NotImplemented(text) => Error::unsupported(missing_feature(&text)),
        // DataFusion's hint about a name's case mentions a setting that users cannot change here.
        other => Error::invalid(other.message().replace(
            " or disable the datafusion.sql_parser.enable_ident_normalization configuration",
            "",
        )),
    }
}

/// Copies the cause of an error that several partitions share, as in a join or a repartition.
/// DataFusion's errors cannot be cloned.
fn copy_of_cause(shared: &DataFusionError) -> DataFusionError {
    let mut causes = std::iter::successors(Some(shared as &dyn StdError), |&error| error.source());
    if let Some(ours) = causes.find_map(|cause| cause.downcast_ref::<Error>()) {
        return to_datafusion(ours.clone());
    }
    let copy = |cause: &io::Error| {
        DataFusionError::IoError(io::Error::new(cause.kind(), cause.to_string()))
    };
    match shared.find_root() {
        DataFusionError::ResourcesExhausted(detail) => {
            DataFusionError::ResourcesExhausted(detail.clone())
        }
        DataFusionError::Internal(detail) => DataFusionError::Internal(detail.clone()),
        DataFusionError::NotImplemented(text) => DataFusionError::NotImplemented(text.clone()),
        DataFusionError::ExecutionJoin(task) if task.is_cancelled() => {
            to_datafusion(Error::Cancelled)
        }
        DataFusionError::ExecutionJoin(task) => to_datafusion(Error::internal(task)),
        DataFusionError::External(cause) if let Some(cause) = cause.downcast_ref() => copy(cause),
        DataFusionError::IoError(cause) => copy(cause),
        root @ DataFusionError::ArrowError(error, _) => match &**error {
            ArrowError::IoError(_, cause) => copy(cause),
            ArrowError::MemoryError(detail) => ArrowError::MemoryError(detail.clone()).into(),
            ArrowError::CastError(detail) => ArrowError::CastError(detail.clone()).into(),
            ArrowError::InvalidArgumentError(detail) => {
                ArrowError::InvalidArgumentError(detail.clone()).into()
            }
            _ => to_datafusion(Error::invalid(root.message())),
        },
        root => to_datafusion(Error::invalid(root.message())),
    }
}

fn spill_failed(source: io::Error) -> Error {
    let other = |source| StoreError::Io { path: "a temporary file".to_owned(), source }.into();
    source.downcast().unwrap_or_else(other)
}

/// Converts a syntax error.
pub fn from_parser(error: ParserError) -> Error {
    match error {
        ParserError::TokenizerError(detail) | ParserError::ParserError(detail) => {
            Error::invalid(format!("syntax error: {detail}"))
        }
        ParserError::RecursionLimitExceeded => Error::invalid("the statement is nested too deeply"),
    }
}

/// The error for a thread that the system could not start.
pub fn no_thread(cause: &io::Error) -> Error {
    let source = io::Error::new(cause.kind(), cause.to_string());
    StoreError::Io { path: "a thread cannot be started".to_owned(), source }.into()
}
