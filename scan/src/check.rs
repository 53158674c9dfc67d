//! Evaluates a filter on the rows of a chunk, one step after another. Each step reads its columns only for the rows
//! that passed the steps before it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use arrow::array::ArrayRef;
use arrow::buffer::BooleanBuffer;
use fragmenta_filter::{Condition, KeyFilter, Leaf, Operand, Query};
use fragmenta_format::{Error, Result};

use crate::columns::{Source, batch_as_read};
use crate::plan::Hint;
use crate::selection::Selection;
use crate::{Column, Reader};

/// A hint is skipped while more than this share of the rows passes it.
const MAX_HINT_PASS_RATE: f64 = 0.75;

/// A skipped hint is still tried on one in this many chunks, because the rows of later chunks may differ.
const RETRY_CHUNKS: u64 = 8;

enum Test {
    Condition(Box<Condition>),
    Keys(Arc<KeyFilter>),
}

struct Step {
    test: Test,
    columns: Vec<Column>,
    /// Whether the test takes strings as a dictionary array.
    takes_dictionary: bool,
    /// Whether the step is cheap and cannot fail, so that it may run before steps that were written before it.
    is_movable: bool,
    is_hint: bool,
    /// The number of chunks on which the hint could have been skipped.
    chunks: AtomicU64,
    /// A moving average of the share of the rows that pass, as the bits of an `f64`.
    pass_rate: AtomicU64,
}

impl Step {
    fn new(test: Test, columns: Vec<Column>) -> Self {
        let (chunks, pass_rate) = Default::default();
        let (takes_dictionary, is_movable, is_hint) = (false, false, false);
        Self { test, columns, takes_dictionary, is_movable, is_hint, chunks, pass_rate }
    }

    fn of(reader: &Reader, condition: Condition) -> Result<Self> {
        let columns = Column::each_named(reader.manifest.schema(), condition.columns())?;
        Ok(Self::new(Test::Condition(condition.into()), columns))
    }

    fn pass_rate(&self) -> f64 {
        f64::from_bits(self.pass_rate.load(Relaxed))
    }

    fn is_skipped(&self) -> bool {
        self.is_hint
            && self.pass_rate() > MAX_HINT_PASS_RATE
            && !self.chunks.fetch_add(1, Relaxed).is_multiple_of(RETRY_CHUNKS)
    }

    fn run(&self, values: &[ArrayRef], rows: usize) -> Result<BooleanBuffer> {
        let passing = match &self.test {
            Test::Keys(filter) => filter.evaluate(&values[0]),
            Test::Condition(condition) => {
                let fields = self.columns.iter().map(Column::field);
                condition.evaluate(&batch_as_read(fields, values.to_vec(), rows)?)
            }
        };
        let passing = passing.map_err(Error::invalid)?;
        let share = passing.count_set_bits() as f64 / rows as f64;
        self.pass_rate.store(((self.pass_rate() + share) / 2.0).to_bits(), Relaxed);
        Ok(passing)
    }
}

fn takes_dictionary(condition: &Condition) -> bool {
    match condition {
        Condition::Leaf(Leaf { operand: Operand::Column(_), query, .. }) => {
            matches!(query, Query::Keys(_) | Query::Text(..))
        }
        Condition::All(parts) | Condition::Any(parts) => parts.iter().all(takes_dictionary),
        _ => false,
    }
}

/// The steps of a filter and of a scan's hints.
pub(crate) struct Check(Vec<Step>);

impl Check {
    /// Creates the steps for `condition` and `hints`. With `is_stepwise`, each conjunct is a step. Otherwise all columns
    /// are read at once, which takes fewer round trips.
    pub(crate) fn new(
        reader: &Reader,
        condition: Option<&Condition>,
        hints: &[Hint],
        is_stepwise: bool,
    ) -> Result<Self> {
        let mut steps = Vec::new();
        match condition {
            // Computing a column may fail on the rows that the other conjuncts reject, so those are tested first.
            Some(condition) if !reader.files.on_read.is_empty() => {
                let first =
                    reader.testable_first(condition, |id| reader.files.on_read(id).is_some());
                let first = first.filter(|parts| !parts.is_empty()).map(Condition::All);
                for condition in first.into_iter().chain([condition.clone()]) {
                    steps.push(Step::of(reader, condition)?);
                }
            }
            Some(condition) if is_stepwise => {
                for part in condition.conjuncts() {
                    let (takes_dictionary, is_movable) =
                        (takes_dictionary(part), !part.is_costly());
                    steps.push(Step {
                        takes_dictionary,
                        is_movable,
                        ..Step::of(reader, part.clone())?
                    });
                }
            }
            Some(condition) => steps.push(Step::of(reader, condition.clone())?),
            None => {}
        }
        for hint in hints {
            let step = match hint {
                Hint::Keys(column, filter) => {
                    Step::new(Test::Keys(filter.clone()), vec![column.clone()])
                }
                Hint::Passing(condition) => Step::of(reader, condition.clone())?,
            };
            let is_stored =
                |column: &Column| column.id().is_none_or(|id| reader.files.on_read(id).is_none());
            if step.columns.iter().all(is_stored) {
                steps.push(Step { is_movable: true, is_hint: true, ..step });
            }
        }
        Ok(Self(steps))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Removes the failing rows from `rows`, which will then be asked for the columns `wanted`.
    pub(crate) fn apply(&self, rows: &mut Selection<'_>, wanted: &[Column]) -> Result<()> {
        let rank = |step: &Step| if step.is_movable { step.pass_rate() } else { f64::INFINITY };
        let steps = self.0.iter().filter(|step| !step.is_skipped());
        let mut steps = Vec::from_iter(steps.map(|step| (rank(step), step)));
        steps.sort_by(|(one, _), (other, _)| one.total_cmp(other));
        for (done, (_, step)) in steps.iter().enumerate() {
            if rows.len() == 0 {
                break;
            }
            let later = steps[done + 1..].iter().flat_map(|(_, step)| &step.columns);
            let needed: Vec<Source> = later.chain(wanted).map(|column| column.source).collect();
            let values = rows.read_to_test(&step.columns, step.takes_dictionary)?;
            rows.keep(&step.run(&values, rows.len())?, &needed)?;
        }
        Ok(())
    }
}
