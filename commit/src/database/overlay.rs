//! Transactions of many statements, over any tables.
//!
//! An [`Overlay`] has a private [`DatabaseLog`], which starts at a snapshot of the real one. A commit to
//! the private log is resolved as usual, but its entry stays in memory. Later statements therefore read
//! the earlier ones, under provisional versions and ids. The overlay also keeps each statement as a
//! step. Its commit resolves all the steps again on the real head, into one version of each table, and
//! puts them in one entry.
//!
//! Until then the overlay has written only files that nobody else knows, so abandoning it blocks nobody.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use fragmenta_format::{Catalog, Result, TableId, TransactionId};

use super::private_log::{PrivateState, Progress, Savepoint, Status};
use super::request::{Reads, Request, TableRequest};
use super::{DatabaseLog, Footprint, Seen, locked};
use crate::{Action, Committed, Priority};

/// Commits that take effect together or not at all. Dropping it rolls them back.
#[derive(Debug)]
pub struct Overlay {
    log: Arc<DatabaseLog>,
    private: Arc<PrivateState>,
    /// For a nested overlay, the enclosing private log, and its catalog when this one began.
    outer: Option<(Arc<DatabaseLog>, Arc<Catalog>)>,
}

/// How an [`Overlay`] commits.
pub struct CommitOptions<'a> {
    /// The name of the commit in the tables' histories.
    pub operation: &'a str,
    /// The priority of the writer's [`Reservation`](crate::Reservation), if it holds one.
    pub priority: Option<Priority>,
    /// The tables that a serializable transaction has read, or `None` under snapshot isolation.
    pub reads: Option<Vec<TableId>>,
    /// Called when one of those tables, or any name or definition, has changed. It receives the last catalog
    /// in which the reads held and a later one, and returns an error to abort the commit.
    pub validate: super::submit::Validate<'a>,
    /// Called while the commit waits for another writer's reservation. Its error ends the wait.
    pub check_cancelled: &'a dyn Fn() -> Result<()>,
}

impl Overlay {
    /// Starts an overlay on the head of `log`.
    ///
    /// If `log` is the private log of another overlay, the new one is nested: its commit passes its changes
    /// to that overlay.
    pub fn begin(log: &Arc<DatabaseLog>) -> Result<Self> {
        let committed = log.committed().clone();
        let (snapshot, start, outer) = match &log.overlay {
            Some(outer) => {
                let start = log.savepoint(outer)?;
                (outer.snapshot.clone(), start.clone(), Some((log.clone(), start.catalog)))
            }
            None => {
                let catalog = log.pin_format_1(log.head()?)?;
                (catalog.clone(), Savepoint { catalog, progress: Progress::default() }, None)
            }
        };
        let footprint =
            log.overlay.as_ref().map(|outer| outer.footprint.clone()).unwrap_or_default();
        let progress = Mutex::new(start.progress);
        let private = Arc::new(PrivateState { committed, snapshot, progress, footprint });
        let log = DatabaseLog {
            seen: Mutex::new(Seen { catalog: Some(start.catalog), ..Seen::default() }),
            overlay: Some(private.clone()),
            tables: outer.as_ref().map(|(outer, _)| outer.tables.clone()).unwrap_or_default(),
            ..DatabaseLog::open(log.store.clone(), log.environment.clone())
        };
        Ok(Self { log: Arc::new(log), private, outer })
    }

    /// The private log, through which the transaction reads and writes.
    pub fn log(&self) -> &Arc<DatabaseLog> {
        &self.log
    }

    /// Makes every later commit to the private log fail.
    pub fn make_read_only(&self) {
        locked(&self.private.progress).is_read_only = true;
    }

    /// Makes the private log refuse all use until a [rollback](Self::roll_back_to).
    pub fn fail(&self) {
        locked(&self.private.progress).status = Status::Failed;
    }

    /// Returns whether the overlay has [failed](Self::fail), and was not rolled back since.
    pub fn has_failed(&self) -> bool {
        locked(&self.private.progress).status == Status::Failed
    }

    /// Returns the current state, to which the overlay can be rolled back.
    pub fn savepoint(&self) -> Result<Savepoint> {
        self.log.savepoint(&self.private)
    }

    /// Returns the tables created and the rows updated so far, by this overlay and by those that are nested with
    /// it.
    pub fn footprint(&self) -> Footprint {
        locked(&self.private.footprint).clone()
    }

    /// Undoes the commits since `savepoint`, which must be one of this overlay's.
    pub fn roll_back_to(&self, savepoint: &Savepoint) {
        let mut progress = locked(&self.private.progress);
        *progress = savepoint.progress.clone();
        locked(&self.log.seen).catalog = Some(savepoint.catalog.clone());
    }

    /// Commits everything in one entry, and returns the result for each table that was edited or dropped.
    /// A nested overlay returns none.
    pub fn commit(self, options: &CommitOptions<'_>) -> Result<Vec<(TableId, Committed)>> {
        let end = self.end()?;
        if let Some((outer, start)) = &self.outer {
            return outer.merge_nested(start, end).map(|()| Vec::new());
        }
        if end.progress.steps.is_empty() {
            return Ok(Vec::new());
        }
        let PrivateState { committed, snapshot, .. } = &*self.private;
        let tables = self.tables_of(&end)?;
        let ids = Vec::from_iter(tables.iter().map(|table| table.history.id));
        let id = TransactionId::new(committed.environment.random());
        let request = Request {
            operation: Some(options.operation.to_owned()),
            reads: options
                .reads
                .clone()
                .map(|tables| Reads { tables, validated: snapshot.clone() }),
            priority: options.priority,
            ..Request::new(id, end.progress.steps, tables)
        };
        let resolved =
            committed.commit_request(request, options.validate, options.check_cancelled)?;
        Ok(ids.into_iter().zip(resolved.tables).collect())
    }

    /// Returns the final state. Another thread's write is either part of it or refused, and never lost.
    fn end(&self) -> Result<Savepoint> {
        let mut progress = locked(&self.private.progress);
        progress.status.check_open()?;
        let ended = Progress { status: Status::Ended, ..Progress::default() };
        let progress = std::mem::replace(&mut *progress, ended);
        Ok(Savepoint { catalog: self.log.last_seen().unwrap_or_default(), progress })
    }

    /// Returns the tables that the steps up to `end` edit or drop.
    fn tables_of(&self, end: &Savepoint) -> Result<Vec<TableRequest>> {
        let mut discards: BTreeMap<TableId, bool> = BTreeMap::new();
        for step in &end.progress.steps {
            if let Some((id, transaction)) = &step.table {
                *discards.entry(*id).or_default() |= transaction.actions.iter().any(|action| {
                    matches!(
                        action,
                        Action::Replace { .. } | Action::Restore(_) | Action::DropColumn(_)
                    )
                });
            }
            let unnamed = step.overlay_run.iter().flat_map(|run| &run.effect.unnamed);
            discards.extend(
                unnamed.filter(|id| end.catalog.dropped().contains_key(id)).map(|id| (*id, true)),
            );
        }
        let table = |(id, discards): (TableId, bool)| {
            let history = self.private.committed.history(id);
            let read = self.log.in_snapshot(&self.private, id)?;
            Ok(TableRequest {
                last_provisional: end.catalog.latest(id).unwrap_or_default().version,
                // The rows of a materialized view can be computed again, so none is lost.
                discards: (discards && read.lineage().is_none()).then(|| read.clone()),
                ..TableRequest::new(history, read.version())
            })
        };
        discards.into_iter().map(table).collect()
    }
}

impl Drop for Overlay {
    fn drop(&mut self) {
        *locked(&self.private.progress) = Progress { status: Status::Ended, ..Progress::default() };
    }
}
