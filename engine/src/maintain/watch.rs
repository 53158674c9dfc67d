//! Maintenance that keeps running, and costs one look at the database's log while nothing happens.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use fragmenta_format::{Catalog, Stamp, TableId};

use super::{Maintenance, Pass, Report};
use crate::{Error, Monitor, Result, Table, Timestamp};

/// So long after a failure, a watch tries the table again.
const RETRY_AFTER: Duration = Duration::from_secs(10);

/// So often, a watch looks for what only time makes due. A vacuum reads the whole log.
const SWEEP_EVERY: Duration = Duration::from_hours(1);

/// An object store bills each look, so there the pause doubles up to this while nothing happens.
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// What a watch remembers from one round to the next.
#[derive(Default)]
struct Watch {
    /// The database when the last round began.
    catalog: Arc<Catalog>,
    tables: Vec<Table>,
    /// The version of each table when its jobs were last looked for.
    checked_at: HashMap<TableId, Option<Stamp>>,
    /// When a job of a table last failed, until it is tried again.
    failed: HashMap<TableId, Timestamp>,
    swept: Option<Timestamp>,
}

impl Maintenance {
    /// Runs again and again, with a `pause` between, until the [`Monitor`](crate::Monitor) is cancelled. That is no error.
    ///
    /// While nothing is committed, a round is one listing of the database's log. On an object store, the pause then grows to 5 s.
    pub fn watch(&self, pause: Duration, mut report: impl FnMut(Report)) -> Result<()> {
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
            self.sleep(next_pause);
        }
    }

    /// Does what is due, and says whether anything was committed since the last round.
    fn round(&self, watch: &mut Watch, report: &mut dyn FnMut(Report)) -> Result<bool> {
        self.database.monitor().check()?;
        let log = &self.database.shared.catalog;
        let environment = &self.database.shared.environment;
        let catalog = self.database.head()?;
        if catalog.tables().next().is_some() && !catalog.features().has_one_log() {
            // The tables of format 1 commit to their own logs, until the first commit here ends that.
            log.commit(Vec::new())?;
        }
        let is_sweep = watch
            .swept
            .is_none_or(|swept| self.database.shared.environment.elapsed(swept) >= SWEEP_EVERY);
        let has_commits = catalog.stamp() != watch.catalog.stamp();
        let failures = watch.failed.len();
        watch.failed.retain(|_, time| {
            !is_sweep && self.database.shared.environment.elapsed(*time) < RETRY_AFTER
        });
        if !has_commits && !is_sweep && watch.failed.len() == failures {
            return Ok(false);
        }

        let has_other_objects = is_sweep || !catalog.has_objects_of(&watch.catalog);
        if has_other_objects {
            watch.tables = self.tables(&catalog)?;
            watch.checked_at.retain(|id, _| catalog.latest(*id).is_some() && !is_sweep);
        }
        for table in watch
            .tables
            .iter()
            .filter(|table| !watch.failed.contains_key(&table.id()))
            .cloned()
            .collect::<Vec<_>>()
        {
            // A view sees what this round has done to its sources.
            let now = log.last_seen().unwrap_or_default();
            let id = table.id();
            let latest = now.latest(table.id());
            if watch.checked_at.get(&id) != Some(&latest)
                || has_changed_source(&table, &now, has_other_objects)
            {
                table.run_due_jobs(Pass::Refresh, &mut |told| {
                    if matches!(told, Report::Failed { .. }) {
                        watch.failed.insert(id, environment.now());
                    }
                    report(told);
                })?;
                watch.checked_at.insert(id, latest.filter(|_| !watch.failed.contains_key(&id)));
            }
        }
        watch.catalog = catalog;
        if is_sweep {
            watch.swept = Some(environment.now());
            self.sweep(&watch.tables, report)?;
        }
        Ok(has_commits)
    }

    /// Ends early if it is cancelled, which the next round then notices.
    fn sleep(&self, mut left: Duration) {
        while !left.is_zero() && self.database.monitor().check().is_ok() {
            self.database.shared.environment.sleep(left.min(Monitor::CHECK_INTERVAL));
            left = left.saturating_sub(Monitor::CHECK_INTERVAL);
        }
    }
}

/// Whether `table` is a materialized view that may be behind its sources, or behind a view that it reads.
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
