//! Counts the work that a read does.

/// What a scan has cost so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ScanStats {
    /// The number of rows that were examined, because no index ruled them out.
    pub rows_read: u64,
    /// The number of examined rows that the filter was evaluated on.
    pub rows_checked: u64,
    /// The bytes of layers and segments that came from the store, and not from the cache.
    pub bytes_read: u64,
}

impl std::ops::AddAssign for ScanStats {
    fn add_assign(&mut self, other: Self) {
        self.rows_read += other.rows_read;
        self.rows_checked += other.rows_checked;
        self.bytes_read += other.bytes_read;
    }
}
