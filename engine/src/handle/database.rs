//! Opening a database, and finding its tables by name.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use fragmenta_commit::{DatabaseLog, Environment, SystemEnvironment};
use fragmenta_format::{Catalog, Definition, TableId, TableName};
use fragmenta_scan::Cache;
use fragmenta_store::{LocalStore, MemoryStore, Store, location};

use super::key_cache::KeyCache;
use super::sequences::Sequences;
use super::{Settings, TableState, TransactionState};
use crate::{Error, Result, Snapshot, Table, Version};

/// Options for [`Database::with_store`].
#[derive(Clone, Debug)]
pub struct DatabaseOptions {
    cache_bytes: u64,
    environment: Arc<dyn Environment>,
}

impl Default for DatabaseOptions {
    fn default() -> Self {
        Self { cache_bytes: 256 << 20, environment: Arc::new(SystemEnvironment) }
    }
}

impl DatabaseOptions {
    /// Returns the default options.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the size of the cache for file footers, index roots and decoded pages. The default is
    /// 256 MiB.
    #[must_use]
    pub fn cache_bytes(self, cache_bytes: u64) -> Self {
        Self { cache_bytes, ..self }
    }

    /// Sets the source of time and random ids, which tests replace.
    #[must_use]
    pub fn environment(self, environment: Arc<dyn Environment>) -> Self {
        Self { environment, ..self }
    }
}

/// The state that all handles to one open database share.
#[derive(Debug)]
pub(crate) struct Shared {
    pub(crate) store: Arc<dyn Store>,
    pub(crate) environment: Arc<dyn Environment>,
    pub(crate) cache: Arc<Cache>,
    pub(crate) catalog: Arc<DatabaseLog>,
    pub(crate) keys: Arc<KeyCache>,
    pub(crate) sequences: Arc<Sequences>,
    /// Set for the handles of a transaction, whose `catalog` is the transaction's private log.
    pub(crate) transaction: Option<Arc<TransactionState>>,
    tables: Mutex<HashMap<TableId, Arc<TableState>>>,
}

/// A set of tables in one folder or [`Store`]. Clones share their caches.
///
/// A table name is `table` or `namespace.table`, and is case-insensitive. Use [`TableName::new`]
/// for a name that contains a dot.
#[derive(Clone, Debug)]
pub struct Database {
    pub(crate) shared: Arc<Shared>,
    pub(crate) settings: Settings,
}

impl Database {
    /// Opens the database in `folder`. If none exists there, the database is empty and the first
    /// write creates it.
    ///
    /// With the `cloud` feature, `folder` may also be any URL that [`location::open`] accepts.
    pub fn open(folder: impl AsRef<Path>) -> Result<Self> {
        let store = match folder.as_ref().to_str() {
            Some(text) => location::open(text)?,
            None => Arc::new(LocalStore::new(folder)?),
        };
        Ok(Self::with_store(store, DatabaseOptions::new()))
    }

    /// Creates an empty database in memory, which lives until its last handle is dropped.
    pub fn in_memory() -> Self {
        Self::with_store(Arc::new(MemoryStore::new()), DatabaseOptions::new())
    }

    /// Opens the database in `store`.
    pub fn with_store(store: Arc<dyn Store>, options: DatabaseOptions) -> Self {
        let DatabaseOptions { cache_bytes, environment } = options;
        let catalog = DatabaseLog::new(store.clone(), environment.clone());
        let shared = Shared {
            store,
            environment,
            cache: Arc::new(Cache::new(cache_bytes)),
            catalog,
            keys: Arc::default(),
            sequences: Arc::default(),
            transaction: None,
            tables: Mutex::default(),
        };
        Self { shared: Arc::new(shared), settings: Settings::default() }
    }

    /// Returns a handle with the same settings and caches that reads and writes through `log`.
    pub(crate) fn through(
        &self,
        log: Arc<DatabaseLog>,
        transaction: Option<Arc<TransactionState>>,
    ) -> Self {
        let Shared { store, environment, cache, keys, sequences, .. } = &*self.shared;
        let shared = Shared {
            store: store.clone(),
            environment: environment.clone(),
            cache: cache.clone(),
            catalog: log,
            keys: keys.clone(),
            sequences: sequences.clone(),
            transaction,
            tables: Mutex::default(),
        };
        Self { shared: Arc::new(shared), settings: self.settings.clone() }
    }

    /// Returns the sorted names of the tables and materialized views.
    pub fn table_names(&self) -> Result<Vec<TableName>> {
        let catalog = self.head()?;
        Ok(catalog
            .tables()
            .map(|(name, _)| name.clone())
            .filter(|name| name.owner() == *name)
            .collect())
    }

    /// Returns a handle to the table `name`.
    pub fn table(&self, name: impl Into<TableName>) -> Result<Table> {
        self.table_in(&*self.head()?, &name.into())
    }

    /// Returns the latest version of the table `name`.
    pub fn snapshot(&self, name: impl Into<TableName>) -> Result<Snapshot> {
        self.snapshot_all()?.table(name)
    }

    /// Returns a consistent snapshot of all tables and definitions.
    pub fn snapshot_all(&self) -> Result<DatabaseSnapshot> {
        Ok(DatabaseSnapshot { database: self.clone(), catalog: self.head()? })
    }

    /// Returns a handle with the same settings and empty caches, which sees what a new process
    /// would see.
    pub(crate) fn reopened(&self) -> Self {
        let options = DatabaseOptions::new().environment(self.shared.environment.clone());
        Self {
            settings: self.settings.clone(),
            ..Self::with_store(self.shared.store.clone(), options)
        }
    }

    /// Returns the store that holds the database's files.
    pub fn store(&self) -> &dyn Store {
        self.shared.store.as_ref()
    }

    /// Reads the catalog at the latest position of the log. Cancelling the handle's monitor aborts
    /// the read.
    pub(crate) fn head(&self) -> Result<Arc<Catalog>> {
        self.monitor().watch(|| self.shared.catalog.head())
    }

    /// Returns a handle to the table that has `name` in `catalog`. Handles to one table share their
    /// state.
    pub(crate) fn table_in(&self, catalog: &Catalog, name: &TableName) -> Result<Table> {
        self.record_lookup(name);
        let (name, id) = catalog.table(name)?.clone();
        let mut tables = self.shared.tables.lock().unwrap_or_else(PoisonError::into_inner);
        // A dropped table may have been restored under another name.
        if tables.get(&id).is_some_and(|known| known.name != name) {
            tables.remove(&id);
        }
        if !tables.contains_key(&id) && tables.len() == tables.capacity() {
            tables
                .retain(|id, known| catalog.table(&known.name).is_ok_and(|(_, named)| named == id));
        }
        let state =
            tables.entry(id).or_insert_with(|| Arc::new(TableState::new(&self.shared, name, id)));
        Ok(Table::new(self.clone(), state.clone()))
    }

    /// Fails if nothing was ever committed at this location. Most other methods treat such a
    /// location as an empty database.
    pub fn check_exists(&self) -> Result<()> {
        if self.head()?.stamp().version == Version::default() {
            return Err(Error::invalid("there is no Fragmenta database at this location"));
        }
        Ok(())
    }
}

/// A whole database at one position of its log. It contains each commit entirely or not at all, and
/// later commits do not affect it.
#[derive(Clone, Debug)]
pub struct DatabaseSnapshot {
    database: Database,
    catalog: Arc<Catalog>,
}

impl DatabaseSnapshot {
    /// Returns the table `name` as of this snapshot.
    pub fn table(&self, name: impl Into<TableName>) -> Result<Snapshot> {
        self.database.table_in(&self.catalog, &name.into())?.snapshot_in(&self.catalog)
    }

    /// Returns the definitions of the views, arrangements and clusters, oldest first.
    pub fn definitions(&self) -> &[Arc<Definition>] {
        self.catalog.definitions()
    }

    /// Returns the time of the last commit in milliseconds. Every later commit has a later tick.
    pub fn tick(&self) -> i64 {
        self.catalog.stamp().tick()
    }

    /// Waits until the commits in this snapshot are durable. A commit is visible a moment before that.
    pub fn confirm(&self) -> Result<()> {
        self.database
            .monitor()
            .watch(|| self.database.shared.catalog.confirm(self.catalog.position()))
    }
}
