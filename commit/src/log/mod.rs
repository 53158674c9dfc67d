//! The protocol that a table's log and the database's log share.

mod names;
mod read;
mod write;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use fragmenta_format::{Features, Flaw, Folder, Result, Stamp, Version};

pub(crate) use self::names::{CHECKPOINTS, ENTRIES, MARKERS, put_shared, read_referenced};
pub(crate) use self::write::{Proposal, Slot};
use crate::Environment;

/// One version's file.
pub(crate) trait Entry: Sized + Send {
    fn stamp(&self) -> Stamp;

    fn to_bytes(&self) -> Vec<u8>;

    fn from_bytes(bytes: &[u8]) -> Result<Self, Flaw>;
}

/// What a log's entries add up to. The default is version 0.
pub(crate) trait State: Clone + Default + Send + Sync {
    type Entry: Entry;

    fn stamp(&self) -> Stamp;

    fn features(&self) -> &Features;

    fn apply(&mut self, entry: &Self::Entry) -> Result<(), Flaw>;

    /// Reads the checkpoint whose root is at `path`.
    fn load(folder: &Folder, path: &str) -> Result<Self>;

    /// Writes what a checkpoint needs besides its root, and gives the root.
    /// `previous` is the path of an earlier root, whose files it may share.
    fn save(&self, folder: &Folder, previous: Option<&str>) -> Result<Vec<u8>>;

    fn version(&self) -> Version {
        self.stamp().version
    }
}

#[derive(Debug)]
pub(crate) struct Log<S> {
    pub(crate) folder: Folder,
    pub(crate) environment: Arc<dyn Environment>,
    /// The latest version that this handle has seen.
    known: Mutex<Option<Arc<S>>>,
    /// Threads that share a handle take turns, where racing would only waste syncs.
    turn: Mutex<()>,
}

impl<S: State> Log<S> {
    pub(crate) fn new(folder: Folder, environment: Arc<dyn Environment>) -> Self {
        Self { folder, environment, known: Mutex::default(), turn: Mutex::default() }
    }

    pub(crate) fn take_turn(&self) -> MutexGuard<'_, ()> {
        self.turn.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn known(&self) -> MutexGuard<'_, Option<Arc<S>>> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The latest version that this handle has seen, which costs no request.
    pub(crate) fn last_seen(&self) -> Option<Arc<S>> {
        self.known().clone()
    }

    fn remember(&self, state: &Arc<S>) {
        let mut known = self.known();
        if known.as_ref().is_none_or(|known| known.version() < state.version()) {
            *known = Some(state.clone());
        }
    }
}
