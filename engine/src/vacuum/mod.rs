//! Vacuum: removing old versions, and deleting the files that no remaining version needs.
//!
//! A vacuum first commits two floors. Versions below the version floor can no longer be read,
//! tagged or restored, unless they are already tagged. Files whose writer read a version below the
//! writer floor can no longer be committed. The vacuum then deletes only files that these floors
//! make unreachable, so the log and not a clock decides what is safe. File ages only decide how far
//! to raise the floors.

mod derived;
mod files;
mod folders;
mod purge;
mod tags;

use std::collections::HashSet;
use std::time::Duration;

use fragmenta_commit::Action;
use fragmenta_format::{Edit, FileRef, Manifest, Object, Stamp, counted};
use fragmenta_planner::RetentionPolicy;

pub(crate) use self::files::{StoredFile, is_draft};
pub(crate) use self::folders::Orphan;
use crate::{Error, Result, Table, VacuumOptions, Version};

pub(crate) const VACUUM: &str = "vacuum";

/// Number of edits that the search for an expired version reads at a time.
const EDITS_AT_ONCE: u64 = 64;

/// What a vacuum removed, or in a dry run would remove.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct VacuumOutcome {
    /// The number of layers, segments and files of unfinished writes.
    pub files_removed: u64,
    /// The total size of those files.
    pub bytes_removed: u64,
    /// The number of table versions that can no longer be read.
    pub old_versions: u64,
}

impl VacuumOutcome {
    fn of_files(sizes: impl IntoIterator<Item = u64>) -> Self {
        let mut outcome = Self::default();
        for size in sizes {
            outcome.files_removed += 1;
            outcome.bytes_removed += size;
        }
        outcome
    }

    /// Adds the file count and size of `other`, but not its versions.
    fn include(&mut self, other: Self) {
        self.files_removed += other.files_removed;
        self.bytes_removed += other.bytes_removed;
    }
}

impl Table {
    /// Removes old versions, the files that only they needed, and the files of abandoned writes. It
    /// also removes the database's expired dropped tables and abandoned new tables. It works on a
    /// full disk.
    ///
    /// A vacuum commits before it deletes, so it is safe to run concurrently with writes, tags and
    /// restores. A read of a version that it removes may fail.
    pub fn vacuum(&self, options: &VacuumOptions) -> Result<VacuumOutcome> {
        self.database.check_no_transaction("a vacuum")?;
        options.check()?;
        self.monitor().watch(|| {
            if options.purge { self.purge(options) } else { self.vacuum_with_orphans(options) }
        })
    }

    fn vacuum_with_orphans(&self, options: &VacuumOptions) -> Result<VacuumOutcome> {
        let mut outcome = self.vacuum_own_files(options)?;
        let is_old_state = |orphan: &Orphan| {
            options.chooses_versions() && orphan.view().as_ref() == Some(self.name())
        };
        outcome.include(self.database.remove_orphans(options, is_old_state)?);
        Ok(outcome)
    }

    /// Vacuums this table, but not the database's orphans.
    pub(crate) fn vacuum_own_files(&self, options: &VacuumOptions) -> Result<VacuumOutcome> {
        let log = &self.state.log;
        let first = self.head()?.floors().version.get().max(1);
        self.retrying(|_| {
            let mut head = log.head()?;
            let history = log.history(head.version())?;
            let policy = self.retention_policy(&head)?;
            let stamps: Vec<Stamp> = history.iter().map(|edit| edit.stamp).collect();
            let mut floors = options.floors(&head, &stamps, &policy);
            let files = self.database.stored_files(self.folder(), &head)?;
            let abandoned = abandoned(&files, &head, &history, &policy);
            floors.writer = abandoned.map(Version::next).fold(floors.writer, Version::max);

            let abandoned_below = policy.abandoned_below(&stamps);
            let is_abandoned = |file: &StoredFile| {
                options.delete_unverified
                    || file.is_older_than(policy.abandoned_after())
                    || file.read_version().is_some_and(|read| read < abandoned_below)
            };
            let sweep = |head: &Manifest, floors| {
                let retention = log.retention(head, floors)?;
                let garbage = files.iter().filter(|file| {
                    file.is_garbage(&retention, floors, is_abandoned(file))
                        && (options.delete_unverified || !file.lacks_owner())
                });
                self.database.remove(&Vec::from_iter(garbage), options.dry_run)
            };
            if !options.dry_run {
                let transaction =
                    self.transaction(head.version(), VACUUM, vec![Action::RaiseFloors(floors)]);
                let commit =
                    || self.database.using_reserve(|| self.commit_transaction(&transaction));
                head = match commit() {
                    // The disk is full. Make room by deleting what the existing floors already
                    // allow.
                    Err(error) if crate::commit::is_disk_full(&error) => {
                        log.confirm()?;
                        sweep(&head, head.floors())?;
                        commit()?.manifest
                    }
                    committed => committed?.manifest,
                };
                log.confirm()?;
                floors = head.floors();
            }
            let mut outcome = sweep(&head, floors)?;
            let is_tagged =
                |version: &u64| head.tags().values().any(|tagged| tagged.get() == *version);
            outcome.old_versions =
                (first..floors.version.get()).filter(|version| !is_tagged(version)).count() as u64;
            if !options.dry_run {
                self.database.restore_reserve();
                self.database.store().delete_all(&log.trim(&head, options.log_entries)?)?;
            }
            Ok(outcome)
        })
    }

    /// Returns the reason why a default vacuum is due, or `None` if it is not.
    pub(crate) fn vacuum_due(&self, head: &Manifest) -> Result<Option<String>> {
        let policy = self.retention_policy(head)?;
        if let Some(version) = self.first_expired(head, &policy)? {
            return Ok(Some(format!(
                "version {version} was replaced over {} ago",
                describe_duration(policy.retention)
            )));
        }
        let mut files = self.database.stored_files(self.folder(), head)?;
        let current: HashSet<&String> = head.files().map(|file| &file.name).collect();
        files.retain(|file| {
            file.is_older_than(policy.abandoned_after())
                && (file.read_version().is_some() || is_draft(&file.name))
                && !file.lacks_owner()
                && !current.contains(&file.name)
        });
        if !files.is_empty() {
            let needed = self.state.log.retention(head, head.floors())?.needed;
            files.retain(|file| !needed.contains_key(&file.name));
        }
        let age = describe_duration(policy.abandoned_after());
        Ok((!files.is_empty()).then(|| {
            format!("an unfinished write left {} over {age} ago", counted(files.len(), "file"))
        }))
    }

    /// Returns the oldest version that a vacuum would remove. A version that was replaced by a
    /// vacuum's own commit does not count, or each vacuum would make the next one due.
    fn first_expired(&self, head: &Manifest, policy: &RetentionPolicy) -> Result<Option<Version>> {
        let mut oldest = head.floors().version.max(Version::new(1));
        let end = head.version().min(policy.needed_by_views.unwrap_or(LATEST));
        while oldest < end {
            let until = end.min(Version::new(oldest.get() + EDITS_AT_ONCE));
            for next in self.state.log.edits(oldest, until)?.unwrap_or_default() {
                if !policy.has_expired(next.stamp.timestamp) {
                    return Ok(None);
                }
                if next.operation != VACUUM {
                    return Ok(Some(next.stamp.version.previous()));
                }
            }
            oldest = until;
        }
        Ok(None)
    }

    /// Returns what the table must retain: its retention period, and the versions that views still
    /// need.
    fn retention_policy(&self, head: &Manifest) -> Result<RetentionPolicy> {
        let arrangements = self.database.dependants(&Object::Table(self.name().clone()))?;
        let retained = arrangements.iter().filter_map(|arrangement| arrangement.retains);
        let retention = retained.fold(head.engine_properties().retention(), Ord::max);
        let mut needed = Vec::new();
        for view in self.views_over()? {
            match view.head() {
                Ok(view) => needed
                    .extend(view.lineage().and_then(|from| from.get(&self.object_id())).copied()),
                // A view that was dropped, or that must be rebuilt, needs no history.
                Err(Error::NotFound { .. } | Error::Corrupt { .. }) => {}
                Err(error) => return Err(error),
            }
        }
        // A view whose source version is already gone will be rebuilt anyway.
        let needed_by_views =
            needed.into_iter().filter(|version| *version >= head.floors().version).min();
        Ok(RetentionPolicy {
            retention,
            needed_by_views,
            now: self.database.shared.environment.now(),
        })
    }
}

/// As a floor, this means the table's latest version.
const LATEST: Version = Version::new(u64::MAX);

/// Returns the versions that were read by the writers of old, uncommitted files. If a table gets no
/// further commits, the files' age is the only evidence that those writers are dead.
fn abandoned<'a>(
    files: &'a [StoredFile],
    head: &'a Manifest,
    history: &'a [Edit],
    policy: &RetentionPolicy,
) -> impl Iterator<Item = Version> {
    let committed = head.files().chain(history.iter().flat_map(Edit::files));
    let committed: HashSet<&String> = committed.map(|FileRef { name, .. }| name).collect();
    let age = policy.abandoned_after();
    let old = files.iter().filter(move |file| {
        file.is_older_than(age) && !file.lacks_owner() && !committed.contains(&file.name)
    });
    old.filter_map(StoredFile::read_version)
}

/// Formats `duration` in the largest unit that measures it exactly.
pub(crate) fn describe_duration(duration: Duration) -> String {
    let units = [(86_400_000, "day"), (3_600_000, "hour"), (60_000, "minute"), (1000, "second")];
    let millis = duration.as_millis();
    let exact = units.into_iter().find(|(size, _)| millis.is_multiple_of(*size));
    let (size, unit) = exact.unwrap_or((1, "millisecond"));
    counted((millis / size) as u64, unit)
}
