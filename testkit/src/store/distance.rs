//! Counts the round trips that wait for each other.

use std::sync::Mutex;
use std::time::Duration;

use super::locked;

/// Requests that start within this time of each other count as one round trip.
const LATENCY: Duration = Duration::from_millis(100);

/// While it is measuring, the longest chain of requests that have ended.
#[derive(Debug, Default)]
pub(super) struct Distance(Mutex<Option<usize>>);

impl Distance {
    pub(super) fn measure(&self, work: impl FnOnce()) -> usize {
        *locked(&self.0) = Some(0);
        work();
        locked(&self.0).take().unwrap_or(0)
    }

    pub(super) fn travel(&self) {
        let Some(before) = *locked(&self.0) else { return };
        std::thread::sleep(LATENCY);
        locked(&self.0).iter_mut().for_each(|longest| *longest = (before + 1).max(*longest));
    }
}
