//! A compressed set of row ids.

use std::fmt;
use std::ops::{BitAnd, BitAndAssign, BitOr, BitOrAssign, Range, Sub, SubAssign};

use roaring::RoaringTreemap;

use crate::RowId;

/// A set of rows. `|`, `&` and `-` are union, intersection and difference.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct RowSet(RoaringTreemap);

impl RowSet {
    /// The empty set.
    pub fn new() -> Self {
        Self::default()
    }

    /// Creates the set of `count` consecutive rows that starts at `first`.
    pub fn consecutive(first: RowId, count: u64) -> Self {
        Self::from_runs(std::iter::once(first.get()..first.get().saturating_add(count)))
    }

    /// The number of rows.
    pub fn len(&self) -> u64 {
        self.0.len()
    }

    /// Whether the set is empty.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether `row` is in the set.
    pub fn contains(&self, row: RowId) -> bool {
        self.0.contains(row.get())
    }

    /// The lowest row.
    pub fn first(&self) -> Option<RowId> {
        self.0.min().map(RowId::new)
    }

    /// The highest row.
    pub fn last(&self) -> Option<RowId> {
        self.0.max().map(RowId::new)
    }

    /// Whether the two sets share no row.
    pub fn is_disjoint(&self, other: &Self) -> bool {
        self.0.is_disjoint(&other.0)
    }

    /// Whether every row of this set is in `other`.
    pub fn is_subset(&self, other: &Self) -> bool {
        self.0.is_subset(&other.0)
    }

    /// Whether the set has a row in `first..=last`.
    pub fn overlaps(&self, first: RowId, last: RowId) -> bool {
        self.runs_within(first.get(), last.get()).next().is_some()
    }

    /// The rows, ascending.
    pub fn iter(&self) -> impl Iterator<Item = RowId> + '_ {
        self.0.iter().map(RowId::new)
    }

    /// Returns the set with `by` added to each id from `first` on.
    #[must_use]
    pub fn shifted(&self, first: RowId, by: u64) -> Self {
        let mut set = self.0.clone();
        set.remove_range(first.get()..);
        for run in self.runs_within(first.get(), u64::MAX) {
            set.insert_range(run.start.saturating_add(by)..run.end.saturating_add(by));
        }
        Self(set)
    }

    /// Serializes the set in the portable 64-bit Roaring format.
    pub fn to_bytes(&self) -> Vec<u8> {
        // Run-length encoding shrinks ten million consecutive ids from 1.25 MB to 2 KB.
        let mut optimized = self.0.clone();
        optimized.optimize();
        let mut bytes = Vec::with_capacity(optimized.serialized_size());
        optimized.serialize_into(&mut bytes).expect("a vector takes every write");
        bytes
    }

    /// Deserializes the output of [`to_bytes`](Self::to_bytes). Returns `None` if `bytes` is
    /// malformed.
    pub fn from_bytes(mut bytes: &[u8]) -> Option<Self> {
        let set = RoaringTreemap::deserialize_from(&mut bytes).ok()?;
        let parts = set.bitmaps().filter(|(_, part)| !part.is_empty());
        let set = RoaringTreemap::from_bitmaps(parts.map(|(high, part)| (high, part.clone())));
        bytes.is_empty().then_some(Self(set))
    }

    pub(crate) fn from_runs(runs: impl IntoIterator<Item = Range<u64>>) -> Self {
        let mut set = RoaringTreemap::new();
        for run in runs.into_iter().filter(|run| !run.is_empty()) {
            if run.end - run.start > 1 || set.try_push(run.start).is_err() {
                set.insert_range(run);
            }
        }
        Self(set)
    }

    /// Iterates over the runs of consecutive ids in `first..=last`, ascending. Runs may be
    /// adjacent.
    pub(crate) fn runs_within(&self, first: u64, last: u64) -> impl Iterator<Item = Range<u64>> {
        let parts = self.0.bitmaps().map(|(high, part)| (u64::from(high) << 32, part));
        parts
            .filter(move |(base, _)| first <= last && *base <= last && first >> 32 <= base >> 32)
            .flat_map(move |(base, part)| {
                let low = |id: u64| u32::try_from(id.saturating_sub(base)).unwrap_or(u32::MAX);
                let mut ids = part.range(low(first)..=low(last));
                std::iter::from_fn(move || ids.next_range()).map(move |run| {
                    base + u64::from(*run.start())..(base + u64::from(*run.end())).saturating_add(1)
                })
            })
    }
}

impl FromIterator<RowId> for RowSet {
    fn from_iter<I: IntoIterator<Item = RowId>>(rows: I) -> Self {
        Self(rows.into_iter().map(RowId::get).collect())
    }
}

/// Collects the union of several sets.
impl<'a> FromIterator<&'a RowSet> for RowSet {
    fn from_iter<I: IntoIterator<Item = &'a RowSet>>(sets: I) -> Self {
        let mut union = Self::new();
        sets.into_iter().for_each(|set| union |= set);
        union
    }
}

impl fmt::Debug for RowSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} rows ", self.len())?;
        f.debug_list().entries(self.runs_within(0, u64::MAX).take(16)).finish()
    }
}

macro_rules! set_operator {
    ($operator:ident, $method:ident, $assign:ident, $assign_method:ident) => {
        impl $operator for &RowSet {
            type Output = RowSet;

            fn $method(self, other: Self) -> RowSet {
                RowSet((&self.0).$method(&other.0))
            }
        }

        impl $assign<&RowSet> for RowSet {
            fn $assign_method(&mut self, other: &RowSet) {
                self.0.$assign_method(&other.0);
            }
        }
    };
}

set_operator!(BitOr, bitor, BitOrAssign, bitor_assign);
set_operator!(BitAnd, bitand, BitAndAssign, bitand_assign);
set_operator!(Sub, sub, SubAssign, sub_assign);
