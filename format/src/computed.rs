//! The metadata of a computed column: its generator, and the rows whose cells are up to date.

use std::sync::Arc;

use arrow::datatypes::DataType;
use fragmenta_coverage::{Coverage, RowSet};

use crate::{FieldId, SEMANTICS, StoredExpression};

/// How a column's values are computed from other columns of the same row.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Generator {
    /// An expression, which any reader can evaluate.
    Expression(StoredExpression),
    /// A user-defined function, which only the programs that register it can run.
    Function {
        /// The function's name.
        name: String,
        /// The function's version.
        version: u32,
        /// The input columns, in order.
        inputs: Vec<FieldId>,
        /// The names under which the function receives its inputs. Empty until an input column is
        /// renamed.
        parameters: Vec<String>,
        /// The type of the function's result.
        data_type: DataType,
    },
}

impl Generator {
    /// The input columns.
    pub fn inputs(&self) -> &[FieldId] {
        match self {
            Self::Expression(StoredExpression { inputs, .. }) | Self::Function { inputs, .. } => {
                inputs
            }
        }
    }

    /// Whether the generator is an expression, so that a read can compute stale cells.
    pub fn is_expression(&self) -> bool {
        matches!(self, Self::Expression(_))
    }

    /// Returns the generator to store with newly computed values. An expression from an older
    /// release is raised to the current [`SEMANTICS`].
    #[must_use]
    pub fn upgraded(&self) -> Self {
        let mut generator = self.clone();
        if let Self::Expression(expression) = &mut generator {
            expression.semantics = expression.semantics.max(SEMANTICS);
        }
        generator
    }
}

/// A computed column at one version. Its cells are stored in layers, like those of any other
/// column.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ComputedColumn {
    /// The column.
    pub field: FieldId,
    /// How the column is computed.
    pub generator: Arc<Generator>,
    /// The rows whose stored cell equals the generator's result for the stored inputs.
    pub coverage: Coverage,
}

impl ComputedColumn {
    /// Returns the subset of `rows` whose cells are stale. All cells are stale if they were
    /// computed under an older [`SEMANTICS`].
    pub fn uncovered(&self, rows: &RowSet) -> RowSet {
        match &*self.generator {
            Generator::Expression(expression) if expression.semantics < SEMANTICS => rows.clone(),
            _ => self.coverage.missing(rows),
        }
    }
}
