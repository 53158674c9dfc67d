//! The messages for indexes and their segments.

use std::sync::Arc;

use fragmenta_coverage::{RowList, RowSet};
use prost::Message;

use super::table::{FileMessage, decode_type, encode_type};
use super::{Record, Wire, unknown};
use crate::{
    Addressing, FieldId, FileRef, FormatError, Index, IndexDefinition, IndexId, IndexKey,
    KeyBounds, Options, Partition, Scope, Segment, SegmentVersions, StoredExpression,
};

#[derive(Clone, PartialEq, Message)]
pub(super) struct KeyMessage {
    #[prost(uint32, optional, tag = 1)]
    field_id: Option<u32>,
    /// One part for a struct's field, and two parts for a point.
    #[prost(message, repeated, tag = 2)]
    parts: Vec<KeyMessage>,
    #[prost(string, optional, tag = 3)]
    name: Option<String>,
    #[prost(message, optional, tag = 4)]
    expression: Option<ExpressionMessage>,
}

impl Wire for IndexKey {
    type Message = KeyMessage;

    fn to_wire(&self) -> KeyMessage {
        let mut message = KeyMessage::default();
        match self {
            Self::Column(field) => message.field_id = Some(field.get()),
            Self::Field(parent, name) => {
                (message.parts, message.name) = (vec![parent.to_wire()], Some(name.clone()))
            }
            Self::Point(x, y) => message.parts = vec![x.to_wire(), y.to_wire()],
            Self::Computed(expression) => message.expression = Some(expression.to_wire()),
        }
        message
    }

    fn from_wire(
        KeyMessage { field_id, parts, name, expression }: KeyMessage,
    ) -> Result<Self, FormatError> {
        Ok(match (field_id, &Self::from_each(parts)?[..], name, expression) {
            (Some(id), [], None, None) => Self::Column(FieldId::new(id)),
            (None, [parent], Some(name), None) => Self::Field(parent.clone().into(), name),
            (None, [x, y], None, None) => Self::Point(x.clone().into(), y.clone().into()),
            (None, [], None, Some(expression)) => {
                Self::Computed(StoredExpression::from_wire(expression)?)
            }
            _ => return Err(unknown("index key")),
        })
    }
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct ExpressionMessage {
    #[prost(string, tag = 1)]
    text: String,
    #[prost(uint32, repeated, tag = 2)]
    field_ids: Vec<u32>,
    /// The result type, encoded as an Arrow schema with one field.
    #[prost(bytes, tag = 3)]
    result: Vec<u8>,
    #[prost(uint32, tag = 4)]
    semantics: u32,
}

impl Wire for StoredExpression {
    type Message = ExpressionMessage;

    fn to_wire(&self) -> ExpressionMessage {
        ExpressionMessage {
            text: self.text.clone(),
            field_ids: self.inputs.iter().map(|id| id.get()).collect(),
            result: encode_type(&self.data_type),
            semantics: self.semantics,
        }
    }

    fn from_wire(
        ExpressionMessage { text, field_ids, result, semantics }: ExpressionMessage,
    ) -> Result<Self, FormatError> {
        Ok(Self {
            text,
            inputs: field_ids.into_iter().map(FieldId::new).collect(),
            data_type: decode_type(&result)?,
            semantics,
        })
    }
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct DefinitionMessage {
    #[prost(string, tag = 1)]
    name: String,
    #[prost(string, tag = 2)]
    method: String,
    #[prost(message, repeated, tag = 3)]
    keys: Vec<KeyMessage>,
    #[prost(btree_map = "string, string", tag = 4)]
    options: Options,
    #[prost(uint32, tag = 5)]
    addressing: u32,
    #[prost(message, optional, tag = 6)]
    scope: Option<ScopeMessage>,
}

impl Wire for IndexDefinition {
    type Message = DefinitionMessage;

    fn to_wire(&self) -> DefinitionMessage {
        DefinitionMessage {
            name: self.name.clone(),
            method: self.method.clone(),
            keys: self.keys.iter().map(Wire::to_wire).collect(),
            options: self.options.clone(),
            addressing: match self.addressing {
                Addressing::RowId => 0,
                Addressing::Address => 1,
            },
            scope: Some(self.scope.to_wire()),
        }
    }

    fn from_wire(message: DefinitionMessage) -> Result<Self, FormatError> {
        let addressing = match message.addressing {
            0 => Addressing::RowId,
            1 => Addressing::Address,
            _ => return Err(unknown("addressing")),
        };
        Ok(Self {
            name: message.name,
            method: message.method,
            keys: IndexKey::from_each(message.keys)?,
            options: message.options,
            addressing,
            scope: Scope::from_wire(message.scope.unwrap_or_default())?,
        })
    }
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct ScopeMessage {
    #[prost(bool, tag = 1)]
    only: bool,
    #[prost(bytes, repeated, tag = 2)]
    partitions: Vec<Vec<u8>>,
}

impl Wire for Scope {
    type Message = ScopeMessage;

    fn to_wire(&self) -> ScopeMessage {
        let (Self::AllBut(listed) | Self::Only(listed)) = self;
        ScopeMessage {
            only: matches!(self, Self::Only(_)),
            partitions: listed.iter().map(|partition| partition.tuple().to_vec()).collect(),
        }
    }

    fn from_wire(ScopeMessage { only, partitions }: ScopeMessage) -> Result<Self, FormatError> {
        let listed = partitions.into_iter().map(Partition::new).collect();
        Ok(if only { Self::Only(listed) } else { Self::AllBut(listed) })
    }
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct SegmentMessage {
    #[prost(message, optional, tag = 1)]
    file: Option<FileMessage>,
    #[prost(bytes, tag = 2)]
    built: Vec<u8>,
    #[prost(bytes, tag = 3)]
    uncovered: Vec<u8>,
    #[prost(btree_map = "string, string", tag = 4)]
    options: Options,
    #[prost(uint32, tag = 5)]
    method_version: u32,
    #[prost(uint32, tag = 6)]
    key_version: u32,
    #[prost(message, optional, tag = 7)]
    bounds: Option<BoundsMessage>,
}

#[derive(Clone, PartialEq, Message)]
struct BoundsMessage {
    #[prost(bool, tag = 1)]
    has_null: bool,
    #[prost(bytes, optional, tag = 2)]
    low: Option<Vec<u8>>,
    #[prost(bytes, optional, tag = 3)]
    high: Option<Vec<u8>>,
}

impl Wire for Segment {
    type Message = SegmentMessage;

    fn to_wire(&self) -> SegmentMessage {
        SegmentMessage {
            file: Some(self.file.to_wire()),
            built: self.built.encode(),
            uncovered: self.coverage.missing(self.built.set()).encode(),
            options: self.options.clone(),
            method_version: self.versions.method,
            key_version: self.versions.keys,
            bounds: self.bounds.clone().map(|KeyBounds { has_null, range }| {
                let (low, high) = range.unzip();
                BoundsMessage { has_null, low, high }
            }),
        }
    }

    fn from_wire(message: SegmentMessage) -> Result<Self, FormatError> {
        let versions = SegmentVersions::new(message.method_version, message.key_version);
        let mut segment = Self::new(
            FileRef::required(message.file)?,
            RowList::decode(&message.built)?,
            message.options,
            versions,
        );
        segment.coverage.shrink(&RowSet::decode(&message.uncovered)?);
        segment.bounds = message.bounds.map(|BoundsMessage { has_null, low, high }| KeyBounds {
            has_null,
            range: low.zip(high),
        });
        Ok(segment)
    }
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct IndexMessage {
    #[prost(uint32, tag = 1)]
    pub(super) id: u32,
    #[prost(message, optional, tag = 2)]
    pub(super) definition: Option<DefinitionMessage>,
    #[prost(message, repeated, tag = 3)]
    pub(super) segments: Vec<SegmentMessage>,
}

impl Wire for Index {
    type Message = IndexMessage;

    fn to_wire(&self) -> IndexMessage {
        let segments = self.segments.iter().map(Wire::to_wire).collect();
        IndexMessage { id: self.id.get(), definition: Some(self.definition.to_wire()), segments }
    }

    fn from_wire(message: IndexMessage) -> Result<Self, FormatError> {
        Ok(Self {
            id: IndexId::new(message.id),
            definition: Arc::required(message.definition)?,
            segments: Arc::from_each(message.segments)?,
        })
    }
}
