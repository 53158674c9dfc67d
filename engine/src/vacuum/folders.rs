//! Finding and removing orphans: the folders of tables that have no name in the catalog.

use std::collections::BTreeSet;
use std::sync::Arc;

use fragmenta_commit::{CatalogAction, TableLog};
use fragmenta_format::{Catalog, Folder, Manifest, Properties, TableId};
use fragmenta_planner::RetentionPolicy;
use fragmenta_store::overlapped;

use super::files::files_in;
use super::{StoredFile, VacuumOutcome, describe_duration, is_draft};
use crate::{Database, Error, Result, Table, TableName, VacuumOptions};

/// The folder of a table that was dropped, or that never got a name because its creation is unfinished.
#[derive(Debug)]
pub(crate) struct Orphan {
    pub(crate) id: TableId,
    pub(crate) folder: Folder,
    pub(crate) was_dropped: bool,
    /// The table's last name, if known.
    pub(crate) name: Option<TableName>,
    /// The reason why the folder may now be removed, or `None` if it must still be kept.
    pub(crate) expired: Option<String>,
    /// The table's last version, or version 0 if its log cannot be read.
    head: Arc<Manifest>,
}

impl Orphan {
    /// Returns the name of the materialized view, if the orphan was one of its state tables.
    pub(crate) fn view(&self) -> Option<TableName> {
        self.name.as_ref().filter(|name| name.owner() != **name).map(TableName::owner)
    }
}

impl Database {
    pub(crate) fn orphans(&self) -> Result<Vec<Orphan>> {
        // List the folders before reading the catalog, so that a table which is named in between is
        // not taken for an orphan.
        let folders = self.store().folders("tables")?;
        let catalog = self.head()?;
        let id_in = |name: &String| {
            u128::from_str_radix(name, 16)
                .ok()
                .map(TableId::new)
                .filter(|id| id.to_string() == *name)
        };
        let mut ids: BTreeSet<TableId> =
            folders.iter().filter_map(id_in).chain(catalog.dropped().keys().copied()).collect();
        for (_, id) in catalog.tables() {
            ids.remove(id);
        }
        overlapped(self.store(), &Vec::from_iter(ids), |id| self.orphan(&catalog, *id))
    }

    /// Returns the last manifest of an unnamed table, or `None` if its log is damaged or partly
    /// removed.
    pub(crate) fn readable_head(
        &self,
        catalog: &Catalog,
        id: TableId,
    ) -> Result<Option<Arc<Manifest>>> {
        match TableLog::new(&self.shared.catalog, id).head_in(catalog) {
            Err(Error::Corrupt { .. } | Error::Conflict { .. }) => Ok(None),
            head => head.map(Some),
        }
    }

    fn orphan(&self, catalog: &Catalog, id: TableId) -> Result<Orphan> {
        let head_of = |id| self.readable_head(catalog, id).map(Option::unwrap_or_default);
        let dropped = catalog.dropped().get(&id);
        let mut orphan = Orphan {
            id,
            folder: Folder::table(self.shared.store.clone(), id),
            was_dropped: dropped.is_some(),
            name: dropped.and_then(|dropped| dropped.name.clone()),
            expired: None,
            head: head_of(id)?,
        };
        let retention = match orphan.view().and_then(|view| catalog.table(&view).ok()) {
            Some((_, view)) => head_of(*view)?.engine_properties().retention(),
            None => orphan.head.engine_properties().retention(),
        };
        let policy = RetentionPolicy {
            retention,
            needed_by_views: None,
            now: self.shared.environment.now(),
        };
        orphan.expired = match dropped {
            _ if catalog.discarded().contains(&id) => {
                Some("an earlier removal did not finish".to_owned())
            }
            Some(dropped) => policy
                .has_expired(dropped.at)
                .then(|| format!("it was dropped over {} ago", describe_duration(retention))),
            None => {
                let files = files_in(&orphan.folder)?;
                let age = policy.abandoned_after();
                let is_abandoned =
                    !files.is_empty() && files.iter().all(|file| file.is_older_than(age));
                is_abandoned.then(|| {
                    format!("its creation was abandoned over {} ago", describe_duration(age))
                })
            }
        };
        Ok(orphan)
    }

    /// Lists the temporary files of unfinished puts in the database's log: the expired ones, or
    /// `all`.
    pub(crate) fn log_drafts(&self, all: bool) -> Result<Vec<StoredFile>> {
        let mut files = files_in(&Folder::catalog(self.shared.store.clone()))?;
        files.retain(|file| {
            is_draft(&file.name) && (all || file.is_older_than(Properties::DEFAULT_RETENTION))
        });
        Ok(files)
    }

    /// Removes the orphans that have expired or that `is_unwanted` selects, and the unfinished puts
    /// in the database's log. With `delete_unverified`, it also removes every table that was never
    /// named.
    pub(super) fn remove_orphans(
        &self,
        options: &VacuumOptions,
        is_unwanted: impl Fn(&Orphan) -> bool,
    ) -> Result<VacuumOutcome> {
        let drafts = self.log_drafts(options.delete_unverified)?;
        let mut outcome = self.remove(&Vec::from_iter(&drafts), options.dry_run)?;
        for orphan in self.orphans()? {
            if orphan.expired.is_some()
                || (options.delete_unverified && !orphan.was_dropped)
                || is_unwanted(&orphan)
            {
                let files = self.files_of(&orphan)?;
                if options.dry_run || self.remove_orphan(&orphan)? {
                    outcome.include(VacuumOutcome::of_files(
                        files.iter().map(|file| file.listed.size),
                    ));
                }
            }
        }
        Ok(outcome)
    }

    pub(crate) fn files_of(&self, orphan: &Orphan) -> Result<Vec<StoredFile>> {
        self.stored_files(&orphan.folder, &orphan.head)
    }

    /// Removes `orphan` and returns `true`, or returns `false` if the table was named concurrently.
    pub(crate) fn remove_orphan(&self, orphan: &Orphan) -> Result<bool> {
        match self.remove_table(orphan.id) {
            Err(Error::Conflict { .. }) => Ok(false),
            removed => removed.map(|()| true),
        }
    }

    /// Removes the files of a dropped or unpublished table. It first commits a discard, after which
    /// the table can never be given a name.
    pub(crate) fn remove_table(&self, id: TableId) -> Result<()> {
        self.check_no_transaction("the removal of a table's files")?;
        self.monitor().check()?;
        let database = &self.shared.catalog;
        if !self.head()?.discarded().contains(&id) {
            self.using_reserve(|| database.commit(vec![CatalogAction::Discard(id)]))?;
        }
        // Delete external files first, because only the table's log knows their paths. An earlier
        // attempt may already have removed that log.
        let head = self.readable_head(&*self.head()?, id)?.unwrap_or_default();
        let folder = Folder::table(self.shared.store.clone(), id);
        self.remove(&Vec::from_iter(&self.external_files(&folder, &head)?), false)?;
        self.store().delete_folder(folder.prefix())?;
        self.restore_reserve();
        self.using_reserve(|| database.commit(vec![CatalogAction::Forget(id)]))
    }
}

impl Table {
    /// Returns the error to report for a failed creation of this table. If a vacuum discarded the
    /// table, that explanation replaces `error`.
    pub(crate) fn explain_failed_creation(&self, error: Error) -> Error {
        let is_removed =
            || self.database.head().is_ok_and(|catalog| catalog.discarded().contains(&self.id()));
        match error {
            Error::NotFound { .. } | Error::Io(_) | Error::Corrupt { .. } if is_removed() => {
                Error::conflict(format!(
                    "a vacuum deleted the files of the new table '{}' before it could commit; no table was created, so write the rows again",
                    self.name()
                ))
            }
            other => other,
        }
    }
}
