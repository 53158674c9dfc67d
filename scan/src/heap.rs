//! Lets each wave of a scan reuse the memory of the one before.
//!
//! glibc hands a thread's freed memory back to the kernel once there is twice as much of it as the largest
//! block that the process has freed. The next wave would fault it all in again, which takes about as long as decoding.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// glibc learns nothing from a larger block.
const LARGEST_BLOCK: usize = 31 << 20;

/// Says that each thread will free about so many bytes and then need them again.
///
/// It frees one block of that size, which is never touched, and so costs an address range and no memory.
pub(crate) fn expect_reuse(bytes: usize) {
    static LARGEST: AtomicUsize = AtomicUsize::new(1 << 20);

    let bytes = bytes.min(LARGEST_BLOCK);
    if cfg!(target_env = "gnu") && LARGEST.fetch_max(bytes, Relaxed) < bytes {
        drop(std::hint::black_box(Vec::<u8>::with_capacity(bytes)));
    }
}
