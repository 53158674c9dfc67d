//! Hands the engine's progress reports to Python, on the thread that waits for the work.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use fragmenta::{Monitor, Progress};
use pyo3::prelude::*;

use crate::lock::locked;

/// The time before the first report, so that quick calls show nothing.
const DELAY: Duration = Duration::from_millis(500);
const INTERVAL: Duration = Duration::from_millis(200);

/// The progress of one call.
pub(crate) struct Reports {
    latest: Arc<Mutex<Option<Progress>>>,
    due: Instant,
    has_shown: bool,
}

impl Reports {
    /// Returns the reports, and a clone of `monitor` that feeds them.
    pub(crate) fn of(monitor: &Monitor) -> (Self, Monitor) {
        let latest = Arc::<Mutex<Option<Progress>>>::default();
        let reports =
            Self { latest: latest.clone(), due: Instant::now() + DELAY, has_shown: false };
        (reports, monitor.clone().on_progress(move |progress| *locked(&latest) = Some(progress)))
    }

    /// Shows the latest report, if one is due.
    pub(crate) fn show(&mut self, py: Python<'_>) -> PyResult<()> {
        let latest = (Instant::now() >= self.due).then(|| locked(&self.latest).take());
        if let Some(Progress { activity, rows, total_rows, .. }) = latest.flatten() {
            (self.due, self.has_shown) = (Instant::now() + INTERVAL, true);
            py.import("fragmenta.progress")?.call_method1("_show", (activity, rows, total_rows))?;
        }
        Ok(())
    }
}

impl Drop for Reports {
    fn drop(&mut self) {
        if self.has_shown {
            // A line that cannot be erased must not hide the call's outcome.
            _ = Python::attach(|py| {
                py.import("fragmenta.progress")?.call_method0("_erase").map(drop)
            });
        }
    }
}
