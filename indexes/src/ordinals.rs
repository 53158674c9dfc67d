//! What a search gives.

use std::ops::Range;

use roaring::{MultiOps, RoaringBitmap};

/// A set of a segment's rows, each by its number in the keys that the segment was built from.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Ordinals(RoaringBitmap);

impl Ordinals {
    /// The number of rows.
    pub fn len(&self) -> u64 {
        self.0.len()
    }

    /// Whether there is no row.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The ordinals, ascending.
    pub fn iter(&self) -> impl Iterator<Item = u32> + '_ {
        self.0.iter()
    }

    /// The runs of consecutive ordinals, ascending.
    pub fn spans(&self) -> impl Iterator<Item = Range<u32>> + '_ {
        let mut ordinals = self.0.iter();
        std::iter::from_fn(move || ordinals.next_range())
            .map(|run| *run.start()..run.end().saturating_add(1))
    }

    /// Collects ordinals in any order.
    pub(crate) fn from_slices(slices: &[&[u32]]) -> Self {
        let each = || slices.iter().copied().flatten().copied();
        let (count, highest) = (
            slices.iter().map(|slice| slice.len()).sum::<usize>(),
            each().max().unwrap_or(0) as usize,
        );
        if count > highest / 32 {
            let mut bits = vec![0u8; highest / 8 + 1];
            each().for_each(|ordinal| bits[ordinal as usize / 8] |= 1 << (ordinal % 8));
            return Self(RoaringBitmap::from_lsb0_bytes(0, &bits));
        }
        let mut sorted = slices.concat();
        sorted.sort_unstable();
        Self(sorted.into_iter().collect())
    }

    pub(crate) fn union<'a>(sets: impl IntoIterator<Item = &'a Self>) -> Self {
        Self(sets.into_iter().map(|set| &set.0).union())
    }

    pub(crate) fn insert_span(&mut self, span: Range<u32>) {
        self.0.insert_range(span);
    }

    /// The memory that this value takes, in bytes.
    pub(crate) fn weight(&self) -> usize {
        96 + self.0.serialized_size()
    }
}

/// The answer of one segment. A row that is in neither set surely does not match.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Matches {
    /// The rows that match.
    pub sure: Ordinals,
    /// The rows that may match. Their values must be looked at.
    pub maybe: Ordinals,
}

impl Matches {
    pub(crate) fn exactly(sure: Ordinals) -> Self {
        Self { sure, maybe: Ordinals::default() }
    }
}
