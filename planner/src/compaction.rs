//! Plans compactions, which rewrite runs of adjacent fragments that are small or have many changes.

use std::sync::Arc;

use fragmenta_coverage::FragmentId;
use fragmenta_format::{DataFile, Error, FormatError, Fragment, Manifest, Record, Result};
use prost::Message;

use crate::Origin;
use crate::tiers::tiers;
use crate::wire::{OriginMessage, Wire, decode_all, portable};

/// A task stops taking sources once it has the rows of this many full fragments, which keeps tasks
/// small enough to distribute.
const TASK_FRAGMENTS: u64 = 4;

/// The minimum number of adjacent small fragments that a size-tiered compaction merges.
const TIER_FRAGMENTS: usize = 4;

/// Options that decide which fragments a compaction rewrites.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CompactionOptions {
    /// Adjacent smaller fragments are merged into fragments of this many rows. The default is
    /// 1,048,576.
    pub target_rows_per_fragment: u32,
    /// Lowers the target so that a new file has about this many bytes at most, estimated from the
    /// current files.
    pub max_bytes_per_file: Option<u64>,
    /// Whether deleted rows alone are a reason to rewrite a fragment. The default is true.
    pub materialize_deletions: bool,
    /// A fragment is rewritten if more than this fraction of its rows is deleted, or is updated.
    /// The default is 0.1.
    pub materialize_deletions_threshold: f64,
    /// The maximum number of fragments to rewrite.
    pub max_source_fragments: Option<usize>,
    /// Whether small fragments are merged only if the result is at least twice the size of the
    /// largest. Compaction can then run after every write, and still rewrites each row only a few
    /// times. The default is false.
    pub is_size_tiered: bool,
}

impl Default for CompactionOptions {
    fn default() -> Self {
        Self {
            target_rows_per_fragment: 1 << 20,
            max_bytes_per_file: None,
            materialize_deletions: true,
            materialize_deletions_threshold: 0.1,
            max_source_fragments: None,
            is_size_tiered: false,
        }
    }
}

/// Adjacent fragments to rewrite together, and the maximum number of rows in a new fragment.
type Group<'a> = (Vec<&'a Arc<Fragment>>, u64);

impl CompactionOptions {
    /// Returns the default options with size tiers, which maintenance uses.
    pub fn size_tiered() -> Self {
        Self { is_size_tiered: true, ..Self::default() }
    }

    /// Groups adjacent fragments of one partition. A group is kept if rewriting it yields fewer
    /// fragments, or if one of them needs a rewrite anyway.
    pub(crate) fn groups<'a>(&self, manifest: &'a Manifest) -> Vec<Group<'a>> {
        let mut groups = Vec::new();
        let mut allowance = self.max_source_fragments.unwrap_or(usize::MAX);
        let needs_rewrite = |fragment: &&Arc<Fragment>| self.needs_rewrite(fragment, manifest);
        let is_candidate = |fragment: &&Arc<Fragment>| {
            fragment.live_count() << u8::from(self.is_size_tiered) < self.target(fragment)
                || needs_rewrite(fragment)
        };
        let mut fragments = manifest.fragments().iter().peekable();
        while let Some(first) = fragments.find(is_candidate).filter(|_| allowance > 0) {
            let mut run = vec![first];
            let mut rows = first.live_count();
            let mut target = self.target(first);
            while run.len() < allowance
                && !rows.is_multiple_of(target)
                && rows < TASK_FRAGMENTS * target
                && let Some(next) = fragments
                    .next_if(|next| next.partition == first.partition && is_candidate(next))
            {
                (rows, target) = (rows + next.live_count(), target.min(self.target(next)));
                run.push(next);
            }
            for group in if self.is_size_tiered { in_tiers(&run) } else { vec![&run[..]] } {
                let rows: u64 = group.iter().map(|fragment| fragment.live_count()).sum();
                if rows.div_ceil(target) < group.len() as u64 || group.iter().any(needs_rewrite) {
                    allowance -= group.len();
                    groups.push((group.to_vec(), target));
                }
            }
        }
        groups
    }

    /// Returns the number of rows in a full fragment whose rows are as wide as those of `fragment`.
    fn target(&self, fragment: &Fragment) -> u64 {
        let row_bytes: f64 = fragment
            .layers
            .first()
            .map_or(0.0, |layer| layer.data.file.size as f64 / f64::from(layer.data.rows));
        let fitting =
            self.max_bytes_per_file.map_or(u64::MAX, |bytes| (bytes as f64 / row_bytes) as u64);
        fitting.clamp(1, self.target_rows_per_fragment.into())
    }

    /// Returns whether `fragment` has enough deleted rows, updates or dropped columns to be
    /// rewritten even alone.
    fn needs_rewrite(&self, fragment: &Fragment, manifest: &Manifest) -> bool {
        let exceeds_threshold = |rows: u64| {
            rows as f64 > self.materialize_deletions_threshold * f64::from(fragment.rows.count())
        };
        // Size-tiered compaction ignores the layers of computed columns. Otherwise maintenance
        // would rewrite the whole table each time a column is filled.
        let is_computed = |id| self.is_size_tiered && manifest.computed_by_id(id).is_some();
        let updated = fragment
            .layers
            .iter()
            .skip(1)
            .filter(|layer| !layer.data.fields.iter().copied().all(is_computed))
            .map(|layer| (layer.rows.set() & fragment.rows.set()).len())
            .sum();
        let has_dropped = fragment
            .layers
            .iter()
            .flat_map(|layer| &layer.data.fields)
            .any(|field| manifest.schema().by_id(*field).is_none());
        (self.materialize_deletions && exceeds_threshold(fragment.deleted.len()))
            || exceeds_threshold(updated)
            || has_dropped
    }
}

/// Splits `run` into its tiers and the single fragments between them.
fn in_tiers<'r, 'a>(run: &'r [&'a Arc<Fragment>]) -> Vec<&'r [&'a Arc<Fragment>]> {
    let weights: Vec<u64> = run.iter().map(|fragment| fragment.live_count()).collect();
    let mut groups = Vec::new();
    let mut done = 0;
    for tier in tiers(&weights, TIER_FRAGMENTS) {
        groups.extend(run[done..tier.start].chunks(1));
        done = tier.end;
        groups.push(&run[tier]);
    }
    groups.extend(run[done..].chunks(1));
    groups
}

/// A compaction of one table version. Indexes do not affect which fragments it rewrites.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CompactionPlan {
    /// The plan's identity.
    pub origin: Origin,
    /// The tasks, which can run in any order, in any process, and more than once.
    pub tasks: Vec<CompactionTask>,
}

/// A task that rewrites some adjacent fragments.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CompactionTask {
    /// The plan that the task belongs to.
    pub origin: Origin,
    /// The fragments, in order.
    pub sources: Vec<FragmentId>,
    /// The maximum number of rows in a new fragment.
    pub rows_per_fragment: u32,
}

/// The files that a task has written. No reader sees them until they are committed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CompactionResult {
    /// The task.
    pub task: CompactionTask,
    /// One file for each new fragment.
    pub files: Vec<DataFile>,
}

impl CompactionTask {
    /// Returns the task's result, given the files that it wrote.
    pub fn result(&self, files: Vec<DataFile>) -> CompactionResult {
        CompactionResult { task: self.clone(), files }
    }
}

impl CompactionPlan {
    /// Plans to rewrite each of `fragments` separately, whether or not it needs a rewrite.
    pub fn per_fragment<'a>(
        origin: Origin,
        fragments: impl Iterator<Item = &'a Arc<Fragment>>,
    ) -> Self {
        let task = |fragment: &Arc<Fragment>| CompactionTask {
            origin,
            sources: vec![fragment.id],
            rows_per_fragment: fragment.rows.count(),
        };
        Self { origin, tasks: fragments.map(task).collect() }
    }

    /// Plans a task for each group of adjacent fragments that is worth rewriting.
    pub fn new(origin: Origin, manifest: &Manifest, options: &CompactionOptions) -> Result<Self> {
        if options.target_rows_per_fragment == 0
            || !(0.0..=1.0).contains(&options.materialize_deletions_threshold)
        {
            return Err(Error::invalid(
                "target_rows_per_fragment must be at least 1, and materialize_deletions_threshold from 0 to 1",
            ));
        }
        let task = |(group, target): Group<'_>| CompactionTask {
            origin,
            sources: group.iter().map(|fragment| fragment.id).collect(),
            rows_per_fragment: target as u32,
        };
        Ok(Self { origin, tasks: options.groups(manifest).into_iter().map(task).collect() })
    }
}

portable! {
    CompactionPlan => b"FRCP", "the compaction plan";
    CompactionTask => b"FRCT", "the compaction task";
    CompactionResult => b"FRCR", "the compaction task's result";
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct WorkMessage {
    #[prost(message, required, tag = 1)]
    origin: OriginMessage,
    #[prost(uint32, repeated, tag = 2)]
    sources: Vec<u32>,
    #[prost(uint32, tag = 3)]
    rows_per_fragment: u32,
    /// Set only in a result.
    #[prost(bytes, repeated, tag = 4)]
    files: Vec<Vec<u8>>,
    /// Set only in a plan.
    #[prost(message, repeated, tag = 5)]
    tasks: Vec<WorkMessage>,
}

impl Wire for CompactionTask {
    type Message = WorkMessage;

    fn to_wire(&self) -> WorkMessage {
        let sources = self.sources.iter().map(|id| id.get()).collect();
        WorkMessage {
            origin: self.origin.to_wire(),
            sources,
            rows_per_fragment: self.rows_per_fragment,
            ..WorkMessage::default()
        }
    }

    fn from_wire(message: WorkMessage) -> Result<Self, FormatError> {
        let sources = message.sources.into_iter().map(FragmentId::new).collect();
        Ok(Self {
            origin: Origin::from_wire(message.origin)?,
            sources,
            rows_per_fragment: message.rows_per_fragment,
        })
    }
}

impl Wire for CompactionResult {
    type Message = WorkMessage;

    fn to_wire(&self) -> WorkMessage {
        WorkMessage {
            files: self.files.iter().map(Record::encode).collect(),
            ..self.task.to_wire()
        }
    }

    fn from_wire(message: WorkMessage) -> Result<Self, FormatError> {
        let files = decode_all(&message.files)?;
        Ok(Self { task: CompactionTask::from_wire(message)?, files })
    }
}

impl Wire for CompactionPlan {
    type Message = WorkMessage;

    fn to_wire(&self) -> WorkMessage {
        WorkMessage {
            origin: self.origin.to_wire(),
            tasks: self.tasks.iter().map(Wire::to_wire).collect(),
            ..WorkMessage::default()
        }
    }

    fn from_wire(message: WorkMessage) -> Result<Self, FormatError> {
        let tasks =
            message.tasks.into_iter().map(CompactionTask::from_wire).collect::<Result<_, _>>()?;
        Ok(Self { origin: Origin::from_wire(message.origin)?, tasks })
    }
}
