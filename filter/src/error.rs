//! What can go wrong with a predicate.

use arrow::datatypes::{DataType, Field};
use arrow::error::ArrowError;

pub(crate) type Result<T> = std::result::Result<T, FilterError>;

/// A predicate that does not fit its schema, or that failed on some row.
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
        /// What the test applies to.
        wanted: &'static str,
    },
    /// A pattern or a geometry cannot be read.
    #[error("{0}")]
    Invalid(String),
    /// Values of this type have no order, and so no keys.
    #[error("values of type {0} have no order")]
    Unordered(DataType),
    /// An [`Expression`](crate::Expression) failed, or did not give one value of its type for each row.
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
    /// A [`WrongType`](Self::WrongType).
    pub fn wrong_type(field: &Field, wanted: &'static str) -> Self {
        Self::WrongType {
            column: field.name().clone(),
            data_type: field.data_type().clone(),
            wanted,
        }
    }
}
