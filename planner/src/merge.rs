//! Plans for merging an index's segments.

use fragmenta_format::{Flaw, IndexId, Manifest, Record, Result, Segment};
use prost::Message;

use crate::wire::{OriginMessage, Wire, portable};
use crate::{IndexCoverage, Origin};

/// The work of merging some segments into one. It is a plan of one task.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MergeTask {
    /// Its identity.
    pub origin: Origin,
    /// The index.
    pub index: IndexId,
    /// Its name.
    pub name: String,
    /// The file names of the segments.
    pub inputs: Vec<String>,
}

/// The segment that a merge has written. No reader sees it until it is committed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MergeResult {
    /// The task.
    pub task: MergeTask,
    /// The segment, unless the inputs had no live row.
    pub merged: Option<Segment>,
}

impl MergeTask {
    /// Plans to merge the `newest` segments of an index, or all. `None` if that would gain nothing:
    /// one segment alone is rewritten only to drop its dead entries.
    pub fn new(
        origin: Origin,
        manifest: &Manifest,
        name: &str,
        newest: Option<usize>,
    ) -> Result<Option<Self>> {
        let IndexCoverage { index, segments, .. } =
            IndexCoverage::of(manifest, manifest.index(name)?);
        let inputs = &segments[segments.len().saturating_sub(newest.unwrap_or(usize::MAX))..];
        let has_dead = |segment: &Segment| {
            segment.coverage.mask(manifest.fragments().live()).len() < segment.built.count().into()
        };
        Ok((inputs.len() > 1 || inputs.iter().any(|segment| has_dead(segment))).then(|| Self {
            origin,
            index: index.id,
            name: index.definition.name.clone(),
            inputs: inputs.iter().map(|segment| segment.file.name.clone()).collect(),
        }))
    }

    /// What running it gave.
    pub fn result(&self, merged: Option<Segment>) -> MergeResult {
        MergeResult { task: self.clone(), merged }
    }
}

portable! {
    MergeTask => b"FRMT", "the merge task";
    MergeResult => b"FRMR", "the merge task's result";
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct MergeMessage {
    #[prost(message, required, tag = 1)]
    origin: OriginMessage,
    #[prost(uint32, tag = 2)]
    index: u32,
    #[prost(string, tag = 3)]
    name: String,
    #[prost(string, repeated, tag = 4)]
    inputs: Vec<String>,
    #[prost(bytes, optional, tag = 5)]
    merged: Option<Vec<u8>>,
}

impl Wire for MergeTask {
    type Message = MergeMessage;

    fn to_wire(&self) -> MergeMessage {
        MergeMessage {
            origin: self.origin.to_wire(),
            index: self.index.get(),
            name: self.name.clone(),
            inputs: self.inputs.clone(),
            merged: None,
        }
    }

    fn from_wire(
        MergeMessage { origin, index, name, inputs, .. }: MergeMessage,
    ) -> Result<Self, Flaw> {
        Ok(Self { origin: Origin::from_wire(origin)?, index: IndexId::new(index), name, inputs })
    }
}

impl Wire for MergeResult {
    type Message = MergeMessage;

    fn to_wire(&self) -> MergeMessage {
        MergeMessage { merged: self.merged.as_ref().map(Record::encode), ..self.task.to_wire() }
    }

    fn from_wire(message: MergeMessage) -> Result<Self, Flaw> {
        Ok(Self {
            merged: message.merged.as_deref().map(Segment::decode).transpose()?,
            task: MergeTask::from_wire(message)?,
        })
    }
}
