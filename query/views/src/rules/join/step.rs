//! Computes one term of a delta join, by joining one input after another.

use datafusion::arrow::array::{ArrayRef, BooleanArray, UInt32Array, make_comparator};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::compute::{FilterBuilder, SortOptions, take};
use fragmenta::{Database, Error, Result};

use super::probe::{Probe, Probes};
use super::{Join, JoinIndex, Partial};
use crate::delta::{Delta, Sink, filter_weights, rows_within};
use crate::state::{Codec, Entries, Index, Runs, Weighted};

/// The number of rows whose matches are counted to choose the next input.
const SAMPLE_ROWS: usize = 24;

/// One term of the join's delta: the delta of the input `start`, joined with the other inputs.
pub(super) struct Term<'a> {
    pub(super) join: &'a Join,
    pub(super) indexes: &'a [(&'a Index, &'a Codec)],
    pub(super) start: usize,
    /// For each input, whether the term has its rows after the refresh, and not before.
    pub(super) is_new: Vec<bool>,
    pub(super) database: &'a Database,
}

/// Which inputs have been joined, and which variables they have.
#[derive(Clone)]
struct Progress {
    is_joined: Vec<bool>,
    is_known: Vec<bool>,
}

/// The rows that a probe has matched so far, and has not yet passed on.
#[derive(Default)]
struct Matches {
    /// The entries of the probed index, without their keys.
    entries: Entries,
    /// For each pair, its row of the partial result and its entry.
    rows: Vec<u32>,
    partners: Vec<u32>,
    weights: Vec<i64>,
}

impl<'a> Term<'a> {
    pub(super) fn delta(&self) -> Runs<'a> {
        self.indexes[self.join.inputs[self.start][0].position].0.delta()
    }

    fn rows_of(&self, input: usize, index: &JoinIndex) -> Runs<'a> {
        let index = self.indexes[index.position].0;
        if self.is_new[input] { index.after() } else { index.before() }
    }

    pub(super) fn may_have_rows(&self) -> bool {
        let mut others =
            self.join.inputs.iter().enumerate().filter(|(input, _)| *input != self.start);
        !self.delta().is_empty()
            && others.all(|(input, indexes)| !self.rows_of(input, &indexes[0]).is_empty())
    }

    /// Joins a batch of [`delta`](Self::delta) with the other inputs.
    pub(super) fn join_batch(&self, batch: Weighted, emit: Sink<'_>) -> Result<()> {
        let index = &self.join.inputs[self.start][0];
        let Delta { columns, weights } = self.indexes[index.position].1.decode_delta(batch)?;
        let mut rows = Partial { values: vec![None; self.join.variables], weights };
        index
            .variables
            .iter()
            .zip(columns)
            .for_each(|(variable, values)| rows.values[*variable] = Some(values));
        let nothing = Progress {
            is_joined: vec![false; self.join.inputs.len()],
            is_known: vec![false; self.join.variables],
        };
        let progress = nothing.with(self.start, index);
        self.extend(self.check(rows, None, &progress, None)?, &progress, emit)
    }

    /// Joins `rows` with the inputs that are left, and emits the result.
    fn extend(&self, rows: Partial, progress: &Progress, emit: Sink<'_>) -> Result<()> {
        if rows.weights.is_empty() {
            return Ok(());
        }
        self.database.monitor().check()?;
        let Some(probe) = self.next_probe(&rows, progress)? else {
            return emit(Delta { columns: rows.columns(&self.join.output), weights: rows.weights });
        };
        let later = progress.with(probe.input, probe.index);
        let is_carried = self.needed_variables(&probe, progress, &later);
        let carried = Vec::from_iter(
            (0..is_carried.len())
                .filter(|variable| is_carried[*variable] && progress.is_known[*variable]),
        );
        let Probes { ranges, probing_rows, rows_start } = probe.for_rows(&rows, &carried)?;

        let max_bytes = self.database.memory().batch_bytes() / 4;
        let max_rows = rows_within(max_bytes, &rows.columns(&carried), rows.weights.len());
        let flush = |matches: &mut Matches| {
            let joined = self.pair_up(&rows, &carried, &probe, std::mem::take(matches))?;
            self.extend(self.check(joined, Some(progress), &later, Some(&probe))?, &later, emit)
        };
        let mut matches = Matches::default();
        self.rows_of(probe.input, probe.index).visit(&ranges, |range, partners| {
            let mut key_bytes = None;
            while let Some((entry, weight)) = partners.next()? {
                let key_bytes = match key_bytes {
                    Some(bytes) => bytes,
                    None => *key_bytes.insert(probe.codec.key(entry, probe.keys)?.len()),
                };
                for (place, (row, row_weight)) in
                    probing_rows[rows_start[range]..rows_start[range + 1]].iter().enumerate()
                {
                    if place == 0 || matches.entries.is_empty() {
                        matches.entries.push(&entry[key_bytes..]);
                    }
                    matches.rows.push(*row);
                    matches.partners.push(matches.entries.len() as u32 - 1);
                    matches.weights.push(row_weight.checked_mul(weight).ok_or_else(too_many_rows)?);
                    if matches.rows.len() >= max_rows.min(max_bytes / entry.len().max(1)) {
                        flush(&mut matches)?;
                    }
                }
            }
            Ok(())
        })?;
        flush(&mut matches)
    }

    /// Chooses the input to join next, and its index. Returns `None` if none is left.
    fn next_probe(&self, rows: &Partial, progress: &Progress) -> Result<Option<Probe<'a>>> {
        let left =
            self.join.inputs.iter().enumerate().filter(|(input, _)| !progress.is_joined[*input]);
        let mut probes = Vec::from_iter(left.filter_map(|(input, indexes)| {
            let probe = |index: &'a JoinIndex| {
                Probe::new(
                    self.join,
                    input,
                    index,
                    self.indexes[index.position].1,
                    &progress.is_known,
                )
            };
            indexes.iter().map(probe).max_by_key(Probe::precision)
        }));
        if probes.iter().any(|probe| probe.precision() > (0, 0)) {
            probes.retain(|probe| probe.precision() > (0, 0));
        }
        if probes.len() < 2 {
            return Ok(probes.pop());
        }
        let count = rows.weights.len();
        let sampled =
            UInt32Array::from_iter_values((0..count as u32).step_by(count.div_ceil(SAMPLE_ROWS)));
        let sample = rows.take(
            &Vec::from_iter(
                (0..rows.values.len()).filter(|variable| rows.values[*variable].is_some()),
            ),
            &sampled,
        )?;
        let mut costs = Vec::new();
        for probe in &probes {
            let partners = self.rows_of(probe.input, probe.index);
            let (ranges, mut reader) = (probe.ranges(&sample, sampled.len())?, partners.reader()?);
            let matches = (0..ranges.len())
                .map(|row| ranges.get(row))
                .map(|(start, end)| reader.estimate(start, end));
            costs.push((matches.sum::<Result<u64>>()?, partners.bytes()));
        }
        Ok(probes.into_iter().zip(costs).min_by_key(|(_, cost)| *cost).map(|(probe, _)| probe))
    }

    /// Returns whether each variable is still needed once `probe` has found its entries.
    fn needed_variables(
        &self,
        probe: &Probe<'_>,
        before: &Progress,
        after: &Progress,
    ) -> Vec<bool> {
        let Join { variables, inputs, comparisons, conditions, output } = self.join;
        let later_inputs =
            inputs.iter().zip(&after.is_joined).filter(|(_, is_joined)| !**is_joined);
        let compared = comparisons.iter().filter(|comparison| !probe.bounds.contains(comparison));
        let compared = compared.map(|comparison| vec![comparison.low, comparison.high]);
        let tested = conditions.iter().map(|condition| condition.reads.clone()).chain(compared);
        let mut is_needed = vec![false; *variables];
        later_inputs
            .flat_map(|(indexes, _)| &indexes[0].variables)
            .chain(output)
            .chain(&probe.index.variables[probe.keys..])
            .copied()
            .chain(tested.filter(|reads| !before.knows(reads)).flatten())
            .for_each(|variable| is_needed[variable] = true);
        is_needed
    }

    /// Returns the pairs in `matches` that agree on the variables which the probe's key left out.
    fn pair_up(
        &self,
        rows: &Partial,
        carried: &[usize],
        probe: &Probe<'_>,
        matches: Matches,
    ) -> Result<Partial> {
        let mut joined =
            Partial { values: rows.take(carried, &matches.rows.into())?, weights: matches.weights };
        let columns =
            probe.codec.decode(probe.keys, &mut Vec::from_iter(matches.entries.iter()))?;
        let is_one_to_one = matches.partners.len() == matches.entries.len();
        let partners = UInt32Array::from(matches.partners);
        let mut agrees = BooleanBuffer::new_set(partners.len());
        for (variable, values) in probe.index.variables[probe.keys..].iter().zip(columns) {
            let values = if is_one_to_one { values } else { take(&values, &partners, None)? };
            if let Some(known) = joined.values[*variable].replace(values.clone()) {
                let compare = make_comparator(&known, &values, SortOptions::default())?;
                agrees = &agrees
                    & &BooleanBuffer::collect_bool(agrees.len(), |row| compare(row, row).is_eq());
            }
        }
        joined.filter(&BooleanArray::new(agrees, None))
    }

    /// Applies the conditions whose variables have all become known between `before` and `after`, except those that
    /// `probe` has met.
    fn check(
        &self,
        mut rows: Partial,
        before: Option<&Progress>,
        after: &Progress,
        probe: Option<&Probe<'_>>,
    ) -> Result<Partial> {
        let is_due = |reads: &[usize]| {
            after.knows(reads) && before.is_none_or(|before| !before.knows(reads))
        };
        for comparison in &self.join.comparisons {
            let compared = [comparison.low, comparison.high];
            if is_due(&compared) && probe.is_none_or(|probe| !probe.bounds.contains(comparison)) {
                let compare = make_comparator(
                    &rows.column(compared[0]),
                    &rows.column(compared[1]),
                    SortOptions::default(),
                )?;
                let holds = |row| {
                    if comparison.is_strict {
                        compare(row, row).is_lt()
                    } else {
                        compare(row, row).is_le()
                    }
                };
                let passes =
                    BooleanArray::new(BooleanBuffer::collect_bool(rows.weights.len(), holds), None);
                rows = rows.filter(&passes)?;
            }
        }
        for condition in self.join.conditions.iter().filter(|condition| is_due(&condition.reads)) {
            if !rows.weights.is_empty() {
                let passes =
                    condition.test(|variable| rows.column(variable), rows.weights.len())?;
                rows = rows.filter(&passes)?;
            }
        }
        Ok(rows)
    }
}

impl Progress {
    fn with(&self, input: usize, index: &JoinIndex) -> Self {
        let mut next = self.clone();
        next.is_joined[input] = true;
        index.variables.iter().for_each(|variable| next.is_known[*variable] = true);
        next
    }

    fn knows(&self, variables: &[usize]) -> bool {
        variables.iter().all(|variable| self.is_known[*variable])
    }
}

impl Partial {
    fn column(&self, variable: usize) -> ArrayRef {
        self.values[variable].clone().expect("a variable is carried for as long as it is needed")
    }

    pub(super) fn columns(&self, variables: &[usize]) -> Vec<ArrayRef> {
        variables.iter().map(|variable| self.column(*variable)).collect()
    }

    /// Returns the values of `variables` alone, in `rows`.
    fn take(&self, variables: &[usize], rows: &UInt32Array) -> Result<Vec<Option<ArrayRef>>> {
        let mut values = vec![None; self.values.len()];
        for variable in variables {
            values[*variable] = Some(take(&self.column(*variable), rows, None)?);
        }
        Ok(values)
    }

    fn filter(self, passes: &BooleanArray) -> Result<Self> {
        if passes.true_count() == passes.len() {
            return Ok(self);
        }
        let filter = FilterBuilder::new(passes).optimize().build();
        let values = self
            .values
            .iter()
            .map(|values| values.as_ref().map(|values| filter.filter(values)).transpose());
        Ok(Self {
            values: values.collect::<Result<_, _>>()?,
            weights: filter_weights(&self.weights, passes),
        })
    }
}

fn too_many_rows() -> Error {
    Error::invalid("overflow: a join has more rows than Int64 can count")
}
