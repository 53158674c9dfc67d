//! The messages for constraints, defaults and lengths.

use std::collections::BTreeMap;
use std::sync::Arc;

use prost::Message;

use super::index::{ExpressionMessage, KeyMessage};
use super::{Record, Wire, unknown};
use crate::{
    ColumnDefault, FieldId, FormatError, Identity, IndexKey, KeyKind, ObjectId, Rules,
    StoredConstraint, StoredExpression, StoredRule,
};

#[derive(Clone, PartialEq, Message)]
pub(super) struct RulesMessage {
    #[prost(message, repeated, tag = 1)]
    constraints: Vec<ConstraintMessage>,
    #[prost(btree_map = "uint32, message", tag = 2)]
    defaults: BTreeMap<u32, DefaultMessage>,
    #[prost(btree_map = "uint32, uint32", tag = 3)]
    max_lengths: BTreeMap<u32, u32>,
}

impl Wire for Rules {
    type Message = RulesMessage;

    fn to_wire(&self) -> RulesMessage {
        RulesMessage {
            constraints: self.constraints.iter().map(Wire::to_wire).collect(),
            defaults: self.defaults.iter().map(|(id, value)| (id.get(), value.to_wire())).collect(),
            max_lengths: self.max_lengths.iter().map(|(id, max)| (id.get(), *max)).collect(),
        }
    }

    fn from_wire(message: RulesMessage) -> Result<Self, FormatError> {
        let defaults = message.defaults.into_iter();
        let defaults =
            defaults.map(|(id, value)| Ok((FieldId::new(id), ColumnDefault::from_wire(value)?)));
        Ok(Self {
            constraints: Arc::from_each(message.constraints)?,
            defaults: defaults.collect::<Result<_, FormatError>>()?,
            max_lengths: message
                .max_lengths
                .into_iter()
                .map(|(id, max)| (FieldId::new(id), max))
                .collect(),
        })
    }
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct ConstraintMessage {
    #[prost(string, tag = 1)]
    name: String,
    #[prost(uint32, tag = 2)]
    kind: u32,
    #[prost(bool, tag = 3)]
    is_enforced: bool,
    #[prost(message, repeated, tag = 4)]
    keys: Vec<KeyMessage>,
    #[prost(message, optional, tag = 5)]
    condition: Option<ExpressionMessage>,
    #[prost(uint32, repeated, tag = 6)]
    field_ids: Vec<u32>,
    #[prost(string, tag = 7)]
    target: String,
}

impl Wire for StoredConstraint {
    type Message = ConstraintMessage;

    fn to_wire(&self) -> ConstraintMessage {
        let mut message = ConstraintMessage {
            name: self.name.clone(),
            is_enforced: self.is_enforced,
            ..ConstraintMessage::default()
        };
        match &self.rule {
            StoredRule::Key(kind, keys) => {
                message.kind = match kind {
                    KeyKind::Primary => 1,
                    KeyKind::Unique => 2,
                    KeyKind::Index => 3,
                };
                message.keys = keys.iter().map(Wire::to_wire).collect();
            }
            StoredRule::Check(condition) => {
                message.kind = 4;
                message.condition = Some(condition.to_wire());
            }
            StoredRule::ForeignKey(fields, target) => {
                message.kind = 5;
                message.field_ids = fields.iter().map(|id| id.get()).collect();
                message.target.clone_from(target);
            }
        }
        message
    }

    fn from_wire(message: ConstraintMessage) -> Result<Self, FormatError> {
        let keys = IndexKey::from_each(message.keys)?;
        FormatError::ensure(message.kind > 3 || !keys.is_empty(), "a key has no column")?;
        let rule = match message.kind {
            1 => StoredRule::Key(KeyKind::Primary, keys),
            2 => StoredRule::Key(KeyKind::Unique, keys),
            3 => StoredRule::Key(KeyKind::Index, keys),
            4 => StoredRule::Check(StoredExpression::required(message.condition)?),
            5 => StoredRule::ForeignKey(
                message.field_ids.into_iter().map(FieldId::new).collect(),
                message.target,
            ),
            _ => return Err(unknown("constraint")),
        };
        Ok(Self { name: message.name, rule, is_enforced: message.is_enforced })
    }
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct DefaultMessage {
    #[prost(string, optional, tag = 1)]
    expression: Option<String>,
    #[prost(bytes, optional, tag = 2)]
    sequence: Option<Vec<u8>>,
    #[prost(sint64, tag = 3)]
    start: i64,
    #[prost(sint64, tag = 4)]
    step: i64,
    #[prost(bool, tag = 5)]
    is_always: bool,
}

impl Wire for ColumnDefault {
    type Message = DefaultMessage;

    fn to_wire(&self) -> DefaultMessage {
        match self.clone() {
            Self::Expression(text) => {
                DefaultMessage { expression: Some(text), ..DefaultMessage::default() }
            }
            Self::Identity(Identity { sequence, start, step, is_always }) => DefaultMessage {
                expression: None,
                sequence: Some(sequence.encode()),
                start,
                step,
                is_always,
            },
        }
    }

    fn from_wire(message: DefaultMessage) -> Result<Self, FormatError> {
        let DefaultMessage { expression, sequence, start, step, is_always } = message;
        match (expression, sequence) {
            (Some(text), None) => Ok(Self::Expression(text)),
            (None, Some(id)) => {
                let sequence = ObjectId::decode(&id)?;
                Ok(Self::Identity(Identity { sequence, start, step, is_always }))
            }
            _ => Err(unknown("default")),
        }
    }
}
