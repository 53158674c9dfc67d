//! Transactions of many statements, over any tables.
//!
//! An [`Overlay`] has a private [`DatabaseLog`], which starts at a snapshot of the real one. A commit to
//! the private log is resolved as usual, but its entry stays in memory. Later statements therefore read
//! the earlier ones, under provisional versions and ids. The overlay also keeps each statement as a
//! [`Step`]. Its commit resolves all the steps again on the real head, into one version of each table, and
//! puts them in one entry.
//!
//! Until then the overlay has written only files that nobody else knows, so abandoning it blocks nobody.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use fragmenta_format::{
    Catalog, CatalogChange, CatalogTransaction, Error, Manifest, Result, TableId, TransactionId,
    Version, catch_damage,
};

use super::entry::EntryDraft;
use super::request::{CatalogEffect, Outcome, Reads, Rehearsal, Request, Step, TableRequest};
use super::{DatabaseLog, Footprint, Seen, locked};
use crate::resolve::Renumbering;
use crate::{Action, CatalogAction, Committed, Priority};

/// The part of a private log that a real log lacks.
#[derive(Debug)]
pub(super) struct Private {
    pub(super) committed: Arc<DatabaseLog>,
    pub(super) snapshot: Arc<Catalog>,
    /// Holding this lock also keeps the private catalog from changing.
    progress: Mutex<Progress>,
    /// Shared with nested overlays.
    footprint: Arc<Mutex<Footprint>>,
}

#[derive(Clone, Debug, Default)]
struct Progress {
    steps: Vec<Arc<Step>>,
    status: Status,
    is_read_only: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Status {
    #[default]
    Open,
    Failed,
    Ended,
}

impl Status {
    fn check_open(self) -> Result<()> {
        match self {
            Self::Open => Ok(()),
            Self::Failed => {
                Err(Error::invalid("the transaction has failed, and takes only a rollback"))
            }
            Self::Ended => Err(Error::invalid(
                "the transaction has ended; open its tables again through the database",
            )),
        }
    }
}

impl Private {
    pub(super) fn check_open(&self) -> Result<()> {
        locked(&self.progress).status.check_open()
    }
}

/// Commits that take effect together or not at all. Dropping it rolls them back.
#[derive(Debug)]
pub struct Overlay {
    log: Arc<DatabaseLog>,
    private: Arc<Private>,
    /// For a nested overlay, the enclosing private log, and its catalog when this one began.
    outer: Option<(Arc<DatabaseLog>, Arc<Catalog>)>,
}

/// The state of an [`Overlay`] at one moment.
#[derive(Clone, Debug)]
pub struct Savepoint {
    catalog: Arc<Catalog>,
    progress: Progress,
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
        let private = Arc::new(Private { committed, snapshot, progress, footprint });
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

    /// Returns what the overlay has done so far, together with the overlays that it is nested in or contains.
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
            return outer.take_over(start, end).map(|()| Vec::new());
        }
        if end.progress.steps.is_empty() {
            return Ok(Vec::new());
        }
        let Private { committed, snapshot, .. } = &*self.private;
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
            let unnamed = step.rehearsal.iter().flat_map(|rehearsal| &rehearsal.effect.unnamed);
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

impl DatabaseLog {
    /// Returns the real log: this one, unless it is the private log of an [`Overlay`].
    pub fn committed(self: &Arc<Self>) -> &Arc<Self> {
        self.overlay.as_ref().map_or(self, |private| &private.committed)
    }

    /// Fails if this is the private log of an [`Overlay`] that has failed or ended.
    pub fn check_open(&self) -> Result<()> {
        self.overlay.as_ref().map_or(Ok(()), |private| private.check_open())
    }

    /// Returns the last committed version of `table` up to `version`, which in an [`Overlay`] may be
    /// provisional.
    pub fn last_committed(&self, table: TableId, version: Version) -> Version {
        let in_snapshot =
            |private: &Arc<Private>| private.snapshot.latest(table).unwrap_or_default().version;
        self.overlay.as_ref().map_or(version, in_snapshot).min(version)
    }

    /// Returns the table `id` as the overlay's snapshot has it.
    fn in_snapshot(&self, private: &Private, id: TableId) -> Result<Arc<Manifest>> {
        let Private { committed, snapshot, .. } = private;
        match self.history(id).head(snapshot) {
            Err(Error::Corrupt { .. }) if committed.head()?.latest(id) != snapshot.latest(id) => {
                Err(Error::conflict("a vacuum removed the version that it began with"))
            }
            manifest => manifest,
        }
    }

    /// Records the version of each table of format 1 in `catalog`, so that commits by an older release do
    /// not show through the snapshot.
    fn pin_format_1(&self, mut catalog: Arc<Catalog>) -> Result<Arc<Catalog>> {
        let mut changes = Vec::new();
        let ids = catalog.tables().map(|(_, id)| id).chain(catalog.dropped().keys());
        for id in ids.filter(|id| catalog.latest(**id).is_none()) {
            if let Ok(latest) = catch_damage(self.history(*id).latest(&catalog))? {
                changes.push(CatalogChange::SetVersion(*id, latest));
            }
        }
        if !changes.is_empty() {
            let pins = CatalogTransaction { id: TransactionId::default(), changes };
            Arc::make_mut(&mut catalog).extend(&pins).map_err(Error::internal)?;
        }
        Ok(catalog)
    }

    fn savepoint(&self, private: &Private) -> Result<Savepoint> {
        let progress = locked(&private.progress);
        progress.status.check_open()?;
        Ok(Savepoint { catalog: self.last_seen().unwrap_or_default(), progress: progress.clone() })
    }

    /// Continues from `end`, the state of a nested overlay that began at `start`.
    fn take_over(&self, start: &Catalog, end: Savepoint) -> Result<()> {
        let Some(private) = &self.overlay else { return Ok(()) };
        let mut progress = locked(&private.progress);
        progress.status.check_open()?;
        if self.last_seen().unwrap_or_default().stamp() != start.stamp() {
            return Err(Error::conflict("another thread wrote in the same transaction"));
        }
        *progress = end.progress;
        locked(&self.seen).catalog = Some(end.catalog);
        Ok(())
    }

    /// Resolves `request` on the private catalog, and keeps it as a step if it is added.
    pub(super) fn add_to_overlay(
        &self,
        private: &Private,
        mut request: Request,
    ) -> Result<(Request, Outcome)> {
        let mut progress = locked(&private.progress);
        progress.status.check_open()?;
        if progress.is_read_only {
            return Err(Error::invalid("the transaction is read-only"));
        }
        let ([step], None) = (&request.steps[..], &request.derive) else {
            return Err(not_in_a_transaction("a repair"));
        };
        let step = Step::clone(step);
        self.check_allowed(&step)?;
        let base = self.last_seen().unwrap_or_default();
        let mut draft = EntryDraft::new(self, &base, Vec::new())?;
        let outcome = draft.add(&mut request)?;
        if let Outcome::Added(resolved) = &outcome {
            let effect = resolved.effects.first().cloned().unwrap_or_default();
            progress.steps.push(Arc::new(self.rehearsed(private, &base, step, &request, effect)?));
            draft
                .tables
                .iter()
                .for_each(|(id, edited)| self.history(*id).remember(&edited.manifest));
            locked(&self.seen).catalog = Some(Arc::new(draft.catalog));
        }
        Ok((request, outcome))
    }

    /// Fails if `step` deletes files, or refers to a version that will not exist after the commit.
    fn check_allowed(&self, step: &Step) -> Result<()> {
        let deletes = |action: &CatalogAction| {
            matches!(
                action,
                CatalogAction::Discard(_)
                    | CatalogAction::Forget(_)
                    | CatalogAction::Drop { purge: true, .. }
            )
        };
        if step.catalog.iter().any(deletes) {
            return Err(not_in_a_transaction("a purge"));
        }
        let Some((id, transaction)) = &step.table else { return Ok(()) };
        transaction.actions.iter().try_for_each(|action| {
            let version = match action {
                Action::Compact { .. } => return Err(not_in_a_transaction("a compaction")),
                Action::Abandon { .. } => return Err(not_in_a_transaction("a repair")),
                Action::RaiseFloors(_) => return Err(not_in_a_transaction("a vacuum")),
                Action::SetTag(_, Some(version)) => *version,
                Action::Restore(target) => target.version(),
                _ => return Ok(()),
            };
            match self.last_committed(*id, version) == version {
                true => Ok(()),
                false => Err(Error::invalid(format!(
                    "version {version} is not committed, so it cannot be tagged or restored; commit the transaction first"
                ))),
            }
        })
    }

    /// Returns `step` as the overlay's commit needs it, after it was resolved on `base`. Its ids and its
    /// watch become relative to the overlay's snapshot.
    fn rehearsed(
        &self,
        private: &Private,
        base: &Catalog,
        mut step: Step,
        request: &Request,
        effect: CatalogEffect,
    ) -> Result<Step> {
        let mut unseen = None;
        if let Some(((id, transaction), table)) = step.table.as_mut().zip(request.tables.first()) {
            let head = table.history.head(base)?;
            let first = self.in_snapshot(private, *id)?.counters();
            if let Some(provisional) = transaction.provisional.replace(first) {
                let renumbering = Renumbering { provisional, actual: head.counters() };
                transaction.actions = renumbering.actions(&transaction.actions).into_owned();
            }
            transaction.watch.iter_mut().for_each(|watch| watch.first_new_row = first.row);
            locked(&private.footprint).add(*id, transaction, first.row);
            unseen = (table.read < head.version()).then(|| table.concurrent.clone());
        }
        Ok(Step { rehearsal: Some(Rehearsal { effect, unseen }), ..step })
    }
}

fn not_in_a_transaction(what: &str) -> Error {
    Error::invalid(format!("{what} cannot run inside a transaction"))
}
