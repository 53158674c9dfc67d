//! The folders of tables that have no name.

use std::collections::BTreeSet;
use std::sync::Arc;

use fragmenta_commit::{CatalogAction, TableLog};
use fragmenta_format::{Folder, Manifest, TableId};
use fragmenta_planner::Keeping;

use super::files::{files_in, is_older};
use super::{StoredFile, VacuumOutcome, in_words, is_draft};
use crate::{Database, Error, ObjectId, Result, TableName, VacuumOptions};

/// The folder of a table that has no name.
#[derive(Debug)]
pub(crate) struct Orphan {
    pub(crate) id: TableId,
    pub(crate) folder: Folder,
    /// The name that the table had, if it was dropped and that is known.
    pub(crate) name: Option<TableName>,
    /// Why it has been kept for long enough, if it has.
    pub(crate) expired: Option<String>,
    /// The table's last version, or version 0 if its log cannot be read.
    head: Arc<Manifest>,
}

impl Orphan {
    /// Whether it held the state of the materialized view `view`, before a rebuild replaced it.
    pub(super) fn was_state_of(&self, view: &TableName) -> bool {
        self.name.as_ref().is_some_and(|name| name != view && name.owner() == *view)
    }
}

impl Database {
    pub(crate) fn orphans(&self) -> Result<Vec<Orphan>> {
        let (catalog, mut orphans) = (self.shared.catalog.head()?, Vec::new());
        for (id, dropped) in catalog.dropped() {
            let folder = Folder::table(self.shared.store.clone(), *id);
            let head = match TableLog::new(&self.shared.catalog, *id).head_in(&catalog) {
                Err(Error::Corrupt { .. } | Error::Conflict { .. }) => Arc::default(),
                head => head?,
            };
            let (retention, now) = (head.steering().retention(), self.shared.environment.now());
            let has_expired = Keeping { retention, needed_by_views: None, now }
                .has_expired(dropped.at)
                || catalog.discarded().contains(id);
            let expired =
                has_expired.then(|| format!("it was dropped over {} ago", in_words(retention)));
            orphans.push(Orphan { id: *id, folder, name: dropped.name.clone(), expired, head });
        }
        Ok(orphans)
    }

    /// Removes the folders that have expired or that `is_unwanted` picks, and the unfinished puts in the database's log.
    pub(super) fn remove_orphans(
        &self,
        options: &VacuumOptions,
        is_unwanted: impl Fn(&Orphan) -> bool,
    ) -> Result<VacuumOutcome> {
        let mut drafts = files_in(&Folder::catalog(self.shared.store.clone()))?;
        drafts.retain(|file| {
            is_draft(&file.name)
                && (options.delete_unverified
                    || is_older(&file.listed, fragmenta_format::Properties::DEFAULT_RETENTION))
        });
        let mut outcome = self.remove(&Vec::from_iter(&drafts), options.dry_run)?;
        for orphan in self.orphans()? {
            if orphan.expired.is_some() || is_unwanted(&orphan) {
                outcome.include(VacuumOutcome::of_files(
                    self.files_of(&orphan)?.iter().map(|file| file.listed.size),
                ));
                if !options.dry_run {
                    self.remove_orphan(&orphan)?;
                }
            }
        }
        Ok(outcome)
    }

    pub(crate) fn files_of(&self, orphan: &Orphan) -> Result<Vec<StoredFile>> {
        let mut files = self.external_files(&orphan.folder, &orphan.head)?;
        files.append(&mut files_in(&orphan.folder)?);
        Ok(files)
    }

    /// Only the table's log knows its external paths, so the files in those go first.
    pub(crate) fn remove_orphan(&self, orphan: &Orphan) -> Result<()> {
        self.remove_table(orphan.id)
    }

    /// Removes the files of a table that has no name, be it dropped or never published. A commit first makes sure that
    /// it can never get one.
    pub(crate) fn remove_table(&self, id: TableId) -> Result<()> {
        self.monitor().check()?;
        let database = &self.shared.catalog;
        if !database.head()?.discarded().contains(&id) {
            self.using_reserve(|| database.commit(vec![CatalogAction::Discard(id)]))?;
        }
        // Only its log knows its external paths, so those go first. An earlier attempt may have removed that log.
        let log = TableLog::new(database, id);
        let head = match log.head() {
            Err(Error::Corrupt { .. } | Error::Conflict { .. }) => Arc::default(),
            head => head?,
        };
        self.remove(&Vec::from_iter(&self.external_files(log.folder(), &head)?), false)?;
        self.store().delete_folder(log.folder().prefix())?;
        self.using_reserve(|| database.commit(vec![CatalogAction::Forget(id)]))
    }

    /// The dropped views, and their states, whose rows were derived from `tables`, directly or not.
    pub(super) fn derived_from(
        &self,
        mut tables: BTreeSet<ObjectId>,
    ) -> Result<BTreeSet<ObjectId>> {
        let mut others = self.orphans()?;
        while let Some(at) = others.iter().position(|orphan| {
            orphan
                .head
                .lineage()
                .is_some_and(|sources| sources.keys().any(|id| tables.contains(id)))
        }) {
            tables.insert(others.swap_remove(at).id.into());
        }
        Ok(tables)
    }
}
