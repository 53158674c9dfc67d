//! A database: tables by name.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use fragmenta_commit::{Action, CatalogLog, Environment, SystemEnvironment};
use fragmenta_format::{Catalog, Counters, Schema, TableId, TableName};
use fragmenta_scan::Cache;
use fragmenta_store::{LocalStore, MemoryStore, Store, location};

use crate::settings::Settings;
use crate::table::TableState;
use crate::{
    Error, Lineage, Object, Result, Rows, Snapshot, Table, Timestamp, Version, WriteOptions,
};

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
    pub(crate) catalog: CatalogLog,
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
        let catalog = CatalogLog::new(store.clone(), environment.clone());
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
        let catalog = self.shared.catalog.head()?;
        Ok(catalog
            .tables()
            .map(|(name, _)| name.clone())
            .filter(|name| name.owner() == *name)
            .collect())
    }

    /// The table of this name.
    pub fn table(&self, name: impl Into<TableName>) -> Result<Table> {
        self.table_in(&*self.shared.catalog.head()?, &name.into())
    }

    /// The latest version of the table with this name. For one that was read before, that is one round trip to the store.
    pub fn snapshot(&self, name: impl Into<TableName>) -> Result<Snapshot> {
        let name = name.into();
        let likely =
            self.shared.catalog.last_seen().and_then(|catalog| self.table_in(&catalog, &name).ok());
        match likely.map(|table| table.snapshot()) {
            None | Some(Err(Error::NotFound { .. })) => self.table(name)?.snapshot(),
            Some(snapshot) => snapshot,
        }
    }

    /// Where its files are.
    pub fn store(&self) -> &dyn Store {
        self.shared.store.as_ref()
    }

    fn table_in(&self, catalog: &Catalog, name: &TableName) -> Result<Table> {
        let (name, id) = catalog.table(name)?.clone();
        let mut tables = self.shared.tables.lock().unwrap_or_else(PoisonError::into_inner);
        if !tables.contains_key(&id) {
            tables.retain(|id, _| !catalog.dropped().contains_key(id));
        }
        let state =
            tables.entry(id).or_insert_with(|| Arc::new(TableState::new(&self.shared, name, id)));
        Ok(Table::new(self.clone(), state.clone()))
    }

    /// Creates a table from a schema, or from its first rows. Either way, that is its version 1.
    /// A column of Arrow's type `Null` is created as text.
    pub fn create_table<'a>(
        &self,
        name: impl Into<TableName>,
        rows: impl Into<Rows<'a>>,
    ) -> Result<Table> {
        self.create_table_with(name, rows, &WriteOptions::new())
    }

    /// [`create_table`](Self::create_table), with options.
    pub fn create_table_with<'a>(
        &self,
        name: impl Into<TableName>,
        rows: impl Into<Rows<'a>>,
        options: &WriteOptions,
    ) -> Result<Table> {
        self.create(name.into(), rows.into(), options, false)
    }

    /// Creates a table, and in the same commit drops any other of that name.
    pub fn replace_table<'a>(
        &self,
        name: impl Into<TableName>,
        rows: impl Into<Rows<'a>>,
        options: &WriteOptions,
    ) -> Result<Table> {
        self.create(name.into(), rows.into(), options, true)
    }

    /// Drops a table, after which its handles fail. Its snapshots can still be read, until
    /// [`maintenance`](Self::maintenance) removes its files 7 days later. It fails if a view needs the table.
    pub fn drop_table(&self, name: impl Into<TableName>) -> Result<()> {
        self.drop_object(&Object::Table(name.into()), false)
    }

    /// The time since `then`, or none if the clock has gone back.
    pub(crate) fn elapsed(&self, then: Timestamp) -> Duration {
        let micros = self.shared.environment.now().get().saturating_sub(then.get());
        Duration::from_micros(micros.try_into().unwrap_or(0))
    }

    fn create(
        &self,
        name: TableName,
        rows: Rows<'_>,
        options: &WriteOptions,
        replace: bool,
    ) -> Result<Table> {
        self.check_free(&Object::Table(name.clone()), replace)?;
        let table = self.unnamed_table(name, rows.for_new_table(), options, None)?;
        self.shared.catalog.add_table(table.name(), table.id(), None, replace).map(|()| table)
    }

    /// Fails before any row is written, where the commit would fail after.
    pub(crate) fn check_free(&self, object: &Object, replace: bool) -> Result<()> {
        object.relation().map_or(Ok(()), TableName::check)?;
        match self.shared.catalog.head()?.find(object).filter(|_| !replace) {
            Some((taken, _)) => {
                Err(Error::AlreadyExists { entity: taken.entity(), name: taken.name() })
            }
            None => Ok(()),
        }
    }

    /// A table is whole before the catalog gives it its name, so nobody sees it half made.
    pub(crate) fn unnamed_table(
        &self,
        name: TableName,
        rows: Rows<'_>,
        options: &WriteOptions,
        lineage: Option<&Lineage>,
    ) -> Result<Table> {
        let schema = options.partition(Schema::new(rows.schema(), &mut Counters::default())?)?;
        let id = TableId::new(self.shared.environment.random());
        let table = Table::new(self.clone(), Arc::new(TableState::new(&self.shared, name, id)));

        // The table's files belong to no enclosing operation.
        let files = table.cleaning_up(|table| {
            table.write_fragments(Version::default(), &schema, rows, options)
        })?;
        let mut actions =
            [vec![Action::CreateTable(schema)], options.after(Action::Append(files))?].concat();
        actions.extend(lineage.map(|to| Action::Advance { from: None, to: to.clone() }));
        table.state.log.commit(&table.transaction(Version::default(), "create_table", actions))?;
        self.monitor().check().map(|()| table)
    }
}
