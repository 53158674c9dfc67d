//! The names of rows and fragments.

use std::fmt;

/// Names a row for life. It is given at commit, and never given again.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RowId(u64);

impl RowId {
    /// The row with this number.
    pub const fn new(id: u64) -> Self {
        Self(id)
    }

    /// The number, as the column `_rowid` shows it.
    pub const fn get(self) -> u64 {
        self.0
    }
}

impl fmt::Display for RowId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Names a fragment. It is given at commit, and never given again.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FragmentId(u32);

impl FragmentId {
    /// The fragment with this number.
    pub const fn new(id: u32) -> Self {
        Self(id)
    }

    /// The number, as the column `_fragid` shows it.
    pub const fn get(self) -> u32 {
        self.0
    }
}

impl fmt::Display for FragmentId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Where a row is now. Unlike a [`RowId`], an address ends with its fragment.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RowAddress {
    fragment: FragmentId,
    offset: u32,
}

impl RowAddress {
    /// The address of the row at `offset` in `fragment`.
    pub const fn new(fragment: FragmentId, offset: u32) -> Self {
        Self { fragment, offset }
    }

    /// The fragment that holds the row.
    pub const fn fragment(self) -> FragmentId {
        self.fragment
    }

    /// How many of the fragment's rows, deleted ones included, come before this one.
    pub const fn offset(self) -> u32 {
        self.offset
    }
}

/// The fragment in the high half and the offset in the low, as the column `_rowaddr` shows it.
impl From<RowAddress> for u64 {
    fn from(address: RowAddress) -> u64 {
        u64::from(address.fragment.0) << 32 | u64::from(address.offset)
    }
}

impl From<u64> for RowAddress {
    fn from(packed: u64) -> Self {
        Self::new(FragmentId((packed >> 32) as u32), packed as u32)
    }
}
