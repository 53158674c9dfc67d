//! Sorts byte strings. The first eight bytes after the common prefix are radix sorted as a word, and whole strings
//! are compared only where those tie.
//!
//! In a dictionary-encoded part, each entry is sorted once, however many rows share it.

use arrow::array::{Array, LargeBinaryArray};
use arrow::buffer::NullBuffer;
use fragmenta_filter::word_at_or_after;
use rayon::prelude::*;

use super::words::{self, WordPart};
use super::{SortedRange, for_each_valid, span_ending_at, starts_from_counts};
use crate::key_list::{ByteStrings, common_prefix};

/// The number of strings, or of groups of tied strings, in one parallel task.
const BATCH: usize = 16 << 10;

/// Strings, each with the rows that hold it.
pub(super) struct StringPart {
    strings: LargeBinaryArray,
    /// For each string, the end of its range in `rows`.
    ends: Vec<u32>,
    rows: Vec<u32>,
}

impl StringPart {
    pub(super) fn plain(first: u32, strings: LargeBinaryArray, nulls: Option<&NullBuffer>) -> Self {
        Self::new(first, strings.len(), strings, |row| row, nulls)
    }

    pub(super) fn coded(
        first: u32,
        entries: LargeBinaryArray,
        indices: &[u32],
        nulls: Option<&NullBuffer>,
    ) -> Self {
        Self::new(first, indices.len(), entries, |row| indices[row] as usize, nulls)
    }

    fn new(
        first: u32,
        len: usize,
        strings: LargeBinaryArray,
        string_of: impl Fn(usize) -> usize,
        nulls: Option<&NullBuffer>,
    ) -> Self {
        let mut next = vec![0u32; strings.len()];
        for_each_valid(len, nulls, |row| next[string_of(row)] += 1);
        let mut rows = vec![0; next.iter().sum::<u32>() as usize];
        starts_from_counts(&mut next);
        for_each_valid(len, nulls, |row| {
            let place = &mut next[string_of(row)];
            rows[*place as usize] = first + row as u32;
            *place += 1;
        });
        Self { strings, ends: next, rows }
    }

    /// Returns the peak memory of the sort. A string exists in the input, in its sorted range, and in a vector that
    /// may just have doubled.
    pub(super) fn sort_bytes(&self) -> usize {
        self.strings.values().capacity()
            + self.strings.values().len() * 3
            + self.strings.len() * 128
            + self.rows.len() * 16
    }

    fn entries(&self) -> impl Iterator<Item = Entry<'_>> {
        let entry = |index: usize| Entry {
            key: self.strings.value(index),
            rows: &self.rows[span_ending_at(&self.ends, index)],
        };
        (0..self.strings.len()).map(entry).filter(|entry| !entry.rows.is_empty())
    }
}

#[derive(Clone, Copy)]
struct Entry<'a> {
    key: &'a [u8],
    rows: &'a [u32],
}

pub(super) fn group(parts: &[StringPart]) -> SortedRange<ByteStrings> {
    let entries: Vec<Entry<'_>> = parts.iter().flat_map(StringPart::entries).collect();
    let first = entries.first().map_or(&[][..], |entry| entry.key);
    let shared = entries
        .iter()
        .fold(first.len(), |shared, entry| common_prefix(&first[..shared], entry.key));
    let word = |entry: &Entry<'_>| {
        word_at_or_after(&entry.key[shared..entry.key.len().min(shared + 8)]).unwrap_or(u64::MAX)
    };
    let prefixes = entries.par_chunks(BATCH).enumerate().map(|(batch, entries)| WordPart {
        first: (batch * BATCH) as u32,
        words: entries.iter().map(word).collect(),
        nulls: None,
    });
    let by_prefix = words::group(prefixes.collect());

    let ranges = (0..by_prefix.ends.len()).into_par_iter().step_by(BATCH).map(|start| {
        let mut range = SortedRange::default();
        let mut tied = Vec::new();
        for prefix in start..by_prefix.ends.len().min(start + BATCH) {
            tied.clear();
            tied.extend(
                by_prefix.rows[span_ending_at(&by_prefix.ends, prefix)]
                    .iter()
                    .map(|index| entries[*index as usize]),
            );
            tied.par_sort_by_key(|entry| entry.key);
            tied.chunk_by(|a, b| a.key == b.key).for_each(|equal| push(&mut range, equal));
        }
        range
    });
    SortedRange::join(ranges.collect(), ByteStrings::append)
}

fn push(range: &mut SortedRange<ByteStrings>, equal: &[Entry<'_>]) {
    let start = range.rows.len();
    equal.iter().for_each(|entry| range.rows.extend_from_slice(entry.rows));
    // The rows are already in order, unless a dictionary has the same key twice.
    if !equal.is_sorted_by(|a, b| a.rows.last() < b.rows.first()) {
        range.rows[start..].sort_unstable();
    }
    range.keys.push(equal[0].key);
    range.ends.push(range.rows.len() as u32);
}
