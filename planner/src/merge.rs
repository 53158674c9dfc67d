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
use crate::wire::{OriginMessage, Wire, decode_all, portable};
use crate::{IndexCoverage, Origin};

/// The minimum number of small segments that maintenance merges.
const TIER_SEGMENTS: usize = 3;

/// A task that merges segments of an index. A merge is always planned as a single task.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MergeTask {
    /// The plan's identity.
    pub origin: Origin,
    /// The index.
    pub index: IndexId,
    /// The index's name.
    pub name: String,
    /// The file names of the segments.
    pub inputs: Vec<String>,
}

/// The segments that a merge has written. No reader sees them until they are committed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MergeResult {
    /// The task.
    pub task: MergeTask,
    /// One segment, or one for each range of keys, or none if the inputs had no live row.
    pub merged: Vec<Segment>,
}

impl MergeTask {
    /// Plans to merge the `newest` segments of an index, or all of them.
    ///
    /// Returns `None` if that would gain nothing. A single segment, or segments that already form
    /// sorted ranges, are rewritten only if they have dead entries.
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
            .then(|| Self::of(origin, &index, inputs.iter().map(|position| &segments[*position]))))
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

    /// Returns the task's result, given the segments that it wrote.
    pub fn result(&self, merged: Vec<Segment>) -> MergeResult {
        MergeResult { task: self.clone(), merged }
    }
}

/// The size of a segment: the live rows that it covers, and the rows that it has entries for.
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

/// Returns the positions of the segments to merge next. That is a tier of small segments, cut to
/// fit into one full segment. Without a tier, it is a single segment whose entries are mostly dead.
pub(crate) fn due_among(
    weights: &[Weight],
    manifest: &Manifest,
    index: &IndexDefinition,
) -> Vec<usize> {
    let asked = || manifest.engine_properties().sizing(&index.method).rows;
    let full = rows_per_range(&index.options).map(u64::from).or_else(asked).unwrap_or(SEGMENT_ROWS);
    let mut small: Vec<usize> =
        (0..weights.len()).filter(|position| 2 * weights[*position].live <= full).collect();
    small.sort_by_key(|position| weights[*position].live);
    let sizes: Vec<u64> = small.iter().map(|position| weights[*position].live).collect();
    let Some(tier) = tiers(&sizes, TIER_SEGMENTS).into_iter().next() else {
        return weights
            .iter()
            .position(|weight| 2 * weight.live < weight.built)
            .into_iter()
            .collect();
    };
    let fitting = small[tier].iter().scan(0, |total, position| {
        *total += weights[*position].live;
        (*total <= full).then_some(*position)
    });
    fitting.collect()
}

/// Returns whether `segments` are consecutive key ranges of `rows` rows each, as a range build
/// leaves them.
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
        Ok(Self { merged: decode_all(&message.merged)?, task: MergeTask::from_wire(message)? })
    }
}
