//! Where Fragmenta keeps its files.
//!
//! A [`Store`] holds files that never change once written, under paths such as `a/b/c`. It knows nothing of tables. The
//! engine needs only one atomic operation to commit safely: [`Store::put_if_absent`].
//!
//! This crate has a store for a local folder, a store in memory and, with the feature `cloud`, a store for S3, Google
//! Cloud Storage and Azure. The crate `fragmenta-test-store` checks any other implementation.
//!
//! ```
//! use fragmenta_store::{MemoryStore, Store, StoreError};
//!
//! let store = MemoryStore::new();
//! store.put_if_absent("log/1", b"first", &[])?;
//! let second = store.put_if_absent("log/1", b"second", &[]);
//! assert!(matches!(second, Err(StoreError::AlreadyExists { .. })));
//! assert_eq!(store.read_range("log/1", 1..4)?, &b"irs"[..]);
//! # Ok::<(), StoreError>(())
//! ```

mod cancel;
#[cfg(feature = "cloud")]
mod cloud;
mod error;
mod local;
pub mod location;
mod memory;
mod options;
mod overlap;
mod path;

use std::collections::BTreeSet;
use std::fmt::Debug;
use std::ops::Range;
use std::sync::Arc;
use std::time::SystemTime;

pub use bytes::Bytes;
pub use cancel::{CancellableStore, Cancellation};
pub use error::{Result, StoreError};
pub use local::LocalStore;
pub use memory::MemoryStore;
pub use overlap::{both, overlapped, overlapped_transfers, overlapped_within};
pub use path::check_path;

/// Storage for immutable files.
///
/// Paths are relative, with `/` between their parts. An implementation refuses those that [`check_path`] refuses.
pub trait Store: Debug + Send + Sync {
    /// Whether requests have high latency. If so, the engine makes them concurrently, and prefers a few large requests
    /// to many small ones.
    fn is_remote(&self) -> bool {
        false
    }

    /// Returns a string that distinguishes `folder` from any copy of it, and is the same in every process that opens
    /// the folder. Returns `None` if the folder is missing, or if the store is not persistent.
    fn identity(&self, _folder: &str) -> Result<Option<String>> {
        Ok(None)
    }

    /// Opens the store at another [`location`], such as a table's external path. An object store passes its options on
    /// to an address of the same provider, so that both use the same endpoint and credentials.
    fn open_other(&self, location: &str) -> Result<Arc<dyn Store>> {
        location::open(location)
    }

    /// Reads a whole file. Like all reads, it fails with [`StoreError::NotFound`] if the file is missing.
    fn read(&self, path: &str) -> Result<Bytes>;

    /// Reads exactly the bytes in `range`, or fails with [`StoreError::Truncated`] if the file is too short.
    fn read_range(&self, path: &str, range: Range<u64>) -> Result<Bytes>;

    /// Reads each of `ranges` as [`read_range`](Self::read_range) does. A store overrides this if it can share work
    /// between the reads, such as opening the file.
    fn read_ranges(&self, path: &str, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        ranges.iter().map(|range| self.read_range(path, range.clone())).collect()
    }

    /// Returns the file's length in bytes.
    fn size(&self, path: &str) -> Result<u64>;

    /// Starts writing a file. The caller chooses a name that no other writer will use.
    ///
    /// The file need not survive a crash until its path is passed to [`sync`](Self::sync), or to
    /// [`put_if_absent`](Self::put_if_absent) in `after`. This lets a commit sync all its files at once.
    fn create(&self, path: &str) -> Result<Box<dyn Upload>>;

    /// Makes finished files durable.
    fn sync(&self, paths: &[String]) -> Result<()>;

    /// Creates a whole file atomically and durably, unless one of that name exists.
    ///
    /// The files in `after` are durable before the new one is visible.
    ///
    /// [`StoreError::AlreadyExists`] guarantees that a file of that name exists, and that the files in `after` are
    /// durable. If the store had to retry its request, this very call may have created that file.
    ///
    /// [`StoreError::NotWritten`] guarantees that the file was not created. After any other error, the outcome is
    /// unknown.
    fn put_if_absent(&self, path: &str, data: &[u8], after: &[String]) -> Result<()>;

    /// Returns the names of the files directly in `folder`, ascending. A missing folder has no files.
    fn list(&self, folder: &str) -> Result<Vec<String>>;

    /// Like [`list`](Self::list), but returns only the first `limit` names that sort after `after`. The folder must
    /// have no subfolders.
    fn list_after(&self, folder: &str, after: &str, limit: usize) -> Result<Vec<String>> {
        Ok(self
            .list(folder)?
            .into_iter()
            .filter(|name| name.as_str() > after)
            .take(limit)
            .collect())
    }

    /// Returns the names of the folders directly in `folder`, ascending. Only a local store has empty folders.
    fn folders(&self, folder: &str) -> Result<Vec<String>> {
        let files = self.inventory(folder)?;
        let names = files
            .iter()
            .filter_map(|file| Some(file.path.get(folder.len() + 1..)?.split_once('/')?.0));
        Ok(BTreeSet::from_iter(names).into_iter().map(str::to_owned).collect())
    }

    /// Returns every file below `folder` at any depth, ascending by path. An empty string means the whole store.
    ///
    /// Unlike [`list`](Self::list), the result includes the temporary files of unfinished puts, whose names start with
    /// `.draft-`. Deleting a draft is safe, because a put that is still running writes it again.
    fn inventory(&self, folder: &str) -> Result<Vec<Listed>>;

    /// Removes a file, if it exists.
    fn delete(&self, path: &str) -> Result<()>;

    /// Removes the files in `paths` that exist, in any order, and in batches if the store supports that. After an
    /// error, any of the files may be gone.
    fn delete_all(&self, paths: &[String]) -> Result<()> {
        paths.iter().try_for_each(|path| self.delete(path))
    }

    /// Removes a folder and everything below it, in any order. A missing folder is not an error.
    fn delete_folder(&self, folder: &str) -> Result<()>;
}

/// A file in the result of [`Store::inventory`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Listed {
    /// The path from the store's root.
    pub path: String,
    /// The length in bytes.
    pub size: u64,
    /// When the file was last written, by the store's clock.
    pub modified: SystemTime,
}

/// A file that is being written. Dropping it unfinished removes what was written, as far as the store allows.
pub trait Upload: Send {
    /// Appends `data`.
    fn write(&mut self, data: &[u8]) -> Result<()>;

    /// Completes the file and makes it readable.
    fn finish(self: Box<Self>) -> Result<()>;
}
