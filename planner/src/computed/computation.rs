//! Converts a computed column's definition between column names, which users write, and field ids,
//! which the manifest stores.

use std::fmt;

use arrow::datatypes::DataType;
use fragmenta_filter::Formula;
use fragmenta_format::{Error, FieldId, Generator, Result, Schema, StoredExpression};

/// How a column's values are computed from other columns of the same row.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Computation {
    /// An expression, which the database's compiler evaluates.
    Formula(Formula),
    /// A call of a function that the program has registered.
    Call {
        /// The function's name.
        function: String,
        /// The function's version.
        version: u32,
        /// The names of the function's input columns, in order.
        inputs: Vec<String>,
        /// The type of the function's result.
        data_type: DataType,
    },
}

impl Computation {
    /// Returns the names of the input columns.
    pub fn inputs(&self) -> &[String] {
        match self {
            Self::Formula(Formula { columns: inputs, .. }) | Self::Call { inputs, .. } => inputs,
        }
    }

    /// Returns the type of the computed values.
    pub fn data_type(&self) -> &DataType {
        match self {
            Self::Formula(Formula { data_type, .. }) | Self::Call { data_type, .. } => data_type,
        }
    }

    /// Converts a stored generator, taking the names of its inputs from `schema`.
    pub fn of(generator: &Generator, schema: &Schema) -> Result<Self> {
        let inputs =
            generator.inputs().iter().filter_map(|id| Some(schema.by_id(*id)?.name().clone()));
        Ok(match generator.clone() {
            Generator::Expression(StoredExpression { text, data_type, semantics, .. }) => {
                Self::Formula(Formula::new(&text, inputs, data_type, semantics))
            }
            Generator::Function { name, version, data_type, .. } => {
                Self::Call { function: name, version, inputs: inputs.collect(), data_type }
            }
            _ => return Err(Error::unsupported("this kind of computed column")),
        })
    }

    /// Converts the computation to the generator that a table with `schema` stores.
    pub fn generator(&self, schema: &Schema) -> Result<Generator> {
        let inputs = self
            .inputs()
            .iter()
            .map(|name| Ok(schema.field(name)?.0))
            .collect::<Result<Vec<FieldId>>>()?;
        Ok(match self.clone() {
            Self::Formula(Formula { text, data_type, semantics, .. }) => {
                Generator::Expression(StoredExpression { text, inputs, data_type, semantics })
            }
            Self::Call { function, version, data_type, .. } => Generator::Function {
                name: function,
                version,
                inputs,
                parameters: Vec::new(),
                data_type,
            },
        })
    }
}

impl From<Formula> for Computation {
    fn from(formula: Formula) -> Self {
        Self::Formula(formula)
    }
}

impl fmt::Display for Computation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Formula(formula) => formula.fmt(f),
            Self::Call { function, version, inputs, .. } => {
                write!(f, "{function}({}), version {version}", inputs.join(", "))
            }
        }
    }
}
