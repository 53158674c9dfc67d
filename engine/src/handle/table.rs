//! A handle to a table.

use std::sync::{Arc, Mutex, PoisonError};

use fragmenta_commit::TableLog;
use fragmenta_format::{Catalog, Folder, Manifest, TableId};
use fragmenta_scan::{Files, Reader};

use super::database::Shared;
use crate::{Database, Entity, Error, IndexStatus, ObjectId, Result, Snapshot, TableName};

/// The state that all handles to one table share.
#[derive(Debug)]
pub(crate) struct TableState {
    pub(crate) name: TableName,
    pub(crate) log: TableLog,
    files: Files,
    /// Whether the table is a draft, which has no name in the catalog yet.
    pub(crate) is_draft: bool,
    /// Held by the write that is refreshing the indexes of the table's keys.
    pub(crate) key_upkeep: Mutex<()>,
    latest: Mutex<Option<Arc<Reader>>>,
}

impl TableState {
    pub(crate) fn new(database: &Shared, name: TableName, id: TableId) -> Self {
        let log = TableLog::new(&database.catalog, id);
        let folder = log.folder().with_removals(Arc::new(log.clone()));
        let files = Files::new(id, folder, database.cache.clone());
        Self {
            name,
            log,
            files,
            is_draft: false,
            key_upkeep: Mutex::default(),
            latest: Mutex::default(),
        }
    }
}

/// A handle to a table. Each call acts on the latest version, whichever process committed it.
#[derive(Clone, Debug)]
pub struct Table {
    pub(crate) database: Database,
    pub(crate) state: Arc<TableState>,
    /// Access to the table's files. Cancelling this handle's monitor aborts its requests.
    pub(crate) files: Arc<Files>,
}

impl Table {
    pub(crate) fn new(database: Database, state: Arc<TableState>) -> Self {
        let folder = state.files.folder().cancellable(&database.monitor().cancellation);
        Self { files: Arc::new(state.files.in_folder(folder)), database, state }
    }

    /// Returns a handle to the same table that belongs to `database`.
    pub(crate) fn in_database(&self, database: &Database) -> Self {
        let mut state = TableState::new(&database.shared, self.name().clone(), self.id());
        state.is_draft = self.state.is_draft;
        Self::new(database.clone(), Arc::new(state))
    }

    /// Returns the table's name.
    pub fn name(&self) -> &TableName {
        &self.state.name
    }

    /// Returns the table's database, with this handle's settings.
    pub fn database(&self) -> &Database {
        &self.database
    }

    /// Returns the id that identifies the table in a [`Lineage`](fragmenta_format::Lineage).
    pub fn object_id(&self) -> ObjectId {
        self.id().into()
    }

    /// Returns the latest version, which includes every commit that was acknowledged before this
    /// call.
    pub fn snapshot(&self) -> Result<Snapshot> {
        self.snapshot_in(&*self.database.head()?)
    }

    /// Returns the version that was the latest at the position of `catalog`.
    pub(crate) fn snapshot_in(&self, catalog: &Catalog) -> Result<Snapshot> {
        let head = self.head_in(catalog)?;
        let mut latest = self.state.latest.lock().unwrap_or_else(PoisonError::into_inner);
        latest.take_if(|reader| reader.manifest().stamp() != head.stamp());
        let reader = latest.get_or_insert_with(|| self.pin(head).reader);
        let reader = Arc::new(reader.through(self.folder()));
        Ok(Snapshot { table: self.clone(), reader, is_current: true })
    }

    /// Returns the status of each index in the latest version, sorted by name.
    pub fn indexes(&self) -> Result<Vec<IndexStatus>> {
        Ok(self.snapshot()?.indexes())
    }

    pub(crate) fn id(&self) -> TableId {
        self.state.files.table()
    }

    pub(crate) fn folder(&self) -> &Folder {
        self.files.folder()
    }

    /// Returns the manifest of the latest version.
    pub(crate) fn head(&self) -> Result<Arc<Manifest>> {
        self.head_in(&*self.database.head()?)
    }

    fn head_in(&self, catalog: &Catalog) -> Result<Arc<Manifest>> {
        self.check_exists_in(catalog)?;
        Ok(self.database.trusted(self.monitor().watch(|| self.state.log.head_in(catalog))?))
    }

    /// Returns a snapshot that reads `manifest`.
    pub(crate) fn pin(&self, manifest: Arc<Manifest>) -> Snapshot {
        Snapshot {
            table: self.clone(),
            reader: Arc::new(Reader::new(
                Files::clone(&self.files),
                self.database.trusted(manifest),
            )),
            is_current: false,
        }
    }

    pub(crate) fn check_exists(&self) -> Result<()> {
        self.check_exists_in(&*self.database.head()?)
    }

    fn check_exists_in(&self, catalog: &Catalog) -> Result<()> {
        let exists = match self.state.is_draft {
            true => {
                catalog.latest(self.id()).is_some() && !catalog.discarded().contains(&self.id())
            }
            false => catalog.table(self.name()).is_ok_and(|(_, id)| *id == self.id()),
        };
        if exists { Ok(()) } else { Err(self.not_found()) }
    }

    pub(crate) fn not_found(&self) -> Error {
        Error::missing(Entity::Table, self.name())
    }
}
