//! The private log of an [`Overlay`](crate::Overlay), which keeps its entries in memory and each commit as a
//! [`Step`].

use std::sync::{Arc, Mutex};

use fragmenta_format::{
    Catalog, CatalogChange, CatalogTransaction, Error, Manifest, Result, TableId, TransactionId,
    Version, catch_damage,
};

use super::entry::EntryDraft;
use super::request::{CatalogEffect, Outcome, OverlayRun, Request, Step};
use super::{DatabaseLog, Footprint, locked, stored_tables};
use crate::resolve::Renumbering;
use crate::{Action, CatalogAction};

/// The state that a [`DatabaseLog`] has only if it belongs to an overlay.
#[derive(Debug)]
pub(super) struct PrivateState {
    pub(super) committed: Arc<DatabaseLog>,
    pub(super) snapshot: Arc<Catalog>,
    /// Holding this lock also keeps the private catalog from changing.
    pub(super) progress: Mutex<Progress>,
    /// Shared with nested overlays.
    pub(super) footprint: Arc<Mutex<Footprint>>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Progress {
    pub(super) steps: Vec<Arc<Step>>,
    pub(super) status: Status,
    pub(super) is_read_only: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Status {
    #[default]
    Open,
    Failed,
    Ended,
}

impl Status {
    pub(super) fn check_open(self) -> Result<()> {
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

impl PrivateState {
    pub(super) fn check_open(&self) -> Result<()> {
        locked(&self.progress).status.check_open()
    }
}

/// A state to which an [`Overlay`](crate::Overlay) can be rolled back.
#[derive(Clone, Debug)]
pub struct Savepoint {
    pub(super) catalog: Arc<Catalog>,
    pub(super) progress: Progress,
}

impl DatabaseLog {
    /// Returns the real log: this one, unless it is the private log of an [`Overlay`](crate::Overlay).
    pub fn committed(self: &Arc<Self>) -> &Arc<Self> {
        self.overlay.as_ref().map_or(self, |private| &private.committed)
    }

    /// Fails if this is the private log of an [`Overlay`](crate::Overlay) that has failed or ended.
    pub fn check_open(&self) -> Result<()> {
        self.overlay.as_ref().map_or(Ok(()), |private| private.check_open())
    }

    /// Returns the last committed version of `table` up to `version`, which in an [`Overlay`](crate::Overlay) may be
    /// provisional.
    pub fn last_committed(&self, table: TableId, version: Version) -> Version {
        let in_snapshot = |private: &Arc<PrivateState>| {
            private.snapshot.latest(table).unwrap_or_default().version
        };
        self.overlay.as_ref().map_or(version, in_snapshot).min(version)
    }

    /// Returns the table `id` as the overlay's snapshot has it.
    pub(super) fn in_snapshot(&self, private: &PrivateState, id: TableId) -> Result<Arc<Manifest>> {
        let PrivateState { committed, snapshot, .. } = private;
        match self.history(id).head(snapshot) {
            Err(Error::Corrupt { .. }) if committed.head()?.latest(id) != snapshot.latest(id) => {
                Err(Error::conflict(
                    "a vacuum removed the version that the transaction started from",
                ))
            }
            manifest => manifest,
        }
    }

    /// Records the version of each table of format 1 in `catalog`, so that commits by an older release do
    /// not show through the snapshot.
    pub(super) fn pin_format_1(&self, mut catalog: Arc<Catalog>) -> Result<Arc<Catalog>> {
        let mut changes = Vec::new();
        let ids = stored_tables(&catalog);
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

    pub(super) fn savepoint(&self, private: &PrivateState) -> Result<Savepoint> {
        let progress = locked(&private.progress);
        progress.status.check_open()?;
        Ok(Savepoint { catalog: self.last_seen().unwrap_or_default(), progress: progress.clone() })
    }

    /// Continues from `end`, the state of a nested overlay that began at `start`.
    pub(super) fn merge_nested(&self, start: &Catalog, end: Savepoint) -> Result<()> {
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
        private: &PrivateState,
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
            progress
                .steps
                .push(Arc::new(self.recorded_step(private, &base, step, &request, effect)?));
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
    fn recorded_step(
        &self,
        private: &PrivateState,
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
        Ok(Step { overlay_run: Some(OverlayRun { effect, unseen }), ..step })
    }
}

fn not_in_a_transaction(what: &str) -> Error {
    Error::invalid(format!("{what} cannot run inside a transaction"))
}
