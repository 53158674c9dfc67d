//! Refreshing a computed column, in the same three steps as an index build: plan, run and commit.
//!
//! The plan has a stage for each stale computed input and then one for the column itself. Unlike an
//! index build, each task commits separately, so a failure does not lose the work of the other
//! tasks.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use fragmenta_commit::{Action, Committed, Transaction};
use fragmenta_coverage::RowSet;
use fragmenta_format::{Change, Manifest};
use fragmenta_planner::{Staleness, Work, group_into_layers};
use fragmenta_scan::ids_in;
use rayon::prelude::*;

use super::values::Evaluator;
use crate::monitor::Tracker;
use crate::{
    ColumnPlan, ColumnResult, ColumnTask, Error, Predicate, Result, RowId, Snapshot, Table, Version,
};

/// Number of tasks per worker that an executor receives at a time. It is small because one failure
/// may lose the results of the whole group.
const TASKS_PER_WORKER: usize = 4;

/// Options for [`Table::refresh_column_with`].
#[derive(Clone, Debug, Default)]
pub struct ColumnOptions {
    chosen: Option<Chosen>,
    rows_per_task: Option<u32>,
}

#[derive(Clone, Debug)]
enum Chosen {
    Passing(Predicate),
    Rows(RowSet),
}

impl ColumnOptions {
    /// Returns the default options, which compute the stale rows.
    pub fn new() -> Self {
        Self::default()
    }

    /// Computes exactly the rows that match `filter`, whether or not they are stale.
    #[must_use]
    pub fn filter(self, filter: Predicate) -> Self {
        Self { chosen: Some(Chosen::Passing(filter)), ..self }
    }

    /// Computes exactly `rows`, whether or not they are stale.
    #[must_use]
    pub fn rows(self, rows: impl IntoIterator<Item = RowId>) -> Self {
        Self { chosen: Some(Chosen::Rows(rows.into_iter().collect())), ..self }
    }

    /// Sets the maximum number of rows per task. Each task commits separately, so smaller tasks
    /// lose less work in a crash. The default is 16,384 for a function and 1,048,576 for a formula.
    #[must_use]
    pub fn rows_per_task(self, rows: u32) -> Self {
        Self { rows_per_task: Some(rows), ..self }
    }
}

/// What a refresh of a computed column committed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ColumnOutcome {
    /// The last version that the refresh created, or the latest version if there was nothing to do.
    pub version: Version,
    /// The number of rows computed in this column, not counting work on its inputs.
    pub rows_computed: u64,
    /// The number of fragments that hold the computed rows.
    pub fragments_touched: u64,
}

impl ColumnOutcome {
    fn new(head: &Manifest, computed: &RowSet) -> Self {
        Self {
            version: head.version(),
            rows_computed: computed.len(),
            fragments_touched: head.fragments().locate(computed).len() as u64,
        }
    }
}

impl Table {
    /// Computes the column in the rows that are new or whose inputs changed. Stale computed inputs
    /// are refreshed first.
    ///
    /// Each task commits when it finishes. If a task fails, the others still run, and the first
    /// error is returned.
    pub fn refresh_column(&self, name: &str) -> Result<ColumnOutcome> {
        self.refresh_column_with(name, &ColumnOptions::new())
    }

    /// Like [`refresh_column`](Self::refresh_column), with options.
    pub fn refresh_column_with(
        &self,
        name: &str,
        options: &ColumnOptions,
    ) -> Result<ColumnOutcome> {
        let mut computed = RowSet::new();
        self.retrying(|table| {
            let stages = table.plan_column_refresh(name, options)?.stages;
            let mut outcome = Ok(());
            for (number, tasks) in (1..).zip(&stages) {
                let rows = if number == stages.len() { &mut computed } else { &mut RowSet::new() };
                outcome = outcome.and(table.compute(tasks, rows));
            }
            outcome
        })?;
        Ok(ColumnOutcome::new(&*self.head()?, &computed))
    }

    /// Refreshes one column without refreshing its inputs. Rows with a stale input are skipped.
    pub(crate) fn refresh_single_column(&self, name: &str) -> Result<()> {
        self.retrying(|table| {
            let head = table.head()?;
            table.compute(
                &Staleness::named(&head, name)?.tasks(table.id(), &head, None),
                &mut RowSet::new(),
            )
        })
    }

    /// Plans a column refresh. This is the first step of
    /// [`refresh_column_with`](Self::refresh_column_with).
    ///
    /// Tasks and results can be serialized, so any process that has the function can run the other
    /// two steps.
    pub fn plan_column_refresh(&self, name: &str, options: &ColumnOptions) -> Result<ColumnPlan> {
        let head = self.snapshot()?;
        let chosen = match &options.chosen {
            None => None,
            Some(Chosen::Rows(rows)) => Some(rows.clone()),
            Some(Chosen::Passing(filter)) => {
                let found = head.scan_matching(filter.clone()).select([""; 0]);
                let found = found.batches_with_ids()?.into_batch()?;
                Some(ids_in(found.column(0)).collect())
            }
        };
        ColumnPlan::new(self.id(), head.manifest(), name, chosen.as_ref(), options.rows_per_task)
    }

    /// Runs one task of a column refresh: computes the task's rows that still need it, and writes
    /// the values durably.
    pub fn run_column_task(&self, task: &ColumnTask) -> Result<ColumnResult> {
        self.with_cleanup(|table| {
            let result = table
                .snapshot()?
                .run(task, &self.monitor().start("computing", Some(task.row_count())))?;
            self.folder().sync(result.layers.iter().map(|layer| &layer.data.file)).map(|()| result)
        })
    }

    /// Commits the result of one task. A row is skipped if a concurrent write changed one of its
    /// inputs, or another refresh has computed it.
    ///
    /// Committing a result again changes nothing, and returns the original outcome.
    pub fn commit_column_result(&self, result: ColumnResult) -> Result<ColumnOutcome> {
        // Read nothing after the commit: an error would wrongly suggest that the commit failed.
        let (committed, rows) = self.with_cleanup(|table| table.commit_values(result))?;
        Ok(ColumnOutcome {
            version: committed.version(),
            ..ColumnOutcome::new(&committed.manifest, &rows)
        })
    }

    /// Runs `tasks` one parallel group at a time, commits each result, and adds the committed rows
    /// to `computed`.
    fn compute(&self, tasks: &[ColumnTask], computed: &mut RowSet) -> Result<()> {
        let progress =
            self.monitor().start("computing", Some(tasks.iter().map(ColumnTask::row_count).sum()));
        let mut commit = |result: Result<ColumnResult>| {
            self.commit_values(result?).map(|(_, rows)| *computed |= &rows)
        };
        let mut outcome = Ok(());
        for group in tasks.chunks(
            self.workers()
                .map_or(rayon::current_num_threads(), |workers| workers * TASKS_PER_WORKER),
        ) {
            self.monitor().check()?;
            let delegated =
                self.delegate(group, Work::Column, |bytes| commit(ColumnResult::from_bytes(bytes)));
            outcome = outcome.and(delegated.unwrap_or_else(|| {
                let head = self.snapshot()?;
                let results: Vec<Result<ColumnResult>> =
                    group.par_iter().map(|task| head.run(task, &progress)).collect();
                results
                    .into_iter()
                    .map(&mut commit)
                    .collect::<Vec<Result<()>>>()
                    .into_iter()
                    .collect()
            }));
        }
        outcome
    }

    /// Commits a task's result, and returns the commit with the rows that it covered.
    fn commit_values(
        &self,
        ColumnResult { origin, field, generator, layers, unchanged, .. }: ColumnResult,
    ) -> Result<(Committed, RowSet)> {
        self.check_origin(&origin)?;
        let mut actions =
            self.snapshot()?.folds(&layers.iter().map(|layer| layer.rows.set()).collect())?;
        actions.extend(layers.into_iter().map(|layer| Action::Compute {
            field,
            generator: generator.clone(),
            unchanged: &unchanged & layer.rows.set(),
            layer,
        }));
        let committed = self.commit_transaction(&Transaction::new(
            origin.transaction,
            origin.version,
            "refresh_column",
            actions,
        ))?;
        let covered =
            committed.edit.iter().flat_map(|edit| &edit.changes).filter_map(
                |change| match change {
                    Change::CoverColumn { rows, .. } => Some(rows),
                    _ => None,
                },
            );
        let covered = covered.collect();
        Ok((committed, covered))
    }
}

impl Snapshot {
    /// Computes the rows of `task` that still need it in this version, and writes them as layers.
    fn run(&self, task: &ColumnTask, progress: &Tracker<'_>) -> Result<ColumnResult> {
        let manifest = self.manifest();
        if task.table != self.table.id() {
            return Err(Error::invalid(format!(
                "the task is not for table '{}'",
                self.table.name()
            )));
        }
        let now = Staleness::of(manifest, task.field);
        let now = now.filter(|now| now.column.generator.upgraded() == *task.generator).ok_or_else(
            || Error::conflict("the column was dropped or defined anew during its refresh"),
        )?;
        let wanted = if task.recomputes { manifest.fragments().live() } else { &now.stale };
        let located = manifest.fragments().locate(&(&(&task.rows & wanted) - &now.waiting));

        let evaluator = Evaluator::new(&self.table.database, manifest.schema(), &now.column)?;
        let field = &evaluator.field;
        let inputs = self.columns(evaluator.computation.inputs())?;
        let schema = Arc::new(Schema::new([field.clone()]));
        let mut layers = Vec::new();
        let mut unchanged = RowSet::new();
        for (rows, fragments) in group_into_layers(&located) {
            let ids: Vec<RowId> = rows.iter().collect();
            // A layer is ordered by row id, but a scan is ordered by partition first. Inputs from
            // several fragments are therefore fetched by id.
            let inputs: Box<dyn Iterator<Item = Result<RecordBatch>>> = match fragments {
                1 => {
                    let plan = self.reader.plan(inputs.clone(), None, false)?;
                    Box::new(
                        plan.within(Some(rows.clone()))
                            .batch_size(Some(evaluator.batch_rows))
                            .run()?,
                    )
                }
                _ => Box::new(
                    ids.chunks(evaluator.batch_rows)
                        .map(|ids| self.reader.take(ids, inputs.clone())),
                ),
            };
            let mut rest = &ids[..];
            let cells = inputs.map(|inputs| {
                let inputs = inputs?;
                let (batch_ids, later) = rest.split_at(inputs.num_rows());
                rest = later;
                progress.advance(batch_ids.len())?;
                let values = evaluator.cells(batch_ids, &inputs)?;
                unchanged |= &self.unchanged(task.field, batch_ids, &values)?;
                Ok(RecordBatch::try_new(schema.clone(), vec![values])?)
            });
            layers.extend(
                self.write_layer(rows, &[(task.field, field.clone())], cells)?
                    .map(Arc::unwrap_or_clone),
            );
        }
        Ok(task.result(self.table.origin(manifest), layers, unchanged))
    }
}
