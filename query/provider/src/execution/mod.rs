//! Runs DataFusion's plans within the memory limit.
//!
//! A query first runs as DataFusion plans it: in parallel, with sorts and aggregates that can
//! spill, and hash joins that cannot. If it runs out of memory before it has returned a row, it is
//! planned again with [`use_low_memory_plans`] and restarted.

mod files;
mod join;
mod loops;
mod pool;
mod ranges;
mod streams;
mod windows;

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use datafusion::arrow::array::RecordBatch;
use datafusion::common::config::{ConfigNonZeroUsize, ConfigOptions};
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::execution::disk_manager::DiskManager;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::{
    SendableRecordBatchStream, SessionState, SessionStateBuilder, TaskContext,
};
use datafusion::logical_expr::{LogicalPlan, TableScan};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::join_selection::JoinSelection;
use datafusion::physical_plan::joins::{HashJoinExec, PartitionMode};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use fragmenta::{Database, Error, Result};
use fragmenta_memory::{Memory, batch_bytes};
use futures::{StreamExt, TryStreamExt, stream};

use self::files::SpillFiles;
use self::join::SpillJoins;
use self::pool::Pool;
use self::streams::Streamed;
pub use self::streams::streaming_table;
use self::windows::CountWindows;
use crate::bridge::blocking;
use crate::errors::{from_datafusion, to_datafusion};
use crate::hints::HintScans;
use crate::joins::{has_large_joins, plan_joins};
use crate::table::{snapshot_of, source_of};

/// How long the restart waits for the first run's tasks to release their memory.
const TEARDOWN_TIMEOUT: Duration = Duration::from_secs(2);

/// The minimum batch size, however wide the rows are.
const MIN_BATCH_ROWS: usize = 2;

/// Adds the rules that keep a plan within the limit, and the one that gives scans their hints.
pub(crate) fn add_rules(state: &mut SessionStateBuilder) {
    let rules = &mut state.physical_optimizers().get_or_insert_default().rules;
    let selection = rules.iter().position(|rule| rule.name() == JoinSelection::new().name());
    rules.insert(selection.map_or(0, |index| index + 1), Arc::new(SpillJoins));
    rules.push(Arc::new(CountWindows));
    rules.push(Arc::new(HintScans));
}

/// Configures planning for minimum memory: a single partition, and joins that spill.
pub fn use_low_memory_plans(options: &mut ConfigOptions) {
    options.execution.target_partitions = 1;
    options.optimizer.prefer_hash_join = false;
}

fn is_low_memory(options: &ConfigOptions) -> bool {
    options.execution.target_partitions == 1 && !options.optimizer.prefer_hash_join
}

/// A query that is planned, and ready to run.
pub struct Query {
    state: SessionState,
    logical: LogicalPlan,
    physical: Arc<dyn ExecutionPlan>,
    database: Database,
}

impl Query {
    /// Creates the physical plan for `logical`, which must already be optimized, under the memory
    /// limit of `database`.
    pub async fn new(
        mut state: SessionState,
        mut logical: LogicalPlan,
        database: &Database,
    ) -> Result<Self> {
        if state.config_options().optimizer.join_reordering
            && has_large_joins(&logical).map_err(from_datafusion)?
        {
            (logical, state) = blocking(move || {
                Ok((plan_joins(&mut state, logical).map_err(from_datafusion)?, state))
            })
            .await?;
        }
        fit_buffers(&mut state, &logical, database.memory())?;
        let physical = state.query_planner().create_physical_plan(&logical, &state).await;
        let physical = physical
            .and_then(|plan| loops::cancellable(plan, database.monitor()))
            .map_err(from_datafusion)?;
        Ok(Self { state, logical, physical, database: database.clone() })
    }

    /// Returns the physical plan.
    pub fn plan(&self) -> &Arc<dyn ExecutionPlan> {
        &self.physical
    }

    /// Starts the query.
    pub fn rows(self) -> Result<SendableRecordBatchStream> {
        let schema = self.physical.schema();
        let memory = self.database.memory().clone();
        let (rows, ended) = self.run()?;
        let rows = stream::once(self.retry_with_low_memory(rows, ended)).try_flatten();
        let rows = rows.map_err(move |error| to_datafusion(with_limit_message(error, &memory)));
        Ok(Box::pin(RecordBatchStreamAdapter::new(schema, rows)))
    }

    /// Starts one run. Returns its rows, and a channel that closes once the run has released its
    /// memory.
    fn run(&self) -> Result<(SendableRecordBatchStream, Receiver<()>)> {
        let (alive, ended) = mpsc::channel();
        let files = Arc::new(SpillFiles(self.database.memory().clone()));
        let width = self.state.runtime_env().disk_manager.max_spill_merge_fan_in();
        let disk = DiskManager::builder().with_max_spill_merge_fan_in(width);
        let disk = disk.with_temp_file_factory(files).build();
        let task = TaskContext::from(&self.state);
        let runtime = RuntimeEnv {
            memory_pool: Arc::new(Pool::new(&self.database, alive)),
            disk_manager: Arc::new(disk.map_err(from_datafusion)?),
            ..RuntimeEnv::clone(&task.runtime_env())
        };
        let task = task.with_runtime(Arc::new(runtime));
        Ok((execute_stream(self.physical.clone(), Arc::new(task)).map_err(from_datafusion)?, ended))
    }

    /// Returns `rows`, unless that run exceeds the memory limit before its first rows. In that
    /// case, returns the rows of a low-memory run.
    async fn retry_with_low_memory(
        self,
        mut rows: SendableRecordBatchStream,
        ended: Receiver<()>,
    ) -> Result<stream::BoxStream<'static, Result<RecordBatch>>> {
        // One partition of a join may produce rows just before another runs out of memory. Buffer
        // the first rows, so that the query can still be restarted.
        let buffer_bytes = match has_partitioned_join(&self.physical) {
            true => self.database.memory().batch_bytes(),
            false => 1,
        };
        let (mut first, mut bytes) = (Vec::new(), 0);
        while bytes < buffer_bytes {
            match rows.next().await.transpose().map_err(from_datafusion) {
                Ok(Some(batch)) => {
                    bytes += batch_bytes(&batch).max(1);
                    first.push(Ok(batch));
                }
                Ok(None) => return Ok(stream::iter(first).boxed()),
                Err(Error::MemoryLimit { .. }) if !is_low_memory(self.state.config_options()) => {
                    let Self { mut state, logical, physical, database } = self;
                    drop((rows, physical, first));
                    blocking(move || Ok(ended.recv_timeout(TEARDOWN_TIMEOUT).ok())).await?;
                    use_low_memory_plans(state.config_mut().options_mut());
                    let (rows, _) = Self::new(state, logical, &database).await?.run()?;
                    return Ok(rows.map_err(from_datafusion).boxed());
                }
                Err(error) => return Err(error),
            }
        }
        Ok(stream::iter(first).chain(rows.map_err(from_datafusion)).boxed())
    }
}

/// Shrinks the buffers that DataFusion sizes without regard to the limit.
fn fit_buffers(state: &mut SessionState, plan: &LogicalPlan, memory: &Memory) -> Result<()> {
    let mut row_bytes = 0;
    plan.apply_with_subqueries(|node| {
        if let LogicalPlan::TableScan(scan) = node {
            row_bytes += row_bytes_of(scan);
        }
        Ok(TreeNodeRecursion::Continue)
    })
    .map_err(from_datafusion)?;
    let options = &state.config_options().execution;
    let share = memory.limit() / options.target_partitions.max(1);
    let rows = (share / 128 / row_bytes.max(1)).max(MIN_BATCH_ROWS);
    if rows < options.batch_size.get() || share / 16 < options.sort_spill_reservation_bytes {
        let options = &mut state.config_mut().options_mut().execution;
        let rows = ConfigNonZeroUsize::try_new(rows.min(options.batch_size.get()));
        options.batch_size = rows.map_err(from_datafusion)?;
        options.sort_spill_reservation_bytes = options.sort_spill_reservation_bytes.min(share / 16);
    }
    Ok(())
}

/// Estimates the memory that one row of `scan` takes. Returns 0 if that is unknown.
fn row_bytes_of(scan: &TableScan) -> usize {
    let widths =
        scan.projected_schema.fields().iter().map(|field| field.data_type().primitive_width());
    widths.sum::<Option<usize>>().unwrap_or_else(|| {
        let stored = snapshot_of(scan).map(|table| table.row_bytes());
        stored.or_else(|| Some(source_of::<Streamed>(scan)?.row_bytes)).unwrap_or(0) as usize
    })
}

fn has_partitioned_join(plan: &Arc<dyn ExecutionPlan>) -> bool {
    let is_partitioned = |join: &HashJoinExec| *join.partition_mode() == PartitionMode::Partitioned;
    plan.exists(|node| Ok(node.downcast_ref().is_some_and(is_partitioned))).unwrap_or(false)
}

/// Restores our message for a memory error, which some of DataFusion's operators replace with their
/// own.
fn with_limit_message(error: Error, memory: &Memory) -> Error {
    match error {
        Error::MemoryLimit { message } if !message.contains("SET memory_limit") => {
            memory.exceeded("the query")
        }
        other => other,
    }
}
