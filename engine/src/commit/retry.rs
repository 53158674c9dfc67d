//! Retrying an operation after a conflict, without starvation.

use std::time::Duration;

use fragmenta_commit::{Backoff, Priority};

use crate::handle::Settings;
use crate::{Error, Result, Table};

/// Maximum number of attempts, after which the conflict is returned to the caller.
const ATTEMPTS: usize = 1000;

/// An operation reserves its table after this many conflicts.
const RESERVE_AFTER_ATTEMPTS: usize = 12;

/// An operation also reserves its table if it still conflicts after this time.
const RESERVE_AFTER_TIME: Duration = Duration::from_millis(250);

impl Table {
    /// Runs `operation`, and repeats it after each conflict, so that ordinary contention never
    /// reaches the caller. The operation must write through the handle that it receives.
    ///
    /// If the operation keeps conflicting, it reserves the table, which makes other writers wait.
    /// The wait doubles after each further conflict, so the operation eventually succeeds.
    ///
    /// The files of a failed attempt are deleted once every [`Pending`](crate::Pending) of that
    /// attempt has been dropped.
    ///
    /// Inside a [`Transaction`](crate::Transaction), other writers cause no conflict until its commit. The
    /// operation is then repeated only if another thread wrote in the same transaction.
    pub fn retrying<T>(&self, mut operation: impl FnMut(&Self) -> Result<T>) -> Result<T> {
        if self.database.is_in_transaction() {
            let position =
                || self.database.shared.catalog.last_seen().map(|catalog| catalog.stamp());
            loop {
                let start = position();
                match self.with_cleanup(&mut operation) {
                    Err(Error::Conflict { .. }) if position() != start => {}
                    outcome => return outcome,
                }
            }
        }
        let environment = self.database.shared.environment.as_ref();
        let mut backoff = Backoff::new(environment);
        let mut table = self.clone();
        let mut _reservation = None;
        let mut wait = Duration::ZERO;
        let first_start = environment.now();
        for attempt in 1..ATTEMPTS {
            let start = environment.now();
            match table.with_cleanup(&mut operation) {
                Err(Error::Conflict { .. }) => {}
                outcome => return outcome,
            }
            let is_early = attempt < RESERVE_AFTER_ATTEMPTS
                && environment.elapsed(first_start) < RESERVE_AFTER_TIME;
            // An enclosing operation may hold the reservation already.
            if is_early || self.priority().is_some() {
                backoff.wait();
                continue;
            }
            let priority =
                table.priority().unwrap_or_else(|| self.database.shared.catalog.priority());
            wait = wait.max(environment.elapsed(start)).max(RESERVE_AFTER_TIME).saturating_mul(2);
            _reservation = Some(self.state.log.reserve(priority, wait)?);
            let reserved = Some((self.id(), priority));
            table.database =
                self.database.with(Settings { reserved, ..self.database.settings.clone() });
        }
        table.with_cleanup(operation)
    }

    /// Returns the priority of the current operation's reservation of this table, if it has one.
    pub(crate) fn priority(&self) -> Option<Priority> {
        let (table, priority) = self.database.settings.reserved?;
        (table == self.id()).then_some(priority)
    }
}
