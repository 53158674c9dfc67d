//! What can go wrong with a predicate.

use arrow::datatypes::DataType;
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
    /// Values of this type have no order, and so no keys.
    #[error("values of type {0} have no order")]
    Unordered(DataType),
    /// An [`Expression`](crate::Expression) failed, or did not give one boolean per row.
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
