//! Rows, grouped by key.

use std::ops::Range;

use crate::Renumbering;
use crate::key_list::{Key, KeyList};

/// Distinct keys in order, each with at least one row.
#[derive(Default)]
pub(crate) struct Groups {
    pub(crate) keys: KeyList,
    /// For each key, the end of its range in `rows`.
    pub(crate) ends: Vec<u32>,
    /// Ordinals, by key, and ascending within each key.
    pub(crate) rows: Vec<u32>,
}

impl Groups {
    /// Returns the range of `rows` that belongs to a range of keys.
    pub(crate) fn span_of(&self, keys: Range<usize>) -> Range<usize> {
        let start = |key: usize| key.checked_sub(1).map_or(0, |before| self.ends[before] as usize);
        start(keys.start)..start(keys.end.max(keys.start))
    }

    pub(crate) fn rows_of(&self, key: usize) -> &[u32] {
        &self.rows[self.span_of(key..key + 1)]
    }

    /// Returns the keys that a non-empty range of `rows` belongs to.
    pub(crate) fn keys_of(&self, span: Range<usize>) -> Range<usize> {
        let key_at = |position: usize| self.ends.partition_point(|end| *end as usize <= position);
        key_at(span.start)..key_at(span.end - 1) + 1
    }

    /// The part of a key's rows that lies in `span`.
    pub(crate) fn rows_within(&self, key: usize, span: &Range<usize>) -> &[u32] {
        let key_span = self.span_of(key..key + 1);
        &self.rows[key_span.start.max(span.start)..key_span.end.min(span.end)]
    }

    /// Appends rows under `key`. They must sort after every existing entry.
    #[inline]
    pub(crate) fn push(&mut self, key: Key<'_>, rows: &[u32]) {
        self.rows.extend_from_slice(rows);
        match (self.keys.len().checked_sub(1), self.rows.len() as u32) {
            (Some(last), end) if self.keys.get(last) == key => self.ends[last] = end,
            (_, end) => {
                self.keys.push(key);
                self.ends.push(end);
            }
        }
    }

    /// Replaces each row with `new(row)`, which must preserve order. Drops duplicates, rows that map to `None`, and
    /// keys that have no row left.
    pub(crate) fn map_rows(mut self, new: impl Fn(u32) -> Option<u32>) -> Self {
        let mut kept = Vec::new();
        let mut ends = Vec::new();
        let mut start = 0;
        let mut len = 0;
        for (key, end) in self.ends.iter().map(|end| *end as usize).enumerate() {
            let first = len;
            let mut last = None;
            for position in std::mem::replace(&mut start, end)..end {
                if let Some(row) = new(self.rows[position]).filter(|row| last != Some(*row)) {
                    (self.rows[len], len, last) = (row, len + 1, Some(row));
                }
            }
            if len > first {
                kept.push(key);
                ends.push(len as u32);
            }
        }
        self.rows.truncate(len);
        let keys = if kept.len() == self.keys.len() {
            self.keys
        } else {
            self.keys.pick(kept.into_iter())
        };
        Self { keys, ends, rows: self.rows }
    }

    pub(crate) fn renumbered(self, ordinals: &Renumbering) -> Self {
        self.map_rows(|old| ordinals.get(old))
    }

    /// The memory in use, in bytes.
    pub(crate) fn bytes(&self) -> usize {
        self.keys.weight() + (self.ends.len() + self.rows.len()) * 4
    }
}
