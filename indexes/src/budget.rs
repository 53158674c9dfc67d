//! How a build shares out its memory.

/// A thread that reads keys is given at least so much.
const WORKER_BYTES: u64 = 16 << 20;

/// The memory that one build or merge may take.
///
/// Half holds what has been read, until that is written or spilled. The rest is for the parts
/// that are being read, which may take sixteen times their size meanwhile.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Budget(u64);

impl Budget {
    /// So many bytes.
    pub const fn new(bytes: u64) -> Self {
        Self(bytes)
    }

    /// About how large a part of the keys may be.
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

    /// How much of a stream is merged at a time. Two such chunks are held on their way to a file.
    pub(crate) fn chunk_bytes(self) -> usize {
        (self.0 / 64).min(4 << 20) as usize
    }
}

impl Default for Budget {
    fn default() -> Self {
        Self(1 << 30)
    }
}
