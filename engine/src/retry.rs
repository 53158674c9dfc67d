//! Starting an operation over after a conflict.

use fragmenta_commit::Backoff;

use crate::{Error, Result, Table};

/// How often an operation starts over after a conflict. With the backoff, that takes about a minute.
const ATTEMPTS: usize = 1000;

impl Table {
    /// Runs `operation`, and again after each conflict, so that ordinary contention never reaches the caller.
    /// Losing a file to a vacuum counts as a conflict. The operation must write through the handle that it is given.
    ///
    /// The files of an attempt that fails are deleted, as soon as no [`Pending`](crate::Pending) of that attempt is left.
    pub fn retrying<T>(&self, mut operation: impl FnMut(&Self) -> Result<T>) -> Result<T> {
        let mut backoff = Backoff::new(self.database.shared.environment.as_ref());
        let floors = || self.state.log.head().map(|head| head.floors());
        for _ in 1..ATTEMPTS {
            let before = floors()?;
            match self.cleaning_up(&mut operation) {
                Err(Error::Conflict { .. }) => backoff.wait(),
                Err(Error::Corrupt { .. }) if floors()? != before => backoff.wait(),
                outcome => return outcome,
            }
        }
        self.cleaning_up(operation)
    }
}
