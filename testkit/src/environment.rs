//! A clock and a source of random ids that a test controls.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use fragmenta::Timestamp;
use fragmenta_commit::Environment;

/// An environment with seeded ids and a manual clock. A sleep advances the clock and returns at once.
#[derive(Debug)]
pub struct TestEnvironment(Mutex<(fastrand::Rng, Duration)>);

impl TestEnvironment {
    /// Creates an environment whose clock starts at the beginning of 2030.
    pub fn new(seed: u64) -> Self {
        Self(Mutex::new((fastrand::Rng::with_seed(seed), Duration::from_secs(1_893_456_000))))
    }

    /// Advances the clock.
    pub fn advance(&self, duration: Duration) {
        self.state().1 += duration;
    }

    fn state(&self) -> MutexGuard<'_, (fastrand::Rng, Duration)> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Environment for TestEnvironment {
    fn now(&self) -> Timestamp {
        Timestamp::new(self.state().1.as_micros() as i64)
    }

    fn random(&self) -> u128 {
        self.state().0.u128(..)
    }

    fn sleep(&self, duration: Duration) {
        self.advance(duration);
    }
}
