//! Where Fragmenta keeps its files.
//!
//! A [`Store`] holds files that never change once written, under paths such as `a/b/c`. It knows
//! nothing of tables. All that the engine needs to commit safely is [`Store::put_if_absent`].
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

/// A place for immutable files. Paths are relative, with `/` between their parts.
pub trait Store: Debug + Send + Sync {
    /// Whether a request takes so long that several should be made at once, and large ones rather than many.
    fn is_remote(&self) -> bool {
        false
    }

    /// Text that tells `folder` from any copy of it, and is the same for every process that reaches the folder.
    /// It is `None` if the folder is missing, or if the store is not kept anywhere.
    fn identity(&self, _folder: &str) -> Result<Option<String>> {
        Ok(None)
    }

    /// The store at another [`location`], such as a table's external path. An object store passes its options on
    /// to an address of the same provider, so that both use one endpoint and one identity.
    fn open_other(&self, location: &str) -> Result<Arc<dyn Store>> {
        location::open(location)
    }

    /// The whole file.
    fn read(&self, path: &str) -> Result<Bytes>;

    /// Exactly these bytes of the file, or [`StoreError::Truncated`] if it is too short.
    fn read_range(&self, path: &str, range: Range<u64>) -> Result<Bytes>;

    /// The file's length in bytes.
    fn size(&self, path: &str) -> Result<u64>;

    /// Starts a file under a name that nobody else will choose.
    ///
    /// The file need not survive a crash until it is named to [`sync`](Self::sync) or to
    /// [`put_if_absent`](Self::put_if_absent), which lets a commit sync all its files at once.
    fn create(&self, path: &str) -> Result<Box<dyn Upload>>;

    /// Makes finished files durable.
    fn sync(&self, paths: &[String]) -> Result<()>;

    /// Creates a whole file atomically and durably, unless one of that name exists.
    ///
    /// The files in `after` are durable before the new one is visible.
    ///
    /// [`StoreError::AlreadyExists`] means that a file of that name does exist, and that the files in
    /// `after` are durable. The file may be this call's own, if the store had to repeat its request.
    /// After any other error but [`StoreError::NotWritten`], the file may have been created all the same.
    fn put_if_absent(&self, path: &str, data: &[u8], after: &[String]) -> Result<()>;

    /// The names of the files directly in `folder`, ascending. A missing folder has none.
    fn list(&self, folder: &str) -> Result<Vec<String>>;

    /// The first `most` names that [`list`](Self::list) gives after the name `after`, in a folder without folders.
    fn list_after(&self, folder: &str, after: &str, most: usize) -> Result<Vec<String>> {
        Ok(self.list(folder)?.into_iter().filter(|name| name.as_str() > after).take(most).collect())
    }

    /// The names of the folders directly in `folder`, ascending. Only a local store has empty folders.
    fn folders(&self, folder: &str) -> Result<Vec<String>> {
        let files = self.inventory(folder)?;
        let names = files
            .iter()
            .filter_map(|file| Some(file.path.get(folder.len() + 1..)?.split_once('/')?.0));
        Ok(BTreeSet::from_iter(names).into_iter().map(str::to_owned).collect())
    }

    /// Every file below `folder` at any depth, ascending by path. An empty `folder` is the whole store.
    ///
    /// Unlike [`list`](Self::list), it includes the temporary files of unfinished puts, whose names start
    /// with `.draft-`. A put that is still running writes such a file again if it is deleted.
    fn inventory(&self, folder: &str) -> Result<Vec<Listed>>;

    /// Removes a file, if it exists.
    fn delete(&self, path: &str) -> Result<()>;

    /// Removes those of `paths` that exist, in any order, and in batches where the store has them.
    /// After an error, any of the files may be gone.
    fn delete_all(&self, paths: &[String]) -> Result<()> {
        paths.iter().try_for_each(|path| self.delete(path))
    }

    /// Removes a folder with all that is below it, in any order, if it exists.
    fn delete_folder(&self, folder: &str) -> Result<()>;
}

/// A file, as [`Store::inventory`] found it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Listed {
    /// Its path from the store's root.
    pub path: String,
    /// Its length in bytes.
    pub size: u64,
    /// When it was last written, by the store's clock.
    pub modified: SystemTime,
}

/// A file that is being written. Dropping it unfinished removes what was written, as far as the store allows.
pub trait Upload: Send {
    /// Appends `data`.
    fn write(&mut self, data: &[u8]) -> Result<()>;

    /// Ends the file, and makes it readable.
    fn finish(self: Box<Self>) -> Result<()>;
}
