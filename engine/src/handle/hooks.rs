//! Traits through which the engine calls code that the application or the SQL layer provides.

use std::fmt::Debug;
use std::sync::Arc;

use super::Settings;
use crate::{Database, Result, Table, Task};

/// Runs tasks outside the calling process, such as on a cluster or in a process pool. The caller
/// still plans and commits.
///
/// ```
/// use std::sync::Arc;
///
/// use fragmenta::arrow::array::record_batch;
/// use fragmenta::{Database, Executor, IndexSpec, Result, Task};
///
/// #[derive(Debug)]
/// struct Elsewhere(Database);
///
/// impl Executor for Elsewhere {
///     fn workers(&self) -> usize {
///         1
///     }
///
///     fn run(&self, tasks: &[Task], done: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()> {
///         tasks.iter().map(Task::to_bytes).try_for_each(|sent| done(&self.0.run_task(&Task::from_bytes(&sent)?)?))
///     }
/// }
///
/// let db = Database::in_memory();
/// let table = db.with_executor(Arc::new(Elsewhere(db.clone()))).create_table("t", record_batch!(("n", Int32, [1, 2]))?)?;
/// assert_eq!(table.create_index("by_n", IndexSpec::btree("n"))?.rows_indexed, 2);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub trait Executor: Debug + Send + Sync {
    /// Returns the number of tasks that the executor runs concurrently.
    fn workers(&self) -> usize;

    /// Has a worker call [`Database::run_task`] for each task, and passes each result to `done`, in
    /// any order. A task may be run and reported more than once.
    fn run(&self, tasks: &[Task], done: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()>;
}

/// Refreshes materialized views when maintenance, a purge or a repair needs it. `fragmenta-sql`
/// provides the implementation for SQL.
pub trait Refresher: Debug + Send + Sync {
    /// Brings `view` up to date with its sources, and blocks until that is done. Returns whether it committed.
    fn refresh(&self, view: &Table) -> Result<bool>;

    /// Rewrites the state of `view`, so that its files hold only current entries.
    fn compact_state(&self, view: &Table) -> Result<()>;

    /// Returns a refresher for one round of maintenance. All its refreshes read the same version of each table, and
    /// share the changed rows that they read.
    fn for_round(&self) -> Box<dyn Refresher>;

    /// Returns whether a view's `query` reads a table at a fixed version or time. A purge cannot
    /// erase the rows of such a view.
    fn reads_the_past(&self, _query: &str) -> bool {
        false
    }
}

/// Applies the changes of sources during maintenance. `fragmenta-sources` provides the implementation for PostgreSQL.
pub trait Follower: Debug + Send + Sync {
    /// Applies all that the upstream database of `source` has committed so far. Returns whether that changed a row.
    fn catch_up(&self, database: &Database, source: &str) -> Result<bool>;

    /// Applies the changes of `source` as they come, until it fails, or is dropped, or the monitor is cancelled.
    fn follow(&self, database: &Database, source: &str) -> Result<()>;
}

impl Database {
    /// Returns a handle whose maintenance follows sources with `follower`. Without one, maintenance ignores sources.
    #[must_use]
    pub fn with_follower(&self, follower: Arc<dyn Follower>) -> Self {
        self.with(Settings { follower: Some(follower), ..self.settings.clone() })
    }

    /// Returns a handle that runs index builds, segment merges, compactions and column refreshes on
    /// `executor`.
    #[must_use]
    pub fn with_executor(&self, executor: Arc<dyn Executor>) -> Self {
        self.with(Settings { executor: Some(executor), ..self.settings.clone() })
    }

    /// Returns a handle whose maintenance refreshes materialized views with `refresher`. Without
    /// one, maintenance does not refresh views.
    #[must_use]
    pub fn with_refresher(&self, refresher: Arc<dyn Refresher>) -> Self {
        self.with(Settings { refresher: Some(refresher), ..self.settings.clone() })
    }
}
