//! The clock and the random numbers, behind a trait so that tests can replace them.

use std::fmt::Debug;
use std::time::{Duration, SystemTime};

use fragmenta_format::Timestamp;

/// The engine's only source of time and of random ids.
pub trait Environment: Debug + Send + Sync {
    /// Returns the current time. It labels versions, and correctness never depends on it.
    fn now(&self) -> Timestamp;

    /// Returns a random number that no other writer of the database will draw.
    fn random(&self) -> u128;

    /// Returns the time since `then`, or zero if the clock has gone back.
    fn elapsed(&self, then: Timestamp) -> Duration {
        let micros = self.now().get().saturating_sub(then.get());
        Duration::from_micros(micros.try_into().unwrap_or(0))
    }

    /// Waits before another attempt.
    fn sleep(&self, duration: Duration) {
        std::thread::sleep(duration);
    }
}

/// The system's clock and its random numbers.
#[derive(Clone, Copy, Debug, Default)]
pub struct SystemEnvironment;

impl Environment for SystemEnvironment {
    fn now(&self) -> Timestamp {
        let since_1970 = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        Timestamp::new(since_1970.as_micros().try_into().unwrap_or(i64::MAX))
    }

    fn random(&self) -> u128 {
        // A generator in this process would repeat its numbers in a forked child, so ask the
        // kernel.
        let mut bytes = [0; 16];
        getrandom::fill(&mut bytes)
            .map_or_else(|_| fastrand::u128(..), |()| u128::from_le_bytes(bytes))
    }
}

/// Exponential backoff with jitter, so that competing writers do not collide again.
#[derive(Debug)]
pub struct Backoff<'a> {
    environment: &'a dyn Environment,
    longest: Duration,
}

impl<'a> Backoff<'a> {
    const FIRST: Duration = Duration::from_micros(500);
    const LAST: Duration = Duration::from_millis(100);

    /// Starts with the shortest wait.
    pub fn new(environment: &'a dyn Environment) -> Self {
        Self { environment, longest: Self::FIRST }
    }

    /// Sleeps for a random time below the current limit, and doubles the limit up to its maximum.
    pub fn wait(&mut self) {
        let micros = self.environment.random() % self.longest.as_micros();
        self.environment.sleep(Duration::from_micros(micros as u64));
        self.longest = (self.longest * 2).min(Self::LAST);
    }
}
