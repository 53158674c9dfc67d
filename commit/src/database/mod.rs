//! The database's log: the sequence of entries that orders every commit to every table.
//!
//! A commit passes through `request`, `submit`, `group` (which batches requests), `entry` (which resolves
//! them into an entry) and `put` (which stores the entry). `read` finds the head, `checkpoint`
//! keeps the log short, and `reservation` keeps writers from starving. `overlay` gathers the commits
//! of a transaction in a `private_log`, and submits them as one request.

mod checkpoint;
mod entry;
mod footprint;
mod group;
mod listing;
mod overlay;
mod private_log;
mod put;
mod read;
mod repair;
mod request;
mod reservation;
mod sequences;
mod steps;
mod submit;
mod verify;

use std::collections::HashMap;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

use fragmenta_format::{Catalog, CatalogChange, Folder, Result, TableId, TransactionId};
use fragmenta_store::Store;

pub use self::footprint::Footprint;
use self::group::Queue;
pub use self::overlay::{CommitOptions, Overlay};
use self::private_log::PrivateState;
pub use self::private_log::Savepoint;
pub use self::repair::LogDamage;
pub(crate) use self::request::Request;
use self::reservation::Lease;
pub use self::reservation::Reservation;
use crate::history::History;
use crate::{CatalogAction, Environment};

/// A handle that reads the database's log and commits to it. Share one handle between threads: it
/// caches the head, and batches concurrent commits into one entry.
#[derive(Debug)]
pub struct DatabaseLog {
    store: Arc<dyn Store>,
    folder: Folder,
    pub(crate) environment: Arc<dyn Environment>,
    seen: Mutex<Seen>,
    queue: Mutex<Queue>,
    group_is_full: Condvar,
    tables: Arc<Mutex<HashMap<TableId, Arc<History>>>>,
    /// Set if this is the private log of an [`Overlay`], whose entries stay in memory.
    overlay: Option<Arc<PrivateState>>,
}

/// What this handle learned when it last read the log.
#[derive(Debug, Default)]
struct Seen {
    catalog: Option<Arc<Catalog>>,
    /// Whether that read found commits by other handles. If so, the cached head is probably out of
    /// date again.
    has_other_writers: bool,
    leases: Vec<Lease>,
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Returns the tables whose files exist: those with a name, and the dropped ones.
fn stored_tables(catalog: &Catalog) -> impl Iterator<Item = &TableId> {
    catalog.tables().map(|(_, id)| id).chain(catalog.dropped().keys())
}

impl DatabaseLog {
    /// Opens the log of the database in `store`, without reading anything yet.
    pub fn new(store: Arc<dyn Store>, environment: Arc<dyn Environment>) -> Arc<Self> {
        Arc::new(Self::open(store, environment))
    }

    fn open(store: Arc<dyn Store>, environment: Arc<dyn Environment>) -> Self {
        Self {
            folder: Folder::catalog(store.clone()),
            store,
            environment,
            seen: Mutex::default(),
            queue: Mutex::default(),
            group_is_full: Condvar::new(),
            tables: Arc::default(),
            overlay: None,
        }
    }

    /// Returns the latest catalog that this handle has seen. It costs no I/O, and may be out of
    /// date.
    pub fn last_seen(&self) -> Option<Arc<Catalog>> {
        locked(&self.seen).catalog.clone()
    }

    /// Atomically commits changes to names and definitions. With no actions, it commits an empty
    /// entry.
    pub fn commit(self: &Arc<Self>, actions: Vec<CatalogAction>) -> Result<()> {
        let request = Request::for_catalog(TransactionId::new(self.environment.random()), actions);
        self.commit_request(request, &|_, _| Ok(()), &|| Ok(())).map(drop)
    }

    /// Commits the changes that `derive` computes from the catalog. It is called again for each attempt.
    pub(crate) fn commit_derived(
        self: &Arc<Self>,
        derive: impl Fn(&Catalog) -> Result<Vec<CatalogChange>> + Send + 'static,
    ) -> Result<()> {
        let mut request =
            Request::for_catalog(TransactionId::new(self.environment.random()), Vec::new());
        request.derive = Some(Box::new(derive));
        self.commit_request(request, &|_, _| Ok(()), &|| Ok(())).map(drop)
    }

    /// Returns the shared history of a table. Before the cache grows, it evicts the unused
    /// histories of tables that no longer exist.
    pub(crate) fn history(&self, id: TableId) -> Arc<History> {
        let mut tables = locked(&self.tables);
        let catalog = self.last_seen();
        if let Some(known) = tables.get(&id) {
            return known.clone();
        }
        if let Some(catalog) = catalog.filter(|_| tables.len() == tables.capacity()) {
            let is_live = |id| catalog.latest(id).is_some() && !catalog.dropped().contains_key(&id);
            tables.retain(|id, history| Arc::strong_count(history) > 1 || is_live(*id));
        }
        let history = match &self.overlay {
            Some(private) => private.committed.history(id).branch(private.snapshot.clone()),
            None => History::new(id, Folder::table(self.store.clone(), id), self.folder.clone()),
        };
        tables.entry(id).or_insert(Arc::new(history)).clone()
    }
}
