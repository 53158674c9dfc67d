//! The errors of binding and evaluating a predicate.

use arrow::datatypes::{DataType, Field};
use arrow::error::ArrowError;

pub(crate) type Result<T> = std::result::Result<T, FilterError>;

/// A predicate does not fit its schema, or failed on a row.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum FilterError {
    /// The predicate names a column that the schema lacks.
    #[error("there is no column '{column}'")]
    UnknownColumn {
        /// The name.
        column: String,
    },
    /// A value cannot be compared with its column.
    #[error("cannot compare column '{column}' of type {data_type} with {value}")]
    Incomparable {
        /// The column's name.
        column: String,
        /// The column's type.
        data_type: DataType,
        /// The value, as text.
        value: String,
    },
    /// A test does not apply to its column's type.
    #[error("column '{column}' of type {data_type} is not {wanted}")]
    WrongType {
        /// The column's name.
        column: String,
        /// The column's type.
        data_type: DataType,
        /// The kind of type that the test requires.
        wanted: &'static str,
    },
    /// A pattern, a phrase or a geometry is not valid.
    #[error("{0}")]
    Invalid(String),
    /// Values of this type have no order, so they cannot be encoded as keys.
    #[error("values of type {0} have no order")]
    Unordered(DataType),
    /// An [`Expression`](crate::Expression) failed, or returned the wrong type or number of values.
    #[error("cannot evaluate {expression}: {source}")]
    Expression {
        /// The expression, as text.
        expression: String,
        /// The cause.
        source: Box<dyn std::error::Error + Send + Sync>,
    },
    /// An Arrow kernel failed.
    #[error(transparent)]
    Arrow(#[from] ArrowError),
}

impl FilterError {
    /// Creates a [`WrongType`](Self::WrongType) error for `field`.
    pub fn wrong_type(field: &Field, wanted: &'static str) -> Self {
        Self::WrongType {
            column: field.name().clone(),
            data_type: field.data_type().clone(),
            wanted,
        }
    }
}
