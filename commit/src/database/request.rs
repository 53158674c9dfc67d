//! A commit that waits in the queue, and the outcomes that an attempt can have.

use std::sync::Arc;

use fragmenta_coverage::RowSet;
use fragmenta_format::{
    Catalog, CatalogChange, Entity, Error, Manifest, Result, TableId, TransactionId, Version,
};

use super::reservation::Lease;
use crate::history::History;
use crate::resolve::ConcurrentChanges;
use crate::{CatalogAction, Checker, Committed, Priority, Transaction};

/// A commit in progress, with the state that it keeps between attempts.
pub(crate) struct Request {
    pub(super) id: TransactionId,
    /// One step for an ordinary commit, and one for each statement of an [`Overlay`](crate::Overlay).
    pub(super) steps: Vec<Arc<Step>>,
    /// Computes changes from the catalog at commit time. Repairs, backups and sequences use it.
    pub(super) derive: Option<Box<Derive>>,
    /// The tables that the steps edit or drop.
    pub(super) tables: Vec<TableRequest>,
    /// The name of the commit in the tables' histories, instead of that of the first step.
    pub(super) operation: Option<String>,
    /// What a serializable transaction has read.
    pub(super) reads: Option<Reads>,
    /// The priority of the writer's reservations, if it holds any.
    pub(super) priority: Option<Priority>,
    /// The paths of the request's files that may not be durable yet.
    pub(super) files: Vec<String>,
    /// The position of an earlier attempt that may have committed the request.
    pub(super) in_doubt: Option<Version>,
    /// Whether the request gets an entry to itself, because the store refused an entry that it shared.
    pub(super) is_alone: bool,
}

pub(super) type Derive = dyn Fn(&Catalog) -> Result<Vec<CatalogChange>> + Send;

/// A transaction on one table, followed by changes to names and definitions. Either part may be absent.
#[derive(Clone, Debug)]
pub(super) struct Step {
    pub(super) table: Option<(TableId, Transaction)>,
    pub(super) catalog: Vec<CatalogAction>,
    /// What happened when the step ran in an overlay. The commit must have the same effect.
    pub(super) overlay_run: Option<OverlayRun>,
}

/// What a [`Step`] did in an overlay.
#[derive(Clone, Debug)]
pub(super) struct OverlayRun {
    pub(super) effect: CatalogEffect,
    /// The overlay's edits that came after the step was prepared, if there were any.
    pub(super) unseen: Option<ConcurrentChanges>,
}

/// What a [`Step`] does to names and definitions.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct CatalogEffect {
    pub(super) changes: Vec<CatalogChange>,
    /// The tables whose names the changes remove.
    pub(super) unnamed: Vec<TableId>,
}

/// The state that a request keeps for one table.
pub(super) struct TableRequest {
    pub(super) history: Arc<History>,
    pub(super) read: Version,
    pub(super) concurrent: ConcurrentChanges,
    /// The last version that the table reached in the overlay, or `read` if there was no overlay.
    pub(super) last_provisional: Version,
    /// The table at the version `read`, if the steps drop, replace or restore it, or drop a column. Those steps
    /// would silently discard any concurrent change to the rows, so such a change conflicts.
    pub(super) discards: Option<Arc<Manifest>>,
}

impl TableRequest {
    pub(super) fn new(history: Arc<History>, read: Version) -> Self {
        Self {
            history,
            read,
            concurrent: ConcurrentChanges::since(read),
            last_provisional: read,
            discards: None,
        }
    }
}

/// The tables that a serializable transaction read, and the last catalog in which those reads were
/// found to be unchanged.
pub(super) struct Reads {
    pub(super) tables: Vec<TableId>,
    pub(super) validated: Arc<Catalog>,
}

impl Reads {
    /// Returns the tables that have a version in `catalog` that was not validated.
    pub(super) fn changed_in<'a>(&'a self, catalog: &'a Catalog) -> impl Iterator<Item = TableId> {
        self.tables.iter().copied().filter(|id| catalog.latest(*id) != self.validated.latest(*id))
    }

    pub(super) fn hold_in(&self, catalog: &Catalog) -> bool {
        self.changed_in(catalog).next().is_none() && catalog.has_objects_of(&self.validated)
    }
}

impl Request {
    pub(super) fn new(id: TransactionId, steps: Vec<Arc<Step>>, tables: Vec<TableRequest>) -> Self {
        let mut files = Vec::new();
        for table in &tables {
            let transactions =
                steps.iter().filter_map(|step| step.transaction_on(table.history.id));
            let local = transactions.flat_map(Transaction::files).filter(|file| file.is_in_store());
            files.extend(local.map(|file| table.history.folder.path(&file.name)));
        }
        Self {
            id,
            steps,
            derive: None,
            tables,
            operation: None,
            reads: None,
            priority: None,
            files,
            in_doubt: None,
            is_alone: false,
        }
    }

    pub(super) fn for_catalog(id: TransactionId, catalog: Vec<CatalogAction>) -> Self {
        Self::new(id, vec![Arc::new(Step { table: None, catalog, overlay_run: None })], Vec::new())
    }

    pub(crate) fn for_table(history: Arc<History>, mut transaction: Transaction) -> Self {
        let Transaction { id, read, priority, .. } = transaction;
        let catalog = std::mem::take(&mut transaction.catalog);
        let step = Step { table: Some((history.id, transaction)), catalog, overlay_run: None };
        Self {
            priority,
            ..Self::new(id, vec![Arc::new(step)], vec![TableRequest::new(history, read)])
        }
    }

    /// Returns the error to report for a failure to resolve or check the request. Each step of an overlay
    /// succeeded on its snapshot, so only a concurrent change can make it invalid.
    pub(super) fn explain(&self, error: Error) -> Error {
        match error {
            _ if self.steps.iter().all(|step| step.overlay_run.is_none()) => error,
            Error::NotFound { entity: Entity::Table, .. } => {
                Error::conflict("a table that the transaction uses was dropped")
            }
            Error::InvalidInput { .. } | Error::NotFound { .. } | Error::AlreadyExists { .. } => {
                Error::conflict(error)
            }
            _ => error,
        }
    }
}

impl Step {
    pub(super) fn transaction_on(&self, table: TableId) -> Option<&Transaction> {
        self.table.as_ref().filter(|(id, _)| *id == table).map(|(_, transaction)| transaction)
    }
}

/// The outcome of one attempt at a request that did not fail.
pub(super) enum Outcome {
    /// The request is in the drafted entry. Its writer sees this only once the entry is committed.
    Added(Resolved),
    /// The request changes nothing, or an earlier attempt committed it.
    Settled(Resolved),
    /// The writer must check these concurrent rows, and then submit again.
    Check(Vec<Unchecked>),
    /// The writer must validate its reads against this catalog, and then submit again.
    Validate(Arc<Catalog>),
    /// The writer must wait for this lease to end, and then submit again.
    Blocked(Lease),
    /// The request must wait for a later entry: for example, because it watches a field that an earlier
    /// request in this entry writes. The leader retries it.
    Deferred,
}

/// The result of a request.
#[derive(Default)]
pub(crate) struct Resolved {
    /// The result for each of the request's tables, in order.
    pub(crate) tables: Vec<Committed>,
    /// The effect of each step.
    pub(super) effects: Vec<CatalogEffect>,
}

/// Rows of `head` that have new values in a watched field.
pub(super) struct Unchecked {
    /// The position of the table in the request.
    pub(super) table: usize,
    pub(super) head: Arc<Manifest>,
    pub(super) rows: RowSet,
    pub(super) checker: Arc<dyn Checker>,
}
