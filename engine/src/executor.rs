//! Having other processes run a plan's tasks.

use std::fmt::Debug;
use std::sync::Arc;

use fragmenta_planner::Work;

use crate::settings::Settings;
use crate::{Database, Error, Result, Table, Task};

/// A task's memory under the default limit, which says nothing of the workers' machines or of how many share each.
const TASK_MEMORY: u64 = 1 << 30;

/// Runs tasks elsewhere, as a cluster or a pool of processes does. Planning and the commit stay with the caller.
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
    /// How many tasks it runs at a time.
    fn workers(&self) -> usize;

    /// Has a worker call [`Database::run_task`] for each task, and tells `done` of each result, in any order.
    /// A task may be run, and reported, more than once.
    fn run(&self, tasks: &[Task], done: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()>;
}

impl Database {
    /// A handle whose index builds, segment merges, compactions and column refreshes run on `executor`.
    #[must_use]
    pub fn with_executor(&self, executor: Arc<dyn Executor>) -> Self {
        self.with(Settings { executor: Some(executor), ..self.settings.clone() })
    }

    /// A worker's part: writes a task's files, which no reader sees yet, and gives the bytes of its result.
    pub fn run_task(&self, task: &Task) -> Result<Vec<u8>> {
        let table = self.with_memory_limit(task.memory_limit)?.table(&task.table)?;
        Ok(match &task.work {
            Work::Index(task) => table.run_index_task(task)?.to_bytes(),
            Work::Merge(task) => table.run_merge_task(task)?.to_bytes(),
            Work::Compaction(task) => table.run_compaction_task(task)?.to_bytes(),
            Work::Column(task) => table.run_column_task(task)?.to_bytes(),
            _ => return Err(Error::unsupported("such a task")),
        })
    }
}

impl Table {
    /// How many tasks its executor runs at a time, if it has one.
    pub(crate) fn workers(&self) -> Option<usize> {
        self.database.settings.executor.as_ref().map(|executor| executor.workers().max(1))
    }

    /// Has the executor run some tasks, and gives `done` each result. It gives `None` if there is no executor.
    pub(crate) fn delegate<T: Clone>(
        &self,
        tasks: &[T],
        kind: fn(T) -> Work,
        mut done: impl FnMut(&[u8]) -> Result<()>,
    ) -> Option<Result<()>> {
        let executor = self.database.settings.executor.as_ref().filter(|_| !tasks.is_empty())?;
        let limit = match self.database.memory_limit() {
            limit if limit == Database::default_memory_limit() => limit.min(TASK_MEMORY),
            chosen => chosen,
        };
        let task = |work: Work| Task::new(self.name().clone(), limit, work);
        let (tasks, mut results) = (Vec::from_iter(tasks.iter().cloned().map(kind).map(task)), 0);
        let outcome = executor.run(&tasks, &mut |result| {
            results += 1;
            self.monitor().check().and_then(|()| done(result))
        });
        Some(outcome.and_then(|()| match results < tasks.len() {
            true => Err(Error::invalid(format!(
                "the executor gave {results} results for {} tasks",
                tasks.len()
            ))),
            false => Ok(()),
        }))
    }

    /// The results of some tasks: from the executor, or if there is none from `here`.
    pub(crate) fn results_of<T: Clone, R>(
        &self,
        tasks: &[T],
        kind: fn(T) -> Work,
        read: impl Fn(&[u8]) -> Result<R>,
        here: impl FnOnce() -> Result<Vec<R>>,
    ) -> Result<Vec<R>> {
        let mut results = Vec::new();
        match self.delegate(tasks, kind, |bytes| read(bytes).map(|result| results.push(result))) {
            Some(outcome) => outcome.map(|()| results),
            None => here(),
        }
    }
}
