//! The second step of an index build or refresh: running tasks, which write segment files.

use arrow::array::RecordBatch;
use fragmenta_indexes::{Budget, KeySource};
use fragmenta_planner::Work;
use fragmenta_scan::SegmentKeys;
use rayon::prelude::*;

use super::segments::on_threads;
use crate::handle::MIN_MEMORY;
use crate::monitor::Tracker;
use crate::{IndexPlan, IndexResult, IndexTask, Result, Table};

/// Maximum total rows of the tasks that run concurrently in one process. A large task runs alone,
/// because its build is already parallel.
const CONCURRENT_ROWS: u64 = 1 << 20;

impl Table {
    /// Runs one task of an index plan, and writes its segments durably. No reader sees them before
    /// the commit, so running a task twice is harmless.
    pub fn run_index_task(&self, task: &IndexTask) -> Result<IndexResult> {
        self.check_origin(&task.origin)?;
        let progress = self.monitor().start("indexing", Some(task.row_count()));
        self.with_cleanup(|table| {
            let allowance = self.database.memory().allowance();
            let result = on_threads(task.max_threads, || {
                table.build(task, Budget::new(allowance.bytes()), &progress)
            })?;
            self.folder().sync(result.segments.iter().map(|segment| &segment.file))?;
            Ok(result)
        })
    }

    /// Runs all tasks of `plan`, on the executor if the handle has one.
    pub(crate) fn run_index_plan(&self, plan: &IndexPlan) -> Result<Vec<IndexResult>> {
        let read = |bytes: &[u8]| {
            let result = IndexResult::from_bytes(bytes)?;
            self.adopt(result.segments.iter().map(|segment| &segment.file)).map(|()| result)
        };
        self.run_tasks(&plan.tasks, Work::Index, read, || self.build_locally(plan))
    }

    /// Runs the tasks of `plan` in this process. Concurrent tasks share the memory budget equally.
    /// The files are not synced here, because the commit syncs them all together.
    pub(crate) fn build_locally(&self, plan: &IndexPlan) -> Result<Vec<IndexResult>> {
        let rows = || plan.tasks.iter().map(IndexTask::row_count);
        let progress = self.monitor().start("indexing", Some(rows().sum()));
        let allowance = self.database.memory().allowance();
        let at_once = (CONCURRENT_ROWS / rows().max().unwrap_or(1))
            .min(allowance.bytes() / MIN_MEMORY)
            .max(1) as usize;
        let build_group = |tasks: &[IndexTask]| -> Result<Vec<IndexResult>> {
            let budget = Budget::new(allowance.bytes() / tasks.len() as u64);
            tasks.par_iter().map(|task| self.build(task, budget, &progress)).collect()
        };
        let threads = plan.tasks.first().and_then(|task| task.max_threads);
        let groups: Vec<Vec<IndexResult>> =
            on_threads(threads, || plan.tasks.chunks(at_once).map(build_group).collect())?;
        Ok(groups.into_iter().flatten().collect())
    }

    /// Reads the keys of the task's rows, and has the index method write segments from them.
    fn build(
        &self,
        task: &IndexTask,
        budget: Budget,
        progress: &Tracker<'_>,
    ) -> Result<IndexResult> {
        progress.advance(0)?;
        let reader = self.key_reader(&task.schema, &task.definition, budget)?;
        let keys = TrackedKeys { keys: reader.of(&task.sources), progress };
        let segments = self.write_segments(
            &self.folder().at(task.location.as_deref())?,
            task.origin.version,
            &task.definition,
            &task.rows()?,
            budget,
            |method, job| method.build(&keys, job),
        );
        Ok(task.result(segments?))
    }
}

/// A key source that reports progress, and checks for cancellation, after each read.
struct TrackedKeys<'a> {
    keys: SegmentKeys<'a>,
    progress: &'a Tracker<'a>,
}

impl KeySource for TrackedKeys<'_> {
    fn lengths(&self) -> Vec<u32> {
        self.keys.lengths()
    }

    fn read(&self, part: usize) -> Result<RecordBatch> {
        let keys = self.keys.read(part)?;
        self.progress.advance(keys.num_rows()).map(|()| keys)
    }
}
