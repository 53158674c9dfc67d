//! The plan node that collects the keys of a join's left side as its rows pass by.

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::common::Result;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, PlanProperties,
};
use fragmenta_filter::KeyFilter;
use futures::{StreamExt, TryStreamExt, stream};
use tokio::sync::watch;

use crate::table::JoinKeys;

/// A side with more rows than this gives no hint, because the filter would be large and rarely selective.
const MAX_ROWS: usize = 4 << 20;

type Keys = Vec<(Arc<dyn PhysicalExpr>, watch::Sender<JoinKeys>)>;

/// Returns its input unchanged. Once all of the input has passed, it sends a filter of each key to the waiting scans.
#[derive(Debug)]
pub(super) struct CollectKeysExec {
    input: Arc<dyn ExecutionPlan>,
    collector: Arc<Collector>,
}

#[derive(Debug)]
struct Collector {
    keys: Keys,
    state: Mutex<State>,
}

#[derive(Debug)]
struct State {
    /// The values of each key so far.
    values: Vec<Vec<ArrayRef>>,
    rows: usize,
    /// Whether each partition of the input has ended.
    has_ended: Vec<bool>,
}

impl Collector {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn add(&self, batch: &RecordBatch) -> Result<()> {
        let values =
            self.keys.iter().map(|(key, _)| key.evaluate(batch)?.into_array(batch.num_rows()));
        let values = values.collect::<Result<Vec<ArrayRef>>>()?;
        let mut state = self.state();
        state.rows += batch.num_rows();
        match state.rows <= MAX_ROWS {
            true => state.values.iter_mut().zip(values).for_each(|(all, more)| all.push(more)),
            false => state.values.clear(),
        }
        Ok(())
    }

    /// Records that a partition will give no more rows. Unless it `is_complete`, the scans get no filter.
    fn end(&self, partition: usize, is_complete: bool) {
        let mut state = self.state();
        if std::mem::replace(&mut state.has_ended[partition], true) {
            return;
        }
        if !is_complete {
            state.values.clear();
        }
        if !state.has_ended.contains(&false) {
            let mut values = std::mem::take(&mut state.values).into_iter();
            for (_, sender) in &self.keys {
                let filter = values.next().and_then(|values| KeyFilter::new(&values).ok());
                sender.send_replace(Some(filter.map(Arc::new)));
            }
        }
    }
}

/// One partition's use of the collector. If the partition fails or is cancelled, dropping this releases the scans.
struct Partition(Arc<Collector>, usize);

impl Drop for Partition {
    fn drop(&mut self) {
        self.0.end(self.1, false);
    }
}

impl CollectKeysExec {
    pub(super) fn new(input: Arc<dyn ExecutionPlan>, keys: Keys) -> Self {
        let has_ended = vec![false; input.output_partitioning().partition_count()];
        let state = Mutex::new(State { values: vec![Vec::new(); keys.len()], rows: 0, has_ended });
        Self { input, collector: Arc::new(Collector { keys, state }) }
    }
}

impl DisplayAs for CollectKeysExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let keys = Vec::from_iter(self.collector.keys.iter().map(|(key, _)| key.to_string()));
        write!(f, "{}: keys=[{}]", self.name(), keys.join(", "))
    }
}

impl ExecutionPlan for CollectKeysExec {
    fn name(&self) -> &str {
        "CollectKeysExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.input.properties()
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn maintains_input_order(&self) -> Vec<bool> {
        vec![true]
    }

    fn apply_expressions(
        &self,
        _visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(
        self: Arc<Self>,
        mut children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(Self::new(children.swap_remove(0), self.collector.keys.clone())))
    }

    fn execute(
        &self,
        partition: usize,
        task: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let rows = self.input.execute(partition, task)?;
        let partition = Partition(self.collector.clone(), partition);
        let rows = stream::try_unfold((rows, partition), |(mut rows, partition)| async move {
            let batch = rows.try_next().await?;
            match &batch {
                Some(batch) => partition.0.add(batch)?,
                None => partition.0.end(partition.1, true),
            }
            Ok(batch.map(|batch| (batch, (rows, partition))))
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), rows.fuse())))
    }
}
