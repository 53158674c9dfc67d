//! Lets each round of a scan reuse the memory that the previous round freed.
//!
//! glibc returns a thread's free memory to the kernel once it exceeds twice the largest block that the process has
//! freed. The next round would then fault it all in again, which takes about as long as decoding.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// glibc does not raise its threshold for blocks larger than this.
const LARGEST_BLOCK: usize = 31 << 20;

/// Hints that each thread will free about `bytes` and then allocate them again.
///
/// It allocates and frees one block of that size. The block is never touched, so it costs address space and no
/// memory.
pub(crate) fn expect_reuse(bytes: usize) {
    static LARGEST: AtomicUsize = AtomicUsize::new(1 << 20);

    let bytes = bytes.min(LARGEST_BLOCK);
    if cfg!(target_env = "gnu") && LARGEST.fetch_max(bytes, Relaxed) < bytes {
        drop(std::hint::black_box(Vec::<u8>::with_capacity(bytes)));
    }
}
