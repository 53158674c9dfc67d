//! The part of maintenance that follows sources: once, or on a thread for each.

use std::collections::HashMap;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::JoinHandle;
use std::time::Duration;

use fragmenta_format::{Catalog, Definition};

use super::{Maintenance, MaintenanceJob, Report};
use crate::{Entity, Error, MaintenanceKind, Monitor, ObjectId, Result};

/// The pause before a watch follows a source again after a failure.
const RETRY_AFTER: Duration = Duration::from_secs(1);

impl Maintenance {
    fn sources<'a>(&self, catalog: &'a Catalog) -> Vec<&'a Definition> {
        if self.only.is_some() || self.database.settings.follower.is_none() {
            return Vec::new();
        }
        let is_followed = |definition: &&Definition| {
            catalog.progress().get(&definition.id).is_some_and(|progress| !progress.is_paused)
        };
        catalog.definitions().iter().map(AsRef::as_ref).filter(is_followed).collect()
    }

    /// Returns a job for each source. Only the upstream database knows whether it is due.
    pub(super) fn source_jobs(&self) -> Result<Vec<MaintenanceJob>> {
        let job = |source: &Definition| MaintenanceJob {
            table: source.object.name(),
            work: MaintenanceKind::CatchUp,
            reason: "it follows another database".to_owned(),
        };
        Ok(self.sources(&*self.database.head()?).into_iter().map(job).collect())
    }

    pub(super) fn catch_up(&self, report: &mut dyn FnMut(Report)) -> Result<()> {
        let Some(follower) = &self.database.settings.follower else { return Ok(()) };
        for job in self.source_jobs()? {
            match follower.catch_up(&self.database, &job.table) {
                Ok(false) | Err(Error::NotFound { entity: Entity::Source, .. }) => {}
                outcome => report(job.report(outcome.map(drop))?),
            }
        }
        Ok(())
    }

    /// Follows `source` until this maintenance is cancelled. A failure that repeats is reported once.
    fn follow(&self, source: &str, failures: &Sender<Report>) {
        let mut last = String::new();
        while let Some(follower) = &self.database.settings.follower {
            match follower.follow(&self.database, source) {
                Err(Error::Cancelled) => return,
                Ok(()) | Err(Error::NotFound { entity: Entity::Source, .. }) => {}
                Err(error)
                    if std::mem::replace(&mut last, error.to_string()) == error.to_string() => {}
                Err(error) => {
                    drop(failures.send(Report::Failed { what: format!("source {source}"), error }))
                }
            }
            if self
                .database
                .monitor()
                .sleep(&*self.database.shared.environment, RETRY_AFTER)
                .is_err()
            {
                return;
            }
        }
    }
}

/// The threads that follow sources for a watch. Dropping it stops them.
pub(super) struct Followers {
    threads: HashMap<ObjectId, (Monitor, JoinHandle<()>)>,
    failures: (Sender<Report>, Receiver<Report>),
}

impl Default for Followers {
    fn default() -> Self {
        Self { threads: HashMap::new(), failures: channel() }
    }
}

impl Followers {
    /// Makes sure that each source in `catalog` has a thread, and no other source has. Reports their failures so far.
    pub(super) fn update(
        &mut self,
        maintenance: &Maintenance,
        catalog: &Catalog,
        report: &mut dyn FnMut(Report),
    ) {
        self.failures.1.try_iter().for_each(report);
        if catalog.progress().is_empty() && self.threads.is_empty() {
            return;
        }
        let sources = maintenance.sources(catalog);
        self.stop(|id, thread| {
            thread.is_finished() || sources.iter().all(|source| source.id != id)
        });
        for source in sources {
            self.threads.entry(source.id).or_insert_with(|| {
                let monitor = maintenance.database.monitor().child();
                let maintenance = maintenance.database.with_monitor(monitor.clone()).maintenance();
                let (name, failures) = (source.object.name(), self.failures.0.clone());
                (monitor, std::thread::spawn(move || maintenance.follow(&name, &failures)))
            });
        }
    }

    fn stop(&mut self, is_over: impl Fn(ObjectId, &JoinHandle<()>) -> bool) {
        for (_, (monitor, thread)) in
            self.threads.extract_if(|id, (_, thread)| is_over(*id, thread))
        {
            monitor.cancel();
            // A panic has been printed, and the source gets a new thread.
            drop(thread.join());
        }
    }
}

impl Drop for Followers {
    fn drop(&mut self) {
        self.stop(|_, _| true);
    }
}
