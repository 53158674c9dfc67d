//! Plans for merging an index's segments.

use std::sync::Arc;

use fragmenta_format::{Flaw, IndexId, Manifest, Record, Result, Segment};
use fragmenta_indexes::rows_per_range;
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

/// What a merge has written. No reader sees it until it is committed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MergeResult {
    /// The task.
    pub task: MergeTask,
    /// One segment, or one for each range of keys, or none if the inputs had no live row.
    pub merged: Vec<Segment>,
}

impl MergeTask {
    /// Plans to merge the `newest` segments of an index, or all. `None` if that would gain nothing:
    /// one segment alone, or the ranges of one order, are rewritten only to drop their dead entries.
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
        let is_one = inputs.len() < 2
            || rows_per_range(&index.definition.options)
                .is_some_and(|rows| are_ranges(inputs, rows));
        Ok((!is_one || inputs.iter().any(|segment| has_dead(segment))).then(|| Self {
            origin,
            index: index.id,
            name: index.definition.name.clone(),
            inputs: inputs.iter().map(|segment| segment.file.name.clone()).collect(),
        }))
    }

    /// What running it gave.
    pub fn result(&self, merged: Vec<Segment>) -> MergeResult {
        MergeResult { task: self.clone(), merged }
    }
}

/// Whether `segments` are as a build in ranges of so many rows leaves them.
fn are_ranges(segments: &[Arc<Segment>], rows: u32) -> bool {
    segments.windows(2).all(|pair| match (&pair[0].bounds, &pair[1].bounds) {
        (Some(before), Some(after)) => {
            let follows = |(low, _): &(Vec<u8>, Vec<u8>)| {
                !before.has_null && before.range.as_ref().is_some_and(|(_, high)| high <= low)
            };
            pair[0].built.count() == rows && after.range.as_ref().is_none_or(follows)
        }
        _ => false,
    })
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
    #[prost(bytes, repeated, tag = 5)]
    merged: Vec<Vec<u8>>,
}

impl Wire for MergeTask {
    type Message = MergeMessage;

    fn to_wire(&self) -> MergeMessage {
        MergeMessage {
            origin: self.origin.to_wire(),
            index: self.index.get(),
            name: self.name.clone(),
            inputs: self.inputs.clone(),
            merged: Vec::new(),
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
        MergeMessage {
            merged: self.merged.iter().map(Record::encode).collect(),
            ..self.task.to_wire()
        }
    }

    fn from_wire(message: MergeMessage) -> Result<Self, Flaw> {
        Ok(Self {
            merged: message
                .merged
                .iter()
                .map(|bytes| Segment::decode(bytes))
                .collect::<Result<_, _>>()?,
            task: MergeTask::from_wire(message)?,
        })
    }
}
