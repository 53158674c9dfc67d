//! Running a plan's tasks in this process or on an [`Executor`](crate::Executor), and checking
//! where a plan came from.

use fragmenta_format::{Manifest, TableId};
use fragmenta_planner::{Origin, Work};

use crate::{Database, Error, Executor, Result, Snapshot, Table, Task};

/// Maximum memory of a remote task when the caller has set no limit. The default limit describes
/// this machine, not the workers.
const TASK_MEMORY: u64 = 1 << 30;

impl Database {
    /// Runs one task on a worker, and returns its serialized result. No reader sees the task's
    /// files until the result is committed.
    pub fn run_task(&self, task: &Task) -> Result<Vec<u8>> {
        let table = self.with_memory_limit(task.memory_limit)?.table(&task.table)?;
        Ok(match &task.work {
            Work::Index(task) => table.run_index_task(task)?.to_bytes(),
            Work::Merge(task) => table.run_merge_task(task)?.to_bytes(),
            Work::Compaction(task) => table.run_compaction_task(task)?.to_bytes(),
            Work::Column(task) => table.run_column_task(task)?.to_bytes(),
            _ => return Err(Error::unsupported("this kind of task")),
        })
    }
}

impl Table {
    /// Returns the executor's number of workers, or `None` if there is no executor.
    pub(crate) fn workers(&self) -> Option<usize> {
        self.executor().map(|executor| executor.workers().max(1))
    }

    /// Returns the handle's executor. A transaction uses none, because workers cannot see its writes.
    fn executor(&self) -> Option<&dyn Executor> {
        self.database.settings.executor.as_deref().filter(|_| !self.database.is_in_transaction())
    }

    /// Runs `tasks` on the executor and passes each result to `done`. Returns `None` if there is no
    /// executor or no task.
    pub(crate) fn delegate<T: Clone>(
        &self,
        tasks: &[T],
        kind: fn(T) -> Work,
        mut done: impl FnMut(&[u8]) -> Result<()>,
    ) -> Option<Result<()>> {
        let executor = self.executor().filter(|_| !tasks.is_empty())?;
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
                "the executor returned {results} results for {} tasks",
                tasks.len()
            ))),
            false => Ok(()),
        }))
    }

    /// Runs `tasks` on the executor and decodes the results with `read`. Without an executor, calls
    /// `run_locally`.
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

    /// Returns the origin for a new plan on `head`: the table, the version, and the transaction id
    /// that makes the plan's commit idempotent.
    pub(crate) fn origin(&self, head: &Manifest) -> Origin {
        Origin::new(self.id_in_plans(), head, self.new_transaction_id())
    }

    /// Returns the table's id, altered inside a transaction. A version number means something else there,
    /// so a plan must not cross the transaction's boundary.
    fn id_in_plans(&self) -> TableId {
        TableId::new(self.id().get() ^ self.database.epoch())
    }

    /// Fails if a plan, task or result belongs to another table.
    pub(crate) fn check_origin(&self, origin: &Origin) -> Result<()> {
        if origin.table == self.id_in_plans() {
            Ok(())
        } else {
            Err(Error::invalid(format!(
                "the plan is not for table '{}', or was made in another transaction",
                self.name()
            )))
        }
    }

    /// Returns the version that a plan was made on. Fails with a conflict if a vacuum has removed
    /// it.
    pub(crate) fn pinned(&self, origin: &Origin) -> Result<Snapshot> {
        self.check_origin(origin)?;
        self.head()?.check_retained(origin.version).map_err(Error::conflict)?;
        self.snapshot_at(origin.version)
    }
}
