//! The database's log, which every commit goes to.

mod checkpoint;
mod entry;
mod group;
mod listing;
mod put;
mod read;
mod repair;
mod request;
mod reservation;

use std::collections::HashMap;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

use fragmenta_format::{Catalog, CatalogChange, Folder, Result, TableId, TransactionId};
use fragmenta_store::Store;

use self::group::Queue;
pub use self::repair::LogDamage;
pub(crate) use self::request::{Outcome, Request};
pub use self::reservation::Reservation;
use self::reservation::Sign;
use crate::history::History;
use crate::{CatalogAction, Environment};

/// Reads the database's log, and commits to it. Share one handle between threads: it remembers the
/// head, and puts the commits that wait for each other into one entry.
#[derive(Debug)]
pub struct DatabaseLog {
    store: Arc<dyn Store>,
    folder: Folder,
    pub(crate) environment: Arc<dyn Environment>,
    seen: Mutex<Seen>,
    queue: Mutex<Queue>,
    group_is_full: Condvar,
    tables: Mutex<HashMap<TableId, Arc<History>>>,
}

/// What this handle learned from its last look at the log.
#[derive(Debug, Default)]
struct Seen {
    catalog: Option<Arc<Catalog>>,
    /// Whether that look found commits of other handles, so that more of them are likely.
    has_rivals: bool,
    signs: Vec<Sign>,
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl DatabaseLog {
    /// The log of the database in `store`. Nothing is read yet.
    pub fn new(store: Arc<dyn Store>, environment: Arc<dyn Environment>) -> Arc<Self> {
        Arc::new(Self {
            folder: Folder::catalog(store.clone()),
            store,
            environment,
            seen: Mutex::default(),
            queue: Mutex::default(),
            group_is_full: Condvar::new(),
            tables: Mutex::default(),
        })
    }

    /// The latest position that this handle has seen. It may be out of date, and costs no request.
    pub fn last_seen(&self) -> Option<Arc<Catalog>> {
        locked(&self.seen).catalog.clone()
    }

    /// Commits changes to names and definitions, together or not at all. With none, it commits an empty entry.
    pub fn commit(self: &Arc<Self>, actions: Vec<CatalogAction>) -> Result<()> {
        self.commit_request(Request::new(TransactionId::new(self.environment.random()), actions))
    }

    /// Commits the steps that `steps` gives for the head.
    pub(crate) fn commit_steps(
        self: &Arc<Self>,
        steps: impl Fn(&Catalog) -> Result<Vec<CatalogChange>> + Send + 'static,
    ) -> Result<()> {
        let mut request = Request::new(TransactionId::new(self.environment.random()), Vec::new());
        request.steps = Some(Box::new(steps));
        self.commit_request(request)
    }

    fn commit_request(self: &Arc<Self>, mut request: Request) -> Result<()> {
        loop {
            match self.submit(request)? {
                (again, Outcome::Blocked(sign)) => {
                    self.wait_for(&sign, &|| Ok(()))
                        .map_err(|error| self.failure_of(&again, error))?;
                    request = again;
                }
                _ => return Ok(()),
            }
        }
    }

    pub(crate) fn history(&self, id: TableId) -> Arc<History> {
        let (mut tables, catalog) = (locked(&self.tables), self.last_seen());
        if let Some(known) = tables.get(&id) {
            return known.clone();
        }
        if let Some(catalog) = catalog.filter(|_| tables.len() == tables.capacity()) {
            let is_live = |id| catalog.latest(id).is_some() && !catalog.dropped().contains_key(&id);
            tables.retain(|id, history| Arc::strong_count(history) > 1 || is_live(*id));
        }
        let history = History::new(id, Folder::table(self.store.clone(), id), self.folder.clone());
        tables.entry(id).or_insert(Arc::new(history)).clone()
    }
}
