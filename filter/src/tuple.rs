//! Several keys as one, which orders as they do from the left.
//!
//! Each part is a tag, and unless it is NULL its key. A byte string has its zeros escaped and ends
//! in two zeros, so that no part is the start of another.

use arrow::array::{LargeBinaryArray, LargeBinaryBuilder};

use crate::{KeyRange, KeySet, KeyShape, KeyValues, Keys, word_at_or_after};

const VALUE: u8 = 1;
const NULL: u8 = 2;

/// A lookup stops pinning further keys where it would come to more ranges than this.
const MAX_RANGES: usize = 4096;

fn push(tuple: &mut Vec<u8>, shape: KeyShape, key: &[u8]) {
    tuple.push(VALUE);
    match shape {
        KeyShape::Word => tuple.extend_from_slice(key),
        KeyShape::Bytes => {
            for stretch in key.split_inclusive(|byte| *byte == 0) {
                tuple.extend_from_slice(stretch);
                tuple.extend(stretch.ends_with(&[0]).then_some(0xFF));
            }
            tuple.extend([0, 0]);
        }
    }
}

impl Keys {
    /// The keys of some columns of one length, joined row by row. None of the result is NULL.
    pub fn join(columns: &[Self]) -> Self {
        let rows = columns.first().map_or(0, Self::len);
        let (mut tuples, mut tuple) =
            (LargeBinaryBuilder::with_capacity(rows, rows * 9 * columns.len()), Vec::new());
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

/// The last of the parts that `tuple` starts with, which have these shapes. `None` if it is NULL.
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
    /// The tuples whose first parts are in these sets, and how many of the sets that honours.
    /// A set counts only if those before it are single keys.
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
            let goes_on = parts.get(used).is_some_and(|(_, next)| {
                set.points().is_some() && ranges.len() * next.ranges().len() <= MAX_RANGES
            });
            if !goes_on {
                return (Self::new(ranges, false), used);
            }
            prefixes = ranges.into_iter().map(|range| range.start).collect();
        }
        (Self::all(), 0)
    }
}
