//! Upkeep that nobody has to schedule.

mod jobs;
mod watch;

use std::cmp::Reverse;
use std::fmt;

use fragmenta_format::{Catalog, Object};

use self::jobs::Removal;
use crate::{Database, Error, MaintenanceKind, Result, Table};

/// One piece of upkeep.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MaintenanceJob {
    /// The table's name or, if it was dropped, its folder.
    pub table: String,
    /// What is done.
    pub work: MaintenanceKind,
    /// Why that is due.
    pub reason: String,
}

impl fmt::Display for MaintenanceJob {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {} ({})", self.table, self.work, self.reason)
    }
}

/// What maintenance tells as it goes.
#[derive(Debug)]
#[non_exhaustive]
pub enum Report {
    /// A job is done.
    Done(MaintenanceJob),
    /// A job failed, or a table could not be looked at. The others go on.
    Failed {
        /// The table, and the work if it got that far.
        what: String,
        /// Why.
        error: Error,
    },
}

/// The upkeep of one table or of all: view refresh, compaction, column refresh, index refresh, segment merges and vacuum, in that order.
///
/// Each runs only when it is due, as a commit of its own, and is safe beside any other process.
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
    /// The upkeep of all its tables. That includes removing the files of dropped tables that are past their retention.
    pub fn maintenance(&self) -> Maintenance {
        Maintenance { database: self.clone(), only: None }
    }
}

impl Table {
    /// Its upkeep.
    pub fn maintenance(&self) -> Maintenance {
        Maintenance { database: self.database.clone(), only: Some(self.clone()) }
    }
}

/// No table is vacuumed until every view has caught up with its history.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Pass {
    Refresh,
    Vacuum,
}

impl Maintenance {
    /// What a run would do now. It changes nothing.
    pub fn plan(&self) -> Result<Vec<MaintenanceJob>> {
        let mut jobs = Vec::new();
        let tables = self.tables(&*self.database.head()?)?;
        for pass in [Pass::Refresh, Pass::Vacuum] {
            for table in &tables {
                jobs.extend(table.jobs(pass)?);
            }
        }
        jobs.extend(self.dropped()?.into_iter().map(|(_, job)| job));
        Ok(jobs)
    }

    /// Does what is due, and gives what that was. After a failure it does the rest, and then gives the first.
    pub fn run(&self) -> Result<Vec<MaintenanceJob>> {
        let mut outcomes = Vec::new();
        self.run_reporting(|report| match report {
            Report::Done(job) => outcomes.push(Ok(job)),
            Report::Failed { error, .. } => outcomes.push(Err(error)),
        })?;
        outcomes.into_iter().collect()
    }

    /// [`run`](Self::run), telling of each job as it ends. It fails only if it is cancelled, or cannot list the tables.
    pub fn run_reporting(&self, mut report: impl FnMut(Report)) -> Result<()> {
        self.database.monitor().check()?;
        let tables = self.tables(&*self.database.head()?)?;
        tables.iter().try_for_each(|table| table.run_due_jobs(Pass::Refresh, &mut report))?;
        self.sweep(&tables, &mut report)
    }

    /// Does what time alone makes due.
    fn sweep(&self, tables: &[Table], report: &mut dyn FnMut(Report)) -> Result<()> {
        // The pass before has reported the tables that cannot be read.
        let catalog = self.database.head()?;
        let mut sound = tables.iter().filter(|table| table.snapshot_in(&catalog).is_ok());
        sound.try_for_each(|table| table.run_due_jobs(Pass::Vacuum, report))?;
        for (removal, job) in self.dropped()? {
            report(job.report(self.database.run_job(&removal))?);
        }
        Ok(())
    }

    fn tables(&self, catalog: &Catalog) -> Result<Vec<Table>> {
        if let Some(table) = &self.only {
            table.check_exists()?;
            return Ok([vec![table.clone()], table.state_tables()?].concat());
        }
        self.database.tables_in_order(catalog)
    }

    fn dropped(&self) -> Result<Vec<(Removal, MaintenanceJob)>> {
        if self.only.is_some() { Ok(Vec::new()) } else { self.database.removals() }
    }
}

impl Database {
    /// All its tables. Each comes before the views that read it, and a view before its state tables.
    pub(crate) fn tables_in_order(&self, catalog: &Catalog) -> Result<Vec<Table>> {
        let mut names: Vec<_> = catalog.tables().map(|(name, _)| name).collect();
        names.sort_by_cached_key(|name| {
            (Reverse(catalog.dependants(&Object::Table(name.owner())).len()), name.owner())
        });
        names.into_iter().map(|name| self.table_in(catalog, name)).collect()
    }
}
