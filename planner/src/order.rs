//! Sort orders, and the choice of an index that can find the first rows of one.

use std::fmt;
use std::sync::Arc;

use fragmenta_filter::{KeySet, KeyShape, Operand, tuple_part};

use crate::IndexCoverage;
use crate::access::{AccessPath, keys_for};

/// One key of an `ORDER BY`. By default NULL sorts as the highest value.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Order {
    /// The value to sort by.
    pub operand: Operand,
    /// Whether the lowest value comes first.
    pub is_ascending: bool,
    /// Whether NULL comes first.
    pub nulls_first: bool,
}

impl Order {
    /// `ORDER BY operand`
    pub fn ascending(operand: impl Into<Operand>) -> Self {
        Self { operand: operand.into(), is_ascending: true, nulls_first: false }
    }

    /// `ORDER BY operand DESC`
    pub fn descending(operand: impl Into<Operand>) -> Self {
        Self { operand: operand.into(), is_ascending: false, nulls_first: true }
    }

    /// Chooses `NULLS FIRST` with true, and `NULLS LAST` with false.
    #[must_use]
    pub fn nulls_first(self, nulls_first: bool) -> Self {
        Self { nulls_first, ..self }
    }
}

impl fmt::Display for Order {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let way = if self.is_ascending { "ASC" } else { "DESC" };
        let nulls = if self.nulls_first { "FIRST" } else { "LAST" };
        write!(f, "{} {way} NULLS {nulls}", self.operand)
    }
}

/// A sorted index that yields rows in the order of an operand. If the operand is not its first key,
/// the filter pins each earlier key to one value.
#[derive(Clone, Debug)]
pub struct OrderedIndex {
    /// The index.
    pub index: Arc<IndexCoverage>,
    /// The value of each key before the operand.
    pinned: Vec<KeySet>,
    /// The keys of the operand that the filter lets through.
    passing: KeySet,
}

impl OrderedIndex {
    /// Chooses the index with the fewest uncovered rows, among those that yield the rows of `path`
    /// in the order of `operand`.
    pub fn choose(
        operand: &Operand,
        path: Option<&AccessPath>,
        indexes: &[Arc<IndexCoverage>],
    ) -> Option<Self> {
        let conjuncts = path.map_or(&[][..], |path| path.condition.conjuncts());
        let fit = |index: &Arc<IndexCoverage>| {
            let place =
                index.keys.iter().position(|key| key == operand).filter(|_| index.is_sorted())?;
            let is_one = |set: &&KeySet| {
                set.points().is_some_and(|points| points.len() + usize::from(set.has_null()) == 1)
            };
            let pinned = index.keys[..place]
                .iter()
                .map(|key| keys_for(key, conjuncts).map(|(_, set)| set).filter(is_one).cloned());
            let passing =
                keys_for(operand, conjuncts).map_or_else(KeySet::all, |(_, set)| set.clone());
            Some(Self { index: index.clone(), pinned: pinned.collect::<Option<_>>()?, passing })
        };
        indexes
            .iter()
            .filter_map(fit)
            .min_by_key(|found| (found.index.uncovered.len(), usize::MAX - found.pinned.len()))
    }

    /// Returns the index entries of the rows whose operand is in `keys` and passes the filter.
    pub fn entries(&self, keys: &KeySet) -> KeySet {
        let keys = KeySet::intersection(vec![keys.clone(), self.passing.clone()]);
        match &self.index.shapes[..] {
            [_] => keys,
            shapes => {
                let parts = shapes.iter().copied().zip(self.pinned.iter().chain([&keys]));
                KeySet::of_tuples(&parts.collect::<Vec<(KeyShape, &KeySet)>>()).0
            }
        }
    }

    /// Extracts the operand's key from an index entry.
    pub fn key_in(&self, entry: Vec<u8>) -> Option<Vec<u8>> {
        match &self.index.shapes[..] {
            [_] => Some(entry),
            shapes => tuple_part(&entry, &shapes[..=self.pinned.len()]),
        }
    }
}
