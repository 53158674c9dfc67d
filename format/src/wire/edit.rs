//! The messages for a table's edits.

use std::sync::Arc;

use fragmenta_coverage::{FragmentId, FragmentSet, RowSet};
use prost::{Message, Oneof};

use super::computed::ComputedMessage;
use super::definition::LineageMessage;
use super::header::{CountersMessage, FeaturesMessage, FloorsMessage, StampMessage};
use super::index::{IndexMessage, ScopeMessage, SegmentMessage};
use super::table::{FragmentMessage, LayerMessage, SchemaMessage};
use super::view_state::ViewStateMessage;
use super::{Record, Wire, unknown};
use crate::{
    Change, Counters, Edit, Features, FieldId, Floors, FormatError, IndexId, Schema, Scope, Stamp,
    Version,
};

#[derive(Clone, PartialEq, Message)]
pub(super) struct EditMessage {
    #[prost(message, optional, tag = 1)]
    stamp: Option<StampMessage>,
    #[prost(string, tag = 2)]
    operation: String,
    #[prost(string, tag = 3)]
    summary: String,
    #[prost(bool, tag = 4)]
    resets: bool,
    #[prost(message, optional, tag = 5)]
    counters: Option<CountersMessage>,
    #[prost(message, repeated, tag = 6)]
    changes: Vec<ChangeMessage>,
}

impl Wire for Edit {
    type Message = EditMessage;

    fn to_wire(&self) -> EditMessage {
        EditMessage {
            stamp: Some(self.stamp.to_wire()),
            operation: self.operation.clone(),
            summary: self.summary.clone(),
            resets: self.resets,
            counters: Some(self.counters.to_wire()),
            changes: self.changes.iter().map(Wire::to_wire).collect(),
        }
    }

    fn from_wire(message: EditMessage) -> Result<Self, FormatError> {
        Ok(Self {
            stamp: Stamp::required(message.stamp)?,
            operation: message.operation,
            summary: message.summary,
            resets: message.resets,
            counters: Counters::required(message.counters)?,
            changes: Change::from_each(message.changes)?,
        })
    }
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct ChangeMessage {
    #[prost(
        oneof = "Step",
        tags = "1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23"
    )]
    step: Option<Step>,
}

#[derive(Clone, PartialEq, Oneof)]
enum Step {
    #[prost(message, tag = 1)]
    RequireFeatures(FeaturesMessage),
    #[prost(message, tag = 2)]
    SetSchema(SchemaMessage),
    #[prost(message, tag = 3)]
    AddFragment(FragmentMessage),
    #[prost(message, tag = 4)]
    RemoveFragments(LayersStep),
    #[prost(bytes, tag = 5)]
    DeleteRows(Vec<u8>),
    #[prost(message, tag = 6)]
    AddLayer(LayersStep),
    #[prost(message, tag = 7)]
    RewriteLayers(LayersStep),
    #[prost(message, tag = 8)]
    DefineIndex(IndexMessage),
    #[prost(uint32, tag = 9)]
    DropIndex(u32),
    #[prost(message, tag = 10)]
    AddSegment(SegmentStep),
    #[prost(message, tag = 11)]
    RemoveSegment(SegmentStep),
    #[prost(message, tag = 12)]
    Uncover(SegmentStep),
    #[prost(message, tag = 13)]
    SetProperty(NameStep),
    #[prost(message, tag = 14)]
    SetTag(NameStep),
    #[prost(message, tag = 15)]
    SetFloors(FloorsMessage),
    #[prost(message, tag = 16)]
    SetScope(ScopeStep),
    #[prost(string, tag = 17)]
    AddLocation(String),
    #[prost(message, tag = 18)]
    SetGenerator(ComputedMessage),
    #[prost(message, tag = 19)]
    CoverColumn(ComputedMessage),
    #[prost(message, tag = 20)]
    UncoverColumn(ComputedMessage),
    #[prost(message, tag = 21)]
    SetLineage(LineageMessage),
    #[prost(string, tag = 22)]
    MarkLost(String),
    #[prost(message, tag = 23)]
    SetViewState(ViewStateMessage),
}

#[derive(Clone, PartialEq, Message)]
struct ScopeStep {
    #[prost(uint32, tag = 1)]
    index_id: u32,
    #[prost(message, optional, tag = 2)]
    scope: Option<ScopeMessage>,
}

#[derive(Clone, PartialEq, Message)]
struct LayersStep {
    #[prost(uint32, repeated, tag = 1)]
    fragment_ids: Vec<u32>,
    #[prost(message, optional, tag = 2)]
    added: Option<LayerMessage>,
    #[prost(string, repeated, tag = 3)]
    removed: Vec<String>,
}

impl LayersStep {
    fn on(fragments: &FragmentSet) -> Self {
        Self { fragment_ids: fragments.iter().map(FragmentId::get).collect(), ..Self::default() }
    }

    fn fragments(&self) -> FragmentSet {
        self.fragment_ids.iter().copied().map(FragmentId::new).collect()
    }
}

#[derive(Clone, PartialEq, Message)]
struct SegmentStep {
    #[prost(uint32, tag = 1)]
    index_id: u32,
    #[prost(message, optional, tag = 2)]
    added: Option<SegmentMessage>,
    #[prost(string, tag = 3)]
    file_name: String,
    #[prost(bytes, tag = 4)]
    rows: Vec<u8>,
}

impl SegmentStep {
    fn on(index: IndexId, file_name: &str) -> Self {
        Self { index_id: index.get(), file_name: file_name.to_owned(), ..Self::default() }
    }
}

#[derive(Clone, PartialEq, Message)]
struct NameStep {
    #[prost(string, tag = 1)]
    name: String,
    #[prost(string, optional, tag = 2)]
    value: Option<String>,
    #[prost(uint64, optional, tag = 3)]
    version: Option<u64>,
}

impl Wire for Change {
    type Message = ChangeMessage;

    fn to_wire(&self) -> ChangeMessage {
        let step = match self {
            Self::RequireFeatures(features) => Step::RequireFeatures(features.to_wire()),
            Self::SetSchema(schema) => Step::SetSchema(schema.to_wire()),
            Self::AddFragment(fragment) => Step::AddFragment(fragment.to_wire()),
            Self::RemoveFragments(fragments) => Step::RemoveFragments(LayersStep::on(fragments)),
            Self::DeleteRows(rows) => Step::DeleteRows(rows.encode()),
            Self::AddLayer { fragments, layer } => Step::AddLayer(LayersStep {
                added: Some(layer.to_wire()),
                ..LayersStep::on(fragments)
            }),
            Self::RewriteLayers { fragment, removed, added } => Step::RewriteLayers(LayersStep {
                fragment_ids: vec![fragment.get()],
                added: added.as_ref().map(Wire::to_wire),
                removed: removed.clone(),
            }),
            Self::DefineIndex { index, definition } => Step::DefineIndex(IndexMessage {
                id: index.get(),
                definition: Some(definition.to_wire()),
                segments: Vec::new(),
            }),
            Self::DropIndex(index) => Step::DropIndex(index.get()),
            Self::AddSegment { index, segment } => Step::AddSegment(SegmentStep {
                added: Some(segment.to_wire()),
                ..SegmentStep::on(*index, "")
            }),
            Self::RemoveSegment { index, segment } => {
                Step::RemoveSegment(SegmentStep::on(*index, segment))
            }
            Self::Uncover { index, segment, rows } => Step::Uncover(SegmentStep {
                rows: rows.encode(),
                ..SegmentStep::on(*index, segment)
            }),
            Self::SetProperty { name, value } => Step::SetProperty(NameStep {
                name: name.clone(),
                value: value.clone(),
                version: None,
            }),
            Self::SetTag { name, version } => Step::SetTag(NameStep {
                name: name.clone(),
                value: None,
                version: version.map(Version::get),
            }),
            Self::SetFloors(floors) => Step::SetFloors(floors.to_wire()),
            Self::SetScope { index, scope } => {
                Step::SetScope(ScopeStep { index_id: index.get(), scope: Some(scope.to_wire()) })
            }
            Self::MarkLost(name) => Step::MarkLost(name.clone()),
            Self::AddLocation(location) => Step::AddLocation(location.clone()),
            Self::SetLineage(lineage) => Step::SetLineage(lineage.to_wire()),
            Self::SetViewState(state) => Step::SetViewState(state.to_wire()),
            Self::SetGenerator { field, generator } => Step::SetGenerator(ComputedMessage::new(
                *field,
                generator.as_deref(),
                &RowSet::new(),
            )),
            Self::CoverColumn { field, rows } => {
                Step::CoverColumn(ComputedMessage::new(*field, None, rows))
            }
            Self::UncoverColumn { field, rows } => {
                Step::UncoverColumn(ComputedMessage::new(*field, None, rows))
            }
        };
        ChangeMessage { step: Some(step) }
    }

    fn from_wire(message: ChangeMessage) -> Result<Self, FormatError> {
        Ok(match message.step.ok_or_else(|| unknown("change"))? {
            Step::RequireFeatures(features) => {
                Self::RequireFeatures(Features::from_wire(features)?)
            }
            Step::SetSchema(schema) => Self::SetSchema(Schema::from_wire(schema)?),
            Step::AddFragment(fragment) => Self::AddFragment(Arc::from_wire(fragment)?),
            Step::RemoveFragments(step) => Self::RemoveFragments(step.fragments()),
            Step::DeleteRows(rows) => Self::DeleteRows(RowSet::decode(&rows)?),
            Step::AddLayer(step) => {
                Self::AddLayer { fragments: step.fragments(), layer: Arc::required(step.added)? }
            }
            Step::RewriteLayers(step) => {
                let [id] = step.fragment_ids[..] else {
                    return Err(FormatError::malformed(
                        "a layer rewrite must name exactly one fragment",
                    ));
                };
                Self::RewriteLayers {
                    fragment: FragmentId::new(id),
                    removed: step.removed,
                    added: step.added.map(Arc::from_wire).transpose()?,
                }
            }
            Step::DefineIndex(index) => Self::DefineIndex {
                index: IndexId::new(index.id),
                definition: Arc::required(index.definition)?,
            },
            Step::DropIndex(id) => Self::DropIndex(IndexId::new(id)),
            Step::AddSegment(step) => Self::AddSegment {
                index: IndexId::new(step.index_id),
                segment: Arc::required(step.added)?,
            },
            Step::RemoveSegment(step) => {
                Self::RemoveSegment { index: IndexId::new(step.index_id), segment: step.file_name }
            }
            Step::Uncover(step) => Self::Uncover {
                index: IndexId::new(step.index_id),
                segment: step.file_name,
                rows: RowSet::decode(&step.rows)?,
            },
            Step::SetProperty(step) => Self::SetProperty { name: step.name, value: step.value },
            Step::SetTag(step) => {
                Self::SetTag { name: step.name, version: step.version.map(Version::new) }
            }
            Step::SetFloors(floors) => Self::SetFloors(Floors::from_wire(floors)?),
            Step::SetScope(step) => Self::SetScope {
                index: IndexId::new(step.index_id),
                scope: Scope::required(step.scope)?,
            },
            Step::MarkLost(name) => Self::MarkLost(name),
            Step::AddLocation(location) => Self::AddLocation(location),
            Step::SetLineage(lineage) => Self::SetLineage(Arc::from_wire(lineage)?),
            Step::SetViewState(state) => Self::SetViewState(Arc::from_wire(state)?),
            Step::SetGenerator(step) => Self::SetGenerator {
                field: FieldId::new(step.field_id),
                generator: step.generator.map(Arc::from_wire).transpose()?,
            },
            Step::CoverColumn(step) => Self::CoverColumn {
                field: FieldId::new(step.field_id),
                rows: RowSet::decode(&step.rows)?,
            },
            Step::UncoverColumn(step) => Self::UncoverColumn {
                field: FieldId::new(step.field_id),
                rows: RowSet::decode(&step.rows)?,
            },
        })
    }
}
