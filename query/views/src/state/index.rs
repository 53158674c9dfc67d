//! An index as a list of runs, before and after a refresh.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use fragmenta::{Database, Result};

use super::codec::Codec;
use super::entries::{PREFIX_END, Ranges, Weighted};
use super::reader::{Reader, Visits};
use super::run::Run;
use crate::delta::{BATCH_ROWS, Sink};

/// The number of ranges whose first pages are read together.
const PREFETCHED_RANGES: usize = 1024;

/// A run is merged with the newer runs once their total size is this many times its own.
const NEWER_PER_RUN: u64 = 3;

/// The oldest run is merged once it is at most this many times the size of the others, which bounds the space that
/// deleted rows take.
const OLDEST_PER_NEWER: u64 = 2;

/// The newest runs are always merged while they are together no larger than this.
const SMALL_BYTES: u64 = 16 << 10;

/// An ordered multiset of entries. The default is empty.
#[derive(Debug, Default)]
pub(crate) struct Index {
    /// Oldest first. The last one may be the current refresh's delta.
    pub(super) runs: Vec<Arc<Run>>,
    has_delta: bool,
    visits: Visits,
}

impl Index {
    /// `skipped_entries` counts the cancelled entries that reads have skipped so far.
    pub(super) fn new(runs: Vec<Arc<Run>>, skipped_entries: u64) -> Self {
        Self {
            runs,
            has_delta: false,
            visits: Visits { skipped: skipped_entries.into(), ..Visits::default() },
        }
    }

    /// Returns this index with `delta` as the change of a new refresh.
    pub(crate) fn with_delta(&self, delta: Option<Arc<Run>>) -> Self {
        Self::new(self.runs.clone(), self.skipped_entries()).then(delta)
    }

    /// Adds the current refresh's `delta` to an index that has none yet.
    pub(crate) fn then(mut self, delta: Option<Arc<Run>>) -> Self {
        self.has_delta = delta.is_some();
        self.runs.extend(delta);
        self
    }

    fn old_runs(&self) -> usize {
        self.runs.len() - usize::from(self.has_delta)
    }

    /// The entries before the current refresh.
    pub(crate) fn before(&self) -> Runs<'_> {
        Runs { runs: &self.runs[..self.old_runs()], visits: Some(&self.visits) }
    }

    /// The entries after the current refresh.
    pub(crate) fn after(&self) -> Runs<'_> {
        Runs { runs: &self.runs, visits: Some(&self.visits) }
    }

    /// The current refresh's change.
    pub(crate) fn delta(&self) -> Runs<'_> {
        Runs { runs: &self.runs[self.old_runs()..], visits: None }
    }

    /// The number of entries that were read from [`before`](Self::before) and [`after`](Self::after).
    pub(crate) fn entries_read(&self) -> u64 {
        self.visits.all.load(Relaxed)
    }

    pub(super) fn skipped_entries(&self) -> u64 {
        self.visits.skipped.load(Relaxed)
    }

    /// Returns the index after the merges that are due.
    pub(crate) fn merged(&self, database: &Database) -> Result<Self> {
        // Reads that skip more cancelled entries than the index holds have cost as much as a merge does.
        if self.skipped_entries() > self.after().entries() {
            return self.compacted(database);
        }
        let (mut first, mut newer) = (self.runs.len().saturating_sub(1), 0);
        for (position, run) in self.runs.iter().enumerate().rev() {
            let bytes = run.totals.bytes;
            let is_due = if position == 0 {
                bytes <= OLDEST_PER_NEWER * newer
            } else {
                NEWER_PER_RUN * bytes <= newer
            };
            if is_due || bytes + newer <= SMALL_BYTES {
                first = position;
            }
            newer += bytes;
        }
        match first + 1 < self.runs.len() {
            true => self.merged_from(first, database),
            false => Ok(Self::new(self.runs.clone(), self.skipped_entries())),
        }
    }

    /// Returns the index as one new run.
    pub(crate) fn compacted(&self, database: &Database) -> Result<Self> {
        self.merged_from(0, database)
    }

    fn merged_from(&self, first: usize, database: &Database) -> Result<Self> {
        let runs = self.runs[..first].iter().cloned().chain(merge(&self.runs[first..], database)?);
        Ok(Self::new(runs.collect(), if first == 0 { 0 } else { self.skipped_entries() }))
    }
}

/// Merges `runs` into one. Returns `None` if all their weights cancel.
pub(super) fn merge(runs: &[Arc<Run>], database: &Database) -> Result<Option<Arc<Run>>> {
    let mut reader = Reader::of_all(runs, None)?;
    Run::write(database, |push| {
        while let Some((entry, weight)) = reader.next()? {
            push(entry, weight)?;
        }
        Ok(())
    })
}

/// Some runs that are read as one.
#[derive(Clone, Copy)]
pub(crate) struct Runs<'a> {
    runs: &'a [Arc<Run>],
    visits: Option<&'a Visits>,
}

impl<'a> Runs<'a> {
    pub(crate) fn of(run: &'a Option<Arc<Run>>) -> Self {
        Self { runs: run.as_slice(), visits: None }
    }

    /// Whether there is no run. Runs whose weights all cancel do not count as empty.
    pub(crate) fn is_empty(self) -> bool {
        self.runs.is_empty()
    }

    /// The number of entries, including those that cancel.
    pub(crate) fn entries(self) -> u64 {
        self.runs.iter().map(|run| run.totals.entries).sum()
    }

    pub(crate) fn bytes(self) -> u64 {
        self.runs.iter().map(|run| run.totals.bytes).sum()
    }

    pub(crate) fn reader(self) -> Result<Reader<'a>> {
        Reader::new(self.runs, self.visits)
    }

    /// Calls `read` with the position of each of `ranges`, and a reader of that range.
    pub(crate) fn visit(
        self,
        ranges: &Ranges,
        mut read: impl FnMut(usize, &mut Reader<'_>) -> Result<()>,
    ) -> Result<()> {
        if self.is_empty() {
            return Ok(());
        }
        let mut reader = self.reader()?;
        for position in 0..ranges.len() {
            if position % PREFETCHED_RANGES == 0 {
                reader
                    .prefetch(ranges, position..ranges.len().min(position + PREFETCHED_RANGES))?;
            }
            let (start, end) = ranges.get(position);
            reader.seek(start, end)?;
            read(position, &mut reader)?;
        }
        Ok(())
    }

    /// Returns all entries in order, in batches of at most `max_rows` entries and about `max_bytes` bytes.
    pub(crate) fn batches(
        self,
        max_rows: usize,
        max_bytes: usize,
    ) -> Result<impl Iterator<Item = Result<Weighted>> + Send + 'a> {
        let mut reader = Reader::of_all(self.runs, self.visits)?;
        let mut next = move || {
            let mut batch = Weighted::default();
            while batch.len() < max_rows
                && batch.bytes() < max_bytes
                && let Some((entry, weight)) = reader.next()?
            {
                batch.push(entry, weight);
            }
            Ok((batch.len() > 0).then_some(batch))
        };
        Ok(std::iter::from_fn(move || next().transpose()))
    }

    /// Like [`batches`](Self::batches), with the usual size.
    pub(crate) fn all(
        self,
        database: &Database,
    ) -> Result<impl Iterator<Item = Result<Weighted>> + Send + use<'a>> {
        self.batches(BATCH_ROWS, database.memory().batch_bytes() / 4)
    }

    /// Decodes all entries, and passes them to `emit`.
    pub(crate) fn emit(self, codec: &Codec, database: &Database, emit: Sink<'_>) -> Result<()> {
        self.all(database)?.try_for_each(|batch| emit(codec.decode_delta(batch?)?))
    }

    /// Passes the range of each distinct key to `visit`, in ascending batches. A key is an entry's first `columns` values.
    pub(crate) fn for_each_key(
        self,
        codec: &Codec,
        columns: usize,
        mut visit: impl FnMut(&Ranges) -> Result<()>,
    ) -> Result<()> {
        let mut reader = Reader::of_all(self.runs, self.visits)?;
        let mut keys = Ranges::default();
        while let Some((entry, _)) = reader.next()? {
            keys.push_key(codec.key(entry, columns)?);
            reader.seek(keys.get(keys.len() - 1).1, &[PREFIX_END])?;
            if keys.len() == PREFETCHED_RANGES {
                visit(&std::mem::take(&mut keys))?;
            }
        }
        visit(&keys)
    }
}
