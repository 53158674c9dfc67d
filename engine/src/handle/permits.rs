//! A counting semaphore, which bounds the concurrent calls of a function.

use std::sync::{Condvar, Mutex, PoisonError};

pub(super) struct Permits {
    pub(super) total: usize,
    taken: Mutex<usize>,
    returned: Condvar,
}

impl Permits {
    pub(super) fn new(total: usize) -> Self {
        Self { total, taken: Mutex::new(0), returned: Condvar::new() }
    }

    /// Waits for a permit, and holds it while `work` runs. `work` must not panic.
    pub(super) fn with_one<T>(&self, work: impl FnOnce() -> T) -> T {
        let lock = || self.taken.lock().unwrap_or_else(PoisonError::into_inner);
        *self
            .returned
            .wait_while(lock(), |taken| *taken == self.total)
            .unwrap_or_else(PoisonError::into_inner) += 1;
        let outcome = work();
        *lock() -= 1;
        self.returned.notify_one();
        outcome
    }
}
