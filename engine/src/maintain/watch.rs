//! Continuous maintenance. While the database is idle, each round only polls its log.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use fragmenta_format::{Catalog, Object, Stamp, TableId};

use super::sources::Followers;
use super::{Maintenance, Pass, Report};
use crate::{Error, Result, Table, Timestamp};

/// Delay before a watch retries a table whose job failed.
const RETRY_AFTER: Duration = Duration::from_secs(10);

/// Interval between checks for the jobs that become due with time. It is long because a vacuum
/// reads the whole log.
const SWEEP_EVERY: Duration = Duration::from_hours(1);

/// Maximum pause between polls of an idle database on an object store, which charges for each
/// request.
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// Interval between checks of the views that filter on the time, or that have `REFRESH EVERY`.
const TICK: Duration = Duration::from_secs(1);

/// What a watch remembers from one round to the next.
#[derive(Default)]
struct Watch {
    /// The catalog at the start of the last round.
    catalog: Arc<Catalog>,
    tables: Vec<Table>,
    /// The version of each table when it was last checked for due jobs.
    checked_at: HashMap<TableId, Option<Stamp>>,
    /// The time of each table's last failure. The entry is removed when the retry is due.
    failed: HashMap<TableId, Timestamp>,
    swept: Option<Timestamp>,
    /// The views whose refresh may become due without a commit.
    timed: HashSet<TableId>,
    ticked: Timestamp,
    followers: Followers,
}

impl Maintenance {
    /// Runs maintenance repeatedly, with `pause` between rounds. Returns `Ok` when the
    /// [`Monitor`](crate::Monitor) is cancelled.
    ///
    /// While nothing is committed, a round costs one listing of the database's log. On an object
    /// store, the pause then grows to 5 seconds.
    pub fn watch(&self, pause: Duration, mut report: impl FnMut(Report)) -> Result<()> {
        self.database.check_no_transaction("maintenance")?;
        let mut watch = Watch::default();
        let mut next_pause = pause;
        loop {
            next_pause = match self.round(&mut watch, &mut report) {
                Ok(false) if self.database.store().is_remote() => {
                    (next_pause * 2).min(LONGEST_PAUSE).max(pause)
                }
                Ok(_) => pause,
                Err(Error::Cancelled) => return Ok(()),
                Err(error @ Error::Io(_)) => {
                    report(Report::Failed { what: "the database's log".to_owned(), error });
                    RETRY_AFTER
                }
                Err(error) => return Err(error),
            };
            if self
                .database
                .monitor()
                .sleep(&*self.database.shared.environment, next_pause)
                .is_err()
            {
                return Ok(());
            }
        }
    }

    /// Runs the jobs that are due, and returns whether anything was committed since the last round.
    fn round(&self, watch: &mut Watch, report: &mut dyn FnMut(Report)) -> Result<bool> {
        self.database.monitor().check()?;
        let log = &self.database.shared.catalog;
        let environment = &self.database.shared.environment;
        let catalog = self.database.head()?;
        if catalog.tables().next().is_some() && !catalog.features().has_one_log() {
            // In format 1, tables commit to their own logs, which this poll would miss. An empty
            // commit upgrades the database to a single log.
            log.commit(Vec::new())?;
        }
        watch.followers.update(self, &catalog, report);
        let is_sweep = watch.swept.is_none_or(|swept| environment.elapsed(swept) >= SWEEP_EVERY);
        let has_commits = catalog.stamp() != watch.catalog.stamp();
        let failures = watch.failed.len();
        watch.failed.retain(|_, time| !is_sweep && environment.elapsed(*time) < RETRY_AFTER);
        let is_tick = !watch.timed.is_empty() && environment.elapsed(watch.ticked) >= TICK;
        if !has_commits && !is_sweep && !is_tick && watch.failed.len() == failures {
            return Ok(false);
        }
        if is_tick {
            watch.ticked = environment.now();
        }

        let has_other_objects = is_sweep || !catalog.has_objects_of(&watch.catalog);
        if has_other_objects {
            watch.tables = self.tables(&catalog)?;
            watch.checked_at.retain(|id, _| catalog.latest(*id).is_some() && !is_sweep);
            watch.timed.retain(|id| catalog.name_of(*id).is_some());
        }
        self.refresh_changed(watch, has_other_objects, is_tick, report)?;
        watch.catalog = catalog;
        if is_sweep {
            watch.swept = Some(environment.now());
            self.sweep(&watch.tables, report)?;
        }
        Ok(has_commits)
    }

    /// Runs the due jobs, except vacuums, of the tables that may have any. `has_other_objects` says that an object
    /// may have been created, dropped or replaced, and `is_tick` that the views which depend on the time are due for a
    /// check.
    fn refresh_changed(
        &self,
        Watch { tables, checked_at, failed, timed, .. }: &mut Watch,
        has_other_objects: bool,
        is_tick: bool,
        report: &mut dyn FnMut(Report),
    ) -> Result<()> {
        let round = self.start_round();
        for table in &*tables {
            // Use the newest known catalog, so that a view sees what this round did to its sources.
            let catalog = self.database.shared.catalog.last_seen().unwrap_or_default();
            let id = table.id();
            let latest = catalog.latest(id);
            let may_be_due = || {
                checked_at.get(&id) != Some(&latest)
                    || has_changed_source(table, &catalog, has_other_objects)
                    || (is_tick && timed.contains(&id))
            };
            if failed.contains_key(&id) || !may_be_due() {
                continue;
            }
            table.run_due_jobs(Pass::Refresh, round.as_deref(), &mut |event| {
                if matches!(event, Report::Failed { .. }) {
                    failed.insert(id, self.database.shared.environment.now());
                }
                report(event);
            })?;
            checked_at.insert(id, latest.filter(|_| !failed.contains_key(&id)));
            if is_timed(table, &catalog) {
                timed.insert(id);
            } else {
                timed.remove(&id);
            }
        }
        Ok(())
    }
}

/// Returns whether `table` is a materialized view that may be behind a table or view that it reads.
fn has_changed_source(table: &Table, catalog: &Catalog, has_other_objects: bool) -> bool {
    let Ok(head) = table.state.log.head_in(catalog) else { return false };
    head.lineage().is_some_and(|lineage| {
        let mut sources =
            lineage.iter().map(|(id, version)| (catalog.latest(TableId::new(id.get())), version));
        has_other_objects
            || sources
                .any(|(latest, version)| latest.is_some_and(|latest| latest.version != *version))
    })
}

/// Returns whether `table` is a materialized view whose refresh may become due as time passes.
fn is_timed(table: &Table, catalog: &Catalog) -> bool {
    let Ok(head) = table.state.log.head_in(catalog) else { return false };
    let has_period = || {
        let definition = catalog.definition(&Object::Table(table.name().clone()));
        definition.is_some_and(|view| view.refresh_every.is_some())
    };
    head.view_state().is_some_and(|state| {
        state.reads_clock || (has_changed_source(table, catalog, false) && has_period())
    })
}
