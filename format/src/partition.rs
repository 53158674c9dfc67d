//! The identity of a partition.

/// The values of the partition columns that a group of rows shares, encoded as a tuple of keys.
///
/// The values never appear in a path, so any value is safe. The default is the single partition of
/// a table that has no partition columns.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Partition(Vec<u8>);

impl Partition {
    /// Creates a partition from its encoded tuple.
    pub fn new(tuple: Vec<u8>) -> Self {
        Self(tuple)
    }

    /// The encoded tuple.
    pub fn tuple(&self) -> &[u8] {
        &self.0
    }
}
