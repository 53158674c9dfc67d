//! Sorts entries into a run, within the memory limit.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use fragmenta::{Database, Result};
use fragmenta_memory::Reservation;
use rayon::slice::ParallelSliceMut;

use super::entries::{Weighted, head};
use super::index::merge;
use super::run::Run;

/// The number of runs of one size that are merged at a time.
const MERGED_RUNS: usize = 16;

/// From this many entries on, a sort is spread over threads.
const PARALLEL_ENTRIES: usize = 1 << 16;

/// An entry in a sort: its head, its batch, and its position in that batch.
type Item = (u64, u32, u32);

/// Collects entries in any order and from any thread. When memory runs short, it sorts them into runs, which spill.
pub(crate) struct Buffer<'a> {
    database: &'a Database,
    contents: Mutex<Contents>,
}

struct Contents {
    unsorted: Vec<Weighted>,
    reservation: Reservation,
    /// The runs so far, by the number of merges that they have been through.
    levels: Vec<Vec<Arc<Run>>>,
}

impl<'a> Buffer<'a> {
    pub(crate) fn new(database: &'a Database) -> Self {
        let reservation = database.memory().reservation();
        Self {
            database,
            contents: Mutex::new(Contents {
                unsorted: Vec::new(),
                reservation,
                levels: Vec::new(),
            }),
        }
    }

    fn contents(&self) -> MutexGuard<'_, Contents> {
        self.contents.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn push(&self, batch: Weighted) -> Result<()> {
        let mut contents = self.contents();
        let has_room =
            contents.reservation.try_grow(batch.bytes() + batch.len() * size_of::<Item>());
        contents.unsorted.push(batch);
        drop(contents);
        if has_room { Ok(()) } else { self.sort_unsorted() }
    }

    /// Adds `entry` to `batch`, and pushes that batch once it is full.
    pub(crate) fn gather(&self, batch: &mut Weighted, entry: &[u8], weight: i64) -> Result<()> {
        batch.push(entry, weight);
        if batch.bytes() >= self.database.memory().batch_bytes() / 4 {
            self.push(std::mem::take(batch))
        } else {
            Ok(())
        }
    }

    /// Returns whether nothing has been pushed.
    pub(crate) fn is_empty(&self) -> bool {
        let contents = self.contents();
        contents.unsorted.is_empty() && contents.levels.is_empty()
    }

    /// Returns the entries so far as one run, in which equal entries are one. Returns `None` if their weights all cancel.
    pub(crate) fn finish(&self) -> Result<Option<Arc<Run>>> {
        self.sort_unsorted()?;
        let mut runs = std::mem::take(&mut self.contents().levels).concat();
        if runs.len() > 1 { merge(&runs, self.database) } else { Ok(runs.pop()) }
    }

    fn sort_unsorted(&self) -> Result<()> {
        // The lock is not held during the sort, because a thread that waits for a parallel sort may run other pushes.
        let mut contents = self.contents();
        let batches = std::mem::take(&mut contents.unsorted);
        let reservation =
            std::mem::replace(&mut contents.reservation, self.database.memory().reservation());
        drop(contents);
        let mut run = self.sort(&batches)?;
        drop((batches, reservation));
        for level in 0.. {
            let Some(new) = run.take() else { break };
            let mut contents = self.contents();
            if contents.levels.len() <= level {
                contents.levels.resize(level + 1, Vec::new());
            }
            contents.levels[level].push(new);
            if contents.levels[level].len() >= MERGED_RUNS {
                let full = std::mem::take(&mut contents.levels[level]);
                drop(contents);
                run = merge(&full, self.database)?;
            }
        }
        Ok(())
    }

    fn sort(&self, batches: &[Weighted]) -> Result<Option<Arc<Run>>> {
        let mut items = Vec::<Item>::with_capacity(batches.iter().map(Weighted::len).sum());
        for (number, batch) in (0..).zip(batches) {
            items.extend(
                batch
                    .entries
                    .iter()
                    .zip(0..)
                    .map(|(entry, position)| (head(entry), number, position)),
            );
        }
        let entry =
            |&(_, batch, position): &Item| batches[batch as usize].entries.get(position as usize);
        let weight =
            |&(_, batch, position): &Item| batches[batch as usize].weights[position as usize];
        let order = |a: &Item, b: &Item| a.0.cmp(&b.0).then_with(|| entry(a).cmp(entry(b)));
        match items.len() >= PARALLEL_ENTRIES {
            true => items.par_sort_unstable_by(order),
            false => items.sort_unstable_by(order),
        }
        Run::write(self.database, |push| {
            for equal in items.chunk_by(|a, b| order(a, b).is_eq()) {
                match equal.iter().map(weight).fold(0, i64::wrapping_add) {
                    0 => {}
                    sum => push(entry(&equal[0]), sum)?,
                }
            }
            Ok(())
        })
    }
}
