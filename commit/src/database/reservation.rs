//! Reservations: a writer that keeps losing asks the other writers to wait, so that it does not
//! starve.
//!
//! The holder announces a reservation with a *lease*, an empty file in the log's folder, and
//! replaces that file periodically. Correctness never depends on a lease. A writer that has waited
//! for the lease's duration deletes it and continues.

use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use fragmenta_format::{Result, TableId};

use super::{DatabaseLog, locked};
use crate::Priority;
use crate::files::{in_log, write_unsynced};

/// The maximum duration of one lease, which bounds how long a killed holder blocks other writers.
const MAX_LEASE: Duration = Duration::from_secs(4);

/// The bounds on a waiting writer's polling interval, which is a tenth of the time waited so far.
const POLL: (Duration, Duration) = (Duration::from_millis(1), Duration::from_millis(100));

/// One lease of a reservation. All its fields are stored in its file's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Lease {
    pub(super) priority: Priority,
    /// The table whose writers must wait, or `None` if all writers must.
    pub(super) table: Option<TableId>,
    millis: u64,
    serial: u64,
}

impl Lease {
    pub(super) fn parse(name: &str) -> Option<Self> {
        let parts: Vec<&str> = name.strip_prefix("wait-")?.split('-').collect();
        let [position, random, table, millis, serial] = parts[..] else { return None };
        let id = |hex: &str| u128::from_str_radix(hex, 16).ok();
        let lease = Self {
            priority: Priority { position: position.parse().ok()?, random: id(random)? },
            table: id(table).map(TableId::new),
            millis: millis.parse().ok()?,
            serial: serial.parse().ok()?,
        };
        (lease.name() == name).then_some(lease)
    }

    fn name(&self) -> String {
        let Priority { position, random } = self.priority;
        let millis = self.millis;
        let serial = self.serial;
        let table = self.table.map_or("all".to_owned(), |table| table.to_string());
        format!("wait-{position}-{random:032x}-{table}-{millis}-{serial}")
    }

    /// Returns whether a writer with `priority` must wait. Between two holders, the lower priority
    /// value goes first.
    pub(super) fn blocks(&self, priority: Option<Priority>) -> bool {
        priority.is_none_or(|priority| self.priority < priority)
    }
}

/// Makes other writers wait until it is dropped or its duration ends.
#[derive(Debug)]
pub struct Reservation {
    /// The thread that renews the lease. Dropping the sender makes it delete the lease and exit.
    renewer: Option<(Sender<()>, JoinHandle<()>)>,
}

impl Drop for Reservation {
    fn drop(&mut self) {
        if let Some((sender, thread)) = self.renewer.take() {
            drop(sender);
            thread.join().unwrap_or_default();
        }
    }
}

impl DatabaseLog {
    /// Returns a new priority for a reservation. A writer reuses it until it has committed, so that
    /// it keeps its place.
    pub fn priority(&self) -> Priority {
        let position = self.last_seen().map_or(0, |catalog| catalog.position().get());
        Priority { position, random: self.environment.random() }
    }

    /// Asks the writers of `table`, or all writers, to wait for up to `duration`.
    pub(crate) fn reserve(
        self: &Arc<Self>,
        table: Option<TableId>,
        priority: Priority,
        duration: Duration,
    ) -> Result<Reservation> {
        let millis = duration.min(MAX_LEASE).as_millis() as u64;
        // The serial is random because the holder's previous lease may still exist, and the names
        // must differ.
        let first =
            Lease { priority, table, millis, serial: u64::from(self.environment.random() as u32) };
        self.create_lease(&first)?;
        let (sender, ended) = mpsc::channel();
        let log = self.clone();
        let renew = move || {
            let mut lease = first;
            let mut left = duration.saturating_sub(MAX_LEASE);
            while ended.recv_timeout(MAX_LEASE / 4) == Err(RecvTimeoutError::Timeout) {
                let next = Lease { serial: lease.serial + 1, ..lease };
                if !left.is_zero() && log.create_lease(&next).is_ok() {
                    log.delete_lease(&std::mem::replace(&mut lease, next));
                }
                left = left.saturating_sub(MAX_LEASE / 4);
            }
            log.delete_lease(&lease);
        };
        // If the thread cannot start, the lease is not renewed and expires.
        Ok(Reservation {
            renewer: thread::Builder::new().spawn(renew).ok().map(|thread| (sender, thread)),
        })
    }

    fn create_lease(&self, lease: &Lease) -> Result<()> {
        write_unsynced(&self.folder, &in_log(&self.folder, &lease.name()), &[])?;
        locked(&self.seen).leases.push(*lease);
        Ok(())
    }

    fn delete_lease(&self, lease: &Lease) {
        if let Err(error) = self.store.delete(&in_log(&self.folder, &lease.name())) {
            tracing::warn!(%error, "a reservation could not be deleted");
        }
        locked(&self.seen).leases.retain(|other| other != lease);
    }

    /// Waits until `lease` is gone, and deletes it if it expires first. An error from `check` ends
    /// the wait.
    pub(crate) fn wait_for(&self, lease: &Lease, check: &dyn Fn() -> Result<()>) -> Result<()> {
        let mut waited = Duration::ZERO;
        while waited < Duration::from_millis(lease.millis).min(MAX_LEASE) {
            check()?;
            let pause = (waited / 10).clamp(POLL.0, POLL.1);
            let pause =
                if self.store.is_remote() { (pause * 10).min(MAX_LEASE / 8) } else { pause };
            self.environment.sleep(pause);
            waited += pause;
            self.head()?;
            if !locked(&self.seen).leases.contains(lease) {
                return Ok(());
            }
        }
        self.store.delete(&in_log(&self.folder, &lease.name()))?;
        locked(&self.seen).leases.retain(|other| other != lease);
        Ok(())
    }
}
