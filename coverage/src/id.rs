//! Identifiers of rows and fragments, and the physical address of a row.

use std::fmt;

/// The stable id of a row. It is assigned at commit, survives updates and compactions, and is never
/// reused.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RowId(u64);

impl RowId {
    /// Wraps a number as a row id.
    pub const fn new(id: u64) -> Self {
        Self(id)
    }

    /// The number, as shown in the column `_rowid`.
    pub const fn get(self) -> u64 {
        self.0
    }
}

impl fmt::Display for RowId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The id of a fragment. It is assigned at commit and never reused.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FragmentId(u32);

impl FragmentId {
    /// Wraps a number as a fragment id.
    pub const fn new(id: u32) -> Self {
        Self(id)
    }

    /// The number, as shown in the column `_fragid`.
    pub const fn get(self) -> u32 {
        self.0
    }
}

impl fmt::Display for FragmentId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The physical location of a row: a fragment and an offset in it. Unlike a [`RowId`], an address
/// changes when a compaction replaces the fragment.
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

    /// The number of rows before this one in the fragment, including deleted rows.
    pub const fn offset(self) -> u32 {
        self.offset
    }
}

/// Packs the fragment id into the high 32 bits and the offset into the low 32, as in the column
/// `_rowaddr`.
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
