//! Finding and running the maintenance jobs that are due.

use fragmenta_format::{Folder, counted};
use fragmenta_planner::due_maintenance;

use super::{MaintenanceJob, Pass, Report};
use crate::handle::Refresher;
use crate::vacuum::{Orphan, StoredFile};
use crate::{
    CompactionOptions, Database, Entity, Error, MaintenanceKind, MergeTask, Result, Table,
    VacuumOptions,
};

impl MaintenanceJob {
    /// Turns the job's `outcome` into a report. Cancellation stops all maintenance, but any other
    /// error fails only this job.
    pub(super) fn report(self, outcome: Result<()>) -> Result<Report> {
        match outcome {
            Ok(()) => Ok(Report::Done(self)),
            Err(Error::Cancelled) => Err(Error::Cancelled),
            Err(error) => {
                Ok(Report::Failed { what: format!("{}: {}", self.table, self.work), error })
            }
        }
    }
}

impl Table {
    /// Returns the jobs of `pass` that are due for this table, in the order in which to run them.
    pub(super) fn jobs(&self, pass: Pass) -> Result<Vec<MaintenanceJob>> {
        let head = self.snapshot()?;
        let mut due = Vec::new();
        if pass == Pass::Vacuum {
            due.extend(
                self.vacuum_due(head.manifest())?.map(|reason| (MaintenanceKind::Vacuum, reason)),
            );
        } else if head.manifest().subsource_error().is_none() {
            if self.database.settings.refresher.is_some() {
                due.extend(
                    head.refresh_due()?.map(|reason| (MaintenanceKind::RefreshView, reason)),
                );
            }
            due.extend(due_maintenance(head.manifest(), &|generator| {
                self.database.can_compute(generator)
            }));
        }
        Ok(due
            .into_iter()
            .map(|(work, reason)| MaintenanceJob { table: self.name().to_string(), work, reason })
            .collect())
    }

    /// Runs the due jobs of `pass`, checking again after each. A job runs at most once, so a table
    /// with constant writes cannot starve the other tables. `round` refreshes the table if it is a view.
    pub(super) fn run_due_jobs(
        &self,
        pass: Pass,
        round: Option<&dyn Refresher>,
        report: &mut dyn FnMut(Report),
    ) -> Result<()> {
        let mut tried = Vec::new();
        loop {
            let jobs = self.jobs(pass);
            let next = jobs.map(|jobs| jobs.into_iter().find(|job| !tried.contains(&job.work)));
            let job = match next {
                Ok(Some(job)) => job,
                Ok(None) | Err(Error::NotFound { entity: Entity::Table, .. }) => return Ok(()),
                Err(Error::Cancelled) => return Err(Error::Cancelled),
                Err(error) => {
                    report(Report::Failed { what: self.name().to_string(), error });
                    return Ok(());
                }
            };
            tried.push(job.work.clone());
            let outcome = match (&job.work, round) {
                (MaintenanceKind::RefreshView, Some(round)) => match round.refresh(self) {
                    // Time has passed, and no row has entered or left the view.
                    Ok(false) => continue,
                    refreshed => refreshed.map(drop),
                },
                (work, _) => self.run_job(work),
            };
            match outcome {
                // The table, column or index was dropped concurrently.
                Err(Error::NotFound {
                    entity: Entity::Table | Entity::Column | Entity::Index,
                    ..
                }) => {}
                outcome => report(job.report(outcome)?),
            }
        }
    }

    fn run_job(&self, work: &MaintenanceKind) -> Result<()> {
        match work {
            MaintenanceKind::Compact => self.compact(&CompactionOptions::size_tiered()).map(drop),
            MaintenanceKind::RefreshColumn(name) => self.refresh_single_column(name),
            MaintenanceKind::RefreshIndex(name) => self.refresh_index(name).map(drop),
            MaintenanceKind::MergeSegments(name) => {
                while self.merge(|origin, head| MergeTask::due(origin, head, name))? {}
                Ok(())
            }
            MaintenanceKind::Vacuum => self.vacuum_own_files(&VacuumOptions::default()).map(drop),
            other => Err(Error::unsupported(other)),
        }
    }
}

/// Expired files that belong to no named table.
pub(super) enum Removal {
    Folder(Orphan),
    Drafts(Vec<StoredFile>),
}

impl Database {
    pub(super) fn removals(&self) -> Result<Vec<(Removal, MaintenanceJob)>> {
        let job = |folder: &Folder, reason| MaintenanceJob {
            table: folder.prefix().to_owned(),
            work: MaintenanceKind::RemoveFiles,
            reason,
        };
        let mut due = Vec::new();
        for orphan in self.orphans()? {
            if let Some(reason) = orphan.expired.clone() {
                let job = job(&orphan.folder, reason);
                due.push((Removal::Folder(orphan), job));
            }
        }
        let drafts = self.log_drafts(false)?;
        if let Some(first) = drafts.first() {
            let job = job(
                &first.folder,
                format!("killed commits left {}", counted(drafts.len(), "file")),
            );
            due.push((Removal::Drafts(drafts), job));
        }
        Ok(due)
    }

    pub(super) fn run_removal(&self, removal: &Removal) -> Result<()> {
        match removal {
            Removal::Folder(orphan) => self.remove_orphan(orphan).map(drop),
            Removal::Drafts(drafts) => self.remove(&Vec::from_iter(drafts), false).map(drop),
        }
    }
}
