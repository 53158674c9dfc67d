//! Reservations, by which a writer that keeps losing asks the others to wait.
//!
//! A reservation is an empty file in the log's folder, its *sign*, which every listing shows. No rule of
//! safety rests on one: a writer that has waited as long as the sign asks deletes it, and goes on.

use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use fragmenta_format::{Result, TableId};

use super::{DatabaseLog, locked};
use crate::Priority;
use crate::files::{in_log, write_unsynced};

/// A sign asks for at most this long, and its holder renews it, so a killed holder costs no more.
const LEASE: Duration = Duration::from_secs(4);

/// A waiting writer looks at the log after a tenth of the time that it has waited, within these bounds.
const POLL: (Duration, Duration) = (Duration::from_millis(1), Duration::from_millis(100));

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Sign {
    pub(super) priority: Priority,
    /// The table whose writers are to wait, or `None` for all writers.
    pub(super) table: Option<TableId>,
    millis: u64,
    serial: u64,
}

impl Sign {
    pub(super) fn parse(name: &str) -> Option<Self> {
        let parts: Vec<&str> = name.strip_prefix("wait-")?.split('-').collect();
        let [position, random, table, millis, serial] = parts[..] else { return None };
        let id = |hex: &str| u128::from_str_radix(hex, 16).ok();
        let sign = Self {
            priority: Priority { position: position.parse().ok()?, random: id(random)? },
            table: id(table).map(TableId::new),
            millis: millis.parse().ok()?,
            serial: serial.parse().ok()?,
        };
        (sign.name() == name).then_some(sign)
    }

    fn name(&self) -> String {
        let (Priority { position, random }, millis, serial) =
            (self.priority, self.millis, self.serial);
        let table = self.table.map_or("all".to_owned(), |table| table.to_string());
        format!("wait-{position}-{random:032x}-{table}-{millis}-{serial}")
    }

    /// Whether a writer with this priority must wait. Of two holders, the one that asked first goes first.
    pub(super) fn blocks(&self, priority: Option<Priority>) -> bool {
        priority.is_none_or(|priority| self.priority < priority)
    }
}

/// Makes other writers wait until it is dropped, or until its time is up.
#[derive(Debug)]
pub struct Reservation {
    /// Dropping the sender ends the thread, which renews the sign and at last deletes it.
    keeper: Option<(Sender<()>, JoinHandle<()>)>,
}

impl Drop for Reservation {
    fn drop(&mut self) {
        if let Some((sender, thread)) = self.keeper.take() {
            drop(sender);
            thread.join().unwrap_or_default();
        }
    }
}

impl DatabaseLog {
    /// A place in the queue of those who reserve. A writer keeps it until it has committed.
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
        let millis = duration.min(LEASE).as_millis() as u64;
        // A holder may still have its last sign up, which must not have the same name.
        let first =
            Sign { priority, table, millis, serial: u64::from(self.environment.random() as u32) };
        self.put_up(&first)?;
        let ((sender, ended), log) = (mpsc::channel(), self.clone());
        let keep = move || {
            let (mut sign, mut left) = (first, duration.saturating_sub(LEASE));
            while ended.recv_timeout(LEASE / 4) == Err(RecvTimeoutError::Timeout) {
                let next = Sign { serial: sign.serial + 1, ..sign };
                if !left.is_zero() && log.put_up(&next).is_ok() {
                    log.take_down(&std::mem::replace(&mut sign, next));
                }
                left = left.saturating_sub(LEASE / 4);
            }
            log.take_down(&sign);
        };
        // Without the thread, the sign just runs out.
        Ok(Reservation {
            keeper: thread::Builder::new().spawn(keep).ok().map(|thread| (sender, thread)),
        })
    }

    fn put_up(&self, sign: &Sign) -> Result<()> {
        write_unsynced(&self.folder, &in_log(&self.folder, &sign.name()), &[])?;
        locked(&self.seen).signs.push(*sign);
        Ok(())
    }

    fn take_down(&self, sign: &Sign) {
        if let Err(error) = self.store.delete(&in_log(&self.folder, &sign.name())) {
            tracing::warn!(%error, "a reservation could not be deleted");
        }
        locked(&self.seen).signs.retain(|other| other != sign);
    }

    /// Waits until `sign` is gone, or takes it down once its time is up. It stops if `check` fails.
    pub(crate) fn wait_for(&self, sign: &Sign, check: &dyn Fn() -> Result<()>) -> Result<()> {
        let mut waited = Duration::ZERO;
        while waited < Duration::from_millis(sign.millis).min(LEASE) {
            check()?;
            let pause = (waited / 10).clamp(POLL.0, POLL.1);
            let pause = if self.store.is_remote() { (pause * 10).min(LEASE / 8) } else { pause };
            self.environment.sleep(pause);
            waited += pause;
            self.head()?;
            if !locked(&self.seen).signs.contains(sign) {
                return Ok(());
            }
        }
        self.store.delete(&in_log(&self.folder, &sign.name()))?;
        locked(&self.seen).signs.retain(|other| other != sign);
        Ok(())
    }
}
