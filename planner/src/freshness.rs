//! How current something is that is derived from a table's rows.

use fragmenta_coverage::RowSet;
use fragmenta_format::Manifest;

/// What is derived.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Derived {
    /// A computed column.
    Column,
    /// An index.
    Index,
}

/// Some live rows, by how current they are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Share {
    /// Those that are covered.
    pub current: u64,
    /// Those that a refresh would cover.
    pub stale: u64,
    /// Those in partitions outside the scope, which are neither.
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

/// How current one derived thing is, fragment by fragment.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Freshness {
    /// Its kind.
    pub kind: Derived,
    /// Its name.
    pub name: String,
    /// What it is, in a few words.
    pub definition: String,
    /// Each fragment's rows, in the table's order.
    pub fragments: Vec<Share>,
}

impl Freshness {
    /// `stale` are among the `uncovered` rows of `manifest`.
    pub(crate) fn shares(manifest: &Manifest, uncovered: &RowSet, stale: &RowSet) -> Vec<Share> {
        let shares = manifest.fragments().iter().map(|fragment| {
            let [uncovered, stale] =
                [uncovered, stale].map(|rows| (fragment.rows.set() & rows).len());
            Share { current: fragment.live_count() - uncovered, stale, outside: uncovered - stale }
        });
        shares.collect()
    }

    /// The rows of the whole table.
    pub fn rows(&self) -> Share {
        self.fragments.iter().copied().sum()
    }
}
