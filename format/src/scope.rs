//! The partitions for which an index is maintained.

use std::borrow::Cow;
use std::collections::BTreeSet;

use fragmenta_coverage::RowSet;

use crate::{Fragments, Partition};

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
