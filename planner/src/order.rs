//! Which index knows where an order starts.

use std::fmt;
use std::sync::Arc;

use fragmenta_filter::{KeySet, KeyShape, Operand, tuple_part};

use crate::IndexCoverage;
use crate::access::{AccessPath, keys_for};

/// One thing to sort by. As in SQL, NULL counts as the highest value unless it is told where to go.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Order {
    /// What is compared.
    pub operand: Operand,
    /// Whether the lowest comes first.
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

    /// `NULLS FIRST`, or else `NULLS LAST`.
    #[must_use]
    pub fn nulls_first(self, nulls_first: bool) -> Self {
        Self { nulls_first, ..self }
    }
}

impl fmt::Display for Order {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (way, nulls) = (
            if self.is_ascending { "ASC" } else { "DESC" },
            if self.nulls_first { "FIRST" } else { "LAST" },
        );
        write!(f, "{} {way} NULLS {nulls}", self.operand)
    }
}

/// An index whose entries are in the order of an operand, once the keys before that are pinned.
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
    /// The one of `indexes` that covers the most, among those that give the rows of `path` in order of `operand`.
    pub fn choose(
        operand: &Operand,
        path: Option<&AccessPath>,
        indexes: &[Arc<IndexCoverage>],
    ) -> Option<Self> {
        let conjuncts = path.map_or(&[][..], AccessPath::conjuncts);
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

    /// The index's own keys for the rows in which the operand is among `keys`.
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

    /// The operand's key in one of the index's own.
    pub fn key_in(&self, entry: Vec<u8>) -> Option<Vec<u8>> {
        match &self.index.shapes[..] {
            [_] => Some(entry),
            shapes => tuple_part(&entry, &shapes[..=self.pinned.len()]),
        }
    }
}
