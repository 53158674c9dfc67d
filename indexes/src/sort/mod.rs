//! Groups a segment's rows by key, in key order, in parallel.

mod recover;
mod strings;
mod words;

use std::ops::Range;

use arrow::buffer::NullBuffer;
use fragmenta_filter::{KeyValues, Keys};
use fragmenta_format::{Error, Result};

pub(crate) use self::recover::Recovery;
use self::strings::StringPart;
use self::words::WordPart;
use crate::KeySource;
use crate::key_list::KeyList;
use crate::method::digest_parts;

/// Each distinct key, in order, with its rows.
pub(crate) struct Groups {
    pub(crate) keys: KeyList,
    /// Where each key's part of `rows` ends.
    pub(crate) ends: Vec<u32>,
    /// Ordinals, by key, and ascending within each key.
    pub(crate) rows: Vec<u32>,
    /// The ordinals of the NULL rows, ascending.
    pub(crate) nulls: Vec<u32>,
}

enum Part {
    Words(WordPart),
    Strings(StringPart),
}

impl Groups {
    pub(crate) fn of(source: &dyn KeySource) -> Result<Self> {
        let (mut words, mut strings, mut nulls) = (Vec::new(), Vec::new(), Vec::new());
        for (part, own_nulls) in digest_parts(source, digest)? {
            nulls.extend(own_nulls);
            match part {
                Part::Words(part) => words.push(part),
                Part::Strings(part) => strings.push(part),
            }
        }
        match (words.is_empty(), strings.is_empty()) {
            (_, true) => Ok(words::group(words).into_groups(KeyList::Words, nulls)),
            (true, _) => Ok(strings::group(&strings).into_groups(KeyList::Bytes, nulls)),
            _ => Err(Error::invalid("a segment's keys must all have one type")),
        }
    }

    /// Where in `rows` those of one key are.
    pub(crate) fn rows_of(&self, key: usize) -> Range<usize> {
        span_ending_at(&self.ends, key)
    }
}

fn digest(first: u32, Keys { values, nulls }: Keys) -> (Part, Vec<u32>) {
    let null_rows = nulls.iter().flat_map(|valid| {
        (!valid.inner()).set_indices_u32().map(|row| first + row).collect::<Vec<u32>>()
    });
    let null_rows = null_rows.collect();
    let part = match values {
        KeyValues::Words(words) => Part::Words(WordPart { first, words, nulls }),
        KeyValues::Bytes(strings) => {
            Part::Strings(StringPart::plain(first, strings, nulls.as_ref()))
        }
        KeyValues::Dictionary { entries, indices } => {
            Part::Strings(StringPart::coded(first, entries, &indices, nulls.as_ref()))
        }
    };
    (part, null_rows)
}

/// Calls `visit` with each of `len` rows that is not NULL.
fn for_each_valid(len: usize, nulls: Option<&NullBuffer>, visit: impl FnMut(usize)) {
    match nulls {
        Some(nulls) => nulls.valid_indices().for_each(visit),
        None => (0..len).for_each(visit),
    }
}

/// Turns counts into the places where each one's items start.
fn starts_from_counts(counts: &mut [u32]) {
    let mut next = 0;
    for count in counts {
        next += std::mem::replace(count, next);
    }
}

fn span_ending_at(ends: &[u32], at: usize) -> Range<usize> {
    at.checked_sub(1).map_or(0, |before| ends[before] as usize)..ends[at] as usize
}

/// Groups for a stretch of keys. Threads sort stretches apart, and they are joined in order.
#[derive(Default)]
struct Stretch<K> {
    keys: K,
    ends: Vec<u32>,
    rows: Vec<u32>,
}

impl<K: Default> Stretch<K> {
    fn join(stretches: Vec<Self>, append: impl Fn(&mut K, &K)) -> Self {
        let mut all = Self::default();
        all.ends.reserve(stretches.iter().map(|stretch| stretch.ends.len()).sum());
        all.rows.reserve(stretches.iter().map(|stretch| stretch.rows.len()).sum());
        for stretch in stretches {
            append(&mut all.keys, &stretch.keys);
            all.ends.extend(stretch.ends.iter().map(|end| all.rows.len() as u32 + end));
            all.rows.extend(stretch.rows);
        }
        all
    }

    fn into_groups(self, list: impl Fn(K) -> KeyList, nulls: Vec<u32>) -> Groups {
        Groups { keys: list(self.keys), ends: self.ends, rows: self.rows, nulls }
    }
}
