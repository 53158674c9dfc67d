//! Rebuilds any version of one table from its edits and checkpoints.
//!
//! A table's recent edits are in the database's log. Each checkpoint of the database copies them to
//! the table's own log, where the older edits are.

mod batches;
mod checkpoint;
mod format_1;

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use fragmenta_format::{
    Catalog, Edit, EditBatch, EditBody, Error, Folder, Manifest, Result, Stamp, TableEdit, TableId,
    TransactionId, Version, catch_damage,
};
use fragmenta_store::Bytes;

use crate::files::{CHECKPOINTS, MARKERS, floor, in_log, missing, read_referenced};
use crate::resolve::ConcurrentChanges;

/// A table gets a checkpoint when its copied edits pass a multiple of this version, or a power of
/// two below it. The early checkpoints let a young table survive the loss of one batch.
const CHECKPOINT_EVERY: u64 = 64;

/// The maximum number of edits to replay on a cached manifest. Beyond that, loading a checkpoint is
/// faster.
const REPLAY_LIMIT: u64 = 256;

/// The number of manifests to cache, for readers that are a few commits behind.
const CACHED: usize = 4;

/// One table's edits and checkpoints, with a cache of its recent manifests.
#[derive(Debug)]
pub(crate) struct History {
    pub(crate) id: TableId,
    pub(crate) folder: Folder,
    /// The folder of the database's log, which holds large edits until they are copied.
    database: Folder,
    cached: Mutex<VecDeque<Arc<Manifest>>>,
    /// In an overlay, the table's committed history and the snapshot that the overlay started from.
    committed: Option<(Arc<History>, Arc<Catalog>)>,
    /// The table in that snapshot. It is kept, because a vacuum may trim the log that it was built from.
    fork: OnceLock<Arc<Manifest>>,
}

impl History {
    pub(crate) fn new(id: TableId, folder: Folder, database: Folder) -> Self {
        Self {
            id,
            folder,
            database,
            cached: Mutex::default(),
            committed: None,
            fork: OnceLock::new(),
        }
    }

    /// Returns the history of the table in an overlay on `snapshot`.
    pub(crate) fn branch(self: Arc<Self>, snapshot: Arc<Catalog>) -> Self {
        let branch = Self::new(self.id, self.folder.clone(), self.database.clone());
        Self { committed: Some((self, snapshot)), ..branch }
    }

    fn cached(&self) -> MutexGuard<'_, VecDeque<Arc<Manifest>>> {
        self.cached.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Caches a committed manifest.
    pub(crate) fn remember(&self, manifest: &Arc<Manifest>) {
        let mut cached = self.cached();
        if cached.iter().all(|other| other.stamp() != manifest.stamp()) {
            cached.push_front(manifest.clone());
            cached.truncate(CACHED);
        }
    }

    /// Returns the table's latest commit in `catalog`. Its version is 0 if the table does not
    /// exist.
    pub(crate) fn latest(&self, catalog: &Catalog) -> Result<Stamp> {
        match catalog.latest(self.id) {
            Some(stamp) => Ok(stamp),
            None if self.is_format_1(catalog) => self.latest_in_own_log(),
            None => Ok(Stamp::default()),
        }
    }

    /// Returns the highest version that `catalog` or a file of the table refers to, even if the
    /// table's log is damaged.
    pub(crate) fn last_version(&self, catalog: &Catalog) -> Result<Version> {
        if let Ok(latest) = catch_damage(self.latest(catalog))? {
            return Ok(latest.version);
        }
        let last_file = self.log_files(Version::default(), usize::MAX)?.pop().map(|file| file.last);
        Ok(last_file.max(CHECKPOINTS.list(&self.folder)?.pop()).unwrap_or_default())
    }

    /// Returns the table's latest manifest as of `catalog`.
    pub(crate) fn head(&self, catalog: &Catalog) -> Result<Arc<Manifest>> {
        let latest = self.latest(catalog)?;
        if let Some(known) = self.cached().iter().find(|known| known.stamp() == latest) {
            return Ok(known.clone());
        }
        self.at(catalog, latest.version).inspect(|head| self.remember(head))
    }

    /// Returns the manifest of `version`, which `catalog` must include.
    pub(crate) fn at(&self, catalog: &Catalog, version: Version) -> Result<Arc<Manifest>> {
        if let Some((committed, snapshot)) = &self.committed {
            return self.at_in_branch(committed, snapshot, catalog, version);
        }
        if let Some(manifest) = self.replay_cached(catalog, version)? {
            return Ok(manifest);
        }
        if catalog.copied(self.id).is_none() && !self.is_format_1(catalog) {
            return self.rebuild(catalog, &[], version);
        }
        let mut checkpoints = CHECKPOINTS.list(&self.folder)?;
        loop {
            let damage = match catch_damage(self.rebuild(catalog, &checkpoints, version))? {
                Ok(manifest) => return Ok(manifest),
                Err(damage) => damage,
            };
            // A vacuum may have replaced the files that were listed.
            let listed = CHECKPOINTS.list(&self.folder)?;
            if std::mem::replace(&mut checkpoints, listed) == checkpoints {
                return Err(damage);
            }
        }
    }

    /// Like [`at`](Self::at), in an overlay. Other writers may have committed the same version numbers as
    /// the overlay uses, so it must not read their checkpoints.
    fn at_in_branch(
        &self,
        committed: &Self,
        snapshot: &Catalog,
        catalog: &Catalog,
        version: Version,
    ) -> Result<Arc<Manifest>> {
        let fork = committed.latest(snapshot)?.version;
        if version < fork {
            return committed.at(snapshot, version);
        }
        if version > fork
            && let Some(manifest) = self.replay_cached(catalog, version)?
        {
            return Ok(manifest);
        }
        let edits = self.edits(catalog, fork, version)?.unwrap_or_default();
        let start = self.fork.get().cloned().map_or_else(|| committed.head(snapshot), Ok)?;
        self.replay(self.fork.get_or_init(|| start).clone(), &edits)
    }

    /// Adds the edits that `concurrent` lacks, up to the latest in `catalog`. It stops at an edit of the
    /// transaction `id`, and returns that.
    pub(crate) fn catch_up(
        &self,
        catalog: &Catalog,
        concurrent: &mut ConcurrentChanges,
        id: TransactionId,
    ) -> Result<Option<Edit>> {
        let after = concurrent.until();
        let trimmed =
            || Error::conflict(format!("a vacuum has trimmed the log past version {after}"));
        for edit in
            self.edits(catalog, after, self.latest(catalog)?.version)?.ok_or_else(trimmed)?
        {
            if edit.stamp.transaction == id {
                return Ok(Some(Arc::unwrap_or_clone(edit)));
            }
            concurrent.add(&edit);
        }
        Ok(None)
    }

    /// Replays from a cached manifest. Returns `None` if none is near enough, or if the database
    /// was restored from a copy whose history lacks that manifest.
    fn replay_cached(&self, catalog: &Catalog, version: Version) -> Result<Option<Arc<Manifest>>> {
        let is_near = |known: &&Arc<Manifest>| {
            let behind = version.get().checked_sub(known.version().get());
            known.version() > Version::default() && behind.is_some_and(|n| n <= REPLAY_LIMIT)
        };
        let nearest = self.cached().iter().filter(is_near).max_by_key(|m| m.version()).cloned();
        let Some(known) = nearest else { return Ok(None) };
        let is_copied = catalog.copied(self.id) == Some(known.stamp());
        let after = if is_copied { known.version() } else { known.version().previous() };
        let Ok(Some(edits)) = catch_damage(self.edits(catalog, after, version))? else {
            return Ok(None);
        };
        match edits.split_first() {
            _ if is_copied => self.replay(known, &edits).map(Some),
            Some((first, rest)) if first.stamp == known.stamp() => {
                self.replay(known, rest).map(Some)
            }
            _ => Ok(None),
        }
    }

    /// Replays from the latest undamaged checkpoint, or from the first edit.
    fn rebuild(
        &self,
        catalog: &Catalog,
        checkpoints: &[Version],
        version: Version,
    ) -> Result<Arc<Manifest>> {
        let mut start = Manifest::default();
        let mut damage = None;
        for checkpoint in checkpoints.iter().rev().filter(|checkpoint| **checkpoint <= version) {
            match catch_damage(self.read_checkpoint(*checkpoint))? {
                Ok(manifest) => {
                    start = manifest;
                    break;
                }
                Err(error) => damage = damage.or(Some(error)),
            }
        }
        match (self.edits(catalog, start.version(), version)?, damage) {
            (Some(edits), _) => self.replay(Arc::new(start), &edits),
            (None, Some(damage)) => Err(damage),
            (None, None) => {
                let needed = version.min(floor(&self.folder)?.previous());
                Err(missing(&CHECKPOINTS.path(&self.folder, needed)))
            }
        }
    }

    pub(crate) fn replay(
        &self,
        mut manifest: Arc<Manifest>,
        edits: &[Arc<Edit>],
    ) -> Result<Arc<Manifest>> {
        for edit in edits {
            let applied = Arc::make_mut(&mut manifest).apply(edit);
            applied.map_err(|error| error.in_file(&self.describe(edit.stamp.version)))?;
        }
        Ok(manifest)
    }

    /// Names an edit for an error message. It names no file, because several files may hold the
    /// edit.
    pub(crate) fn describe(&self, version: Version) -> String {
        format!("version {version} of {}", self.folder.prefix())
    }

    /// Returns the edits after `after`, up to and including `until`, or `None` if a vacuum has
    /// trimmed some.
    pub(crate) fn edits(
        &self,
        catalog: &Catalog,
        after: Version,
        until: Version,
    ) -> Result<Option<Vec<Arc<Edit>>>> {
        let first_recent = catalog.recent(self.id).next().map(|edit| edit.stamp.version);
        let last_own = first_recent.map_or(until, |first| first.previous().min(until));
        let Some(mut edits) = self.read_own_log(after, last_own)? else { return Ok(None) };
        let is_wanted =
            |edit: &&Arc<TableEdit>| (after.next()..=until).contains(&edit.stamp.version);
        for edit in catalog.recent(self.id).filter(is_wanted) {
            edits.push(self.decode(edit)?);
        }
        let next = Version::new(after.next().get() + edits.len() as u64);
        if next <= until { Err(missing(&self.describe(next))) } else { Ok(Some(edits)) }
    }

    pub(crate) fn decode(&self, edit: &TableEdit) -> Result<Arc<Edit>> {
        if let Some(decoded) = edit.decoded() {
            return Ok(decoded);
        }
        let version = edit.stamp.version;
        catch_damage(self.body_of(edit))?
            .and_then(|bytes| {
                edit.decode(&bytes).map_err(|error| error.in_file(&self.describe(version)))
            })
            // A large edit's file is deleted once the table's own log has the edit.
            .or_else(|error| {
                let copy = catch_damage(self.read_own_log(version.previous(), version))?;
                copy.ok().flatten().and_then(|mut edits| edits.pop()).ok_or(error)
            })
    }

    /// Returns the bytes of an edit that is in the database's log.
    pub(crate) fn body_of(&self, edit: &TableEdit) -> Result<Bytes> {
        match &edit.body {
            EditBody::Inline(bytes) => Ok(bytes.clone()),
            EditBody::File(name) => {
                let path = in_log(&self.database, name);
                let bytes = read_referenced(&self.database, &path)?;
                edit.decode(&bytes).map(|_| bytes).map_err(|error| error.in_file(&path))
            }
        }
    }

    /// Returns the paths of the batches, checkpoints and markers of the versions after `latest`.
    pub(crate) fn files_after(&self, latest: Version) -> Result<Vec<String>> {
        let markers = MARKERS.paths_after(&self.folder, latest)?;
        Ok([self.batches_after(latest)?, self.checkpoint_files_after(latest)?, markers].concat())
    }

    /// Copies the table's recent edits from the database's log to its own log, and writes a
    /// checkpoint if one is due.
    pub(crate) fn copy_recent(&self, catalog: &Catalog) -> Result<()> {
        let before = catalog.copied(self.id).unwrap_or_default().version;
        let mut batch = EditBatch(Vec::new());
        // A lost large edit leaves a gap that this table's readers report. It must not fail the
        // checkpoint, which other tables need.
        for edit in catalog.recent(self.id) {
            let Ok(body) = catch_damage(self.body_of(edit))? else { break };
            batch.0.push(body);
        }
        if !batch.0.is_empty() {
            self.write_batch(before.next(), &batch)?;
        }
        let period =
            |version: Version| (version.get() / CHECKPOINT_EVERY, version.get().checked_ilog2());
        if period(self.latest(catalog)?.version) != period(before)
            && let Err(error) = self.head(catalog).and_then(|head| self.write_checkpoint(&head))
        {
            tracing::warn!(table = self.folder.prefix(), %error, "a table's checkpoint failed");
        }
        Ok(())
    }
}
