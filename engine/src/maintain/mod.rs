//! Automatic maintenance: finding the refreshes, compactions, merges and vacuums that are due, and
//! running them.

mod jobs;
mod sources;
mod watch;

use std::cmp::Reverse;
use std::fmt;

use fragmenta_format::{Catalog, Object};

use self::jobs::Removal;
use crate::handle::Refresher;
use crate::{Database, Error, MaintenanceKind, Result, Table};

/// One maintenance job on one table.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MaintenanceJob {
    /// The table's name, or its folder if it was dropped, or the name of a source.
    pub table: String,
    /// What the job does.
    pub work: MaintenanceKind,
    /// Why the job is due.
    pub reason: String,
}

impl fmt::Display for MaintenanceJob {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {} ({})", self.table, self.work, self.reason)
    }
}

/// An event that maintenance reports while it runs.
#[derive(Debug)]
#[non_exhaustive]
pub enum Report {
    /// A job finished.
    Done(MaintenanceJob),
    /// A job failed, or a table could not be read. The other jobs continue.
    Failed {
        /// The table, followed by the job if one had started.
        what: String,
        /// The cause of the failure.
        error: Error,
    },
}

/// Maintains one table or a whole database.
///
/// The jobs are catching up with sources, view refresh, compaction, column refresh, index refresh, segment merge and vacuum,
/// in that order. Each runs only when it is due, commits separately, and is safe to run
/// concurrently with any other process.
///
/// ```
/// use fragmenta::arrow::array::record_batch;
/// use fragmenta::{Database, IndexSpec, MaintenanceKind};
///
/// let db = Database::in_memory();
/// let table = db.create_table("t", record_batch!(("n", Int32, [1, 2]))?)?;
/// table.create_index("by_n", IndexSpec::btree("n"))?;
/// table.append(record_batch!(("n", Int32, [3]))?)?;
/// assert_eq!(db.maintenance().run()?[0].work, MaintenanceKind::RefreshIndex("by_n".into()));
/// assert!(table.maintenance().plan()?.is_empty());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Maintenance {
    database: Database,
    only: Option<Table>,
}

impl Database {
    /// Returns the maintenance of all tables, which also removes the files of dropped tables after
    /// their retention period.
    pub fn maintenance(&self) -> Maintenance {
        Maintenance { database: self.clone(), only: None }
    }
}

impl Table {
    /// Returns the maintenance of this table.
    pub fn maintenance(&self) -> Maintenance {
        Maintenance { database: self.database.clone(), only: Some(self.clone()) }
    }
}

/// The two passes over the tables. Vacuums come last, so that views can first read the history that
/// they need.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Pass {
    Refresh,
    Vacuum,
}

impl Maintenance {
    /// Returns the jobs that are due, without running them.
    pub fn plan(&self) -> Result<Vec<MaintenanceJob>> {
        let mut jobs = self.source_jobs()?;
        let tables = self.tables(&*self.database.head()?)?;
        for pass in [Pass::Refresh, Pass::Vacuum] {
            for table in &tables {
                jobs.extend(table.jobs(pass)?);
            }
        }
        jobs.extend(self.removals()?.into_iter().map(|(_, job)| job));
        Ok(jobs)
    }

    /// Runs the jobs that are due, and returns them. If a job fails, the others still run, and the
    /// first error is returned.
    pub fn run(&self) -> Result<Vec<MaintenanceJob>> {
        let mut outcomes = Vec::new();
        self.run_reporting(|report| match report {
            Report::Done(job) => outcomes.push(Ok(job)),
            Report::Failed { error, .. } => outcomes.push(Err(error)),
        })?;
        outcomes.into_iter().collect()
    }

    /// Like [`run`](Self::run), but passes each job's outcome to `report` as it ends. Fails only if
    /// it is cancelled or cannot list the tables.
    pub fn run_reporting(&self, mut report: impl FnMut(Report)) -> Result<()> {
        self.database.monitor().check()?;
        self.database.check_no_transaction("maintenance")?;
        self.catch_up(&mut report)?;
        let tables = self.tables(&*self.database.head()?)?;
        let round = self.start_round();
        tables.iter().try_for_each(|table| {
            table.run_due_jobs(Pass::Refresh, round.as_deref(), &mut report)
        })?;
        drop(round);
        self.sweep(&tables, &mut report)
    }

    fn start_round(&self) -> Option<Box<dyn Refresher>> {
        self.database.settings.refresher.as_ref().map(|refresher| refresher.for_round())
    }

    /// Runs the jobs that become due with time alone: vacuums, and the removal of expired files.
    fn sweep(&self, tables: &[Table], report: &mut dyn FnMut(Report)) -> Result<()> {
        // The refresh pass has already reported the tables that cannot be read.
        let catalog = self.database.head()?;
        let mut readable = tables.iter().filter(|table| table.snapshot_in(&catalog).is_ok());
        readable.try_for_each(|table| table.run_due_jobs(Pass::Vacuum, None, report))?;
        for (removal, job) in self.removals()? {
            report(job.report(self.database.run_removal(&removal))?);
        }
        Ok(())
    }

    fn tables(&self, catalog: &Catalog) -> Result<Vec<Table>> {
        self.database.check_no_transaction("maintenance")?;
        if let Some(table) = &self.only {
            table.check_exists()?;
            return Ok(vec![table.clone()]);
        }
        self.database.tables_in_order(catalog)
    }

    fn removals(&self) -> Result<Vec<(Removal, MaintenanceJob)>> {
        if self.only.is_some() { Ok(Vec::new()) } else { self.database.removals() }
    }
}

impl Database {
    /// Returns all tables and then all materialized views, each before the views that read it.
    pub(crate) fn tables_in_order(&self, catalog: &Catalog) -> Result<Vec<Table>> {
        let mut names = Vec::from_iter(
            catalog.tables().map(|(name, _)| name).filter(|name| name.owner() == **name),
        );
        names.sort_by_cached_key(|&name| {
            let object = Object::Table(name.clone());
            (
                catalog.definition(&object).is_some(),
                Reverse(catalog.dependants(&object).len()),
                name,
            )
        });
        names.into_iter().map(|name| self.table_in(catalog, name)).collect()
    }
}
