//! Sorts a segment's rows by key in parallel, and groups the rows of equal keys.

mod strings;
mod words;

use std::ops::Range;

use arrow::buffer::NullBuffer;
use fragmenta_filter::{KeyValues, Keys};
use fragmenta_format::{Error, Result};

use self::strings::StringPart;
use self::words::WordPart;
use crate::key_list::KeyList;
use crate::postings::{Groups, Sorted};
use crate::{Budget, KeySource, keys_of};

/// The peak memory that sorting needs for each fixed-width key.
const WORD_BYTES: usize = 56;

/// Sorts the rows of `source` by key.
pub(crate) fn by_key(source: &dyn KeySource, budget: Budget) -> Result<Sorted<'static>> {
    let process = |first: u32, keys: &_| Ok(Part::new(first, keys_of(keys)?));
    Sorted::of_source(source, budget, process, |parts| Ok(vec![group_parts(parts)?]))
}

/// Groups the positions in `keys` by key, and leaves out NULLs.
pub(crate) fn group(keys: Keys) -> Result<Groups> {
    group_parts(vec![Part::new(0, keys).0])
}

enum Part {
    Words(WordPart),
    Strings(StringPart),
}

impl Part {
    /// Returns the part, and the peak memory that sorting it needs.
    fn new(first: u32, Keys { values, nulls }: Keys) -> (Self, usize) {
        let strings = match values {
            KeyValues::Words(words) => {
                let bytes = words.len() * WORD_BYTES;
                return (Self::Words(WordPart { first, words, nulls }), bytes);
            }
            KeyValues::Bytes(strings) => StringPart::plain(first, strings, nulls.as_ref()),
            KeyValues::Dictionary { entries, indices } => {
                StringPart::coded(first, entries, &indices, nulls.as_ref())
            }
        };
        let bytes = strings.sort_bytes();
        (Self::Strings(strings), bytes)
    }
}

fn group_parts(parts: Vec<Part>) -> Result<Groups> {
    let mut words = Vec::new();
    let mut strings = Vec::new();
    for part in parts {
        match part {
            Part::Words(part) => words.push(part),
            Part::Strings(part) => strings.push(part),
        }
    }
    match (words.is_empty(), strings.is_empty()) {
        (_, true) => Ok(words::group(words).into_groups(KeyList::Words)),
        (true, _) => Ok(strings::group(&strings).into_groups(KeyList::Bytes)),
        _ => Err(Error::invalid("a segment's keys must all have one type")),
    }
}

/// Calls `visit` with each of `len` rows that is not NULL.
fn for_each_valid(len: usize, nulls: Option<&NullBuffer>, visit: impl FnMut(usize)) {
    match nulls {
        Some(nulls) => nulls.valid_indices().for_each(visit),
        None => (0..len).for_each(visit),
    }
}

/// Replaces each count with the sum of the counts before it, which is where its items start.
pub(crate) fn starts_from_counts(counts: &mut [u32]) {
    let mut next = 0;
    for count in counts {
        next += std::mem::replace(count, next);
    }
}

fn span_ending_at(ends: &[u32], index: usize) -> Range<usize> {
    index.checked_sub(1).map_or(0, |before| ends[before] as usize)..ends[index] as usize
}

/// The grouped rows of one range of keys. Threads sort ranges independently, and the results are concatenated in
/// order.
#[derive(Default)]
struct SortedRange<K> {
    keys: K,
    ends: Vec<u32>,
    rows: Vec<u32>,
}

impl<K: Default> SortedRange<K> {
    fn join(ranges: Vec<Self>, append: impl Fn(&mut K, &K)) -> Self {
        let mut all = Self::default();
        all.ends.reserve(ranges.iter().map(|range| range.ends.len()).sum());
        all.rows.reserve(ranges.iter().map(|range| range.rows.len()).sum());
        for range in ranges {
            append(&mut all.keys, &range.keys);
            all.ends.extend(range.ends.iter().map(|end| all.rows.len() as u32 + end));
            all.rows.extend(range.rows);
        }
        all
    }

    fn into_groups(self, list: impl Fn(K) -> KeyList) -> Groups {
        Groups { keys: list(self.keys), ends: self.ends, rows: self.rows }
    }
}
