//! The files that a test store's clients share, and which of them would survive a crash.

use std::collections::BTreeSet;
use std::sync::{Mutex, MutexGuard, PoisonError};

use fragmenta::store::{MemoryStore, Result, Store, StoreError};

#[derive(Debug, Default)]
pub(super) struct Disk {
    pub(super) files: MemoryStore,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    unsynced: BTreeSet<String>,
    late: Vec<(String, Vec<u8>, Vec<String>)>,
}

impl Disk {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Makes `after` durable, even if the name is taken, and then makes a file visible but not yet durable.
    pub(super) fn land(&self, path: &str, data: &[u8], after: &[String]) -> Result<()> {
        let mut state = self.state();
        self.files.sync(after).map_err(|cause| StoreError::NotWritten(cause.into()))?;
        state.unsynced.retain(|path| !after.contains(path));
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

    pub(super) fn delay(&self, path: &str, data: &[u8], after: &[String]) {
        self.state().late.push((path.to_owned(), data.to_vec(), after.to_vec()));
    }

    pub(super) fn land_late_puts(&self) -> usize {
        let late = std::mem::take(&mut self.state().late);
        late.iter().filter(|(path, data, after)| self.land(path, data, after).is_ok()).count()
    }

    pub(super) fn lose_unsynced(&self) {
        for path in std::mem::take(&mut *self.state()).unsynced {
            self.files.delete(&path).expect("the path was accepted before");
        }
    }
}
