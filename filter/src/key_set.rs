//! Sets of keys: what a test of one column comes to.

use arrow::array::{Array, AsArray, GenericByteArray, LargeBinaryArray};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{ArrowNativeType, ByteArrayType};

use crate::error::Result;
use crate::{KeyValues, Keys, word_at_or_after};

/// The keys from `start`, up to but not including `end`.
///
/// Every byte string has a successor, itself plus a zero byte, so no other kind of bound is needed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KeyRange {
    /// The least key in the range.
    pub start: Vec<u8>,
    /// The least key above the range, if any is.
    pub end: Option<Vec<u8>>,
}

impl KeyRange {
    /// The range of one key.
    pub fn point(key: &[u8]) -> Self {
        Self { start: key.to_vec(), end: Some([key, &[0]].concat()) }
    }

    /// Whether the range ends after `key`.
    fn ends_after(&self, key: &[u8]) -> bool {
        self.end.as_deref().is_none_or(|end| key < end)
    }

    /// The first and last word in the range.
    fn words(&self) -> Option<(u64, u64)> {
        let first = word_at_or_after(&self.start)?;
        let last = self
            .end
            .as_deref()
            .and_then(word_at_or_after)
            .map_or(Some(u64::MAX), |end| end.checked_sub(1))?;
        (first <= last).then_some((first, last))
    }
}

/// Some ranges of keys, and perhaps NULL.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct KeySet {
    ranges: Vec<KeyRange>,
    null: bool,
}

impl KeySet {
    /// The keys in any of `ranges`, which may be empty, overlap and come in any order.
    pub fn new(ranges: impl IntoIterator<Item = KeyRange>, null: bool) -> Self {
        let mut given: Vec<KeyRange> =
            ranges.into_iter().filter(|range| range.ends_after(&range.start)).collect();
        given.sort_by(|a, b| a.start.cmp(&b.start));
        let mut ranges: Vec<KeyRange> = Vec::with_capacity(given.len());
        for range in given {
            match ranges.last_mut() {
                Some(last) if last.end.as_ref().is_none_or(|end| range.start <= *end) => {
                    last.end = last.end.take().zip(range.end).map(|(a, b)| a.max(b));
                }
                _ => ranges.push(range),
            }
        }
        Self { ranges, null }
    }

    /// Every key, and NULL.
    pub fn all() -> Self {
        Self::default().complement(true)
    }

    /// The keys, if each range is a single one.
    pub fn points(&self) -> Option<Vec<&[u8]>> {
        let ranges = self.ranges.iter();
        ranges
            .map(|range| range.end.as_deref()?.strip_suffix(&[0]).filter(|key| *key == range.start))
            .collect()
    }

    /// The ranges, ascending. None is empty, and no two touch.
    pub fn ranges(&self) -> &[KeyRange] {
        &self.ranges
    }

    /// Whether NULL is in the set.
    pub fn has_null(&self) -> bool {
        self.null
    }

    /// Whether some key from `low` to `high`, both included, is in the set.
    pub fn overlaps(&self, low: &[u8], high: &[u8]) -> bool {
        self.first_ending_after(low).is_some_and(|range| *range.start <= *high)
    }

    /// Whether every key from `low` to `high`, both included, is in the set.
    pub fn encloses(&self, low: &[u8], high: &[u8]) -> bool {
        self.first_ending_after(low)
            .is_some_and(|range| *range.start <= *low && range.ends_after(high))
    }

    fn first_ending_after(&self, key: &[u8]) -> Option<&KeyRange> {
        self.ranges.get(self.ranges.partition_point(|range| !range.ends_after(key)))
    }

    /// The other keys, with NULL if `null`.
    #[must_use]
    pub fn complement(&self, null: bool) -> Self {
        let starts = std::iter::once(Some(Vec::new()))
            .chain(self.ranges.iter().map(|range| range.end.clone()));
        let ends = self.ranges.iter().map(|range| Some(range.start.clone())).chain([None]);
        Self::new(
            starts.zip(ends).filter_map(|(start, end)| Some(KeyRange { start: start?, end })),
            null,
        )
    }

    pub(crate) fn union(sets: Vec<Self>) -> Self {
        let null = sets.iter().any(Self::has_null);
        Self::new(sets.into_iter().flat_map(|set| set.ranges), null)
    }

    /// The keys that are in each of `sets`.
    pub fn intersection(sets: Vec<Self>) -> Self {
        let outside = Self::union(sets.iter().map(|set| set.complement(!set.null)).collect());
        outside.complement(!outside.null)
    }

    /// Which of `array`'s values are in the set.
    pub(crate) fn evaluate(&self, array: &dyn Array) -> Result<BooleanBuffer> {
        let values = match &self.ranges[..] {
            // A test for NULL comes to one of these two, so it works on types without keys too.
            [] => BooleanBuffer::new_unset(array.len()),
            [KeyRange { start, end: None }] if start.is_empty() => {
                BooleanBuffer::new_set(array.len())
            }
            // Encoding would copy the offsets.
            [_] if let (Some(strings), Some(&[only])) =
                (array.as_string_opt::<i32>(), self.points().as_deref()) =>
            {
                equal_to(only, strings)
            }
            _ => match Keys::encode(array)?.values {
                KeyValues::Words(words) => self.test_words(&words),
                KeyValues::Bytes(strings) => self.test_strings(&strings),
                KeyValues::Dictionary { entries, indices } => {
                    let passing = self.test_strings(&entries);
                    BooleanBuffer::collect_bool(indices.len(), |row| {
                        passing.value(indices[row] as usize)
                    })
                }
            },
        };
        Ok(match array.logical_nulls() {
            None => values,
            Some(valid) if self.null => &values | &!valid.inner(),
            Some(valid) => &values & valid.inner(),
        })
    }

    fn test_words(&self, words: &[u64]) -> BooleanBuffer {
        let ranges: Vec<(u64, u64)> = self.ranges.iter().filter_map(KeyRange::words).collect();
        if let [(first, last)] = ranges[..] {
            return BooleanBuffer::collect_bool(words.len(), |row| {
                words[row].wrapping_sub(first) <= last - first
            });
        }
        BooleanBuffer::collect_bool(words.len(), |row| {
            let below = ranges.partition_point(|&(_, last)| last < words[row]);
            ranges.get(below).is_some_and(|&(first, _)| first <= words[row])
        })
    }

    fn test_strings(&self, strings: &LargeBinaryArray) -> BooleanBuffer {
        if let Some(&[only]) = self.points().as_deref() {
            return equal_to(only, strings);
        }
        BooleanBuffer::collect_bool(strings.len(), |row| {
            self.overlaps(strings.value(row), strings.value(row))
        })
    }
}

/// Which of `strings` are `key`. Their last bytes rule out most, with no call to compare them.
fn equal_to<T: ByteArrayType>(key: &[u8], strings: &GenericByteArray<T>) -> BooleanBuffer {
    let (ends, bytes) = (strings.value_offsets(), strings.value_data());
    let tail = key.last_chunk::<4>();
    BooleanBuffer::collect_bool(strings.len(), |row| {
        let own = &bytes[ends[row].as_usize()..ends[row + 1].as_usize()];
        own.last_chunk() == tail && own == key
    })
}
