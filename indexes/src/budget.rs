//! Divides the memory of a build or merge among its stages.

/// The minimum share of the budget for each thread that reads keys. A small budget uses fewer threads.
const WORKER_BYTES: u64 = 16 << 20;

/// The memory that one build or merge may use.
///
/// Half of it buffers data until that is written or spilled. The other half is for the parts that are being read,
/// each of which may temporarily need sixteen times its size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Budget(u64);

impl Budget {
    /// Creates a budget of `bytes` bytes.
    pub const fn new(bytes: u64) -> Self {
        Self(bytes)
    }

    /// The approximate maximum size of one part of a [`KeySource`](crate::KeySource).
    pub fn part_bytes(self) -> u64 {
        self.0 / 32 / self.workers() as u64
    }

    pub(crate) fn workers(self) -> usize {
        rayon::current_num_threads().min((self.0 / WORKER_BYTES) as usize).max(1)
    }

    /// The memory for data that has been read and is not yet written or spilled.
    pub fn buffer_bytes(self) -> usize {
        (self.0 / 2) as usize
    }

    /// The size of the chunks that a merge produces. Two chunks are in memory at once: one being merged and one being
    /// written.
    pub(crate) fn chunk_bytes(self) -> usize {
        (self.0 / 64).min(4 << 20) as usize
    }
}

impl Default for Budget {
    fn default() -> Self {
        Self(1 << 30)
    }
}
