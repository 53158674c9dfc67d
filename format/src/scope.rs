//! The partitions for which an index is maintained.

use std::borrow::Cow;
use std::collections::BTreeSet;

use fragmenta_coverage::RowSet;

use crate::{Fragments, Partition};

/// The partitions for which an index is maintained.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Scope {
    /// All partitions except these, including partitions that are created later.
    AllBut(BTreeSet<Partition>),
    /// Only these partitions.
    Only(BTreeSet<Partition>),
}

impl Scope {
    /// Every partition.
    pub const ALL: Self = Self::AllBut(BTreeSet::new());

    /// No partition.
    pub const NONE: Self = Self::Only(BTreeSet::new());

    /// Whether `partition` is in the scope.
    pub fn contains(&self, partition: &Partition) -> bool {
        match self {
            Self::AllBut(others) => !others.contains(partition),
            Self::Only(included) => included.contains(partition),
        }
    }

    /// Returns the union of the two scopes.
    #[must_use]
    pub fn with(&self, other: &Self) -> Self {
        match (self, other) {
            (Self::Only(a), Self::Only(b)) => Self::Only(a | b),
            (Self::AllBut(a), Self::AllBut(b)) => Self::AllBut(a & b),
            (Self::AllBut(excluded), Self::Only(included))
            | (Self::Only(included), Self::AllBut(excluded)) => Self::AllBut(excluded - included),
        }
    }

    /// Returns this scope without the partitions in `others`.
    #[must_use]
    pub fn without(&self, others: &BTreeSet<Partition>) -> Self {
        match self {
            Self::AllBut(excluded) => Self::AllBut(excluded | others),
            Self::Only(included) => Self::Only(included - others),
        }
    }

    /// Returns the partitions that are not in this scope.
    #[must_use]
    pub fn complement(&self) -> Self {
        match self.clone() {
            Self::AllBut(listed) => Self::Only(listed),
            Self::Only(listed) => Self::AllBut(listed),
        }
    }

    /// Returns the partitions that are in both scopes.
    #[must_use]
    pub fn within(&self, other: &Self) -> Self {
        self.complement().with(&other.complement()).complement()
    }

    /// Returns the live rows of `fragments` that are in the scope.
    pub fn rows<'a>(&self, fragments: &'a Fragments) -> Cow<'a, RowSet> {
        match *self == Self::ALL {
            true => Cow::Borrowed(fragments.live()),
            false => Cow::Owned(fragments.live_where(|partition| self.contains(partition))),
        }
    }
}
