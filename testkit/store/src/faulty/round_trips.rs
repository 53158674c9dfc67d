//! Counts sequential round trips to a remote store.
//!
//! While a measurement runs, every request is held. When no further request arrives, all held requests are released
//! together, and they count as one round trip. A request that needs the answer of another request therefore falls
//! into a later round trip. A slow machine can make the count too high, but never too low.

use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;

use super::locked;

/// A round trip ends when no request has arrived for this long. A store cannot see whether its caller is about to
/// send another request or is waiting for an answer, so there is no event to wait for instead.
const QUIET_PERIOD: Duration = Duration::from_millis(100);

#[derive(Debug, Default)]
pub(super) struct RoundTrips {
    state: Mutex<State>,
    released: Condvar,
}

#[derive(Debug, Default)]
struct State {
    is_measuring: bool,
    /// The number of requests that have ever been held.
    arrivals: usize,
    /// The number of round trips that have ever ended.
    completed: usize,
}

impl RoundTrips {
    /// Runs `work`, and returns the number of round trips that it took.
    pub(super) fn measure(&self, work: impl FnOnce()) -> usize {
        let before = self.set_measuring(true);
        work();
        self.set_measuring(false) - before
    }

    /// Returns the number of round trips so far.
    fn set_measuring(&self, is_measuring: bool) -> usize {
        let mut state = locked(&self.state);
        state.is_measuring = is_measuring;
        state.completed
    }

    /// Holds a request until the current round trip ends. Returns at once if no measurement is running.
    pub(super) fn hold(&self) {
        let mut state = locked(&self.state);
        if !state.is_measuring {
            return;
        }
        state.arrivals += 1;
        let arrival = state.arrivals;
        let round = state.completed;
        let is_held = |state: &mut State| state.completed == round;
        let waited = self.released.wait_timeout_while(state, QUIET_PERIOD, is_held);
        let (mut state, _) = waited.unwrap_or_else(PoisonError::into_inner);
        // The request that arrived last ends the round trip.
        if is_held(&mut state) && state.arrivals == arrival {
            state.completed += 1;
            self.released.notify_all();
        }
        drop(self.released.wait_while(state, is_held));
    }
}
