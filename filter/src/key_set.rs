//! Sets of keys, the form that comparisons and `IN` lists take after binding.

use arrow::array::{Array, AsArray, GenericByteArray, LargeBinaryArray};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{ArrowNativeType, ByteArrayType};

use crate::error::Result;
use crate::{KeyValues, Keys, word_at_or_after};

/// The keys from `start`, up to but not including `end`.
///
/// The successor of a byte string is that string plus a zero byte, so a half-open range can express
/// every inclusive and exclusive bound.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KeyRange {
    /// The inclusive lower bound.
    pub start: Vec<u8>,
    /// The exclusive upper bound, or `None` if there is no upper bound.
    pub end: Option<Vec<u8>>,
}

impl KeyRange {
    /// Creates the range that contains only `key`.
    pub fn point(key: &[u8]) -> Self {
        Self { start: key.to_vec(), end: Some([key, &[0]].concat()) }
    }

    /// Whether the range ends after `key`.
    fn ends_after(&self, key: &[u8]) -> bool {
        self.end.as_deref().is_none_or(|end| key < end)
    }

    /// Returns the first and last word in the range, or `None` if it contains no word.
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

/// A set of keys, stored as ranges, which may also contain NULL.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct KeySet {
    ranges: Vec<KeyRange>,
    null: bool,
}

impl KeySet {
    /// Creates the union of `ranges`, plus NULL if `null`. The ranges may be empty, overlapping and
    /// unordered.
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

    /// Returns the keys if every range is a single key, and otherwise `None`.
    pub fn points(&self) -> Option<Vec<&[u8]>> {
        let ranges = self.ranges.iter();
        ranges
            .map(|range| range.end.as_deref()?.strip_suffix(&[0]).filter(|key| *key == range.start))
            .collect()
    }

    /// The ranges, which are ascending, non-empty and non-adjacent.
    pub fn ranges(&self) -> &[KeyRange] {
        &self.ranges
    }

    /// Whether NULL is in the set.
    pub fn has_null(&self) -> bool {
        self.null
    }

    /// Whether the set contains any key in `low..=high`.
    pub fn overlaps(&self, low: &[u8], high: &[u8]) -> bool {
        self.first_ending_after(low).is_some_and(|range| *range.start <= *high)
    }

    /// Whether the set contains every key in `low..=high`.
    pub fn encloses(&self, low: &[u8], high: &[u8]) -> bool {
        self.first_ending_after(low)
            .is_some_and(|range| *range.start <= *low && range.ends_after(high))
    }

    fn first_ending_after(&self, key: &[u8]) -> Option<&KeyRange> {
        self.ranges.get(self.ranges.partition_point(|range| !range.ends_after(key)))
    }

    /// Returns the keys that are not in this set, plus NULL if `null`.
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

    /// Returns the keys that are in every one of `sets`.
    pub fn intersection(sets: Vec<Self>) -> Self {
        let outside = Self::union(sets.iter().map(|set| set.complement(!set.null)).collect());
        outside.complement(!outside.null)
    }

    /// Returns a bit for each value of `array`, which is set if the value is in the set.
    pub(crate) fn evaluate(&self, array: &dyn Array) -> Result<BooleanBuffer> {
        let values = match &self.ranges[..] {
            // `IS NULL` and `IS NOT NULL` take these two branches, so they work on types without
            // keys too.
            [] => BooleanBuffer::new_unset(array.len()),
            [KeyRange { start, end: None }] if start.is_empty() => {
                BooleanBuffer::new_set(array.len())
            }
            // Compare strings in place, since encoding them would copy their offsets.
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

/// Returns which of `strings` equal `key`. Comparing the last four bytes first rejects most strings
/// without a call to `memcmp`.
fn equal_to<T: ByteArrayType>(key: &[u8], strings: &GenericByteArray<T>) -> BooleanBuffer {
    let ends = strings.value_offsets();
    let bytes = strings.value_data();
    let tail = key.last_chunk::<4>();
    BooleanBuffer::collect_bool(strings.len(), |row| {
        let value = &bytes[ends[row].as_usize()..ends[row + 1].as_usize()];
        value.last_chunk() == tail && value == key
    })
}
