//! A compressed set of fragment ids.

use roaring::RoaringBitmap;

use crate::FragmentId;

/// A set of fragments.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FragmentSet(RoaringBitmap);

impl FragmentSet {
    /// The number of fragments.
    pub fn len(&self) -> u64 {
        self.0.len()
    }

    /// Whether the set is empty.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether `fragment` is in the set.
    pub fn contains(&self, fragment: FragmentId) -> bool {
        self.0.contains(fragment.get())
    }

    /// Whether the set has a fragment id in `first..=last`.
    pub fn overlaps(&self, first: FragmentId, last: FragmentId) -> bool {
        self.0.range_cardinality(first.get()..=last.get()) > 0
    }

    /// The fragments, ascending.
    pub fn iter(&self) -> impl Iterator<Item = FragmentId> + '_ {
        self.0.iter().map(FragmentId::new)
    }
}

impl FromIterator<FragmentId> for FragmentSet {
    fn from_iter<I: IntoIterator<Item = FragmentId>>(fragments: I) -> Self {
        Self(fragments.into_iter().map(FragmentId::get).collect())
    }
}
