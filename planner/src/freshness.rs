//! Counts the current and stale rows of an index or a computed column.

use fragmenta_coverage::RowSet;
use fragmenta_format::Manifest;

/// A kind of data that is derived from a table's rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Derived {
    /// A computed column.
    Column,
    /// An index.
    Index,
}

/// Numbers of live rows, by whether they are covered.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Share {
    /// The rows that are covered.
    pub current: u64,
    /// The rows that a refresh would cover.
    pub stale: u64,
    /// The rows in partitions outside an index's scope, which are neither current nor stale.
    pub outside: u64,
}

impl std::iter::Sum for Share {
    fn sum<I: Iterator<Item = Self>>(shares: I) -> Self {
        shares.fold(Self::default(), |a, b| Self {
            current: a.current + b.current,
            stale: a.stale + b.stale,
            outside: a.outside + b.outside,
        })
    }
}

/// The current and stale rows of one index or computed column, fragment by fragment.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Freshness {
    /// Whether this is an index or a column.
    pub kind: Derived,
    /// The name of the index or column.
    pub name: String,
    /// A short description of its definition.
    pub definition: String,
    /// The counts for each fragment, in the table's order.
    pub fragments: Vec<Share>,
}

impl Freshness {
    /// Counts the rows of each fragment. `stale` must be a subset of `uncovered`, and both must be
    /// live.
    pub(crate) fn shares(manifest: &Manifest, uncovered: &RowSet, stale: &RowSet) -> Vec<Share> {
        let shares = manifest.fragments().iter().map(|fragment| {
            let [uncovered, stale] =
                [uncovered, stale].map(|rows| (fragment.rows.set() & rows).len());
            Share { current: fragment.live_count() - uncovered, stale, outside: uncovered - stale }
        });
        shares.collect()
    }

    /// Returns the counts for the whole table.
    pub fn rows(&self) -> Share {
        self.fragments.iter().copied().sum()
    }
}
