//! A database: tables by name.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use fragmenta_commit::{DatabaseLog, Environment, SystemEnvironment};
use fragmenta_format::{Catalog, Definition, TableId, TableName};
use fragmenta_scan::Cache;
use fragmenta_store::{LocalStore, MemoryStore, Store, location};

use super::{Settings, TableState};
use crate::{Error, Result, Snapshot, Table, Version};

/// How a database is opened.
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
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// How much memory footers, index roots and decoded pages may take. The default is 256 MiB.
    #[must_use]
    pub fn cache_bytes(self, cache_bytes: u64) -> Self {
        Self { cache_bytes, ..self }
    }

    /// Where time and random ids come from.
    #[must_use]
    pub fn environment(self, environment: Arc<dyn Environment>) -> Self {
        Self { environment, ..self }
    }
}

#[derive(Debug)]
pub(crate) struct Shared {
    pub(crate) store: Arc<dyn Store>,
    pub(crate) environment: Arc<dyn Environment>,
    pub(crate) cache: Arc<Cache>,
    pub(crate) catalog: Arc<DatabaseLog>,
    tables: Mutex<HashMap<TableId, Arc<TableState>>>,
}

/// Some tables in one folder or [`Store`]. Clones share their caches.
///
/// A name is `table` or `namespace.table`, in any case. Use [`TableName::new`] for one with a dot in it.
#[derive(Clone, Debug)]
pub struct Database {
    pub(crate) shared: Arc<Shared>,
    pub(crate) settings: Settings,
}

impl Database {
    /// The database in `folder`. If there is none, it is empty, and the first write creates it.
    ///
    /// With the feature `cloud`, that may be an address as [`location::open`] takes it.
    pub fn open(folder: impl AsRef<Path>) -> Result<Self> {
        let store = match folder.as_ref().to_str() {
            Some(text) => location::open(text)?,
            None => Arc::new(LocalStore::new(folder)?),
        };
        Ok(Self::with_store(store, DatabaseOptions::new()))
    }

    /// An empty database that lasts as long as its handles.
    pub fn in_memory() -> Self {
        Self::with_store(Arc::new(MemoryStore::new()), DatabaseOptions::new())
    }

    /// The database in any store.
    pub fn with_store(store: Arc<dyn Store>, options: DatabaseOptions) -> Self {
        let DatabaseOptions { cache_bytes, environment } = options;
        let catalog = DatabaseLog::new(store.clone(), environment.clone());
        let shared = Shared {
            store,
            environment,
            cache: Arc::new(Cache::new(cache_bytes)),
            catalog,
            tables: Mutex::default(),
        };
        Self { shared: Arc::new(shared), settings: Settings::default() }
    }

    /// The names of the tables, materialized views among them, in order.
    pub fn table_names(&self) -> Result<Vec<TableName>> {
        let catalog = self.head()?;
        Ok(catalog
            .tables()
            .map(|(name, _)| name.clone())
            .filter(|name| name.owner() == *name)
            .collect())
    }

    /// The table of this name.
    pub fn table(&self, name: impl Into<TableName>) -> Result<Table> {
        self.table_in(&*self.head()?, &name.into())
    }

    /// The latest version of the table with this name.
    pub fn snapshot(&self, name: impl Into<TableName>) -> Result<Snapshot> {
        self.snapshot_all()?.table(name)
    }

    /// All its tables and definitions as they are now, at one position of its log.
    pub fn snapshot_all(&self) -> Result<DatabaseSnapshot> {
        Ok(DatabaseSnapshot { database: self.clone(), catalog: self.head()? })
    }

    /// A handle with the same settings that has read nothing yet, and so shows what a new process would find.
    pub(crate) fn reopened(&self) -> Self {
        let options = DatabaseOptions::new().environment(self.shared.environment.clone());
        Self {
            settings: self.settings.clone(),
            ..Self::with_store(self.shared.store.clone(), options)
        }
    }

    /// Where its files are.
    pub fn store(&self) -> &dyn Store {
        self.shared.store.as_ref()
    }

    /// The latest position of the log. The requests for it end when the handle's monitor is cancelled.
    pub(crate) fn head(&self) -> Result<Arc<Catalog>> {
        self.monitor().watch(|| self.shared.catalog.head())
    }

    pub(crate) fn table_in(&self, catalog: &Catalog, name: &TableName) -> Result<Table> {
        let (name, id) = catalog.table(name)?.clone();
        let mut tables = self.shared.tables.lock().unwrap_or_else(PoisonError::into_inner);
        // A table that was dropped may have come back under another name.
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

    /// Fails if nothing was ever committed at its location. Every other call takes such a location for an empty database.
    pub fn check_exists(&self) -> Result<()> {
        if self.head()?.stamp().version == Version::default() {
            return Err(Error::invalid("there is no Fragmenta database at this location"));
        }
        Ok(())
    }
}

/// A database at one position of its log. It shows each commit whole or not at all, whatever is committed later.
#[derive(Clone, Debug)]
pub struct DatabaseSnapshot {
    database: Database,
    catalog: Arc<Catalog>,
}

impl DatabaseSnapshot {
    /// The table of this name.
    pub fn table(&self, name: impl Into<TableName>) -> Result<Snapshot> {
        self.database.table_in(&self.catalog, &name.into())?.snapshot_in(&self.catalog)
    }

    /// The views, arrangements and clusters, oldest first.
    pub fn definitions(&self) -> &[Arc<Definition>] {
        self.catalog.definitions()
    }
}
