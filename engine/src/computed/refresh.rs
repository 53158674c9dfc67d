//! Refreshing a computed column, in the same three steps as an index build: plan, run and commit.
//!
//! The plan has a stage for each stale computed input and then one for the column itself. Unlike an
//! index build, each task commits separately, so a failure does not lose the work of the other
//! tasks.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use fragmenta_commit::{Action, Committed, Transaction};
use fragmenta_coverage::RowSet;
use fragmenta_format::{Change, Generator, Manifest};
use fragmenta_planner::{Staleness, Work};
use rayon::prelude::*;

use super::task::TaskRun;
use crate::{
    ColumnPlan, ColumnResult, ColumnTask, Error, Predicate, Result, RowId, Table, Version,
};

/// Number of tasks per worker that an executor receives at a time. It is small because one failure
/// may lose the results of the whole group.
const TASKS_PER_WORKER: usize = 4;

/// How long a local task calls a function before it commits the values so far. A kill loses only the calls since then.
const COMMIT_INTERVAL: Duration = Duration::from_secs(10);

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
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ColumnOutcome {
    /// The last version that the refresh created, or the latest version if there was nothing to do.
    pub version: Version,
    /// The number of rows computed in this column, not counting work on its inputs.
    pub rows_computed: u64,
    /// The number of fragments that hold the computed rows.
    pub fragments_touched: u64,
    /// The rows that a function which [skips failures](crate::Function::skip_failures) has failed on, each with its error.
    pub skipped: BTreeMap<RowId, String>,
}

/// The rows that the tasks of a refresh have committed and skipped.
#[derive(Default)]
struct Tally {
    computed: RowSet,
    skipped: BTreeMap<RowId, String>,
}

impl Tally {
    fn outcome(self, head: &Manifest) -> ColumnOutcome {
        ColumnOutcome {
            version: head.version(),
            rows_computed: self.computed.len(),
            fragments_touched: head.fragments().locate(&self.computed).len() as u64,
            skipped: self.skipped,
        }
    }
}

impl Table {
    /// Computes the column in the rows that are new or whose inputs changed. Stale computed inputs
    /// are refreshed first.
    ///
    /// Each task commits when it finishes. If a task fails, the others still run, and the first
    /// error is returned. The values that a function returned before it failed are committed too.
    pub fn refresh_column(&self, name: &str) -> Result<ColumnOutcome> {
        self.refresh_column_with(name, &ColumnOptions::new())
    }

    /// Like [`refresh_column`](Self::refresh_column), with options.
    pub fn refresh_column_with(
        &self,
        name: &str,
        options: &ColumnOptions,
    ) -> Result<ColumnOutcome> {
        let (mut tally, mut input_tally) = (Tally::default(), Tally::default());
        self.retrying(|table| {
            let stages = table.plan_column_refresh(name, options)?.stages;
            let mut outcome = Ok(());
            for (number, tasks) in (1..).zip(&stages) {
                let tally = if number == stages.len() { &mut tally } else { &mut input_tally };
                outcome = outcome.and(table.compute(tasks, tally));
            }
            outcome
        })?;
        tally.skipped.append(&mut input_tally.skipped);
        Ok(tally.outcome(&*self.head()?))
    }

    /// Refreshes one column without refreshing its inputs. Rows with a stale input are skipped.
    pub(crate) fn refresh_single_column(&self, name: &str) -> Result<()> {
        self.retrying(|table| {
            let head = table.head()?;
            table.compute(
                &Staleness::named(&head, name)?.tasks(table.id(), &head, None),
                &mut Tally::default(),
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
            Some(Chosen::Passing(filter)) => Some(head.scan_matching(filter.clone()).row_ids()?),
        };
        ColumnPlan::new(self.id(), head.manifest(), name, chosen.as_ref(), options.rows_per_task)
    }

    /// Runs one task of a column refresh: computes the task's rows that still need it, and writes
    /// the values durably.
    ///
    /// If a function fails after it has returned some values, the result has those, and its commit reports the failure.
    pub fn run_column_task(&self, task: &ColumnTask) -> Result<ColumnResult> {
        self.with_cleanup(|table| {
            let progress = self.monitor().start("computing", Some(task.row_count()));
            let TaskRun { mut result, failure, .. } =
                table.snapshot()?.run_task(task, Duration::MAX, &progress)?;
            result.failure = match failure {
                Some(Error::InvalidInput { message }) if !result.layers.is_empty() => Some(message),
                Some(error) => return Err(error),
                None => None,
            };
            self.folder().sync(result.layers.iter().map(|layer| &layer.data.file)).map(|()| result)
        })
    }

    /// Commits the result of one task. A row is skipped if a concurrent write changed one of its
    /// inputs, or another refresh has computed it.
    ///
    /// Committing a result again changes nothing, and returns the original outcome.
    pub fn commit_column_result(&self, result: ColumnResult) -> Result<ColumnOutcome> {
        // Read nothing after the commit: an error would wrongly suggest that the commit failed.
        let mut tally = Tally::default();
        let committed = self.with_cleanup(|table| table.commit_values(result, &mut tally))?;
        Ok(ColumnOutcome { version: committed.version(), ..tally.outcome(&committed.manifest) })
    }

    /// Runs `tasks` one parallel group at a time, and commits each result.
    fn compute(&self, tasks: &[ColumnTask], tally: &mut Tally) -> Result<()> {
        let progress =
            self.monitor().start("computing", Some(tasks.iter().map(ColumnTask::row_count).sum()));
        let group_size = self.group_size(tasks);
        let (mut waiting, mut outcome) = (VecDeque::from(tasks.to_vec()), Ok(()));
        while !waiting.is_empty() {
            self.monitor().check()?;
            let group = Vec::from_iter(waiting.drain(..group_size.min(waiting.len())));
            let mut commits = Ok(());
            let delegated = self.delegate(&group, Work::Column, |bytes| {
                let committed = self.commit_values(ColumnResult::from_bytes(bytes)?, tally);
                commits = commits.clone().and(committed.map(drop));
                Ok(())
            });
            if let Some(delegated) = delegated {
                outcome = outcome.and(commits).and(delegated);
                continue;
            }
            let head = self.snapshot()?;
            let runs: Vec<Result<TaskRun>> = group
                .par_iter()
                .map(|task| head.run_task(task, COMMIT_INTERVAL, &progress))
                .collect();
            for (mut task, run) in group.into_iter().zip(runs) {
                outcome = outcome.and(run.and_then(|TaskRun { result, failure, unfinished }| {
                    self.commit_values(result, tally)?;
                    if !unfinished.is_empty() {
                        task.rows = unfinished;
                        waiting.push_front(task);
                    }
                    failure.map_or(Ok(()), Err)
                }));
            }
        }
        outcome
    }

    /// Returns how many of `tasks` run at once. A function with its own concurrency reaches it within one task.
    fn group_size(&self, tasks: &[ColumnTask]) -> usize {
        match (self.workers(), tasks.first().map(|task| &*task.generator)) {
            (Some(workers), _) => workers * TASKS_PER_WORKER,
            (None, Some(Generator::Function { name, version, .. }))
                if self
                    .database
                    .function_at(name, *version)
                    .is_ok_and(|function| function.concurrency().is_some()) =>
            {
                1
            }
            _ => rayon::current_num_threads(),
        }
    }

    /// Commits a task's result, and adds its rows to `tally`. Then it fails if the task's function did.
    fn commit_values(
        &self,
        ColumnResult { origin, field, generator, layers, unchanged, skipped, failure, .. }: ColumnResult,
        tally: &mut Tally,
    ) -> Result<Committed> {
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
        tally.computed |= &covered.collect::<RowSet>();
        tally.skipped.extend(skipped);
        failure.map_or(Ok(committed), |message| Err(Error::invalid(message)))
    }
}
