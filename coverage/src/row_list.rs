//! Maps between row ids and their positions in a sorted list.

use std::fmt;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use crate::{RowId, RowSet};

/// A range of positions in a [`RowList`].
pub type Span = Range<u32>;

/// An immutable, non-empty set of rows, numbered 0, 1, 2… in ascending order of id. Clones are
/// cheap.
///
/// Offsets in a fragment, positions in a layer and ordinals in a segment are all positions in such
/// a list. Roaring's `rank` and `select` take linear time, so the list instead records the position
/// at which each run of consecutive ids starts, and finds runs by binary search.
#[derive(Clone)]
pub struct RowList(Arc<Inner>);

struct Inner {
    set: Arc<RowSet>,
    len: u32,
    first: RowId,
    last: RowId,
    runs: OnceLock<Box<[Run]>>,
}

/// A run of `len` consecutive ids that starts with `id`, which is at `position` in the list.
struct Run {
    id: u64,
    position: u32,
    len: u32,
}

impl Run {
    fn end_id(&self) -> u64 {
        self.id + u64::from(self.len)
    }

    fn end_position(&self) -> u32 {
        self.position + self.len
    }
}

impl RowList {
    /// Numbers the rows of `set`. Returns `None` if the set is empty, is too large for 32-bit
    /// positions, or contains the id `u64::MAX`.
    pub fn new(set: RowSet) -> Option<Self> {
        let len = u32::try_from(set.len()).ok()?;
        let first = set.first()?;
        let last = set.last().filter(|last| last.get() < u64::MAX)?;
        Some(Self(Arc::new(Inner { set: Arc::new(set), len, first, last, runs: OnceLock::new() })))
    }

    /// The rows.
    pub fn set(&self) -> &RowSet {
        &self.0.set
    }

    /// The number of rows, which is at least one.
    pub fn count(&self) -> u32 {
        self.0.len
    }

    /// The lowest row.
    pub fn first(&self) -> RowId {
        self.0.first
    }

    /// The highest row.
    pub fn last(&self) -> RowId {
        self.0.last
    }

    /// Returns the positions of `rows` as ascending, non-adjacent spans. Rows that are not in the
    /// list are ignored.
    pub fn positions_of(&self, rows: &RowSet) -> Vec<Span> {
        let mut spans: Vec<Span> = Vec::new();
        let mut runs = self.runs();
        for wanted in rows.runs_within(self.first().get(), self.last().get()) {
            runs = &runs[runs.partition_point(|run| run.end_id() <= wanted.start)..];
            for run in runs.iter().take_while(|run| run.id < wanted.end) {
                let position =
                    |id: u64| run.position + (id.clamp(run.id, run.end_id()) - run.id) as u32;
                let span = position(wanted.start)..position(wanted.end);
                match spans.last_mut() {
                    Some(last) if last.end == span.start => last.end = span.end,
                    _ => spans.push(span),
                }
            }
        }
        spans
    }

    /// Returns the rows at `positions`, ignoring positions past the end. Ascending positions are
    /// fastest.
    pub fn rows_at(&self, positions: impl IntoIterator<Item = Span>) -> RowSet {
        RowSet::from_runs(self.id_runs(positions))
    }

    /// Like [`rows_at`](Self::rows_at), but iterates over the rows in the order of `positions`.
    pub fn iter_at(
        &self,
        positions: impl IntoIterator<Item = Span>,
    ) -> impl Iterator<Item = RowId> {
        self.id_runs(positions).flatten().map(RowId::new)
    }

    pub(crate) fn shared_set(&self) -> Arc<RowSet> {
        self.0.set.clone()
    }

    fn id_runs(
        &self,
        positions: impl IntoIterator<Item = Span>,
    ) -> impl Iterator<Item = Range<u64>> {
        let runs = self.runs();
        positions.into_iter().flat_map(move |Span { start, end }| {
            let skipped = runs.partition_point(|run| run.end_position() <= start);
            runs[skipped..].iter().take_while(move |run| run.position < end).map(move |run| {
                let id = |position: u32| {
                    run.id
                        + u64::from(position.clamp(run.position, run.end_position()) - run.position)
                };
                id(start)..id(end)
            })
        })
    }

    fn runs(&self) -> &[Run] {
        self.0.runs.get_or_init(|| {
            let mut runs: Vec<Run> = Vec::new();
            for ids in self.set().runs_within(0, u64::MAX) {
                let len = (ids.end - ids.start) as u32;
                match runs.last_mut() {
                    Some(last) if last.end_id() == ids.start => last.len += len,
                    last => {
                        let position = last.map_or(0, |last| last.end_position());
                        runs.push(Run { id: ids.start, position, len });
                    }
                }
            }
            runs.into()
        })
    }
}

impl PartialEq for RowList {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || self.set() == other.set()
    }
}

impl Eq for RowList {}

impl fmt::Debug for RowList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.set().fmt(f)
    }
}
