//! Calls a column's function for one task, and keeps every value that it has returned, whatever fails later.

use std::sync::mpsc;
use std::time::{Duration, Instant};

use arrow::array::{ArrayRef, RecordBatch};
use fragmenta_coverage::RowSet;
use fragmenta_memory::{Sorted, Sorter, with_sort_keys};

use super::values::Evaluator;
use crate::monitor::Tracker;
use crate::{Error, Function, Monitor, Result, RowId, Snapshot};

/// The ids of some rows, and their inputs.
pub(super) type Inputs = (Vec<RowId>, RecordBatch);

/// The outcome of a call for some rows.
enum Answer {
    Values(Vec<RowId>, ArrayRef),
    Skipped(RowId, String),
    Failed(Error),
}

/// The calls of one task.
pub(super) struct Calls<'a> {
    caller: Caller<'a>,
    /// No call starts after this long, so that the values so far can be committed.
    time_limit: Duration,
    first_call: Option<Instant>,
    /// The rows that a call was made for.
    pub(super) attempted: RowSet,
    pub(super) skipped: Vec<(RowId, String)>,
    /// The first failure. No call starts after it.
    pub(super) failure: Option<Error>,
}

#[derive(Clone, Copy)]
struct Caller<'a> {
    evaluator: &'a Evaluator,
    function: &'a Function,
    monitor: &'a Monitor,
}

impl<'a> Calls<'a> {
    /// Returns `None` if the column is computed by a formula.
    pub(super) fn new(
        evaluator: &'a Evaluator,
        monitor: &'a Monitor,
        time_limit: Duration,
    ) -> Option<Self> {
        Some(Self {
            caller: Caller { evaluator, function: evaluator.function()?, monitor },
            time_limit,
            first_call: None,
            attempted: RowSet::new(),
            skipped: Vec::new(),
            failure: None,
        })
    }

    pub(super) fn has_stopped(&self) -> bool {
        self.failure.is_some()
            || self.first_call.is_some_and(|start| start.elapsed() >= self.time_limit)
    }

    /// Calls the function on `batches` until they end or the calls stop. Returns the computed rows, and batches of their ids
    /// and values, in order of id.
    pub(super) fn run(
        &mut self,
        snapshot: &Snapshot,
        mut batches: impl Iterator<Item = Result<Inputs>>,
        progress: &Tracker<'_>,
    ) -> Result<(RowSet, Sorted)> {
        let (mut computed, mut sorter) = (RowSet::new(), Sorter::new(snapshot.memory()));
        let (caller, limit) = (self.caller, self.caller.function.concurrency().unwrap_or(1));
        std::thread::scope(|scope| -> Result<()> {
            let (answers, answered) = mpsc::channel();
            let mut running = 0;
            loop {
                while running < limit
                    && let Some((rows, inputs)) = self.next_batch(&mut batches, progress)
                {
                    let answers = answers.clone();
                    let call = move || drop(answers.send(caller.answer(&rows, &inputs, true)));
                    if limit == 1 {
                        call()
                    } else {
                        _ = scope.spawn(call)
                    }
                    running += 1;
                }
                if running == 0 {
                    return Ok(());
                }
                running -= 1;
                for answer in answered.recv().unwrap_or_default() {
                    match answer {
                        Answer::Values(rows, values) => {
                            computed |= &RowSet::from_iter(rows.iter().copied());
                            let values = RecordBatch::try_from_iter_with_nullable([(
                                "value", values, true,
                            )])?;
                            sorter.push(with_sort_keys(
                                rows.iter().map(|row| row.get()).collect(),
                                &values,
                            )?)?;
                        }
                        Answer::Skipped(row, cause) => self.skipped.push((row, cause)),
                        Answer::Failed(error) => _ = self.failure.get_or_insert(error),
                    }
                }
            }
        })?;
        Ok((computed, snapshot.sorted(sorter)?))
    }

    /// Returns the inputs of the next call, unless the calls have stopped.
    fn next_batch(
        &mut self,
        batches: &mut impl Iterator<Item = Result<Inputs>>,
        progress: &Tracker<'_>,
    ) -> Option<Inputs> {
        let next = (!self.has_stopped()).then(|| batches.next())??;
        let next = next.and_then(|next| progress.advance(next.0.len()).map(|()| next));
        let (rows, inputs) = next.map_err(|error| self.failure = Some(error)).ok()?;
        self.first_call.get_or_insert_with(Instant::now);
        self.attempted |= &RowSet::from_iter(rows.iter().copied());
        Some((rows, inputs))
    }
}

impl Caller<'_> {
    /// Computes `rows`. Only a whole batch and a single row are retried, so that halving does not multiply the waits.
    fn answer(self, rows: &[RowId], inputs: &RecordBatch, is_whole: bool) -> Vec<Answer> {
        let attempt = || self.monitor.check().and_then(|()| self.evaluator.cells(rows, inputs));
        let outcome = if is_whole || rows.len() == 1 {
            self.function.with_retries(self.monitor, attempt)
        } else {
            attempt()
        };
        match (outcome, self.function.skips_failures(), rows) {
            (Ok(values), ..) => vec![Answer::Values(rows.to_vec(), values)],
            (Err(Error::InvalidInput { message }), true, [row]) => {
                vec![Answer::Skipped(*row, message)]
            }
            (Err(Error::InvalidInput { .. }), true, [_, _, ..]) => {
                let (first, second) = rows.split_at(rows.len() / 2);
                let mut answers = self.answer(first, &inputs.slice(0, first.len()), false);
                answers.extend(self.answer(
                    second,
                    &inputs.slice(first.len(), second.len()),
                    false,
                ));
                answers
            }
            (Err(error), ..) => vec![Answer::Failed(error)],
        }
    }
}
