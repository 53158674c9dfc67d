//! Plans for merging an index's segments.

use std::sync::Arc;

use fragmenta_coverage::RowSet;
use fragmenta_format::{
    FormatError, Index, IndexDefinition, IndexId, Manifest, Record, Result, Segment,
};
use fragmenta_indexes::rows_per_range;
use prost::Message;

use crate::index::SEGMENT_ROWS;
use crate::tiers::tiers;
use crate::wire::{OriginMessage, Wire, portable};
use crate::{IndexCoverage, Origin};

/// Maintenance waits for so many small segments.
const TIER_SEGMENTS: usize = 3;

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
        let has_dead = |segment: &Arc<Segment>| {
            let Weight { live, built } = Weight::of(segment, manifest.fragments().live());
            live < built
        };
        let is_one = inputs.len() < 2
            || rows_per_range(&index.definition.options)
                .is_some_and(|rows| are_ranges(inputs, rows));
        Ok((!is_one || inputs.iter().any(has_dead)).then(|| Self::of(origin, &index, inputs)))
    }

    /// Plans the next merge that size tiers call for, if any.
    pub fn due(origin: Origin, manifest: &Manifest, name: &str) -> Result<Option<Self>> {
        let IndexCoverage { index, segments, .. } =
            IndexCoverage::of(manifest, manifest.index(name)?);
        let weights: Vec<Weight> = segments
            .iter()
            .map(|segment| Weight::of(segment, manifest.fragments().live()))
            .collect();
        let inputs = due_among(&weights, manifest, &index.definition);
        Ok((!inputs.is_empty())
            .then(|| Self::of(origin, &index, inputs.iter().map(|at| &segments[*at]))))
    }

    fn of<'a>(
        origin: Origin,
        index: &Index,
        inputs: impl IntoIterator<Item = &'a Arc<Segment>>,
    ) -> Self {
        Self {
            origin,
            index: index.id,
            name: index.definition.name.clone(),
            inputs: inputs.into_iter().map(|segment| segment.file.name.clone()).collect(),
        }
    }

    /// What running it gave.
    pub fn result(&self, merged: Vec<Segment>) -> MergeResult {
        MergeResult { task: self.clone(), merged }
    }
}

/// The rows that a segment answers for, and those that it has entries for.
#[derive(Clone, Copy)]
pub(crate) struct Weight {
    pub(crate) live: u64,
    pub(crate) built: u64,
}

impl Weight {
    pub(crate) fn of(segment: &Segment, live: &RowSet) -> Self {
        Self { live: segment.coverage.mask(live).len(), built: segment.built.count().into() }
    }
}

/// Which of an index's segments to merge next: a tier of small ones, as far as it fits into a segment
/// of the size that a build makes, or else one that is mostly dead.
pub(crate) fn due_among(
    weights: &[Weight],
    manifest: &Manifest,
    index: &IndexDefinition,
) -> Vec<usize> {
    let asked = || manifest.engine_properties().sizing(&index.method).rows;
    let full = rows_per_range(&index.options).map(u64::from).or_else(asked).unwrap_or(SEGMENT_ROWS);
    let mut small: Vec<usize> =
        (0..weights.len()).filter(|at| 2 * weights[*at].live <= full).collect();
    small.sort_by_key(|at| weights[*at].live);
    let sizes: Vec<u64> = small.iter().map(|at| weights[*at].live).collect();
    let Some(tier) = tiers(&sizes, TIER_SEGMENTS).into_iter().next() else {
        return weights
            .iter()
            .position(|weight| 2 * weight.live < weight.built)
            .into_iter()
            .collect();
    };
    let fitting = small[tier].iter().scan(0, |total, at| {
        *total += weights[*at].live;
        (*total <= full).then_some(*at)
    });
    fitting.collect()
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
    ) -> Result<Self, FormatError> {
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

    fn from_wire(message: MergeMessage) -> Result<Self, FormatError> {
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
