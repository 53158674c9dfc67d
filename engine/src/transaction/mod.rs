//! Transactions: changes to any tables and definitions that commit together or not at all.
//!
//! A transaction is a [`Database`] handle whose log is the private log of an [`Overlay`]. Every operation
//! of the engine therefore works inside one as it does outside. This module starts and ends the overlay and
//! deletes its unused files, and `serializable` checks its reads.

mod serializable;

use std::collections::HashSet;
use std::ops::Deref;
use std::sync::Arc;

use fragmenta_commit::{CommitOptions, Committed, Footprint, Overlay};
use fragmenta_format::{Folder, TableId};

use crate::handle::{TransactionState, delete_uncommitted};
use crate::{Database, Error, Result, Table};

/// How far a [`Transaction`] is isolated from concurrent commits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Isolation {
    /// It reads one snapshot, and conflicts if a concurrent commit wrote one of the same cells or keys.
    #[default]
    Snapshot,
    /// If it writes, it also conflicts if a concurrent commit changed anything that it read.
    Serializable,
}

/// Options for [`Database::begin_with`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct TransactionOptions {
    /// The isolation level.
    pub isolation: Isolation,
    /// Whether every write fails.
    pub is_read_only: bool,
}

impl From<Isolation> for TransactionOptions {
    fn from(isolation: Isolation) -> Self {
        Self { isolation, ..Self::default() }
    }
}

/// An open transaction. It has the methods of a [`Database`], and the tables that it returns belong to it.
///
/// It reads the database as it was at the start, plus its own writes, which nobody else sees before
/// [`commit`](Self::commit). It takes no lock. Dropping it rolls it back.
///
/// ```
/// use fragmenta::arrow::array::record_batch;
/// use fragmenta::{Database, col};
///
/// let db = Database::in_memory();
/// db.create_table("inbox", record_batch!(("id", Int32, [1, 2]))?)?;
///
/// let transaction = db.begin()?;
/// let inbox = transaction.table("inbox")?;
/// transaction.create_table("done", inbox.scan()?.filter(col("id").eq(1)).batches()?)?;
/// inbox.delete(col("id").eq(1))?;
/// assert!(db.table("done").is_err());
/// transaction.commit()?;
/// assert_eq!(db.table("done")?.scan()?.count()?, 1);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
#[must_use = "dropping a transaction rolls it back"]
pub struct Transaction {
    database: Database,
    /// The handle that the transaction was started from.
    outer: Database,
    /// `None` once the commit has begun.
    overlay: Option<Overlay>,
    state: Arc<TransactionState>,
}

/// A point in a [`Transaction`] to which it can be rolled back.
#[derive(Clone, Debug)]
pub struct Savepoint {
    overlay: fragmenta_commit::Savepoint,
    transaction: Arc<TransactionState>,
}

impl Database {
    /// Starts a transaction under snapshot isolation. It sees every commit that was acknowledged before
    /// this call.
    pub fn begin(&self) -> Result<Transaction> {
        self.begin_with(TransactionOptions::default())
    }

    /// Like [`begin`](Self::begin), with an [`Isolation`] or other options.
    pub fn begin_with(&self, options: impl Into<TransactionOptions>) -> Result<Transaction> {
        self.check_no_transaction("another transaction")?;
        let TransactionOptions { isolation, is_read_only } = options.into();
        let state = TransactionState::new(
            isolation == Isolation::Serializable,
            self.shared.environment.random(),
        );
        let transaction = self.start(Arc::new(state))?;
        if is_read_only {
            transaction.make_read_only();
        }
        Ok(transaction)
    }

    /// Runs `work` in a transaction, and commits it if `work` succeeds. After a conflict the caller may
    /// call this again.
    pub fn transaction<T>(&self, work: impl FnOnce(&Transaction) -> Result<T>) -> Result<T> {
        let transaction = self.begin()?;
        let result = work(&transaction)?;
        transaction.commit().map(|()| result)
    }

    /// Runs `work`, which may commit several times through the handle that it receives, as one commit named
    /// `operation`. Inside a transaction, that commit becomes part of the transaction.
    pub fn atomically<T>(
        &self,
        operation: &str,
        work: impl FnOnce(&Self) -> Result<T>,
    ) -> Result<T> {
        let new_state = || Arc::new(TransactionState::new(false, self.shared.environment.random()));
        let transaction = self.start(self.shared.transaction.clone().unwrap_or_else(new_state))?;
        let result = work(&transaction)?;
        transaction.commit_as(operation).map(|()| result)
    }

    fn start(&self, state: Arc<TransactionState>) -> Result<Transaction> {
        let overlay = self.monitor().watch(|| Overlay::begin(&self.shared.catalog))?;
        let database = self.through(overlay.log().clone(), Some(state.clone()));
        Ok(Transaction { database, outer: self.clone(), overlay: Some(overlay), state })
    }
}

impl Table {
    /// Like [`Database::atomically`], with a handle to this table. `work` is called again after a conflict,
    /// as by [`retrying`](Self::retrying).
    pub fn atomically<T>(
        &self,
        operation: &str,
        mut work: impl FnMut(&Self) -> Result<T>,
    ) -> Result<T> {
        self.retrying(|table| {
            table.database.atomically(operation, |database| work(&table.in_database(database)))
        })
    }
}

impl Deref for Transaction {
    type Target = Database;

    fn deref(&self) -> &Database {
        &self.database
    }
}

impl Transaction {
    /// Makes all the transaction's changes durable and visible at once, as one new version of each table.
    ///
    /// After [`Error::Conflict`] nothing was committed, and the transaction may be run again.
    pub fn commit(self) -> Result<()> {
        self.commit_as("transaction")
    }

    /// Discards the transaction's changes, and deletes its files.
    pub fn rollback(self) {}

    /// Returns the transaction's current state, for [`rollback_to`](Self::rollback_to).
    pub fn savepoint(&self) -> Result<Savepoint> {
        Ok(Savepoint { overlay: self.overlay().savepoint()?, transaction: self.state.clone() })
    }

    /// Discards the changes since `savepoint`, and clears a [failure](Self::fail).
    pub fn rollback_to(&self, savepoint: &Savepoint) -> Result<()> {
        if !Arc::ptr_eq(&savepoint.transaction, &self.state) {
            return Err(Error::invalid("the savepoint belongs to another transaction"));
        }
        self.overlay().roll_back_to(&savepoint.overlay);
        self.state.set_epoch(self.shared.environment.random());
        Ok(())
    }

    /// Makes the transaction refuse everything but a rollback. A client calls this after a failed statement.
    pub fn fail(&self) {
        self.overlay().fail();
    }

    /// Returns whether the transaction has [failed](Self::fail).
    pub fn has_failed(&self) -> bool {
        self.overlay().has_failed()
    }

    /// Makes every later write in the transaction fail.
    pub fn make_read_only(&self) {
        self.overlay().make_read_only();
    }

    /// Takes the monitor, memory limit, functions and other settings of `database` for the handles that the
    /// transaction returns from now on, and for its commit.
    pub fn use_settings_of(&mut self, database: &Database) {
        self.database = self.database.with(database.settings.clone());
        self.outer = self.outer.with(database.settings.clone());
    }

    fn overlay(&self) -> &Overlay {
        self.overlay
            .as_ref()
            .expect("only the commit takes the overlay, and it consumes the transaction")
    }

    fn commit_as(mut self, operation: &str) -> Result<()> {
        let monitor = self.outer.monitor();
        monitor.check()?;
        let Some(overlay) = self.overlay.take() else { return Ok(()) };
        let is_nested = self.outer.is_in_transaction();
        let reads = if is_nested { None } else { self.state.reads() };
        let footprint = if is_nested { Footprint::default() } else { overlay.footprint() };
        let options = CommitOptions {
            operation,
            priority: self.outer.settings.reserved.map(|(_, priority)| priority),
            reads: reads.as_ref().map(serializable::tables),
            validate: &|then, now| {
                reads.iter().try_for_each(|reads| {
                    serializable::validate(&self.outer, reads, &footprint, then, now)
                })
            },
            check_cancelled: &|| monitor.check(),
        };
        let outcome = monitor.watch(|| overlay.commit(&options));
        match &outcome {
            _ if is_nested => {}
            Ok(tables) => self.delete_files_except(&footprint, tables),
            Err(Error::UnknownOutcome { .. }) => {}
            Err(_) => self.delete_files_except(&footprint, &[]),
        }
        let edited = outcome?.into_iter().filter(|(_, committed)| committed.edit.is_some());
        edited
            .into_iter()
            .try_for_each(|(id, committed)| self.outer.after_transaction(id, &committed))
    }

    /// Deletes the files that the transaction wrote, unless an edit in `committed` refers to them.
    fn delete_files_except(&self, footprint: &Footprint, committed: &[(TableId, Committed)]) {
        let edits = committed.iter().flat_map(|(_, table)| &table.edit);
        let kept: HashSet<&String> =
            edits.flat_map(|edit| edit.files()).map(|file| &file.name).collect();
        delete_uncommitted(
            self.state.take_files().into_iter().filter(|(_, name)| !kept.contains(name)),
        );
        // On a disk, the empty folders of a table that never came to exist would stay forever.
        let is_committed = |id: &TableId| committed.iter().any(|(other, _)| other == id);
        for id in footprint.created_tables().filter(|id| !is_committed(id)) {
            let folder = Folder::table(self.shared.store.clone(), id);
            folder.store().delete_folder(folder.prefix()).unwrap_or_default();
        }
    }
}

impl Drop for Transaction {
    fn drop(&mut self) {
        // The files of a nested transaction belong to the enclosing one.
        if let Some(overlay) = self.overlay.take().filter(|_| !self.outer.is_in_transaction()) {
            let footprint = overlay.footprint();
            drop(overlay);
            self.delete_files_except(&footprint, &[]);
        }
    }
}
