//! The files that a test store's clients share, and which of them would survive a crash.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::sync::{Mutex, MutexGuard};

use fragmenta::store::{MemoryStore, Result, Store, StoreError};

use super::locked;

#[derive(Debug, Default)]
pub(super) struct Disk {
    pub(super) files: MemoryStore,
    state: Mutex<State>,
    /// The most bytes that the files may take.
    quota: Mutex<Option<u64>>,
}

#[derive(Debug, Default)]
struct State {
    unsynced: BTreeSet<String>,
    late: Vec<(String, Vec<u8>)>,
}

impl Disk {
    fn state(&self) -> MutexGuard<'_, State> {
        locked(&self.state)
    }

    pub(super) fn set_quota(&self, bytes: Option<u64>) {
        *locked(&self.quota) = bytes;
    }

    pub(super) fn used_bytes(&self) -> u64 {
        let files = self.files.inventory("").expect("memory can be listed");
        files.iter().map(|file| file.size).sum()
    }

    /// Fails if `data` would not fit into the quota.
    pub(super) fn check_room(&self, path: &str, data: &[u8]) -> Result<()> {
        let quota = *locked(&self.quota);
        if quota.is_some_and(|quota| self.used_bytes() + data.len() as u64 > quota) {
            return Err(StoreError::Io {
                path: path.to_owned(),
                source: ErrorKind::StorageFull.into(),
            });
        }
        Ok(())
    }

    /// The first half of a put, which makes `after` durable. The second half does not look at those files again.
    pub(super) fn prepare_put(&self, path: &str, data: &[u8], after: &[String]) -> Result<()> {
        let prepared = self.check_room(path, data).and_then(|()| self.sync(after));
        prepared.map_err(|cause| StoreError::NotWritten(cause.into()))
    }

    /// Makes a file visible, but not yet durable.
    pub(super) fn land(&self, path: &str, data: &[u8]) -> Result<()> {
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

    /// A put's content is synced before it has a name, so syncing a folder saves every put in it.
    pub(super) fn sync_puts_beside(&self, path: &str) {
        let folder = |path: &str| path.rsplit_once('/').map(|(folder, _)| folder.to_owned());
        self.state().unsynced.retain(|other| folder(other) != folder(path));
    }

    pub(super) fn delay(&self, path: &str, data: &[u8]) {
        self.state().late.push((path.to_owned(), data.to_vec()));
    }

    pub(super) fn land_late_puts(&self) -> usize {
        let late = std::mem::take(&mut self.state().late);
        late.iter().filter(|(path, data)| self.land(path, data).is_ok()).count()
    }

    pub(super) fn lose_unsynced(&self) {
        for path in std::mem::take(&mut *self.state()).unsynced {
            self.files.delete(&path).expect("the path was accepted before");
        }
    }
}
