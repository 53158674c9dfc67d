//! A transaction that waits to be committed, and what can become of it.

use std::sync::Arc;

use fragmenta_coverage::RowSet;
use fragmenta_format::{Catalog, CatalogChange, Manifest, Result, TransactionId, Version};

use super::reservation::Sign;
use crate::history::History;
use crate::resolve::ConcurrentChanges;
use crate::{CatalogAction, Committed, Priority, Transaction};

/// A transaction on its way into the log, with what its attempts have learned.
pub(crate) struct Request {
    pub(super) id: TransactionId,
    pub(super) actions: Vec<CatalogAction>,
    /// Further steps, which a repair or a backup works out from the database as it is at the commit.
    pub(super) steps: Option<Box<Steps>>,
    pub(super) table: Option<TableRequest>,
    /// The paths of its files that may not be durable yet.
    pub(super) files: Vec<String>,
    /// The position of an attempt that may have committed it.
    pub(super) in_doubt: Option<Version>,
    /// Whether it gets an entry to itself, because an entry that it shared was refused.
    pub(super) is_alone: bool,
}

pub(super) type Steps = dyn Fn(&Catalog) -> Result<Vec<CatalogChange>> + Send;

pub(super) struct TableRequest {
    pub(super) history: Arc<History>,
    pub(super) transaction: Transaction,
    pub(super) concurrent: ConcurrentChanges,
}

impl Request {
    pub(super) fn new(id: TransactionId, actions: Vec<CatalogAction>) -> Self {
        Self {
            id,
            actions,
            steps: None,
            table: None,
            files: Vec::new(),
            in_doubt: None,
            is_alone: false,
        }
    }

    pub(crate) fn for_table(history: Arc<History>, mut transaction: Transaction) -> Self {
        let own = transaction.files().filter(|file| file.base.is_none());
        let files = own.map(|file| history.folder.path(&file.name)).collect();
        let request = Self::new(transaction.id, std::mem::take(&mut transaction.catalog));
        let concurrent = ConcurrentChanges::since(transaction.read);
        Self { table: Some(TableRequest { history, transaction, concurrent }), files, ..request }
    }

    /// Records that the rows which [`Outcome::Check`] gave are harmless.
    pub(crate) fn mark_checked(&mut self, head: &Manifest) {
        if let Some(table) = &mut self.table {
            table.concurrent.mark_checked(head);
        }
    }

    pub(crate) fn set_priority(&mut self, priority: Priority) {
        self.table.iter_mut().for_each(|table| table.transaction.priority = Some(priority));
    }
}

/// What became of a request that did not fail.
pub(crate) enum Outcome {
    /// It is in the drafted entry, and is committed if that is.
    Added(Option<Committed>),
    /// It changes nothing, or an earlier attempt has committed it.
    Settled(Option<Committed>),
    /// Its writer must first check these rows of this version, which have new values in a watched field.
    Check(Arc<Manifest>, RowSet),
    /// Its writer must first wait for a reservation.
    Blocked(Sign),
    /// It must go into a later entry, since it watches what a request before it may change.
    Deferred,
}
