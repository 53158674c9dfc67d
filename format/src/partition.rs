//! Partitions, and sets of them.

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
