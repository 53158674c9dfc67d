//! Encodes several keys as one tuple key, which sorts by its parts from left to right.
//!
//! Each part is a tag byte, followed by the key unless the part is NULL. In a byte string, each
//! zero is escaped and two zeros mark the end, so no part is a prefix of another.

use arrow::array::{LargeBinaryArray, LargeBinaryBuilder};

use crate::{KeyRange, KeySet, KeyShape, KeyValues, Keys, word_at_or_after};

const VALUE: u8 = 1;
const NULL: u8 = 2;

/// The maximum number of ranges in a lookup of tuples. Each further column multiplies the ranges,
/// so a lookup ignores the columns that would exceed this.
const MAX_RANGES: usize = 4096;

fn push(tuple: &mut Vec<u8>, shape: KeyShape, key: &[u8]) {
    tuple.push(VALUE);
    match shape {
        KeyShape::Word => tuple.extend_from_slice(key),
        KeyShape::Bytes => {
            for chunk in key.split_inclusive(|byte| *byte == 0) {
                tuple.extend_from_slice(chunk);
                tuple.extend(chunk.ends_with(&[0]).then_some(0xFF));
            }
            tuple.extend([0, 0]);
        }
    }
}

impl Keys {
    /// Combines columns of equal length into one tuple key for each row. No tuple is NULL.
    pub fn join(columns: &[Self]) -> Self {
        let rows = columns.first().map_or(0, Self::len);
        let mut tuples = LargeBinaryBuilder::with_capacity(rows, rows * 9 * columns.len());
        let mut tuple = Vec::new();
        for row in 0..rows {
            tuple.clear();
            for column in columns {
                let shape = if matches!(column.values, KeyValues::Words(_)) {
                    KeyShape::Word
                } else {
                    KeyShape::Bytes
                };
                if column.with_key(row, |key| push(&mut tuple, shape, key)).is_none() {
                    tuple.push(NULL);
                }
            }
            tuples.append_value(&tuple);
        }
        let tuples: LargeBinaryArray = tuples.finish();
        Self { values: KeyValues::Bytes(tuples), nulls: None }
    }
}

/// Decodes the leading parts of `tuple`, which have these `shapes`, and returns the last of them.
/// Returns `None` if that part is NULL.
pub fn tuple_part(mut tuple: &[u8], shapes: &[KeyShape]) -> Option<Vec<u8>> {
    let mut part = None;
    for shape in shapes {
        part = match (*tuple.split_off_first()?, shape) {
            (VALUE, KeyShape::Word) => Some(tuple.split_off(..8)?.to_vec()),
            (VALUE, KeyShape::Bytes) => {
                let mut key = Vec::new();
                loop {
                    match *tuple.split_off_first()? {
                        0 if *tuple.split_off_first()? == 0 => break Some(key),
                        byte => key.push(byte),
                    }
                }
            }
            _ => None,
        };
    }
    part
}

impl KeySet {
    /// Returns the set of tuples whose leading parts are in the given sets, and the number of sets
    /// that were applied. A set is applied only if all earlier sets consist of single keys.
    pub fn of_tuples(parts: &[(KeyShape, &Self)]) -> (Self, usize) {
        let mut prefixes = vec![Vec::new()];
        for (used, (shape, set)) in (1..).zip(parts) {
            let below = |prefix: &[u8], bound: Option<&[u8]>| {
                let mut tuple = prefix.to_vec();
                match (shape, bound, bound.and_then(word_at_or_after)) {
                    (KeyShape::Word, _, Some(word)) => {
                        push(&mut tuple, *shape, &word.to_be_bytes())
                    }
                    (KeyShape::Bytes, Some(bound), _) => push(&mut tuple, *shape, bound),
                    _ => tuple.push(NULL),
                }
                tuple
            };
            let mut ranges = Vec::new();
            for prefix in &prefixes {
                let bounds = set.ranges().iter().map(|range| {
                    (below(prefix, Some(&range.start)), below(prefix, range.end.as_deref()))
                });
                let null = set
                    .has_null()
                    .then(|| (below(prefix, None), [prefix, &[NULL + 1][..]].concat()));
                ranges.extend(
                    bounds.chain(null).map(|(start, end)| KeyRange { start, end: Some(end) }),
                );
            }
            let uses_next = parts.get(used).is_some_and(|(_, next)| {
                set.points().is_some() && ranges.len() * next.ranges().len() <= MAX_RANGES
            });
            if !uses_next {
                return (Self::new(ranges, false), used);
            }
            prefixes = ranges.into_iter().map(|range| range.start).collect();
        }
        (Self::all(), 0)
    }
}
