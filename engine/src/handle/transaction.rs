//! What the handles of one open transaction share, apart from its private log.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use fragmenta_coverage::RowSet;
use fragmenta_format::{FieldId, Folder, Schema, TableId};

use crate::{Database, Error, Predicate, Result, Snapshot, TableName};

/// The record that an open transaction keeps of its reads and of its files.
#[derive(Debug, Default)]
pub(crate) struct TransactionState {
    /// What the transaction has read, if it is serializable.
    reads: Option<Mutex<ReadSet>>,
    /// Every file that the transaction has written, with its folder.
    files: Mutex<Vec<(Folder, String)>>,
    /// A random number that changes with each rollback to a savepoint, which reuses provisional versions.
    epoch: Mutex<u128>,
}

/// The names and rows that a serializable transaction has read.
#[derive(Clone, Debug, Default)]
pub(crate) struct ReadSet {
    pub(crate) names: BTreeSet<TableName>,
    pub(crate) scans: Vec<Arc<Read>>,
}

/// One read of a table's latest version.
#[derive(Debug)]
pub(crate) struct Read {
    pub(crate) table: TableId,
    /// The columns under the names that `filter` uses.
    pub(crate) schema: Schema,
    /// The columns that the read returned, or filtered or sorted by.
    pub(crate) fields: Vec<FieldId>,
    pub(crate) filter: Option<Predicate>,
    /// The only rows that the read could return, if it was given their ids.
    pub(crate) within: Option<RowSet>,
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl TransactionState {
    pub(crate) fn new(is_serializable: bool, epoch: u128) -> Self {
        Self {
            reads: is_serializable.then(Mutex::default),
            epoch: Mutex::new(epoch),
            ..Self::default()
        }
    }

    pub(crate) fn reads(&self) -> Option<ReadSet> {
        self.reads.as_ref().map(|reads| locked(reads).clone())
    }

    pub(crate) fn record_file(&self, folder: &Folder, name: &str) {
        locked(&self.files).push((folder.clone(), name.to_owned()));
    }

    pub(crate) fn take_files(&self) -> Vec<(Folder, String)> {
        std::mem::take(&mut locked(&self.files))
    }

    pub(crate) fn set_epoch(&self, epoch: u128) {
        *locked(&self.epoch) = epoch;
    }
}

impl Database {
    /// Returns whether this handle belongs to a [`Transaction`](crate::Transaction).
    pub fn is_in_transaction(&self) -> bool {
        self.shared.transaction.is_some()
    }

    /// Fails if this handle belongs to a transaction. `what` names the operation, which deletes files or
    /// needs other processes to see the tables.
    pub(crate) fn check_no_transaction(&self, what: &str) -> Result<()> {
        match self.is_in_transaction() {
            true => Err(Error::invalid(format!("{what} cannot run inside a transaction"))),
            false => Ok(()),
        }
    }

    /// Returns a number that is the same for two handles only if a version number means the same to both.
    /// It is 0 outside a transaction.
    pub(crate) fn epoch(&self) -> u128 {
        self.shared.transaction.as_ref().map_or(0, |transaction| *locked(&transaction.epoch))
    }

    fn read_set(&self) -> Option<MutexGuard<'_, ReadSet>> {
        self.shared.transaction.as_ref()?.reads.as_ref().map(locked)
    }

    /// Records that a serializable transaction has looked up a table's name, whether or not it exists.
    pub(crate) fn record_lookup(&self, name: &TableName) {
        if let Some(mut reads) = self.read_set() {
            reads.names.insert(name.clone());
        }
    }
}

impl Snapshot {
    /// Records a read by a serializable transaction. `columns` names what it returns, filters and sorts by.
    pub(crate) fn record_read(
        &self,
        columns: impl FnOnce() -> Vec<String>,
        filter: Option<&Predicate>,
        within: Option<&RowSet>,
    ) {
        // A version that was chosen by number, tag or time never changes.
        if let Some(mut reads) = self.table.database.read_set().filter(|_| self.is_current) {
            let schema = self.manifest().schema().clone();
            let fields = columns()
                .into_iter()
                .filter_map(|name| Some(schema.field(&name).ok()?.0))
                .collect();
            let (filter, within) = (filter.cloned(), within.cloned());
            reads.scans.push(Arc::new(Read {
                table: self.table.id(),
                schema,
                fields,
                filter,
                within,
            }));
        }
    }

    /// Records that a serializable transaction has learned which rows the table has, but no value.
    pub(crate) fn record_count(&self) {
        self.record_read(Vec::new, None, None);
    }
}
