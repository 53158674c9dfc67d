//! Runs one task of a column's refresh: reads the inputs, computes the cells, and writes them as layers.

use std::sync::Arc;
use std::time::Duration;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::Schema;
use fragmenta_coverage::RowSet;
use fragmenta_planner::{Staleness, group_into_layers};
use fragmenta_scan::ids_in;

use super::calls::{Calls, Inputs};
use super::values::Evaluator;
use crate::monitor::Tracker;
use crate::{ColumnResult, ColumnTask, Error, Result, RowId, Snapshot};

/// The values that one run of a task has written, and the reason if it stopped early.
pub(super) struct TaskRun {
    pub(super) result: ColumnResult,
    /// The error that stopped the function's calls.
    pub(super) failure: Option<Error>,
    /// The rows that the time limit left for a later run.
    pub(super) unfinished: RowSet,
}

type Batches<'a, T> = Box<dyn Iterator<Item = Result<T>> + 'a>;

impl Snapshot {
    /// Computes the rows of `task` that still need it in this version. A function gets no new call after `time_limit`.
    pub(super) fn run_task(
        &self,
        task: &ColumnTask,
        time_limit: Duration,
        progress: &Tracker<'_>,
    ) -> Result<TaskRun> {
        let manifest = self.manifest();
        if task.table != self.table.id() {
            return Err(Error::invalid(format!(
                "the task is not for table '{}'",
                self.table.name()
            )));
        }
        let staleness = Staleness::of(manifest, task.field)
            .filter(|staleness| staleness.column.generator.upgraded() == *task.generator)
            .ok_or_else(|| {
                Error::conflict("the column was dropped or redefined during its refresh")
            })?;
        let wanted = if task.recomputes { manifest.fragments().live() } else { &staleness.stale };
        let wanted = &(&task.rows & wanted) - &staleness.waiting;

        let evaluator = Evaluator::new(&self.table.database, manifest.schema(), &staleness.column)?;
        let mut calls = Calls::new(&evaluator, self.table.monitor(), time_limit);
        let columns = [(task.field, evaluator.field.clone())];
        let schema = Arc::new(Schema::new([evaluator.field.clone()]));
        let (mut layers, mut unchanged) = (Vec::new(), RowSet::new());
        for (rows, fragments) in group_into_layers(&manifest.fragments().locate(&wanted)) {
            if calls.as_ref().is_some_and(Calls::has_stopped) {
                break;
            }
            let inputs = self.inputs(&evaluator, &rows, fragments)?;
            let (rows, cells): (RowSet, Batches<'_, (Vec<RowId>, ArrayRef)>) = match &mut calls {
                Some(calls) => {
                    let (computed, sorted) = calls.run(self, inputs, progress)?;
                    let split = |batch: RecordBatch| {
                        (ids_in(batch.column(0)).collect(), batch.column(1).clone())
                    };
                    (computed, Box::new(sorted.map(move |batch| batch.map(split))))
                }
                None => {
                    let evaluate = |inputs: Result<Inputs>| {
                        let (ids, inputs) = inputs?;
                        progress.advance(ids.len())?;
                        evaluator.cells(&ids, &inputs).map(|values| (ids, values))
                    };
                    (rows, Box::new(inputs.map(evaluate)))
                }
            };
            let cells = cells.map(|cells| {
                let (ids, values) = cells?;
                unchanged |= &self.unchanged(task.field, &ids, &values)?;
                Ok(RecordBatch::try_new(schema.clone(), vec![values])?)
            });
            layers.extend(self.write_layer(rows, &columns, cells)?.map(Arc::unwrap_or_clone));
        }
        let mut result = task.result(self.table.origin(manifest), layers, unchanged);
        let Some(Calls { attempted, skipped, failure, .. }) = calls else {
            return Ok(TaskRun { result, failure: None, unfinished: RowSet::new() });
        };
        result.skipped = skipped;
        let unfinished = if failure.is_some() { RowSet::new() } else { &wanted - &attempted };
        Ok(TaskRun { result, failure, unfinished })
    }

    /// Reads the inputs of `rows`, which lie in this number of `fragments`, in order of id.
    fn inputs(
        &self,
        evaluator: &Evaluator,
        rows: &RowSet,
        fragments: usize,
    ) -> Result<Batches<'_, Inputs>> {
        let (columns, size) =
            (self.columns(evaluator.computation.inputs())?, evaluator.batch_rows());
        let mut ids = Vec::from_iter(rows.iter()).into_iter();
        if fragments == 1 {
            let plan = self
                .reader
                .plan(columns, None, false)?
                .holding(self.table.database.settings.scan_bytes());
            let batches = plan.within(Some(rows.clone())).batch_size(Some(size)).run()?;
            return Ok(Box::new(batches.map(move |inputs| {
                inputs.map(|inputs| (ids.by_ref().take(inputs.num_rows()).collect(), inputs))
            })));
        }
        // A scan is ordered by partition first, so the inputs from several fragments are fetched by id.
        Ok(Box::new(std::iter::from_fn(move || {
            let ids = Vec::from_iter(ids.by_ref().take(size));
            (!ids.is_empty())
                .then(|| self.reader.take(&ids, columns.clone()).map(|inputs| (ids, inputs)))
        })))
    }
}
