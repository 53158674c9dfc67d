//! Committing a transaction through a table handle.
//!
//! `fragmenta-commit` resolves the transaction against the table's head and appends it to the log.
//! This module adds what depends on the handle: cancellation, retries after a conflict, the record
//! of uncommitted files, and the spare space that lets a commit succeed on a full disk.

mod retry;
mod spare_space;

use std::sync::Arc;

use fragmenta_commit::{Action, Committed, Transaction};

use fragmenta_format::TransactionId;

pub(crate) use self::spare_space::{RESERVE, is_disk_full};
use crate::handle::NewFiles;
use crate::{Error, Result, Snapshot, Table, Version};

impl Table {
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
        self.commit_and_track_files(transaction, [])
    }

    /// Commits with this handle's reservation and monitor.
    fn commit_to_log(&self, transaction: &Transaction) -> Result<Committed> {
        self.monitor().check()?;
        let mut transaction = transaction.clone();
        transaction.priority = self.priority();
        transaction.is_follower = self.database.settings.is_follower;
        let commit = || self.state.log.commit_cancellable(transaction, || self.monitor().check());
        match self.monitor().watch(commit) {
            Err(Error::NotFound { name, .. }) if name == self.id().to_string() => {
                Err(self.not_found())
            }
            outcome => outcome,
        }
    }

    /// Commits `transaction`, and reports the outcome to the current operation's record of new files and to
    /// `others`, so that committed files are never cleaned up. A commit without files may use the
    /// spare space on a full disk.
    pub(crate) fn commit_and_track_files<'a>(
        &self,
        transaction: &Transaction,
        others: impl IntoIterator<Item = &'a Arc<NewFiles>>,
    ) -> Result<Committed> {
        let is_provisional = self.database.is_in_transaction();
        let commit = || self.commit_to_log(transaction);
        let has_files = transaction.files().next().is_some();
        let outcome = if has_files { commit() } else { self.database.using_spare_reserve(commit) };
        if !is_provisional && outcome.as_ref().is_ok_and(|committed| committed.edit.is_some()) {
            self.database.restore_reserve();
        }
        for record in others.into_iter().cloned().chain(self.database.new_files()) {
            record.record_commit(transaction, &outcome, is_provisional);
        }
        outcome
    }

    /// Commits a change that writes no data file, such as a schema change. `actions` is called
    /// again on the new head after a conflict.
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
