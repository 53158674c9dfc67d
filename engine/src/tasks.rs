//! Having other processes run a plan's tasks.

use fragmenta_format::Manifest;
use fragmenta_planner::{Origin, Work};

use crate::{Database, Error, Result, Snapshot, Table, Task};

/// A task's memory under the default limit, which says nothing of the workers' machines or of how many share each.
const TASK_MEMORY: u64 = 1 << 30;

impl Database {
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
        let tasks = Vec::from_iter(tasks.iter().cloned().map(kind).map(task));
        let mut results = 0;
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
    pub(crate) fn run_tasks<T: Clone, R>(
        &self,
        tasks: &[T],
        kind: fn(T) -> Work,
        read: impl Fn(&[u8]) -> Result<R>,
        run_locally: impl FnOnce() -> Result<Vec<R>>,
    ) -> Result<Vec<R>> {
        let mut results = Vec::new();
        match self.delegate(tasks, kind, |bytes| read(bytes).map(|result| results.push(result))) {
            Some(outcome) => outcome.map(|()| results),
            None => run_locally(),
        }
    }

    pub(crate) fn origin(&self, head: &Manifest) -> Origin {
        Origin::new(self.id(), head, self.new_transaction_id())
    }

    pub(crate) fn check_origin(&self, origin: &Origin) -> Result<()> {
        if origin.table == self.id() {
            Ok(())
        } else {
            Err(Error::invalid(format!("the plan is not for table '{}'", self.name())))
        }
    }

    /// The version that some work was planned from.
    pub(crate) fn pinned(&self, origin: &Origin) -> Result<Snapshot> {
        self.check_origin(origin)?;
        self.head()?.check_retained(origin.version).map_err(Error::conflict)?;
        self.snapshot_at(origin.version)
    }
}
