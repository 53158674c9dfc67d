//! [`TableLog`], the handle that reads one table's versions and commits transactions to it.

mod backup;
mod repair;
mod retention;
mod verify;

use std::sync::Arc;
use std::time::Duration;

use fragmenta_coverage::RowSet;
use fragmenta_format::{Catalog, Edit, Error, Folder, Manifest, Result, TableId, Version};

pub use self::retention::Retention;
use crate::database::{Outcome, Request};
use crate::files::{MARKERS, floor};
use crate::history::History;
use crate::{Committed, DatabaseLog, Priority, Reservation, Transaction};

/// A commit reserves its table after it has checked new rows this many times, so that steady
/// inserts cannot starve it. The first reservation has this duration, and each later one doubles
/// it.
const CHECKS_BEFORE_RESERVING: (u32, Duration) = (4, Duration::from_millis(250));

/// Reads a table's versions, and commits new ones. The handles of one [`DatabaseLog`] share what they have read.
#[derive(Clone, Debug)]
pub struct TableLog {
    database: Arc<DatabaseLog>,
    history: Arc<History>,
}

impl TableLog {
    /// Opens the table with this id, which need not exist yet. Nothing is read.
    pub fn new(database: &Arc<DatabaseLog>, id: TableId) -> Self {
        Self { database: database.clone(), history: database.history(id) }
    }

    /// Returns the folder that holds the table's files.
    pub fn folder(&self) -> &Folder {
        &self.history.folder
    }

    /// Returns the latest manifest, whose version is 0 if the table does not exist. It includes
    /// every commit that any process acknowledged before this call.
    pub fn head(&self) -> Result<Arc<Manifest>> {
        self.head_in(&*self.database.head()?)
    }

    /// Returns the table's latest manifest as of `catalog`.
    pub fn head_in(&self, catalog: &Catalog) -> Result<Arc<Manifest>> {
        match self.history.head(catalog) {
            Err(damage @ Error::Corrupt { .. }) => {
                Err(self.unless_vacuumed(self.history.latest(catalog)?.version, damage))
            }
            head => head,
        }
    }

    /// Returns the manifest of `version`. It fails if a vacuum has removed that version.
    pub fn at(&self, version: Version) -> Result<Arc<Manifest>> {
        let head = self.head()?;
        head.check_retained(version)?;
        if version == head.version() { Ok(head) } else { self.rebuild(version) }
    }

    /// Like [`at`](Self::at), but also returns a version whose files a vacuum has removed, as long
    /// as its edits are in the log.
    pub fn rebuild(&self, version: Version) -> Result<Arc<Manifest>> {
        match self.history.at(&*self.catalog()?, version) {
            Err(damage @ Error::Corrupt { .. }) => Err(self.unless_vacuumed(version, damage)),
            manifest => manifest,
        }
    }

    /// Returns a conflict if `version` could not be read because a vacuum has just removed it, and
    /// `damage` otherwise.
    fn unless_vacuumed(&self, version: Version, damage: Error) -> Error {
        let is_vacuumed = || -> Result<bool> {
            let catalog = self.database.head()?;
            if catalog.discarded().contains(&self.history.id)
                || self.history.latest(&catalog)?.version < version
            {
                return Ok(true);
            }
            let is_trimmed = version.next() < floor(self.folder())?;
            Ok(is_trimmed && self.history.head(&catalog)?.check_retained(version).is_err())
        };
        match is_vacuumed() {
            Ok(true) => Error::conflict(format!(
                "a vacuum removed version {version} while it was being read"
            )),
            _ => damage,
        }
    }

    /// Returns the floor of the table's own log. A marker above the latest version is ignored,
    /// because a backup writes its marker before it commits the version.
    fn floor(&self) -> Result<Version> {
        let markers = MARKERS.list(self.folder())?;
        let version_in =
            |catalog: &Catalog| catalog.latest(self.history.id).map(|last| last.version);
        let mut latest = version_in(&*self.catalog()?);
        if markers.last().copied() > latest {
            latest = version_in(&*self.database.head()?);
        }
        let counts = |marker: &Version| latest.is_none_or(|latest| *marker <= latest);
        Ok(markers.into_iter().rfind(counts).unwrap_or(Version::new(1)))
    }

    /// Returns a catalog that includes every version that this handle has returned.
    fn catalog(&self) -> Result<Arc<Catalog>> {
        self.database.last_seen().map_or_else(|| self.database.head(), Ok)
    }

    /// Returns the edits that are still in the log, oldest first, up to and including `until`.
    pub fn history(&self, until: Version) -> Result<Vec<Edit>> {
        loop {
            if let Some(edits) = self.edits(self.floor()?.previous(), until)? {
                return Ok(edits);
            }
        }
    }

    /// Returns the edits after `after`, up to and including `until`, or `None` if a vacuum has
    /// trimmed some.
    pub fn edits(&self, after: Version, until: Version) -> Result<Option<Vec<Edit>>> {
        let edits = self.history.edits(&*self.catalog()?, after, until)?;
        Ok(edits.map(|edits| edits.into_iter().map(Arc::unwrap_or_clone).collect()))
    }

    /// Rebases `transaction` over the commits since its read version, and commits it durably.
    ///
    /// If another writer takes the log position, the commit is retried at the next one. A
    /// transaction that changes nothing creates no version. Any new value in a watched field is a
    /// conflict.
    pub fn commit(&self, transaction: &Transaction) -> Result<Committed> {
        let conflict =
            |_: &_, _: &_| Err(Error::conflict("a column that it watches has new values"));
        self.commit_checked(transaction.clone(), conflict, || Ok(()))
    }

    /// Like [`commit`](Self::commit), but the caller decides whether new values in a watched field
    /// conflict.
    ///
    /// `check` receives a version and the rows of it that have such values, and returns an error to
    /// abort the commit. `check_cancelled` is called while the commit waits for another writer's
    /// reservation, and its error ends the wait.
    pub fn commit_checked(
        &self,
        transaction: Transaction,
        check: impl Fn(&Arc<Manifest>, &RowSet) -> Result<()>,
        check_cancelled: impl Fn() -> Result<()>,
    ) -> Result<Committed> {
        self.folder().sync(transaction.files().filter(|file| file.base.is_some()))?;
        let is_reserved = transaction.priority.is_some();
        let mut request = Request::for_table(self.history.clone(), transaction);
        let mut checks = 0;
        let mut priority = None;
        let mut _reservation = None;
        loop {
            let outcome;
            (request, outcome) = self.database.submit(request)?;
            let step = match outcome {
                Outcome::Added(Some(committed)) | Outcome::Settled(Some(committed)) => {
                    return Ok(committed);
                }
                Outcome::Blocked(lease) => self.database.wait_for(&lease, &check_cancelled),
                Outcome::Check(head, rows) => {
                    checks += 1;
                    let (limit, wait) = CHECKS_BEFORE_RESERVING;
                    if checks % limit == 0 && !is_reserved {
                        let priority = *priority.get_or_insert_with(|| self.database.priority());
                        let wait = wait.saturating_mul(2_u32.saturating_pow(checks / limit - 1));
                        request.set_priority(priority);
                        _reservation =
                            self.database.reserve(Some(self.history.id), priority, wait).ok();
                    }
                    check(&head, &rows).map(|()| request.mark_checked(&head))
                }
                Outcome::Added(None) | Outcome::Settled(None) | Outcome::Deferred => Ok(()),
            };
            step.map_err(|error| self.database.failure_of(&request, error))?;
        }
    }

    /// Asks the table's other writers to wait for up to `duration`. Transactions with this
    /// `priority` or an earlier one do not wait.
    ///
    /// It also commits an empty entry, so that every later committer must read the log and sees the
    /// reservation.
    pub fn reserve(&self, priority: Priority, duration: Duration) -> Result<Reservation> {
        let reservation = self.database.reserve(Some(self.history.id), priority, duration)?;
        match self.database.commit(Vec::new()) {
            // The entry is empty, so it does not matter whether it was committed.
            Ok(()) | Err(Error::UnknownOutcome { .. }) => Ok(reservation),
            Err(error) => Err(error),
        }
    }
}
