//! Computed columns as the manifest knows them: a recipe, and the rows for which its cells are current.

use std::sync::Arc;

use arrow::datatypes::DataType;
use fragmenta_coverage::Coverage;

use crate::{FieldId, StoredExpression};

/// How a column's values are worked out from other columns of their row.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Recipe {
    /// By an expression.
    Expression(StoredExpression),
    /// By a function that only some programs have.
    Function {
        /// Its name.
        name: String,
        /// Its version.
        version: u32,
        /// The columns that it is given, in order.
        inputs: Vec<FieldId>,
        /// The type of its values.
        data_type: DataType,
    },
}

impl Recipe {
    /// The columns that it reads.
    pub fn inputs(&self) -> &[FieldId] {
        match self {
            Self::Expression(StoredExpression { inputs, .. }) | Self::Function { inputs, .. } => {
                inputs
            }
        }
    }
}

/// A computed column at one version. Its cells are in layers, like any other column's.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ComputedColumn {
    /// The column.
    pub field: FieldId,
    /// How it is computed.
    pub recipe: Arc<Recipe>,
    /// The rows whose cell is what the recipe gives for the inputs that are stored.
    pub coverage: Coverage,
}
