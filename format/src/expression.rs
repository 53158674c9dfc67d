//! Expressions as they are stored in index keys and computed columns.

use arrow::datatypes::DataType;

use crate::FieldId;

/// The version of what SQL means. It rises whenever some stored expression or view may give other values than before.
///
/// A definition of an older version is read under today's meaning, and results of an older version count as stale.
pub const SEMANTICS: u32 = 2;

/// An expression over a table's columns.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoredExpression {
    /// Its text, with `$1`, `$2` and so on for its inputs.
    pub text: String,
    /// Those inputs.
    pub inputs: Vec<FieldId>,
    /// The type of its values.
    pub data_type: DataType,
    /// The [`SEMANTICS`] of the release that stored it.
    pub semantics: u32,
}
