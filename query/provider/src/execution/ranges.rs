//! Runs a hash join whose build side, the left input, may not fit in memory. Its calls block.
//!
//! If the left input fits, DataFusion's join runs once. Otherwise both inputs are sorted externally
//! by the hash of their keys, and DataFusion's join runs on one range of hashes at a time. A hash
//! is *skewed* if its left rows alone are too large for a range. It is joined separately, with the
//! right input as the build side.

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

/// The estimated memory per row in DataFusion's hash table.
const TABLE_ROW_BYTES: usize = 48;

/// The hash function for ranges. Its seed differs from those of DataFusion's partitioning and hash
/// tables, so that the rows of one range still spread evenly there.
const HASHES: QualityRandomState = QualityRandomState::with_seed(0x5EED);

/// One run of a join.
pub(super) struct SpillingJoin {
    pub(super) join: Arc<HashJoinExec>,
    pub(super) database: Database,
    pub(super) task: Arc<TaskContext>,
    pub(super) output: Sender<datafusion::common::Result<RecordBatch>>,
}

impl SpillingJoin {
    pub(super) fn join(&self) -> Result<()> {
        let (left, right) = (self.join.left(), self.join.right());
        let mut rows = self.rows_of(left, &self.task)?;
        let mut buffered = Vec::new();
        let mut reservation = self.database.memory().reservation();
        while let Some(batch) = rows.next().transpose()? {
            self.check()?;
            let fits = reservation.try_grow(build_bytes(&batch));
            buffered.push(batch);
            if !fits {
                drop(reservation);
                return self.join_by_ranges(buffered.into_iter().map(Ok).chain(rows));
            }
        }
        drop(rows);
        let probe = right.execute(0, self.task.clone()).map_err(from_datafusion)?;
        let build = input(left.schema(), stream::iter(buffered.into_iter().map(Ok)))?;
        self.emit(Arc::new(self.with_inputs(build, input(right.schema(), probe)?)?), usize::MAX)
    }

    fn join_by_ranges(&self, left: impl Iterator<Item = Result<RecordBatch>>) -> Result<()> {
        let (left_keys, right_keys): (Vec<_>, Vec<_>) = self.join.on.iter().cloned().unzip();
        let left = self.sort(left, self.join.left().schema(), &left_keys)?;
        let right = self.rows_of(self.join.right(), &self.task)?;
        let right = self.sort(right, self.join.right().schema(), &right_keys)?;
        let memory = self.database.memory();
        let range_bytes = 8 * memory.batch_bytes();
        let mut reservation = memory.reservation();
        reservation.resize(range_bytes);
        loop {
            let (batches, end) = left.next_range(range_bytes)?;
            let is_skewed = batches.is_empty();
            let is_below = Arc::new(move |hash| end.is_none_or(|end| hash < end));
            self.join_range(left.input(batches.into_iter().map(Ok))?, &right, is_below, false)?;
            let Some(end) = end else { return Ok(()) };
            if is_skewed {
                let is_end: HashFilter = Arc::new(move |hash| hash == end);
                let rows = left.input(left.rows_while(is_end.clone()))?;
                self.join_range(rows, &right, is_end.clone(), true)?;
                left.rows_while(is_end).try_for_each(|batch| batch.map(drop))?;
            }
        }
    }

    /// Joins `left` with the next rows of `right` whose hashes are `wanted`. If `is_skewed`, the
    /// right rows become the build side, except in a `NOT IN`.
    fn join_range(
        &self,
        left: Arc<dyn ExecutionPlan>,
        right: &Side,
        wanted: HashFilter,
        is_skewed: bool,
    ) -> Result<()> {
        let representative_row = right.representative_row.clone().filter(|_| self.join.null_aware);
        let rows = representative_row.into_iter().map(Ok).chain(right.rows_while(wanted.clone()));
        let join = self.with_inputs(left, right.input(rows)?)?;
        let join = match is_skewed && !join.null_aware {
            true => join.swap_inputs(PartitionMode::CollectLeft).map_err(from_datafusion)?,
            false => Arc::new(join),
        };
        self.emit(join, self.database.memory().limit() / 2)?;
        // A join may finish without reading all of its probe side, so skip the rest of the range.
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

    /// Runs `join` and sends its rows to the output. The caller has already reserved its memory.
    /// Fails if the join uses more than `bytes`.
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

    /// Fails if the query was cancelled or its consumer is gone.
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
        let mut sorter = Sorter::new(self.database.memory());
        let mut representative_row = None;
        let mut null_keys = 0u64;
        for batch in rows {
            self.check()?;
            let batch = batch?;
            let batch = batch_of(&schema, batch.columns(), batch.num_rows())?;
            let evaluate =
                |key: &PhysicalExprRef| key.evaluate(&batch)?.into_array(batch.num_rows());
            let keys = keys.iter().map(evaluate).collect::<Result<Vec<ArrayRef>, _>>();
            let keys = keys.map_err(from_datafusion)?;
            let mut hashes = vec![0; batch.num_rows()];
            create_hashes(&keys, &HASHES, &mut hashes).map_err(from_datafusion)?;
            let mut chosen = (representative_row.is_none() && batch.num_rows() > 0).then_some(0);
            if self.join.null_equality == NullEquality::NullEqualsNothing {
                // A key with a NULL matches nothing, so give such rows arbitrary hashes to avoid
                // skew.
                for valid in keys.iter().filter_map(|key| key.logical_nulls()) {
                    for row in (!valid.inner()).set_indices() {
                        null_keys += 1;
                        (hashes[row], chosen) = (xxh3_64(&null_keys.to_le_bytes()), Some(row));
                    }
                }
            }
            let batch = with_sort_keys(hashes, &batch)?;
            if let Some(row) = chosen {
                representative_row =
                    Some(take_record_batch(&batch, &UInt32Array::from(vec![row as u32]))?);
            }
            sorter.push(batch)?;
        }
        Ok(Side {
            rows: Arc::new(Mutex::new(sorter.finish(|| self.check())?)),
            schema,
            representative_row,
        })
    }
}

/// Estimates the memory for `batch` on the build side, where DataFusion copies all rows into one
/// batch.
fn build_bytes(batch: &RecordBatch) -> usize {
    2 * batch_bytes(batch) + TABLE_ROW_BYTES * batch.num_rows()
}

/// Builds a batch of `rows` rows, which may have no columns.
fn batch_of(schema: &SchemaRef, columns: &[ArrayRef], rows: usize) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(schema.clone(), columns.to_vec(), &options)?)
}

type HashFilter = Arc<dyn Fn(u64) -> bool + Send + Sync>;

/// One input of the join, sorted by hash. The first column of each batch holds the hashes.
struct Side {
    rows: Arc<Mutex<Sorted>>,
    schema: SchemaRef,
    /// One row of this input, with a NULL key if any row has one. `NOT IN` depends on whether the
    /// input is empty or has a NULL, so this row is added to every range.
    representative_row: Option<RecordBatch>,
}

fn lock(rows: &Mutex<Sorted>) -> MutexGuard<'_, Sorted> {
    rows.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Side {
    /// Returns the next rows, which take about `bytes` as a build side, and the exclusive upper
    /// bound of their hashes. The bound is `None` for the last range. Returns no rows if the next
    /// hash is skewed.
    fn next_range(&self, bytes: usize) -> Result<(Vec<RecordBatch>, Option<u64>)> {
        let mut rows = lock(&self.rows);
        let mut batches = Vec::new();
        let mut total = 0;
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
        wanted: HashFilter,
    ) -> impl Iterator<Item = Result<RecordBatch>> + Send + use<> {
        let rows = self.rows.clone();
        std::iter::from_fn(move || lock(&rows).next_while(&*wanted))
    }

    /// Returns a plan that produces `batches` without their hash column.
    fn input(
        &self,
        batches: impl Iterator<Item = Result<RecordBatch>> + Send + 'static,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let schema = self.schema.clone();
        let batches = batches.map(move |batch| {
            batch
                .and_then(|batch| batch_of(&schema, &batch.columns()[1..], batch.num_rows()))
                .map_err(to_datafusion)
        });
        input(self.schema.clone(), stream::iter(batches))
    }
}
