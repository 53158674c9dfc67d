//! [`TableLog`], the handle that reads one table's versions and commits transactions to it.

mod backup;
mod removals;
mod repair;
mod retention;
mod verify;

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use fragmenta_format::{Catalog, Edit, Error, Folder, Manifest, Result, Stamp, TableId, Version};

pub use self::retention::Retention;
use crate::database::Request;
use crate::files::MARKERS;
use crate::history::History;
use crate::resolve::{ConcurrentChanges, DeleteCheck, Draft};
use crate::{Committed, DatabaseLog, Priority, Reservation, Transaction};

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

    /// Returns a handle to the table's committed versions, which differs from this one in an overlay.
    fn committed(&self) -> Self {
        Self::new(self.database.committed(), self.history.id)
    }

    /// Returns the floor of the table's own log. A marker above the latest version is ignored,
    /// because a backup writes its marker before it commits the version.
    fn floor(&self) -> Result<Version> {
        if !Arc::ptr_eq(self.database.committed(), &self.database) {
            // A vacuum may have trimmed the log past the overlay's snapshot, but not the overlay's own edits.
            let fork = self.database.last_committed(self.history.id, Version::new(u64::MAX));
            return Ok(self.committed().floor()?.min(fork.next()));
        }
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
    /// transaction that changes nothing creates no version.
    pub fn commit(&self, transaction: &Transaction) -> Result<Committed> {
        self.commit_cancellable(transaction.clone(), || Ok(()))
    }

    /// Like [`commit`](Self::commit). `check_cancelled` is called while the commit waits for another
    /// writer's reservation, and its error ends the wait.
    pub fn commit_cancellable(
        &self,
        transaction: Transaction,
        check_cancelled: impl Fn() -> Result<()>,
    ) -> Result<Committed> {
        self.folder().sync(transaction.files().filter(|file| file.base.is_some()))?;
        let request = Request::for_table(self.history.clone(), transaction);
        let mut resolved =
            self.database.commit_request(request, &|_, _| Ok(()), &check_cancelled)?;
        resolved.tables.pop().ok_or_else(|| Error::internal("a commit has no result for its table"))
    }

    /// Returns the latest version that this handle has seen, and what committing `transaction` on it would
    /// give. Nothing is committed. Returns `None` if the transaction is committed already.
    pub fn preview(&self, transaction: &Transaction) -> Result<Option<(Arc<Manifest>, Committed)>> {
        let mut catalog = self.catalog()?;
        if self.history.latest(&catalog)?.version < transaction.read {
            catalog = self.database.head()?;
        }
        let mut concurrent = ConcurrentChanges::since(transaction.read);
        if self.history.catch_up(&catalog, &mut concurrent, transaction.id)?.is_some() {
            return Ok(None);
        }
        let head = self.head_in(&catalog)?;
        let stamp =
            Stamp { version: head.version().next(), transaction: transaction.id, ..head.stamp() };
        let mut draft = Draft::new(head.clone(), stamp)?;
        draft.apply(transaction, Cow::Owned(concurrent), DeleteCheck::ReadFields)?;
        Ok(Some((head, draft.finish())))
    }

    /// Asks the table's other writers to wait for up to `duration`. Transactions with this `priority` or an
    /// earlier one do not wait.
    pub fn reserve(&self, priority: Priority, duration: Duration) -> Result<Reservation> {
        let mut reservations =
            self.database.reserve_tables(&[self.history.id], priority, duration)?;
        reservations.pop().ok_or_else(|| Error::internal("a table was not reserved"))
    }
}
