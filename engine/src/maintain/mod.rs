//! Upkeep that nobody has to schedule.

mod chores;

use std::cmp::Reverse;
use std::collections::HashMap;
use std::fmt;
use std::time::Duration;

use fragmenta_format::TableId;

use self::chores::Removal;
use crate::{Database, Entity, Error, Object, Result, Table, Timestamp, Upkeep, Version};

/// A watch notices that it is cancelled at least so often.
const CANCEL_CHECK: Duration = Duration::from_millis(50);

/// So long after a failure, a watch tries the table again.
const RETRY_AFTER: Duration = Duration::from_secs(10);

/// So often, a watch looks for what only time makes due. A vacuum reads the whole log.
const SWEEP_EVERY: Duration = Duration::from_hours(1);

/// One piece of upkeep.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Chore {
    /// The table's name or, if it was dropped, its folder.
    pub table: String,
    /// What is done.
    pub work: Upkeep,
    /// Why that is due.
    pub reason: String,
}

impl fmt::Display for Chore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {} ({})", self.table, self.work, self.reason)
    }
}

/// What maintenance tells as it goes.
#[derive(Debug)]
#[non_exhaustive]
pub enum Report {
    /// A chore is done.
    Done(Chore),
    /// A chore failed, or a table could not be looked at. The others go on.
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
/// use fragmenta::{Database, IndexSpec, Upkeep};
///
/// let db = Database::in_memory();
/// let table = db.create_table("t", record_batch!(("n", Int32, [1, 2]))?)?;
/// table.create_index("by_n", IndexSpec::btree("n"))?;
/// table.append(record_batch!(("n", Int32, [3]))?)?;
/// assert_eq!(db.maintenance().run()?[0].work, Upkeep::RefreshIndex("by_n".into()));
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

/// What a watch last did with a table.
enum Visit {
    Tended(Version),
    Failed(Timestamp),
}

impl Maintenance {
    /// What a run would do now. It changes nothing.
    pub fn plan(&self) -> Result<Vec<Chore>> {
        let mut chores = Vec::new();
        let tables = self.tables()?;
        for pass in [Pass::Refresh, Pass::Vacuum] {
            for table in &tables {
                chores.extend(table.chores(pass)?);
            }
        }
        chores.extend(self.dropped()?.into_iter().map(|(_, chore)| chore));
        Ok(chores)
    }

    /// Does what is due, and gives what that was. After a failure it does the rest, and then gives the first.
    pub fn run(&self) -> Result<Vec<Chore>> {
        let mut outcomes = Vec::new();
        self.run_reporting(|report| match report {
            Report::Done(chore) => outcomes.push(Ok(chore)),
            Report::Failed { error, .. } => outcomes.push(Err(error)),
        })?;
        outcomes.into_iter().collect()
    }

    /// [`run`](Self::run), telling of each chore as it ends. It fails only if it is cancelled, or cannot list the tables.
    pub fn run_reporting(&self, mut report: impl FnMut(Report)) -> Result<()> {
        self.round(true, &mut HashMap::new(), &mut report)
    }

    /// Runs again and again, with a `pause` between, until the [`Monitor`](crate::Monitor) is cancelled.
    /// That is no error. A table that has not changed costs only the look at its log.
    pub fn watch(&self, pause: Duration, mut report: impl FnMut(Report)) -> Result<()> {
        let (mut visits, mut swept) = (HashMap::new(), None);
        loop {
            let is_sweep = swept.is_none_or(|swept| self.has_passed(SWEEP_EVERY, swept));
            if is_sweep {
                swept = Some(self.database.shared.environment.now());
            }
            match self.round(is_sweep, &mut visits, &mut report).and_then(|()| self.sleep(pause)) {
                Err(Error::Cancelled) => return Ok(()),
                Err(error @ Error::Io(_)) => {
                    report(Report::Failed { what: "the catalog".to_owned(), error });
                    // A cancellation is noticed by the next round.
                    let _ = self.sleep(RETRY_AFTER);
                }
                other => other?,
            }
        }
    }

    fn round(
        &self,
        is_sweep: bool,
        visits: &mut HashMap<TableId, Visit>,
        report: &mut dyn FnMut(Report),
    ) -> Result<()> {
        self.database.monitor().check()?;
        let mut sound = Vec::new();
        for table in self.tables()? {
            let head = table.head().unwrap_or_default();
            let is_due = match visits.get(&table.id()) {
                Some(Visit::Tended(tended)) => {
                    *tended != head.version() || head.lineage().is_some()
                }
                Some(Visit::Failed(time)) => self.has_passed(RETRY_AFTER, *time),
                None => true,
            };
            if is_due || is_sweep {
                let mut visit = Visit::Tended(head.version());
                table.tend(Pass::Refresh, &mut |told| {
                    if matches!(told, Report::Failed { .. }) {
                        visit = Visit::Failed(self.database.shared.environment.now());
                    }
                    report(told);
                })?;
                visits.insert(table.id(), visit);
            }
            sound.extend((is_sweep && head.version() != Version::default()).then_some(table));
        }
        sound.iter().try_for_each(|table| table.tend(Pass::Vacuum, report))?;
        for (removal, chore) in if is_sweep { self.dropped()? } else { Vec::new() } {
            report(chore.report(self.database.carry_out(&removal))?);
        }
        Ok(())
    }

    /// Each comes before the views that read it, and a view before its companions.
    fn tables(&self) -> Result<Vec<Table>> {
        if let Some(table) = &self.only {
            return table
                .check_exists()
                .and_then(|()| Ok([vec![table.clone()], table.companions()?].concat()));
        }
        let catalog = self.database.shared.catalog.head()?;
        let mut names: Vec<_> = catalog.tables().map(|(name, _)| name).collect();
        names.sort_by_cached_key(|name| {
            (Reverse(catalog.dependants(&Object::Table(name.owner())).len()), name.owner())
        });
        let tables = names.iter().map(|name| self.database.table(*name));
        tables
            .filter(|table| !matches!(table, Err(Error::NotFound { entity: Entity::Table, .. })))
            .collect()
    }

    fn dropped(&self) -> Result<Vec<(Removal, Chore)>> {
        if self.only.is_some() { Ok(Vec::new()) } else { self.database.removals() }
    }

    fn has_passed(&self, duration: Duration, since: Timestamp) -> bool {
        self.database.elapsed(since) >= duration
    }

    fn sleep(&self, mut left: Duration) -> Result<()> {
        while self.database.monitor().check().map(|()| !left.is_zero())? {
            self.database.shared.environment.sleep(left.min(CANCEL_CHECK));
            left = left.saturating_sub(CANCEL_CHECK);
        }
        Ok(())
    }
}
