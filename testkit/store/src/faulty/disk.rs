//! The state that all clients of a test store share: the underlying store, and which of its files are durable.
//!
//! The underlying store holds every byte. A crash is simulated by deleting from it the files that were never synced.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::sync::{Mutex, MutexGuard};

use fragmenta_store::{Listed, MemoryStore, Result, Store, StoreError};

use super::locked;

#[derive(Debug)]
pub(super) struct Disk {
    pub(super) files: Box<dyn Store>,
    state: Mutex<State>,
    /// The maximum total size of the files, in bytes.
    quota: Mutex<Option<u64>>,
}

#[derive(Debug, Default)]
struct State {
    /// The files that a crash would lose.
    unsynced: BTreeSet<String>,
    /// The path and content of each put that [`Fault::LandLate`](crate::Fault::LandLate) has delayed.
    late_puts: Vec<(String, Vec<u8>)>,
}

impl Default for Disk {
    fn default() -> Self {
        Self::new(Box::new(MemoryStore::new()))
    }
}

impl Disk {
    pub(super) fn new(files: Box<dyn Store>) -> Self {
        Self { files, state: Mutex::default(), quota: Mutex::default() }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        locked(&self.state)
    }

    pub(super) fn set_quota(&self, bytes: Option<u64>) {
        *locked(&self.quota) = bytes;
    }

    pub(super) fn inventory(&self) -> Vec<Listed> {
        self.files.inventory("").expect("the underlying store lists its files")
    }

    pub(super) fn used_bytes(&self) -> u64 {
        self.inventory().iter().map(|file| file.size).sum()
    }

    /// Fails if `data` would exceed the quota.
    fn check_quota(&self, path: &str, data: &[u8]) -> Result<()> {
        let quota = *locked(&self.quota);
        if quota.is_some_and(|quota| self.used_bytes() + data.len() as u64 > quota) {
            return Err(StoreError::Io {
                path: path.to_owned(),
                source: ErrorKind::StorageFull.into(),
            });
        }
        Ok(())
    }

    /// Uploads a file, which is then visible but not yet durable.
    pub(super) fn upload(&self, path: &str, data: &[u8]) -> Result<()> {
        self.check_quota(path, data)?;
        let mut state = self.state();
        let mut upload = self.files.create(path)?;
        upload.write(data)?;
        upload.finish()?;
        state.unsynced.insert(path.to_owned());
        Ok(())
    }

    /// The first half of a put: checks the quota, and makes the files in `after` durable.
    pub(super) fn prepare_put(&self, path: &str, data: &[u8], after: &[String]) -> Result<()> {
        let prepared = self.check_quota(path, data).and_then(|()| self.sync(after));
        prepared.map_err(|cause| StoreError::NotWritten(cause.into()))
    }

    /// The second half of a put: makes the file visible, but not yet durable. Like a real store, it does not check
    /// again that the files in `after` exist.
    pub(super) fn land_put(&self, path: &str, data: &[u8]) -> Result<()> {
        let mut state = self.state();
        self.files.put_if_absent(path, data, &[])?;
        state.unsynced.insert(path.to_owned());
        Ok(())
    }

    pub(super) fn sync(&self, paths: &[String]) -> Result<()> {
        self.files.sync(paths)?;
        self.state().unsynced.retain(|path| !paths.contains(path));
        Ok(())
    }

    /// Marks all files in the folder of `path` as durable. A local store syncs a put's content before it links the
    /// name, so the folder sync that ends one put also saves the earlier puts in that folder.
    pub(super) fn sync_folder_of(&self, path: &str) {
        let folder = |path: &str| path.rsplit_once('/').map(|(folder, _)| folder.to_owned());
        self.state().unsynced.retain(|other| folder(other) != folder(path));
    }

    pub(super) fn delay_put(&self, path: &str, data: &[u8]) {
        self.state().late_puts.push((path.to_owned(), data.to_vec()));
    }

    pub(super) fn land_late_puts(&self) -> usize {
        let late_puts = std::mem::take(&mut self.state().late_puts);
        late_puts.iter().filter(|(path, data)| self.land_put(path, data).is_ok()).count()
    }

    /// Deletes the files that are not durable, and forgets the delayed puts.
    pub(super) fn lose_unsynced(&self) {
        for path in std::mem::take(&mut *self.state()).unsynced {
            self.files.delete(&path).expect("the underlying store deletes a file");
        }
    }
}
