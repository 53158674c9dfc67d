//! The messages for indexes and their segments.

use std::sync::Arc;

use fragmenta_coverage::{RowList, RowSet};
use prost::Message;

use super::table::FileMessage;
use super::{Record, Wire, unknown};
use crate::{
    Addressing, FieldId, FileRef, Flaw, Index, IndexDefinition, IndexId, IndexKey, Options,
    Segment, SegmentVersions,
};

#[derive(Clone, PartialEq, Message)]
pub(super) struct KeyMessage {
    #[prost(uint32, optional, tag = 1)]
    field_id: Option<u32>,
}

impl Wire for IndexKey {
    type Message = KeyMessage;

    fn to_wire(&self) -> KeyMessage {
        let Self::Column(field) = self;
        KeyMessage { field_id: Some(field.get()) }
    }

    fn from_wire(message: KeyMessage) -> Result<Self, Flaw> {
        message
            .field_id
            .map(|id| Self::Column(FieldId::new(id)))
            .ok_or_else(|| unknown("index key"))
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
        }
    }

    fn from_wire(message: DefinitionMessage) -> Result<Self, Flaw> {
        let addressing = match message.addressing {
            0 => Addressing::RowId,
            1 => Addressing::Address,
            _ => return Err(unknown("addressing")),
        };
        Ok(Self::new(
            message.name,
            message.method,
            IndexKey::each(message.keys)?,
            message.options,
            addressing,
        ))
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
        }
    }

    fn from_wire(message: SegmentMessage) -> Result<Self, Flaw> {
        let versions = SegmentVersions::new(message.method_version, message.key_version);
        let mut segment = Self::new(
            FileRef::required(message.file)?,
            RowList::decode(&message.built)?,
            message.options,
            versions,
        );
        segment.coverage.shrink(&RowSet::decode(&message.uncovered)?);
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

    fn from_wire(message: IndexMessage) -> Result<Self, Flaw> {
        Ok(Self {
            id: IndexId::new(message.id),
            definition: Arc::required(message.definition)?,
            segments: Arc::each(message.segments)?,
        })
    }
}
