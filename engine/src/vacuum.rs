//! Deleting what no version needs. Nothing else deletes a file of a table that exists.

use fragmenta_commit::Action;
use fragmenta_format::{FileKind, Stamp};
use fragmenta_planner::is_garbage;
use fragmenta_store::StoreError;

use crate::{Result, Table, VacuumOptions};

pub(crate) const VACUUM: &str = "vacuum";

/// What a vacuum removed, or in a dry run would remove.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct VacuumOutcome {
    /// The layers and segments.
    pub files_removed: u64,
    /// Their size.
    pub bytes_removed: u64,
    /// The versions that can no longer be read.
    pub old_versions: u64,
}

impl Table {
    /// Removes old versions, the files that only they needed, and those of abandoned writes.
    ///
    /// It commits its floors first, so the log orders every tag, restore and write before or after it,
    /// and it is safe beside them. A read of a version that it removes may fail.
    pub fn vacuum(&self, options: &VacuumOptions) -> Result<VacuumOutcome> {
        let (log, folder, store) = (&self.state.log, self.folder(), self.folder().store());
        let first = self.head()?.floors().version.get().max(1);
        self.retrying(|table| {
            let mut head = table.head()?;
            let history: Vec<Stamp> =
                log.history(head.version())?.iter().map(|edit| edit.stamp).collect();
            let mut floors =
                options.floors(&head, &history, table.database.shared.environment.now());
            if !options.dry_run {
                head = table
                    .commit_transaction(&table.transaction(
                        head.version(),
                        VACUUM,
                        vec![Action::RaiseFloors(floors)],
                    ))?
                    .manifest;
                log.confirm(&head)?;
                floors = head.floors();
            }

            let retention = log.retention(&head, floors)?;
            let is_tagged =
                |version: &u64| head.tags().values().any(|tagged| tagged.get() == *version);
            let mut outcome = VacuumOutcome {
                old_versions: (first..floors.version.get())
                    .filter(|version| !is_tagged(version))
                    .count() as u64,
                ..VacuumOutcome::default()
            };
            let places = folder.everywhere(head.locations())?;
            for (folder, kind) in places
                .iter()
                .flat_map(|folder| FileKind::ALL.iter().map(move |kind| (folder, kind)))
            {
                let store = folder.store();
                let names = store
                    .list(&folder.path(kind.folder()))?
                    .into_iter()
                    .map(|name| format!("{}/{name}", kind.folder()));
                for name in names.filter(|name| {
                    !retention.needed.contains_key(name)
                        && is_garbage(name, retention.committed.contains(name), floors)
                }) {
                    table.monitor().check()?;
                    match store.size(&folder.path(&name)) {
                        Err(StoreError::NotFound { .. }) => continue,
                        size => outcome.bytes_removed += size?,
                    }
                    outcome.files_removed += 1;
                    if !options.dry_run {
                        store.delete(&folder.path(&name))?;
                    }
                }
            }
            if !options.dry_run {
                log.trim(&head, options.log_entries)?
                    .iter()
                    .try_for_each(|path| store.delete(path))?;
            }
            Ok(outcome)
        })
    }
}
