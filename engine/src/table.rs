//! A handle to a table.

use std::sync::{Arc, Mutex, PoisonError};

use fragmenta_commit::{Action, Committed, TableLog, Transaction};
use fragmenta_format::{Folder, Manifest, TableId, TransactionId};
use fragmenta_scan::{Files, Reader};
use fragmenta_store::both;

use crate::database::Shared;
use crate::{Database, Entity, Error, IndexStatus, Result, Scan, Snapshot, TableName, Version};

/// What the handles of one table share.
#[derive(Debug)]
pub(crate) struct TableState {
    name: TableName,
    pub(crate) log: TableLog,
    pub(crate) files: Files,
    /// Whether the table is one that the catalog does not name yet.
    pub(crate) is_draft: bool,
    latest: Mutex<Option<Arc<Reader>>>,
}

impl TableState {
    pub(crate) fn new(database: &Shared, name: TableName, id: TableId) -> Self {
        let folder = Folder::table(database.store.clone(), id);
        let files = Files::new(id, folder.clone(), database.cache.clone());
        Self {
            name,
            log: TableLog::new(folder, database.environment.clone()),
            files,
            is_draft: false,
            latest: Mutex::default(),
        }
    }
}

/// A table. Each call acts on its latest version, whichever process committed that.
#[derive(Clone, Debug)]
pub struct Table {
    pub(crate) database: Database,
    pub(crate) state: Arc<TableState>,
}

impl Table {
    pub(crate) fn new(database: Database, state: Arc<TableState>) -> Self {
        Self { database, state }
    }

    /// Its name.
    pub fn name(&self) -> &TableName {
        &self.state.name
    }

    /// The latest version. It has every commit that was acknowledged before this call.
    pub fn snapshot(&self) -> Result<Snapshot> {
        let head = self.head()?;
        let mut latest = self.state.latest.lock().unwrap_or_else(PoisonError::into_inner);
        latest.take_if(|reader| reader.manifest().version() != head.version());
        let reader = latest.get_or_insert_with(|| self.pin(head).reader).clone();
        Ok(Snapshot { table: self.clone(), reader })
    }

    /// Starts a scan of the latest version.
    pub fn scan(&self) -> Result<Scan> {
        Ok(self.snapshot()?.scan())
    }

    /// The indexes of the latest version, by name.
    pub fn indexes(&self) -> Result<Vec<IndexStatus>> {
        Ok(self.snapshot()?.indexes())
    }

    pub(crate) fn id(&self) -> TableId {
        self.state.files.table()
    }

    pub(crate) fn folder(&self) -> &Folder {
        self.state.files.folder()
    }

    pub(crate) fn head(&self) -> Result<Arc<Manifest>> {
        let (exists, head) =
            both(self.database.store(), || self.check_exists(), || self.state.log.head());
        let head = exists.and(head)?;
        if head.version() == Version::default() {
            return Err(Error::corrupt(
                self.folder().prefix(),
                format!("the log of table '{}' is missing", self.name()),
            ));
        }
        Ok(self.database.trusted(head))
    }

    pub(crate) fn pin(&self, manifest: Arc<Manifest>) -> Snapshot {
        Snapshot {
            table: self.clone(),
            reader: Arc::new(Reader::new(
                self.state.files.clone(),
                self.database.trusted(manifest),
            )),
        }
    }

    pub(crate) fn check_exists(&self) -> Result<()> {
        if self.state.is_draft {
            return Ok(());
        }
        match self.database.shared.catalog.head()?.table(self.name()) {
            Ok((_, id)) if *id == self.id() => Ok(()),
            _ => Err(Error::NotFound {
                entity: Entity::Table,
                name: self.name().to_string(),
                nearest: None,
            }),
        }
    }

    pub(crate) fn new_transaction_id(&self) -> TransactionId {
        TransactionId::new(self.database.shared.environment.random())
    }

    pub(crate) fn transaction(
        &self,
        read: Version,
        operation: &str,
        actions: Vec<Action>,
    ) -> Transaction {
        Transaction::new(self.new_transaction_id(), read, operation, actions)
    }

    pub(crate) fn commit_transaction(&self, transaction: &Transaction) -> Result<Committed> {
        self.committing(transaction, [], || self.log_for_commit()?.commit(transaction))
    }

    /// The log, unless the work was cancelled or the table dropped.
    pub(crate) fn log_for_commit(&self) -> Result<&TableLog> {
        self.monitor().check()?;
        self.check_exists()?;
        Ok(&self.state.log)
    }

    /// Commits actions that write no file.
    pub(crate) fn alter(
        &self,
        operation: &str,
        actions: impl Fn(&Snapshot) -> Result<Vec<Action>>,
    ) -> Result<Version> {
        self.retrying(|table| {
            let head = table.snapshot()?;
            Ok(table
                .commit_transaction(&table.transaction(head.version(), operation, actions(&head)?))?
                .version())
        })
    }
}
