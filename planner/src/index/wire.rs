//! Serializes index plans, tasks and results.

use std::sync::Arc;

use fragmenta_coverage::FragmentId;
use fragmenta_format::{FormatError, IndexDefinition, IndexId, Record, Schema, Scope};
use prost::Message;

use super::{IndexPlan, IndexResult, IndexTarget, IndexTask};
use crate::Origin;
use crate::wire::{OriginMessage, Wire, decode_all, portable};

portable! {
    IndexPlan => b"FRIP", "the index plan";
    IndexTask => b"FRIT", "the index task";
    IndexResult => b"FRIR", "the index task's result";
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct PlanMessage {
    #[prost(message, required, tag = 1)]
    origin: OriginMessage,
    #[prost(bytes, tag = 2)]
    definition: Vec<u8>,
    #[prost(uint32, optional, tag = 3)]
    existing: Option<u32>,
    #[prost(bool, tag = 4)]
    replace: bool,
    #[prost(message, repeated, tag = 5)]
    tasks: Vec<TaskMessage>,
    #[prost(bytes, optional, tag = 6)]
    widening: Option<Vec<u8>>,
}

impl Wire for IndexPlan {
    type Message = PlanMessage;

    fn to_wire(&self) -> PlanMessage {
        let (existing, replace) = match self.target {
            IndexTarget::New { replace } => (None, replace),
            IndexTarget::Existing(id) => (Some(id.get()), false),
            IndexTarget::Redefined(id) => (Some(id.get()), true),
        };
        let tasks = self.tasks.iter().map(Wire::to_wire).collect();
        PlanMessage {
            origin: self.origin.to_wire(),
            definition: self.definition.encode(),
            existing,
            replace,
            tasks,
            widening: self.widening.as_ref().map(Record::encode),
        }
    }

    fn from_wire(message: PlanMessage) -> Result<Self, FormatError> {
        let target = match (message.existing.map(IndexId::new), message.replace) {
            (None, replace) => IndexTarget::New { replace },
            (Some(id), false) => IndexTarget::Existing(id),
            (Some(id), true) => IndexTarget::Redefined(id),
        };
        Ok(Self {
            origin: Origin::from_wire(message.origin)?,
            definition: Arc::new(IndexDefinition::decode(&message.definition)?),
            target,
            widening: message.widening.as_deref().map(Scope::decode).transpose()?,
            tasks: message.tasks.into_iter().map(IndexTask::from_wire).collect::<Result<_, _>>()?,
        })
    }
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct TaskMessage {
    #[prost(message, required, tag = 1)]
    origin: OriginMessage,
    #[prost(bytes, tag = 2)]
    definition: Vec<u8>,
    #[prost(bytes, tag = 3)]
    schema: Vec<u8>,
    #[prost(bytes, repeated, tag = 4)]
    fragments: Vec<Vec<u8>>,
    #[prost(bytes, repeated, tag = 5)]
    rows: Vec<Vec<u8>>,
    #[prost(string, optional, tag = 6)]
    location: Option<String>,
    #[prost(uint64, optional, tag = 7)]
    max_threads: Option<u64>,
}

impl Wire for IndexTask {
    type Message = TaskMessage;

    fn to_wire(&self) -> TaskMessage {
        let (fragments, rows) =
            self.sources.iter().map(|(fragment, rows)| (fragment.encode(), rows.encode())).unzip();
        TaskMessage {
            origin: self.origin.to_wire(),
            definition: self.definition.encode(),
            schema: self.schema.encode(),
            fragments,
            rows,
            location: self.location.clone(),
            max_threads: self.max_threads,
        }
    }

    fn from_wire(message: TaskMessage) -> Result<Self, FormatError> {
        let fragments = decode_all(&message.fragments)?.into_iter().map(Arc::new);
        Ok(Self {
            origin: Origin::from_wire(message.origin)?,
            definition: Arc::new(IndexDefinition::decode(&message.definition)?),
            schema: Schema::decode(&message.schema)?,
            location: message.location,
            max_threads: message.max_threads,
            sources: fragments.zip(decode_all(&message.rows)?).collect(),
        })
    }
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct ResultMessage {
    #[prost(message, required, tag = 1)]
    origin: OriginMessage,
    #[prost(bytes, repeated, tag = 2)]
    segments: Vec<Vec<u8>>,
    #[prost(uint32, repeated, tag = 3)]
    fragment_ids: Vec<u32>,
    #[prost(bytes, repeated, tag = 4)]
    rows: Vec<Vec<u8>>,
}

impl Wire for IndexResult {
    type Message = ResultMessage;

    fn to_wire(&self) -> ResultMessage {
        let (fragment_ids, rows) =
            self.sources.iter().map(|(fragment, rows)| (fragment.get(), rows.encode())).unzip();
        ResultMessage {
            origin: self.origin.to_wire(),
            segments: self.segments.iter().map(Record::encode).collect(),
            fragment_ids,
            rows,
        }
    }

    fn from_wire(message: ResultMessage) -> Result<Self, FormatError> {
        let fragments = message.fragment_ids.into_iter().map(FragmentId::new);
        Ok(Self {
            origin: Origin::from_wire(message.origin)?,
            segments: decode_all(&message.segments)?,
            sources: fragments.zip(decode_all(&message.rows)?).collect(),
        })
    }
}
