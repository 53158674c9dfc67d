//! Watching long work, and stopping it.

use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use fragmenta_store::Cancellation;

use crate::{Error, Result};

/// How far some work has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// What is being done, in a word such as `writing` or `indexing`.
    pub activity: &'static str,
    /// The rows so far.
    pub rows: u64,
    /// The rows in all, if that is known.
    pub total_rows: Option<u64>,
}

type Callback = dyn Fn(Progress) + Send + Sync;

/// Hears of the progress of writes and builds, and can cancel them. Clones share the switch.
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
    /// How often a thread that waits should [`check`](Self::check) its monitor.
    pub const CHECK_INTERVAL: Duration = Cancellation::CHECK_INTERVAL;

    /// A monitor that hears nothing, and is not cancelled.
    pub fn new() -> Self {
        Self::default()
    }

    /// Calls `callback` as work goes on. Any thread may make a call, but one piece of work makes one
    /// at a time, and its rows never fall.
    #[must_use]
    pub fn on_progress(self, callback: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        Self { callback: Some(Arc::new(callback)), ..self }
    }

    /// A monitor with the same callback, which is cancelled with this one but can also be cancelled alone.
    #[must_use]
    pub fn child(&self) -> Self {
        Self { callback: self.callback.clone(), cancellation: self.cancellation.child() }
    }

    /// Makes the work end soon with [`Error::Cancelled`], and commit nothing. It cannot be undone:
    /// later work needs a new monitor.
    ///
    /// A commit that has begun runs to its end. If an object store does not answer it within 1.5 seconds,
    /// the error is [`Error::UnknownOutcome`].
    pub fn cancel(&self) {
        self.cancellation.cancel();
    }

    /// Runs `work`, and ends its requests to object stores when this monitor is cancelled. It is for reads through
    /// a snapshot or a scan that was opened under another monitor.
    pub fn watch<T>(&self, work: impl FnOnce() -> T) -> T {
        self.cancellation.watch(work)
    }

    /// Fails with [`Error::Cancelled`] once [`cancel`](Self::cancel) was called.
    pub fn check(&self) -> Result<()> {
        if self.cancellation.is_cancelled() { Err(Error::Cancelled) } else { Ok(()) }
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

/// The progress of one piece of work.
pub(crate) struct Tracker<'a> {
    monitor: &'a Monitor,
    progress: Mutex<Progress>,
}

impl Tracker<'_> {
    /// Reports more rows, and fails if the work should stop.
    pub(crate) fn advance(&self, rows: usize) -> Result<()> {
        if let Some(callback) = &self.monitor.callback {
            let mut progress = self.progress.lock().unwrap_or_else(PoisonError::into_inner);
            progress.rows += rows as u64;
            callback(*progress);
        }
        self.monitor.check()
    }
}
