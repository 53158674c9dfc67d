//! Backing up a live database as of one position of its log.
//!
//! A backup copies the data files first, then the tables' logs, and publishes them with one commit
//! to the target's log. Files that only the previous backup needed are deleted after that commit,
//! so the target is a complete database at every point.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use fragmenta_commit::TableLog;
use fragmenta_format::{BlockFile, Catalog, FileKind, FileRef, Manifest, OwnerId};
use fragmenta_store::{Listed, overlapped_transfers};

use crate::{Database, Error, Result, Table, Version};

/// Maximum number of attempts. A backup restarts when a vacuum removes a file that it needs, and
/// keeps the files that it has already copied.
const ATTEMPTS: usize = 100;

/// Minimum age at which an unreferenced file in the target is deleted. A younger file may belong to
/// a concurrent backup.
const LEFTOVER_AGE: Duration = Duration::from_hours(7 * 24);

/// Options for [`Database::backup`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct BackupOptions {
    /// Whether to copy every version that the tables retain. By default only the latest and the
    /// tagged versions are copied.
    pub history: bool,
}

/// What a backup did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct BackupOutcome {
    /// The number of tables and materialized views in the backup.
    pub tables: u64,
    /// The number of layer and segment files that this run copied.
    pub files_copied: u64,
    /// The total size of the copied files.
    pub bytes_copied: u64,
}

/// The state of one call to [`Database::backup`], across its attempts.
struct Backup<'a> {
    source: &'a Database,
    source_id: OwnerId,
    target: Database,
    with_history: bool,
    /// The paths that this run has copied, or has found intact in the target.
    copied: HashSet<String>,
    outcome: BackupOutcome,
}

/// The plan for copying one table in one attempt.
struct TableCopy {
    table: Table,
    head: Arc<Manifest>,
    target: TableLog,
    /// The table's version in the existing backup, or 0 if the backup lacks the table.
    stored: Version,
    /// The files that the existing backup references, by path.
    had: BTreeMap<String, FileRef>,
    /// The files that the new backup will reference, by path.
    needed: BTreeMap<String, FileRef>,
}

impl Database {
    /// Copies a consistent snapshot of this database to `target`. The copy includes every commit
    /// that was acknowledged before this call. Writers and maintenance may run concurrently. Every
    /// byte is verified against its checksum.
    ///
    /// `target` must be empty, or an unmodified earlier backup of this database. In the second case
    /// only new files are copied, and the earlier backup stays usable until one commit replaces it.
    /// Segments in an external path are not copied, so their indexes are stale in the backup.
    pub fn backup(&self, target: &Self, options: &BackupOptions) -> Result<BackupOutcome> {
        self.check_no_transaction("a backup")?;
        self.check_exists()?;
        let mut backup = Backup {
            source: self,
            source_id: self.owner()?,
            target: target.reopened().with_monitor(self.monitor().clone()),
            with_history: options.history,
            copied: HashSet::new(),
            outcome: BackupOutcome::default(),
        };
        self.monitor().watch(|| {
            for _ in 1..ATTEMPTS {
                match backup.attempt() {
                    Err(Error::Conflict { .. }) => {}
                    done => return done,
                }
            }
            backup.attempt()
        })?;
        Ok(backup.outcome)
    }
}

impl Backup<'_> {
    fn attempt(&mut self) -> Result<()> {
        // The target is read before the source. If two backups run concurrently, the one that
        // commits last has therefore read the later state of the source.
        let stored = self.target.head()?;
        let catalog = self.source.head()?;
        if stored.position() > Version::default() && stored.backup_of() != Some(self.source_id) {
            return Err(Error::invalid(match stored.backup_of() {
                Some(_) => "the target is a backup of another database; give a new folder",
                None => {
                    "the target holds a database that is not a backup, or was changed after its backup; give a new folder"
                }
            }));
        }
        let tables = catalog.tables().map(|(name, _)| self.source.table_in(&catalog, name));
        let tables = tables.collect::<Result<Vec<Table>>>()?;
        let plan = |table: &Table| self.plan(table, &catalog, &stored);
        let copies = fragmenta_store::overlapped(self.source.store(), &tables, plan)?;
        let present = self.target.store().inventory("tables")?;
        self.copy_files(&copies, &present)?;

        let changed =
            Vec::from_iter(copies.iter().filter(|copy| copy.stored != copy.head.version()));
        let kept = fragmenta_store::overlapped(self.target.store(), &changed, |copy| {
            copy.table.state.log.copy_to(&copy.target, copy.stored, &copy.head, self.with_history)
        })?;
        let versions = changed.iter().map(|copy| (copy.table.id(), copy.head.stamp())).collect();
        let log = &self.target.shared.catalog;
        self.source.monitor().check()?;
        log.publish_backup(stored.position(), catalog.clone(), self.source_id, versions)?;
        self.outcome.tables =
            tables.iter().filter(|table| table.name().owner() == *table.name()).count() as u64;

        let mut old = self.unneeded(&copies, &present);
        let published = self.target.head()?;
        for (copy, keep) in changed.iter().zip(kept) {
            old.extend(copy.target.trim(&*copy.target.head_in(&published)?, keep)?);
        }
        self.target.store().delete_all(&old)?;
        let discarded = Vec::from_iter(published.discarded().iter().copied());
        for id in &discarded {
            self.target.store().delete_folder(TableLog::new(log, *id).folder().prefix())?;
        }
        if discarded.is_empty() { Ok(()) } else { log.forget_in_backup(discarded) }
    }

    fn plan(&self, table: &Table, catalog: &Catalog, stored: &Catalog) -> Result<TableCopy> {
        let log = &table.state.log;
        let target = TableLog::new(&self.target.shared.catalog, table.id());
        let head = log.head_in(catalog)?;
        let old = target.head_in(stored)?;
        let by_path = |files: BTreeMap<String, FileRef>| {
            let inside =
                files.into_values().filter(|file| file.is_in_store() && !head.has_lost(file));
            BTreeMap::from_iter(inside.map(|file| (table.folder().path(&file.name), file)))
        };
        let mut had = BTreeMap::new();
        if old.version() > Version::default() {
            let name = table.name();
            if !log.descends_from(&head, old.stamp())? {
                return Err(Error::invalid(format!(
                    "the backup has a version of '{name}' that the database lacks; give a new folder"
                )));
            }
            if self.with_history
                && old.floors().version > head.floors().version.max(Version::new(1))
            {
                return Err(Error::invalid(format!(
                    "the backup lacks the history of '{name}'; give a new folder for a backup with history"
                )));
            }
            had = by_path(target.files_of(&old, true)?);
        }
        let is_unchanged = old.version() == head.version();
        let needed = if is_unchanged {
            had.clone()
        } else {
            by_path(log.files_of(&head, self.with_history)?)
        };
        Ok(TableCopy { table: table.clone(), target, stored: old.version(), had, needed, head })
    }

    fn copy_files(&mut self, copies: &[TableCopy], present: &[Listed]) -> Result<()> {
        let sizes: HashMap<&String, u64> =
            present.iter().map(|file| (&file.path, file.size)).collect();
        let mut wanted = Vec::new();
        for copy in copies {
            let is_there = |path: &String, file: &FileRef| {
                sizes.get(path) == Some(&file.size)
                    && (copy.had.contains_key(path) || self.copied.contains(path))
            };
            let files = copy.needed.iter().filter(|(path, file)| !is_there(path, file));
            wanted.extend(files.map(|(path, file)| (copy, path, file)));
        }
        let source = self.source.store();
        let target = self.target.store();
        let copy_file = |&(copy, path, file): &(&TableCopy, &String, &FileRef)| -> Result<bool> {
            self.source.monitor().check()?;
            // An interrupted run may have left this file, possibly truncated.
            if sizes.contains_key(path) {
                match BlockFile::read_whole(copy.target.folder(), file, |_| Ok(())) {
                    Err(Error::Corrupt { .. }) => target.delete(path)?,
                    checked => return checked.map(|()| false),
                }
            }
            let mut upload = target.create(path)?;
            let write = |bytes: &[u8]| {
                self.source.monitor().check().and_then(|()| Ok(upload.write(bytes)?))
            };
            let copied = BlockFile::read_whole(copy.table.folder(), file, write)
                .and_then(|()| Ok(upload.finish()?));
            copied.map(|()| true).inspect_err(|_| target.delete(path).unwrap_or_default())
        };
        let slower = if source.is_remote() { source } else { target };
        let size = |(_, _, file): &(&TableCopy, &String, &FileRef)| file.size;
        // If a vacuum has removed a file, the other files are still copied before the attempt
        // fails.
        let outcomes = overlapped_transfers(slower, &wanted, size, |item| match copy_file(item) {
            Err(removed @ Error::Conflict { .. }) => Ok(Err(removed)),
            other => other.map(Ok),
        })?;
        let mut whole = Vec::new();
        for ((_, path, file), is_new) in wanted.iter().zip(&outcomes) {
            whole.extend(is_new.is_ok().then(|| String::clone(path)));
            if let Ok(true) = is_new {
                self.outcome.files_copied += 1;
                self.outcome.bytes_copied += file.size;
            }
        }
        target.sync(&whole)?;
        self.copied.extend(whole);
        outcomes.into_iter().try_for_each(|outcome| outcome.map(drop))
    }

    /// Returns the paths of the layers and segments in the target that the backup no longer needs.
    fn unneeded(&self, copies: &[TableCopy], present: &[Listed]) -> Vec<String> {
        let by_folder: HashMap<&str, &TableCopy> =
            copies.iter().map(|copy| (copy.table.folder().prefix(), copy)).collect();
        let is_unneeded = |file: &&Listed| {
            let Some((folder, copy)) = file
                .path
                .rmatch_indices('/')
                .nth(1)
                .and_then(|(end, _)| by_folder.get_key_value(&file.path[..end]))
            else {
                return false;
            };
            let is_old = file.modified.elapsed().is_ok_and(|age| age > LEFTOVER_AGE);
            FileKind::version_in(&file.path[folder.len() + 1..]).is_some()
                && !copy.needed.contains_key(&file.path)
                && (copy.had.contains_key(&file.path) || self.copied.contains(&file.path) || is_old)
        };
        present.iter().filter(is_unneeded).map(|file| file.path.clone()).collect()
    }
}
