//! Computed columns as the manifest knows them: a generator, and the rows for which its cells are current.

use std::sync::Arc;

use arrow::datatypes::DataType;
use fragmenta_coverage::{Coverage, RowSet};

use crate::{FieldId, SEMANTICS, StoredExpression};

/// How a column's values are worked out from other columns of their row.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Generator {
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
        /// The names under which it is given those columns. Empty until one of the columns is renamed.
        parameters: Vec<String>,
        /// The type of its values.
        data_type: DataType,
    },
}

impl Generator {
    /// The columns that it reads.
    pub fn inputs(&self) -> &[FieldId] {
        match self {
            Self::Expression(StoredExpression { inputs, .. }) | Self::Function { inputs, .. } => {
                inputs
            }
        }
    }

    /// Whether it is an expression, which a read can compute, and not a function.
    pub fn is_expression(&self) -> bool {
        matches!(self, Self::Expression(_))
    }

    /// The generator as this release stores it together with new values: an older expression gets today's [`SEMANTICS`].
    #[must_use]
    pub fn upgraded(&self) -> Self {
        let mut generator = self.clone();
        if let Self::Expression(expression) = &mut generator {
            expression.semantics = expression.semantics.max(SEMANTICS);
        }
        generator
    }
}

/// A computed column at one version. Its cells are in layers, like any other column's.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ComputedColumn {
    /// The column.
    pub field: FieldId,
    /// How it is computed.
    pub generator: Arc<Generator>,
    /// The rows whose cell is what the generator gives for the inputs that are stored.
    pub coverage: Coverage,
}

impl ComputedColumn {
    /// Those of `rows` that it does not cover. Values computed under an older [`SEMANTICS`] cover nothing.
    pub fn uncovered(&self, rows: &RowSet) -> RowSet {
        match &*self.generator {
            Generator::Expression(expression) if expression.semantics < SEMANTICS => rows.clone(),
            _ => self.coverage.missing(rows),
        }
    }
}
