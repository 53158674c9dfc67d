//! The messages for a checkpoint's root and chunks.

use std::collections::BTreeMap;
use std::sync::Arc;

use prost::Message;

use super::Wire;
use super::computed::ComputedMessage;
use super::definition::LineageMessage;
use super::header::{CountersMessage, FeaturesMessage, FloorsMessage, StampMessage};
use super::index::IndexMessage;
use super::table::{FragmentMessage, SchemaMessage};
use super::view_state::ViewStateMessage;
use crate::{
    Chunk, ChunkName, Counters, Features, Floors, FormatError, Fragments, Manifest, Root, Schema,
    Stamp, Version,
};

#[derive(Clone, PartialEq, Message)]
pub(super) struct ChunkMessage {
    #[prost(uint64, tag = 1)]
    changed_at: u64,
    #[prost(message, repeated, tag = 2)]
    fragments: Vec<FragmentMessage>,
}

impl Wire for Chunk {
    type Message = ChunkMessage;

    fn to_wire(&self) -> ChunkMessage {
        ChunkMessage {
            changed_at: self.name().changed_at.get(),
            fragments: self.fragments().iter().map(Wire::to_wire).collect(),
        }
    }

    fn from_wire(message: ChunkMessage) -> Result<Self, FormatError> {
        Self::new(Arc::from_each(message.fragments)?, Version::new(message.changed_at))
            .ok_or_else(|| FormatError::malformed("it has no fragment"))
    }
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct RootMessage {
    #[prost(message, optional, tag = 1)]
    stamp: Option<StampMessage>,
    #[prost(message, optional, tag = 2)]
    features: Option<FeaturesMessage>,
    #[prost(message, optional, tag = 3)]
    schema: Option<SchemaMessage>,
    #[prost(string, repeated, tag = 4)]
    chunks: Vec<String>,
    #[prost(message, repeated, tag = 5)]
    indexes: Vec<IndexMessage>,
    #[prost(message, optional, tag = 6)]
    counters: Option<CountersMessage>,
    #[prost(message, optional, tag = 7)]
    floors: Option<FloorsMessage>,
    #[prost(btree_map = "string, uint64", tag = 8)]
    tags: BTreeMap<String, u64>,
    #[prost(btree_map = "string, string", tag = 9)]
    properties: BTreeMap<String, String>,
    #[prost(string, repeated, tag = 10)]
    locations: Vec<String>,
    #[prost(message, repeated, tag = 11)]
    computed: Vec<ComputedMessage>,
    #[prost(message, optional, tag = 12)]
    lineage: Option<LineageMessage>,
    #[prost(string, repeated, tag = 13)]
    lost: Vec<String>,
    #[prost(message, optional, tag = 14)]
    view_state: Option<ViewStateMessage>,
}

impl Wire for Root {
    type Message = RootMessage;

    fn to_wire(&self) -> RootMessage {
        let manifest = &self.manifest;
        RootMessage {
            stamp: Some(manifest.stamp.to_wire()),
            features: Some(manifest.features.to_wire()),
            schema: Some(manifest.schema.to_wire()),
            chunks: self.chunks.iter().map(ChunkName::to_string).collect(),
            indexes: manifest.indexes.iter().map(Wire::to_wire).collect(),
            counters: Some(manifest.counters.to_wire()),
            floors: Some(manifest.floors.to_wire()),
            tags: manifest
                .tags
                .iter()
                .map(|(name, version)| (name.clone(), version.get()))
                .collect(),
            properties: manifest.properties().clone(),
            lineage: manifest.lineage.as_ref().map(Wire::to_wire),
            view_state: manifest.view_state.as_ref().map(Wire::to_wire),
            computed: manifest.computed.iter().map(Wire::to_wire).collect(),
            lost: manifest.lost.iter().cloned().collect(),
            locations: manifest.locations.iter().cloned().collect(),
        }
    }

    fn from_wire(message: RootMessage) -> Result<Self, FormatError> {
        let manifest = Manifest {
            stamp: Stamp::required(message.stamp)?,
            features: Features::required(message.features)?,
            schema: Schema::required(message.schema)?,
            fragments: Fragments::default(),
            indexes: Arc::from_each(message.indexes)?,
            counters: Counters::required(message.counters)?,
            floors: Floors::required(message.floors)?,
            tags: Arc::new(
                message
                    .tags
                    .into_iter()
                    .map(|(name, version)| (name, Version::new(version)))
                    .collect(),
            ),
            properties: Arc::new(message.properties),
            lineage: message.lineage.map(Arc::from_wire).transpose()?,
            view_state: message.view_state.map(Arc::from_wire).transpose()?,
            computed: Arc::from_each(message.computed)?,
            lost: Arc::new(message.lost.into_iter().collect()),
            locations: Arc::new(message.locations.into_iter().collect()),
        };
        let chunks: Option<Vec<ChunkName>> =
            message.chunks.iter().map(|name| ChunkName::parse(name)).collect();
        Ok(Self {
            manifest,
            chunks: chunks
                .ok_or_else(|| FormatError::malformed("a chunk's name cannot be read"))?,
        })
    }
}
