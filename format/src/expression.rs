//! Expressions as they are stored in index keys and computed columns.

use arrow::datatypes::DataType;

use crate::FieldId;

/// The version of the SQL semantics. It is incremented whenever a stored expression or view may
/// return different values than before.
///
/// A definition from an older version is evaluated with the current semantics, and results that
/// were stored under an older version count as stale.
pub const SEMANTICS: u32 = 2;

/// An expression over a table's columns.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoredExpression {
    /// The expression's text, in which `$1`, `$2` and so on refer to `inputs`.
    pub text: String,
    /// The input columns.
    pub inputs: Vec<FieldId>,
    /// The type of the result.
    pub data_type: DataType,
    /// The [`SEMANTICS`] of the release that stored the expression.
    pub semantics: u32,
}
