//! A cache of key hashes, which makes checking a key cheap for small writes.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// The maximum number of files whose keys are remembered.
const MAX_FILES: usize = 16 << 10;

/// The hashes of the keys in small, recent files. Files are immutable, so no entry can become stale.
///
/// A write checks its keys against these instead of reading each file that the key's index does not cover
/// yet. They also let concurrent writes with different keys share one entry of the log.
#[derive(Debug, Default)]
pub(crate) struct KeyCache(Mutex<HashMap<u128, Arc<[u64]>>>);

impl KeyCache {
    /// Returns the entries, by a hash of the file's name and the key's definition.
    pub(crate) fn entries(&self) -> MutexGuard<'_, HashMap<u128, Arc<[u64]>>> {
        let mut entries = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if entries.len() > MAX_FILES {
            entries.clear();
        }
        entries
    }
}
