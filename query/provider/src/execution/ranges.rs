//! Runs a hash join whose left input may not fit in memory. Its calls block.
//!
//! If the left input fits, DataFusion's join runs once. Otherwise both inputs are sorted by the hash of their keys,
//! and DataFusion's join runs on one range of hashes after another.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use datafusion::arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions, UInt32Array};
use datafusion::arrow::compute::take_record_batch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::NullEquality;
use datafusion::common::hash_utils::{QualityRandomState, create_hashes};
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::GreedyMemoryPool;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::joins::{HashJoinExec, PartitionMode};
use fragmenta::{Database, Error, Result, Rows};
use fragmenta_memory::{Sorted, Sorter, batch_bytes, sort_keys, with_sort_keys};
use futures::stream;
use tokio::sync::mpsc::Sender;
use xxhash_rust::xxh3::xxh3_64;

use super::streams::input;
use crate::bridge;
use crate::errors::{from_datafusion, to_datafusion};

/// About how much memory a row takes in DataFusion's hash table.
const TABLE_ROW_BYTES: usize = 48;

/// A seed that DataFusion uses neither to partition nor in its hash tables.
const HASHES: QualityRandomState = QualityRandomState::with_seed(0x5EED);

/// One run of a join.
pub(super) struct Run {
    pub(super) join: Arc<HashJoinExec>,
    pub(super) database: Database,
    pub(super) task: Arc<TaskContext>,
    pub(super) output: Sender<datafusion::common::Result<RecordBatch>>,
}

impl Run {
    pub(super) fn join(&self) -> Result<()> {
        let (left, right) = (self.join.left(), self.join.right());
        let (mut rows, mut held) = (self.rows_of(left, &self.task)?, Vec::new());
        let mut reservation = self.database.memory().reservation();
        while let Some(batch) = rows.next().transpose()? {
            self.check()?;
            let fits = reservation.try_grow(build_bytes(&batch));
            held.push(batch);
            if !fits {
                drop(reservation);
                return self.join_by_ranges(held.into_iter().map(Ok).chain(rows));
            }
        }
        drop(rows);
        let probe = right.execute(0, self.task.clone()).map_err(from_datafusion)?;
        let build = input(left.schema(), stream::iter(held.into_iter().map(Ok)))?;
        self.emit(Arc::new(self.with_inputs(build, input(right.schema(), probe)?)?), usize::MAX)
    }

    fn join_by_ranges(&self, left: impl Iterator<Item = Result<RecordBatch>>) -> Result<()> {
        let (left_keys, right_keys): (Vec<_>, Vec<_>) = self.join.on.iter().cloned().unzip();
        let left = self.sort(left, self.join.left().schema(), &left_keys)?;
        let right = self.rows_of(self.join.right(), &self.task)?;
        let right = self.sort(right, self.join.right().schema(), &right_keys)?;
        let memory = self.database.memory();
        let (range_bytes, mut reservation) = (8 * memory.batch_bytes(), memory.reservation());
        reservation.resize(range_bytes);
        loop {
            let (batches, end) = left.next_range(range_bytes)?;
            let is_crowded = batches.is_empty();
            let is_below = Arc::new(move |hash| end.is_none_or(|end| hash < end));
            self.join_range(left.input(batches.into_iter().map(Ok))?, &right, is_below, false)?;
            let Some(end) = end else { return Ok(()) };
            if is_crowded {
                let is_end: Wanted = Arc::new(move |hash| hash == end);
                let rows = left.input(left.rows_while(is_end.clone()))?;
                self.join_range(rows, &right, is_end.clone(), true)?;
                left.rows_while(is_end).try_for_each(|batch| batch.map(drop))?;
            }
        }
    }

    /// Joins `left` with the next rows of `right` that are `wanted`. If `left` is crowded, those are the build side.
    fn join_range(
        &self,
        left: Arc<dyn ExecutionPlan>,
        right: &Side,
        wanted: Wanted,
        is_crowded: bool,
    ) -> Result<()> {
        let witness = right.witness.clone().filter(|_| self.join.null_aware);
        let rows = witness.into_iter().map(Ok).chain(right.rows_while(wanted.clone()));
        let join = self.with_inputs(left, right.input(rows)?)?;
        let join = match is_crowded && !join.null_aware {
            true => join.swap_inputs(PartitionMode::CollectLeft).map_err(from_datafusion)?,
            false => Arc::new(join),
        };
        self.emit(join, self.database.memory().limit() / 2)?;
        // A join may end before it has read all of its probe side.
        right.rows_while(wanted).try_for_each(|batch| batch.map(drop))
    }

    fn with_inputs(
        &self,
        left: Arc<dyn ExecutionPlan>,
        right: Arc<dyn ExecutionPlan>,
    ) -> Result<HashJoinExec> {
        let join = self.join.builder().reset_state().recompute_properties();
        join.with_new_children(vec![left, right])
            .and_then(|join| join.build())
            .map_err(from_datafusion)
    }

    /// Sends on the rows of `join`, whose memory is reserved already. It fails if it takes more than `bytes`.
    fn emit(&self, join: Arc<dyn ExecutionPlan>, bytes: usize) -> Result<()> {
        let memory_pool = Arc::new(GreedyMemoryPool::new(bytes));
        let runtime = RuntimeEnv { memory_pool, ..RuntimeEnv::clone(&self.task.runtime_env()) };
        let task = TaskContext::default().with_session_config(self.task.session_config().clone());
        let task = Arc::new(task.with_runtime(Arc::new(runtime)));
        self.rows_of(&join, &task)?.try_for_each(|batch| {
            self.output.blocking_send(Ok(batch?)).map_err(|_| Error::Cancelled)
        })
    }

    fn rows_of(
        &self,
        plan: &Arc<dyn ExecutionPlan>,
        task: &Arc<TaskContext>,
    ) -> Result<Rows<'static>> {
        let stream = plan.execute(0, task.clone()).map_err(from_datafusion)?;
        Ok(bridge::rows(stream, self.database.monitor().clone()))
    }

    /// Fails once nobody wants the rows any more.
    fn check(&self) -> Result<()> {
        if self.output.is_closed() {
            Err(Error::Cancelled)
        } else {
            self.database.monitor().check()
        }
    }

    fn sort(
        &self,
        rows: impl Iterator<Item = Result<RecordBatch>>,
        schema: SchemaRef,
        keys: &[PhysicalExprRef],
    ) -> Result<Side> {
        let (mut sorter, mut witness) = (Sorter::new(self.database.memory()), None);
        let mut null_keys = 0u64;
        for batch in rows {
            self.check()?;
            let batch = batch?;
            let batch = typed(&schema, batch.columns(), batch.num_rows())?;
            let evaluate =
                |key: &PhysicalExprRef| key.evaluate(&batch)?.into_array(batch.num_rows());
            let keys = keys.iter().map(evaluate).collect::<Result<Vec<ArrayRef>, _>>();
            let (keys, mut hashes) = (keys.map_err(from_datafusion)?, vec![0; batch.num_rows()]);
            create_hashes(&keys, &HASHES, &mut hashes).map_err(from_datafusion)?;
            let mut chosen = (witness.is_none() && batch.num_rows() > 0).then_some(0);
            if self.join.null_equality == NullEquality::NullEqualsNothing {
                // A key with a NULL matches nothing, so such rows are spread over the ranges.
                for valid in keys.iter().filter_map(|key| key.logical_nulls()) {
                    for row in (!valid.inner()).set_indices() {
                        null_keys += 1;
                        (hashes[row], chosen) = (xxh3_64(&null_keys.to_le_bytes()), Some(row));
                    }
                }
            }
            let batch = with_sort_keys(hashes, &batch)?;
            if let Some(row) = chosen {
                witness = Some(take_record_batch(&batch, &UInt32Array::from(vec![row as u32]))?);
            }
            sorter.push(batch)?;
        }
        Ok(Side { rows: Arc::new(Mutex::new(sorter.finish(|| self.check())?)), schema, witness })
    }
}

/// What DataFusion's join takes for the rows of `batch` on its build side, where it copies them into one batch.
fn build_bytes(batch: &RecordBatch) -> usize {
    2 * batch_bytes(batch) + TABLE_ROW_BYTES * batch.num_rows()
}

fn typed(schema: &SchemaRef, columns: &[ArrayRef], rows: usize) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(schema.clone(), columns.to_vec(), &options)?)
}

type Wanted = Arc<dyn Fn(u64) -> bool + Send + Sync>;

/// One input, in order of hash. Each batch has the hashes as a first column.
struct Side {
    rows: Arc<Mutex<Sorted>>,
    schema: SchemaRef,
    /// One row, which has a NULL key if any row does. Beside the rows with its key, that is all that a row of the other
    /// side must see to decide a `NOT IN`.
    witness: Option<RecordBatch>,
}

fn lock(rows: &Mutex<Sorted>) -> MutexGuard<'_, Sorted> {
    rows.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Side {
    /// The next rows, which take about so many bytes as a build side, and the hash before which they end unless they
    /// are the last. No row is given if the next hash is crowded: its rows alone take more.
    fn next_range(&self, bytes: usize) -> Result<(Vec<RecordBatch>, Option<u64>)> {
        let (mut rows, mut batches, mut total) = (lock(&self.rows), Vec::new(), 0);
        let mut end = 0;
        while total < bytes {
            let Some(batch) = rows.next().transpose()? else {
                return Ok((batches, None));
            };
            (total, end) = (total + build_bytes(&batch), sort_keys(&batch)[batch.num_rows() - 1]);
            batches.push(batch);
        }
        // More rows with the last hash may follow, so the range ends before that hash.
        while let Some(batch) = batches.pop() {
            let below = sort_keys(&batch).partition_point(|hash| *hash < end);
            rows.put_back(batch.slice(below, batch.num_rows() - below));
            if below > 0 {
                batches.push(batch.slice(0, below));
                break;
            }
        }
        Ok((batches, Some(end)))
    }

    fn rows_while(
        &self,
        wanted: Wanted,
    ) -> impl Iterator<Item = Result<RecordBatch>> + Send + use<> {
        let rows = self.rows.clone();
        std::iter::from_fn(move || lock(&rows).next_while(&*wanted))
    }

    /// A plan that gives some of its rows, without their hashes.
    fn input(
        &self,
        batches: impl Iterator<Item = Result<RecordBatch>> + Send + 'static,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let schema = self.schema.clone();
        let batches = batches.map(move |batch| {
            batch
                .and_then(|batch| typed(&schema, &batch.columns()[1..], batch.num_rows()))
                .map_err(to_datafusion)
        });
        input(self.schema.clone(), stream::iter(batches))
    }
}
