//! A commit that waits in the queue, and the outcomes that an attempt can have.

use std::sync::Arc;

use fragmenta_coverage::RowSet;
use fragmenta_format::{Catalog, CatalogChange, Manifest, Result, TransactionId, Version};

use super::reservation::Lease;
use crate::history::History;
use crate::resolve::ConcurrentChanges;
use crate::{CatalogAction, Committed, Priority, Transaction};

/// A commit in progress, with the state that it keeps between attempts.
pub(crate) struct Request {
    pub(super) id: TransactionId,
    pub(super) actions: Vec<CatalogAction>,
    /// Computes further changes from the catalog at commit time. Repairs and backups use it.
    pub(super) steps: Option<Box<Steps>>,
    pub(super) table: Option<TableRequest>,
    /// The paths of the request's files that may not be durable yet.
    pub(super) files: Vec<String>,
    /// The position of an earlier attempt that may have committed the request.
    pub(super) in_doubt: Option<Version>,
    /// Whether the request gets an entry to itself, because the store refused an entry that it
    /// shared.
    pub(super) is_alone: bool,
}

pub(super) type Steps = dyn Fn(&Catalog) -> Result<Vec<CatalogChange>> + Send;

/// The part of a request that edits a table.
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
        let local = transaction.files().filter(|file| file.base.is_none());
        let files = local.map(|file| history.folder.path(&file.name)).collect();
        let request = Self::new(transaction.id, std::mem::take(&mut transaction.catalog));
        let concurrent = ConcurrentChanges::since(transaction.read);
        Self { table: Some(TableRequest { history, transaction, concurrent }), files, ..request }
    }

    /// Records that the rows of an [`Outcome::Check`] caused no conflict.
    pub(crate) fn mark_checked(&mut self, head: &Manifest) {
        if let Some(table) = &mut self.table {
            table.concurrent.mark_checked(head);
        }
    }

    pub(crate) fn set_priority(&mut self, priority: Priority) {
        self.table.iter_mut().for_each(|table| table.transaction.priority = Some(priority));
    }
}

/// The outcome of one attempt at a request that did not fail.
pub(crate) enum Outcome {
    /// The request is in the drafted entry. Its writer sees this only once the entry is committed.
    Added(Option<Committed>),
    /// The request changes nothing, or an earlier attempt committed it.
    Settled(Option<Committed>),
    /// The writer must check these rows of this version, which have new values in a watched field,
    /// and then submit again.
    Check(Arc<Manifest>, RowSet),
    /// The writer must wait for this lease to end, and then submit again.
    Blocked(Lease),
    /// The request must wait for a later entry: for example, because it watches a field that an
    /// earlier request in this entry writes. The leader retries it.
    Deferred,
}
