//! Progress reporting and cancellation for long operations.

use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use fragmenta_commit::Environment;
use fragmenta_store::Cancellation;

use crate::{Error, Result};

/// The progress of one operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// The current activity, such as `writing` or `indexing`.
    pub activity: &'static str,
    /// The number of rows processed so far.
    pub rows: u64,
    /// The total number of rows, if known.
    pub total_rows: Option<u64>,
}

type Callback = dyn Fn(Progress) + Send + Sync;

/// Receives the progress of writes and builds, and can cancel them. Cancelling a monitor also
/// cancels its clones.
///
/// ```
/// use fragmenta::arrow::array::record_batch;
/// use fragmenta::{Database, Error, IndexSpec, Monitor};
///
/// let table = Database::in_memory().create_table("t", record_batch!(("n", Int32, [1, 2]))?)?;
/// let monitor = Monitor::new().on_progress(|progress| eprintln!("{} rows", progress.rows));
/// monitor.cancel();
/// let build = table.with_monitor(monitor).create_index("by_n", IndexSpec::btree("n"));
/// assert!(matches!(build, Err(Error::Cancelled)));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Default)]
pub struct Monitor {
    callback: Option<Arc<Callback>>,
    pub(crate) cancellation: Cancellation,
}

impl Monitor {
    /// How often a waiting thread should [`check`](Self::check) its monitor.
    pub const CHECK_INTERVAL: Duration = Cancellation::CHECK_INTERVAL;

    /// Creates a monitor that has no callback and is not cancelled.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the progress callback. It may be called from any thread, but the calls for one activity
    /// never overlap, and their row counts never decrease.
    #[must_use]
    pub fn on_progress(self, callback: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        Self { callback: Some(Arc::new(callback)), ..self }
    }

    /// Returns a monitor with the same callback. Cancelling this monitor cancels the child, but not
    /// the other way round.
    #[must_use]
    pub fn child(&self) -> Self {
        Self { callback: self.callback.clone(), cancellation: self.cancellation.child() }
    }

    /// Makes the monitored work stop soon with [`Error::Cancelled`], without committing.
    /// Cancellation is permanent, so later work needs a new monitor.
    ///
    /// A commit that has already started runs to its end. If an object store does not answer it
    /// within 1.5 seconds, the error is [`Error::UnknownOutcome`].
    pub fn cancel(&self) {
        self.cancellation.cancel();
    }

    /// Runs `work`, and aborts its object store requests if this monitor is cancelled. Use it to
    /// read from a snapshot or scan that was opened under another monitor.
    pub fn watch<T>(&self, work: impl FnOnce() -> T) -> T {
        self.cancellation.watch(work)
    }

    /// Returns [`Error::Cancelled`] if [`cancel`](Self::cancel) has been called.
    pub fn check(&self) -> Result<()> {
        if self.cancellation.is_cancelled() { Err(Error::Cancelled) } else { Ok(()) }
    }

    /// Sleeps for `duration`. Returns [`Error::Cancelled`] as soon as the monitor is cancelled.
    pub(crate) fn sleep(
        &self,
        environment: &dyn Environment,
        mut duration: Duration,
    ) -> Result<()> {
        while !duration.is_zero() {
            self.check()?;
            environment.sleep(duration.min(Self::CHECK_INTERVAL));
            duration = duration.saturating_sub(Self::CHECK_INTERVAL);
        }
        self.check()
    }

    pub(crate) fn start(&self, activity: &'static str, total_rows: Option<u64>) -> Tracker<'_> {
        Tracker { monitor: self, progress: Mutex::new(Progress { activity, rows: 0, total_rows }) }
    }
}

impl fmt::Debug for Monitor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Monitor")
            .field("is_cancelled", &self.check().is_err())
            .finish_non_exhaustive()
    }
}

/// Counts the rows of one activity, and reports them to a monitor.
pub(crate) struct Tracker<'a> {
    monitor: &'a Monitor,
    progress: Mutex<Progress>,
}

impl Tracker<'_> {
    /// Reports `rows` more rows. Fails if the monitor is cancelled.
    pub(crate) fn advance(&self, rows: usize) -> Result<()> {
        if let Some(callback) = &self.monitor.callback {
            let mut progress = self.progress.lock().unwrap_or_else(PoisonError::into_inner);
            progress.rows += rows as u64;
            callback(*progress);
        }
        self.monitor.check()
    }
}
