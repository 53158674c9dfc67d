//! The messages for computed columns.

use std::sync::Arc;

use fragmenta_coverage::{Coverage, RowSet};
use prost::Message;

use super::index::ExpressionMessage;
use super::{Record, Wire, unknown};
use crate::{ComputedColumn, FieldId, FormatError, Generator, StoredExpression};

#[derive(Clone, PartialEq, Message)]
pub(super) struct GeneratorMessage {
    #[prost(message, optional, tag = 1)]
    expression: Option<ExpressionMessage>,
    /// A function reuses the expression message, with its name in `text` and its version in
    /// `semantics`.
    #[prost(message, optional, tag = 2)]
    function: Option<ExpressionMessage>,
    #[prost(string, repeated, tag = 3)]
    parameters: Vec<String>,
}

impl Wire for Generator {
    type Message = GeneratorMessage;

    fn to_wire(&self) -> GeneratorMessage {
        match self.clone() {
            Self::Expression(expression) => GeneratorMessage {
                expression: Some(expression.to_wire()),
                ..GeneratorMessage::default()
            },
            Self::Function { name: text, version: semantics, inputs, parameters, data_type } => {
                GeneratorMessage {
                    expression: None,
                    function: Some(
                        StoredExpression { text, inputs, data_type, semantics }.to_wire(),
                    ),
                    parameters,
                }
            }
        }
    }

    fn from_wire(
        GeneratorMessage { expression, function, parameters }: GeneratorMessage,
    ) -> Result<Self, FormatError> {
        match (expression, function) {
            (Some(expression), None) => {
                StoredExpression::from_wire(expression).map(Self::Expression)
            }
            (None, Some(function)) => {
                let StoredExpression { text, inputs, data_type, semantics } =
                    StoredExpression::from_wire(function)?;
                FormatError::ensure(
                    parameters.is_empty() || parameters.len() == inputs.len(),
                    "a function's parameters do not match its inputs",
                )?;
                Ok(Self::Function { name: text, version: semantics, inputs, parameters, data_type })
            }
            _ => Err(unknown("computed column")),
        }
    }
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct ComputedMessage {
    #[prost(uint32, tag = 1)]
    pub(super) field_id: u32,
    #[prost(message, optional, tag = 2)]
    pub(super) generator: Option<GeneratorMessage>,
    #[prost(bytes, tag = 3)]
    pub(super) rows: Vec<u8>,
}

impl ComputedMessage {
    pub(super) fn new(field: FieldId, generator: Option<&Generator>, rows: &RowSet) -> Self {
        Self { field_id: field.get(), generator: generator.map(Wire::to_wire), rows: rows.encode() }
    }
}

impl Wire for ComputedColumn {
    type Message = ComputedMessage;

    fn to_wire(&self) -> ComputedMessage {
        ComputedMessage::new(self.field, Some(&self.generator), self.coverage.rows())
    }

    fn from_wire(
        ComputedMessage { field_id, generator, rows }: ComputedMessage,
    ) -> Result<Self, FormatError> {
        Ok(Self {
            field: FieldId::new(field_id),
            generator: Arc::required(generator)?,
            coverage: Coverage::new(RowSet::decode(&rows)?),
        })
    }
}
