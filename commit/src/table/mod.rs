//! A handle to one table's versions.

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

/// A commit that had to check new rows so many times reserves its table, at first for so long.
const CHECKS_BEFORE_RESERVING: (u32, Duration) = (4, Duration::from_millis(250));

/// Reads a table's versions, and commits new ones. The handles of one [`DatabaseLog`] share what they have read.
#[derive(Clone, Debug)]
pub struct TableLog {
    database: Arc<DatabaseLog>,
    history: Arc<History>,
}

impl TableLog {
    /// The table with this id, which need not exist yet. Nothing is read.
    pub fn new(database: &Arc<DatabaseLog>, id: TableId) -> Self {
        Self { database: database.clone(), history: database.history(id) }
    }

    /// The table's folder.
    pub fn folder(&self) -> &Folder {
        &self.history.folder
    }

    /// The latest version, which is 0 if the table does not exist. It is at least as new as every
    /// commit that was acknowledged, in any process, before this call.
    pub fn head(&self) -> Result<Arc<Manifest>> {
        self.head_in(&*self.database.head()?)
    }

    /// The version that was the latest at the position of `catalog`.
    pub fn head_in(&self, catalog: &Catalog) -> Result<Arc<Manifest>> {
        match self.history.head(catalog) {
            Err(damage @ Error::Corrupt { .. }) => {
                Err(self.unless_vacuumed(self.history.latest(catalog)?.version, damage))
            }
            head => head,
        }
    }

    /// The table as it was at `version`.
    pub fn at(&self, version: Version) -> Result<Arc<Manifest>> {
        let head = self.head()?;
        head.check_retained(version)?;
        if version == head.version() { Ok(head) } else { self.rebuild(version) }
    }

    /// Like [`at`](Self::at), but also for a version whose files a vacuum has removed, while the log still has it.
    pub fn rebuild(&self, version: Version) -> Result<Arc<Manifest>> {
        match self.history.at(&*self.catalog()?, version) {
            Err(damage @ Error::Corrupt { .. }) => Err(self.unless_vacuumed(version, damage)),
            manifest => manifest,
        }
    }

    /// `damage`, unless `version` could not be read because a vacuum has just removed it.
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

    /// The first version whose edit is sure to be in the log. A backup writes a marker before the commit that brings
    /// its version, so one above the latest version does not count yet.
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

    /// A position that has every version which this handle has given out.
    fn catalog(&self) -> Result<Arc<Catalog>> {
        self.database.last_seen().map_or_else(|| self.database.head(), Ok)
    }

    /// The edits that are still in the log, oldest first, up to and including `until`.
    pub fn history(&self, until: Version) -> Result<Vec<Edit>> {
        loop {
            if let Some(edits) = self.edits(self.floor()?.previous(), until)? {
                return Ok(edits);
            }
        }
    }

    /// The edits after `after`, up to and including `until`, or `None` if a vacuum has trimmed some.
    pub fn edits(&self, after: Version, until: Version) -> Result<Option<Vec<Edit>>> {
        let edits = self.history.edits(&*self.catalog()?, after, until)?;
        Ok(edits.map(|edits| edits.into_iter().map(Arc::unwrap_or_clone).collect()))
    }

    /// Rebases `transaction` over whatever was committed since it read, and commits it durably.
    ///
    /// Losing the race for a position is no error: it tries the next. If the transaction comes to
    /// nothing, no version is made. Any new value in a field that it watches is a conflict.
    pub fn commit(&self, transaction: &Transaction) -> Result<Committed> {
        let conflict =
            |_: &_, _: &_| Err(Error::conflict("a column that it watches has new values"));
        self.commit_checked(transaction.clone(), conflict, || Ok(()))
    }

    /// Like [`commit`](Self::commit), but `check` reads the rows that have new values in a watched field,
    /// at the version given, and fails if one of them matters. A wait for another writer ends if `go_on` fails.
    pub fn commit_checked(
        &self,
        transaction: Transaction,
        check: impl Fn(&Arc<Manifest>, &RowSet) -> Result<()>,
        go_on: impl Fn() -> Result<()>,
    ) -> Result<Committed> {
        self.folder().sync(transaction.files().filter(|file| file.base.is_some()))?;
        let is_reserved = transaction.priority.is_some();
        let mut request = Request::for_table(self.history.clone(), transaction);
        let (mut checks, mut priority, mut _reservation) = (0, None, None);
        loop {
            let outcome;
            (request, outcome) = self.database.submit(request)?;
            let step = match outcome {
                Outcome::Added(Some(committed)) | Outcome::Settled(Some(committed)) => {
                    return Ok(committed);
                }
                Outcome::Blocked(sign) => self.database.wait_for(&sign, &go_on),
                Outcome::Check(head, rows) => {
                    checks += 1;
                    let (most, wait) = CHECKS_BEFORE_RESERVING;
                    if checks % most == 0 && !is_reserved {
                        let priority = *priority.get_or_insert_with(|| self.database.priority());
                        let wait = wait.saturating_mul(2_u32.saturating_pow(checks / most - 1));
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

    /// Asks the table's other writers to wait, for up to `duration`. Only transactions with this `priority` go on.
    ///
    /// It commits an empty entry. Whoever commits after that has seen the reservation.
    pub fn reserve(&self, priority: Priority, duration: Duration) -> Result<Reservation> {
        let reservation = self.database.reserve(Some(self.history.id), priority, duration)?;
        match self.database.commit(Vec::new()) {
            // The entry holds nothing, so its fate does not matter.
            Ok(()) | Err(Error::UnknownOutcome { .. }) => Ok(reservation),
            Err(error) => Err(error),
        }
    }
}
