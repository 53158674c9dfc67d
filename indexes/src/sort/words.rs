//! A parallel radix sort of fixed-width keys.
//!
//! Each part scatters its rows into buckets by the high bits of their keys. Each bucket then fits the CPU cache, and
//! is sorted on its own. Every step is stable, so the rows of a key stay in order without being compared.

use arrow::buffer::NullBuffer;
use rayon::prelude::*;

use super::{SortedRange, for_each_valid, span_ending_at, starts_from_counts};

const BUCKET_ROWS: usize = 8192;
const MAX_BUCKETS: usize = 2048;
const SAMPLES: usize = 2048;

/// A bucket is dense if its range of words is less than this many times its number of rows.
const DENSE_WIDTH: u64 = 4;

pub(super) struct WordPart {
    pub(super) first: u32,
    pub(super) words: Vec<u64>,
    pub(super) nulls: Option<NullBuffer>,
}

#[derive(Clone, Copy, Default)]
#[repr(C, packed(4))]
struct Entry {
    word: u64,
    row: u32,
}

/// Maps words to buckets, in order.
struct Buckets {
    low: u64,
    shift: u32,
    count: usize,
}

impl Buckets {
    /// Spreads the buckets over the middle 98% of a sample, so that a few outliers do not crowd all other keys into
    /// one bucket.
    fn for_parts(parts: &[WordPart]) -> Self {
        let rows: usize = parts.iter().map(|part| part.words.len()).sum();
        let count = (rows / BUCKET_ROWS).next_power_of_two().min(MAX_BUCKETS);
        let mut sample: Vec<u64> = Vec::new();
        for WordPart { words, nulls, .. } in parts.iter().filter(|_| count > 1) {
            let picked = (0..words.len()).step_by(rows.div_ceil(SAMPLES));
            sample.extend(
                picked
                    .filter(|row| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(*row)))
                    .map(|row| words[row]),
            );
        }
        sample.sort_unstable();
        let bulk = &sample[sample.len() / 100..sample.len() - sample.len() / 100];
        let (low, high) = bulk.first().zip(bulk.last()).map_or((0, 0), |(low, high)| (*low, *high));
        Self {
            low,
            shift: (u64::BITS - (high - low).leading_zeros()).saturating_sub(count.ilog2()),
            count,
        }
    }

    fn of(&self, word: u64) -> usize {
        (word.saturating_sub(self.low) >> self.shift).min(self.count as u64 - 1) as usize
    }

    /// Returns the part's entries in bucket order, and the end of each bucket.
    fn scatter(&self, WordPart { first, words, nulls }: WordPart) -> (Vec<Entry>, Vec<u32>) {
        let mut next = vec![0u32; self.count];
        for_each_valid(words.len(), nulls.as_ref(), |row| next[self.of(words[row])] += 1);
        let mut entries = vec![Entry::default(); next.iter().sum::<u32>() as usize];
        starts_from_counts(&mut next);
        for_each_valid(words.len(), nulls.as_ref(), |row| {
            let place = &mut next[self.of(words[row])];
            entries[*place as usize] = Entry { word: words[row], row: first + row as u32 };
            *place += 1;
        });
        (entries, next)
    }
}

pub(super) fn group(parts: Vec<WordPart>) -> SortedRange<Vec<u64>> {
    let buckets = Buckets::for_parts(&parts);
    let scattered: Vec<(Vec<Entry>, Vec<u32>)> =
        parts.into_par_iter().map(|part| buckets.scatter(part)).collect();
    let ranges = (0..buckets.count).into_par_iter().map(|bucket| {
        let shares: Vec<&[Entry]> = scattered
            .iter()
            .map(|(entries, ends)| &entries[span_ending_at(ends, bucket)])
            .collect();
        group_bucket(&shares)
    });
    let ranges = ranges.collect();
    drop(scattered);
    SortedRange::join(ranges, |all: &mut Vec<u64>, more| all.extend_from_slice(more))
}

fn group_bucket(shares: &[&[Entry]]) -> SortedRange<Vec<u64>> {
    let count: usize = shares.iter().map(|share| share.len()).sum();
    let (low, high) = shares
        .iter()
        .copied()
        .flatten()
        .fold((u64::MAX, 0), |(low, high), entry| (low.min(entry.word), high.max(entry.word)));
    match high.checked_sub(low) {
        None => SortedRange::default(),
        Some(width) if width < DENSE_WIDTH * count as u64 => {
            count_bucket(shares, low, width as usize + 1, count)
        }
        Some(_) => sort_bucket(shares.concat(), low, high),
    }
}

/// Groups `count` entries with a counting sort, which moves each row once. Their words are the `width` from `low` on.
fn count_bucket(
    shares: &[&[Entry]],
    low: u64,
    width: usize,
    count: usize,
) -> SortedRange<Vec<u64>> {
    let entries = || shares.iter().copied().flatten();
    let mut next = vec![0u32; width];
    entries().for_each(|entry| next[(entry.word - low) as usize] += 1);
    // Every word overwrites the next group's key and end, which avoids an unpredictable branch.
    let mut keys = vec![0; width.min(count)];
    let mut ends = vec![0; width.min(count)];
    let (mut groups, mut end) = (0, 0);
    for (offset, place) in (0..).zip(&mut next) {
        let rows = std::mem::replace(place, end);
        end += rows;
        (keys[groups], ends[groups]) = (low + offset, end);
        groups += usize::from(rows > 0);
    }
    keys.truncate(groups);
    ends.truncate(groups);
    let mut rows = vec![0; count];
    entries().for_each(|entry| {
        let place = &mut next[(entry.word - low) as usize];
        rows[*place as usize] = entry.row;
        *place += 1;
    });
    SortedRange { keys, ends, rows }
}

/// Groups entries with a radix sort. `low` and `high` are their lowest and highest words.
fn sort_bucket(mut entries: Vec<Entry>, low: u64, high: u64) -> SortedRange<Vec<u64>> {
    if !entries.is_sorted_by_key(|entry| entry.word) {
        match high - low {
            ..0x1_0000 => radsort::sort_by_key(&mut entries, |entry| (entry.word - low) as u16),
            0x1_0000..0x1_0000_0000 => {
                radsort::sort_by_key(&mut entries, |entry| (entry.word - low) as u32)
            }
            _ => radsort::sort_by_key(&mut entries, |entry| entry.word - low),
        }
    }
    // Every entry overwrites its group's key and end, which avoids an unpredictable branch.
    let mut keys = vec![0; entries.len()];
    let mut ends = vec![0; entries.len()];
    let mut group = 0;
    let mut previous = entries.first().map_or(0, |entry| entry.word);
    for (end, entry) in (1..).zip(&entries) {
        group += usize::from(entry.word != previous);
        (keys[group], ends[group], previous) = (entry.word, end, entry.word);
    }
    let groups = entries.len().min(group + 1);
    SortedRange {
        keys: keys[..groups].to_vec(),
        ends: ends[..groups].to_vec(),
        rows: entries.iter().map(|entry| entry.row).collect(),
    }
}
