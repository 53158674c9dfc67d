//! Sets of rows within a segment, and the result of a search.

use std::ops::Range;

use fragmenta_format::FormatError;
use roaring::{MultiOps, RoaringBitmap};

use crate::codec::Decoder;
use crate::segment_file::Decode;

/// A set of a segment's rows. A row's ordinal is its position among the keys that the segment was built from.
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
        let count: usize = slices.iter().map(|slice| slice.len()).sum();
        let (low, high) = each()
            .fold((u32::MAX, 0), |(low, high), ordinal| (low.min(ordinal), high.max(ordinal)));
        let base = low.min(high) & !0xFFFF;
        if count > (high - base) as usize / 32 {
            let mut bits = vec![0u8; (high - base) as usize / 8 + 1];
            each().for_each(|ordinal| bits[(ordinal - base) as usize / 8] |= 1 << (ordinal % 8));
            return Self(RoaringBitmap::from_lsb0_bytes(base, &bits));
        }
        let mut sorted = slices.concat();
        sorted.sort_unstable();
        Self(sorted.into_iter().collect())
    }

    /// Returns the positions of the set bits, counted from the lowest bit of the first word.
    pub(crate) fn from_words(words: &[u64]) -> Self {
        let bytes: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
        Self(RoaringBitmap::from_lsb0_bytes(0, &bytes))
    }

    pub(crate) fn union<'a>(sets: impl IntoIterator<Item = &'a Self>) -> Self {
        Self(sets.into_iter().map(|set| &set.0).union())
    }

    pub(crate) fn insert_span(&mut self, span: Range<u32>) {
        self.0.insert_range(span);
    }

    pub(crate) fn within(self, other: &Self) -> Self {
        Self(self.0 & &other.0)
    }

    pub(crate) fn without(self, other: &Self) -> Self {
        Self(self.0 - &other.0)
    }

    /// Serializes the set in the portable Roaring format.
    pub(crate) fn encode(mut self) -> Vec<u8> {
        self.0.optimize();
        let mut bytes = Vec::new();
        self.0.serialize_into(&mut bytes).expect("a vector takes every write");
        bytes
    }
}

impl Decode for Ordinals {
    fn decode(bytes: &mut Decoder<'_>) -> Result<Self, FormatError> {
        RoaringBitmap::deserialize_from(bytes.rest()).map(Self).map_err(FormatError::malformed)
    }

    fn weight(&self) -> usize {
        96 + self.0.serialized_size()
    }
}

impl FromIterator<u32> for Ordinals {
    fn from_iter<I: IntoIterator<Item = u32>>(ordinals: I) -> Self {
        Self(ordinals.into_iter().collect())
    }
}

/// The result of searching one segment. A row that is in neither set does not match.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Matches {
    /// The rows that match.
    pub sure: Ordinals,
    /// The rows that may match, and must be rechecked against their values.
    pub maybe: Ordinals,
}

impl Matches {
    /// A result in which the rows in `sure` match, and no others do.
    pub fn exactly(sure: Ordinals) -> Self {
        Self { sure, maybe: Ordinals::default() }
    }

    /// A result in which the rows in `maybe` must be rechecked, and no others match.
    pub(crate) fn candidates(maybe: Ordinals) -> Self {
        Self { sure: Ordinals::default(), maybe }
    }
}
