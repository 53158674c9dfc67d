//! A streaming k-way merge of sorted runs.

use std::cmp::Ordering;
use std::collections::BinaryHeap;

use fragmenta_format::Result;

use super::{Groups, Run};
use crate::Budget;
use crate::key_list::Key;

/// Merges `runs` into one run, in chunks of the size that `budget` allows.
pub(crate) fn merge(runs: Vec<Run<'_>>, budget: Budget) -> Run<'_> {
    let mut merge =
        Merge { unopened: runs, cursors: BinaryHeap::new(), chunk_bytes: budget.chunk_bytes() };
    Box::new(std::iter::from_fn(move || {
        merge.chunk().map(|chunk| (!chunk.rows.is_empty()).then_some(chunk)).transpose()
    }))
}

struct Merge<'a> {
    unopened: Vec<Run<'a>>,
    /// The cursor with the lowest entry is on top.
    cursors: BinaryHeap<Box<Cursor<'a>>>,
    chunk_bytes: usize,
}

impl Merge<'_> {
    fn chunk(&mut self) -> Result<Groups> {
        for run in self.unopened.drain(..) {
            let mut cursor =
                Box::new(Cursor { run, groups: Groups::default(), key: 0, position: 0 });
            self.cursors.extend(cursor.advance(0)?.then_some(cursor));
        }
        let mut chunk = Groups::default();
        while chunk.bytes() <= self.chunk_bytes
            && let Some(mut lowest) = self.cursors.pop()
        {
            // Copy all entries of the lowest run up to the next run's first entry, which avoids a heap operation per
            // entry.
            let limit = self.cursors.peek().map(|next| next.head());
            let mut is_open = true;
            while is_open && let Some(room) = self.chunk_bytes.checked_sub(chunk.bytes()) {
                let key = lowest.head().0;
                let rows = lowest.rows();
                let count = match limit.map(|(other, row)| (key.cmp(&other), row)) {
                    Some((Ordering::Greater, _)) => 0,
                    Some((Ordering::Equal, limit)) if rows[0] > limit => 0,
                    Some((Ordering::Equal, limit)) => {
                        rows.partition_point(|row| *row <= limit).max(1)
                    }
                    _ => rows.len(),
                };
                let count = count.min(room / 4 + 1);
                if count == 0 {
                    break;
                }
                chunk.push(key, &rows[..count]);
                is_open = lowest.advance(count)?;
            }
            self.cursors.extend(is_open.then_some(lowest));
        }
        Ok(chunk)
    }
}

struct Cursor<'a> {
    run: Run<'a>,
    groups: Groups,
    key: usize,
    position: usize,
}

impl Cursor<'_> {
    #[inline]
    fn head(&self) -> (Key<'_>, u32) {
        (self.groups.keys.get(self.key), self.groups.rows[self.position])
    }

    /// Returns the remaining rows of the current key in the current chunk.
    fn rows(&self) -> &[u32] {
        &self.groups.rows[self.position..self.groups.ends[self.key] as usize]
    }

    /// Advances by `rows` rows of the current key. Returns whether the run has more.
    fn advance(&mut self, rows: usize) -> Result<bool> {
        self.position += rows;
        self.key += usize::from(self.groups.ends.get(self.key) == Some(&(self.position as u32)));
        while self.position == self.groups.rows.len() {
            let Some(next) = self.run.next() else { return Ok(false) };
            (self.groups, self.key, self.position) = (next?, 0, 0);
        }
        Ok(true)
    }
}

impl Ord for Cursor<'_> {
    fn cmp(&self, other: &Self) -> Ordering {
        other.head().cmp(&self.head())
    }
}

impl PartialOrd for Cursor<'_> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Cursor<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.head() == other.head()
    }
}

impl Eq for Cursor<'_> {}
