//! Plans for compaction.

use std::sync::Arc;

use fragmenta_coverage::FragmentId;
use fragmenta_format::{DataFile, Error, FormatError, Fragment, Manifest, Record, Result};
use prost::Message;

use crate::Origin;
use crate::tiers::tiers;
use crate::wire::{OriginMessage, Wire, portable};

/// A task rewrites at most about this many fragments' worth of rows.
const TASK_FRAGMENTS: u64 = 4;

/// A size-tiered compaction waits for so many small neighbours.
const TIER_FRAGMENTS: usize = 4;

/// What a compaction aims for.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CompactionOptions {
    /// Smaller neighbours are merged into fragments of this many rows. The default is 1,048,576.
    pub target_rows_per_fragment: u32,
    /// Lowers the target to the rows that take this many bytes, going by the size of their files now.
    pub max_bytes_per_file: Option<u64>,
    /// Whether a fragment is rewritten for its deleted rows alone. The default is true.
    pub materialize_deletions: bool,
    /// The share of deleted, or of updated, rows above which it is. The default is 0.1.
    pub materialize_deletions_threshold: f64,
    /// The most fragments to rewrite.
    pub max_source_fragments: Option<usize>,
    /// Whether small neighbours are merged only once that doubles the fragment of each of their rows.
    /// Then it can run after every write, and a row is still rewritten only a few times. The default is false.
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

/// Neighbours to rewrite together, and the most rows in a new fragment.
type Group<'a> = (Vec<&'a Arc<Fragment>>, u64);

impl CompactionOptions {
    /// The defaults, but size-tiered. Maintenance compacts so.
    pub fn size_tiered() -> Self {
        Self { is_size_tiered: true, ..Self::default() }
    }

    /// Groups neighbours that are small or untidy, wherever rewriting them leaves fewer or tidier fragments.
    pub(crate) fn groups<'a>(&self, manifest: &'a Manifest) -> Vec<Group<'a>> {
        let (mut groups, mut allowance) =
            (Vec::new(), self.max_source_fragments.unwrap_or(usize::MAX));
        let is_untidy = |fragment: &&Arc<Fragment>| self.is_untidy(fragment, manifest);
        let is_wanted = |fragment: &&Arc<Fragment>| {
            fragment.live_count() << u8::from(self.is_size_tiered) < self.target(fragment)
                || is_untidy(fragment)
        };
        let mut fragments = manifest.fragments().iter().peekable();
        while let Some(first) = fragments.find(is_wanted).filter(|_| allowance > 0) {
            let (mut run, mut rows, mut target) =
                (vec![first], first.live_count(), self.target(first));
            while run.len() < allowance
                && !rows.is_multiple_of(target)
                && rows < TASK_FRAGMENTS * target
                && let Some(next) =
                    fragments.next_if(|next| next.partition == first.partition && is_wanted(next))
            {
                (rows, target) = (rows + next.live_count(), target.min(self.target(next)));
                run.push(next);
            }
            for group in if self.is_size_tiered { in_tiers(&run) } else { vec![&run[..]] } {
                let rows: u64 = group.iter().map(|fragment| fragment.live_count()).sum();
                if rows.div_ceil(target) < group.len() as u64 || group.iter().any(is_untidy) {
                    allowance -= group.len();
                    groups.push((group.to_vec(), target));
                }
            }
        }
        groups
    }

    fn target(&self, fragment: &Fragment) -> u64 {
        let row_bytes: f64 = fragment
            .layers
            .first()
            .map_or(0.0, |layer| layer.data.file.size as f64 / f64::from(layer.data.rows));
        let fitting =
            self.max_bytes_per_file.map_or(u64::MAX, |bytes| (bytes as f64 / row_bytes) as u64);
        fitting.clamp(1, self.target_rows_per_fragment.into())
    }

    /// Whether `fragment` is worth rewriting even alone.
    fn is_untidy(&self, fragment: &Fragment, manifest: &Manifest) -> bool {
        let is_much = |rows: u64| {
            rows as f64 > self.materialize_deletions_threshold * f64::from(fragment.rows.count())
        };
        // Or maintenance would rewrite a whole table for each column that is filled.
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
        (self.materialize_deletions && is_much(fragment.deleted.len()))
            || is_much(updated)
            || has_dropped
    }
}

/// `run`, cut into its tiers and the single fragments between them.
fn in_tiers<'r, 'a>(run: &'r [&'a Arc<Fragment>]) -> Vec<&'r [&'a Arc<Fragment>]> {
    let weights: Vec<u64> = run.iter().map(|fragment| fragment.live_count()).collect();
    let (mut groups, mut done) = (Vec::new(), 0);
    for tier in tiers(&weights, TIER_FRAGMENTS) {
        groups.extend(run[done..tier.start].chunks(1));
        done = tier.end;
        groups.push(&run[tier]);
    }
    groups.extend(run[done..].chunks(1));
    groups
}

/// The work of a compaction, pinned to one version. Indexes have no say in it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CompactionPlan {
    /// Its identity.
    pub origin: Origin,
    /// They can run in any order and any process, and more than once.
    pub tasks: Vec<CompactionTask>,
}

/// The work of rewriting some neighbouring fragments.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CompactionTask {
    /// The plan that it belongs to.
    pub origin: Origin,
    /// The fragments, in order.
    pub sources: Vec<FragmentId>,
    /// The most rows in a new fragment.
    pub rows_per_fragment: u32,
}

/// The files that a task has written. No reader sees them until they are committed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CompactionResult {
    /// The task.
    pub task: CompactionTask,
    /// One for each new fragment.
    pub files: Vec<DataFile>,
}

impl CompactionTask {
    /// What running it gave.
    pub fn result(&self, files: Vec<DataFile>) -> CompactionResult {
        CompactionResult { task: self.clone(), files }
    }
}

impl CompactionPlan {
    /// Rewrites each of `fragments` by itself, whether or not that is due.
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

    /// Plans a task for each group of neighbours that is worth rewriting.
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
    /// In a result.
    #[prost(bytes, repeated, tag = 4)]
    files: Vec<Vec<u8>>,
    /// In a plan.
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
        let files =
            message.files.iter().map(|file| DataFile::decode(file)).collect::<Result<_, _>>()?;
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
