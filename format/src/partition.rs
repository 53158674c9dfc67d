//! Partitions, and sets of them.

use std::borrow::Cow;
use std::collections::BTreeSet;

use fragmenta_coverage::RowSet;

use crate::Fragments;

/// The values that some rows share in a table's partition columns, as a tuple of keys.
///
/// It is never part of a path, so any value is a safe one. The default is the one partition of a
/// table that has no such columns.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Partition(Vec<u8>);

impl Partition {
    /// The partition with this tuple.
    pub fn new(tuple: Vec<u8>) -> Self {
        Self(tuple)
    }

    /// The tuple.
    pub fn tuple(&self) -> &[u8] {
        &self.0
    }
}

/// The partitions that an index is kept for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Scope {
    /// All but these, future ones too.
    AllBut(BTreeSet<Partition>),
    /// These alone.
    Only(BTreeSet<Partition>),
}

impl Scope {
    /// Every partition.
    pub const ALL: Self = Self::AllBut(BTreeSet::new());

    /// Whether `partition` is in it.
    pub fn contains(&self, partition: &Partition) -> bool {
        match self {
            Self::AllBut(others) => !others.contains(partition),
            Self::Only(own) => own.contains(partition),
        }
    }

    /// The partitions that are in either.
    #[must_use]
    pub fn with(&self, other: &Self) -> Self {
        match (self, other) {
            (Self::Only(a), Self::Only(b)) => Self::Only(a | b),
            (Self::AllBut(a), Self::AllBut(b)) => Self::AllBut(a & b),
            (Self::AllBut(out), Self::Only(own)) | (Self::Only(own), Self::AllBut(out)) => {
                Self::AllBut(out - own)
            }
        }
    }

    /// Those of its partitions that are not among `others`.
    #[must_use]
    pub fn without(&self, others: &BTreeSet<Partition>) -> Self {
        match self {
            Self::AllBut(out) => Self::AllBut(out | others),
            Self::Only(own) => Self::Only(own - others),
        }
    }

    /// The live rows in it.
    pub fn rows<'a>(&self, fragments: &'a Fragments) -> Cow<'a, RowSet> {
        match *self == Self::ALL {
            true => Cow::Borrowed(fragments.live()),
            false => Cow::Owned(fragments.live_where(|partition| self.contains(partition))),
        }
    }
}
