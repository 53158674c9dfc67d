//! Turns the rows of a partial join into the ranges of an index that hold their matches.

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::{Field, FieldRef};
use fragmenta::Result;

use super::{Comparison, Join, JoinIndex, Partial};
use crate::state::{Codec, Entries, PREFIX_END, Ranges};

/// A way to look rows up in one index of an input.
pub(super) struct Probe<'a> {
    pub(super) input: usize,
    pub(super) index: &'a JoinIndex,
    pub(super) codec: &'a Codec,
    /// The number of leading columns whose values are known.
    pub(super) keys: usize,
    /// The comparisons of the next column with known values.
    pub(super) bounds: Vec<Comparison>,
}

/// The ranges that a batch of rows reads.
pub(super) struct Probes {
    pub(super) ranges: Ranges,
    /// The rows that match the entries of each range, with their weights.
    pub(super) probing_rows: Vec<(u32, i64)>,
    /// The offset of each range's rows in `probing_rows`, and then the total length.
    pub(super) rows_start: Vec<usize>,
}

impl<'a> Probe<'a> {
    pub(super) fn new(
        join: &Join,
        input: usize,
        index: &'a JoinIndex,
        codec: &'a Codec,
        is_known: &[bool],
    ) -> Self {
        let keys = index.variables.iter().take_while(|variable| is_known[**variable]).count();
        let next = index.variables.get(keys).copied();
        let is_bound = |Comparison { low, high, .. }: &Comparison| {
            (Some(*low) == next && is_known[*high]) || (Some(*high) == next && is_known[*low])
        };
        Self {
            input,
            index,
            codec,
            keys,
            bounds: join.comparisons.iter().copied().filter(is_bound).collect(),
        }
    }

    /// Orders the probes of one input by how well they narrow it down.
    pub(super) fn precision(&self) -> (usize, usize) {
        (self.keys, self.bounds.len())
    }

    fn encode(
        &self,
        first: usize,
        variables: &[usize],
        values: &[Option<ArrayRef>],
        rows: usize,
    ) -> Result<Entries> {
        self.codec.encode(
            first,
            &Vec::from_iter(variables.iter().flat_map(|variable| values[*variable].clone())),
            rows,
        )
    }

    /// Returns the range for each of `rows` rows of `values`.
    pub(super) fn ranges(&self, values: &[Option<ArrayRef>], rows: usize) -> Result<Ranges> {
        let keys = self.encode(0, &self.index.variables[..self.keys], values, rows)?;
        let mut limits = Vec::new();
        for bound in &self.bounds {
            let is_lower = bound.high == self.index.variables[self.keys];
            let limit = self.encode(
                self.keys,
                &[if is_lower { bound.low } else { bound.high }],
                values,
                rows,
            )?;
            limits.push((limit, is_lower, is_lower == bound.is_strict));
        }
        let mut ranges = Ranges::default();
        for (row, key) in keys.iter().enumerate() {
            let (mut start, mut end) = (key.to_vec(), [key, &[PREFIX_END]].concat());
            for (limit, is_lower, is_after_equals) in &limits {
                let cut = [key, limit.get(row), if *is_after_equals { &[PREFIX_END] } else { &[] }]
                    .concat();
                if *is_lower { start = start.max(cut) } else { end = end.min(cut) }
            }
            ranges.push(&start, &end);
        }
        Ok(ranges)
    }

    /// Returns the ranges that `rows` must read. `carried` lists their variables that later steps need.
    pub(super) fn for_rows(&self, rows: &Partial, carried: &[usize]) -> Result<Probes> {
        if !self.bounds.is_empty() {
            return self.net_ranges(rows, carried);
        }
        let keys =
            self.encode(0, &self.index.variables[..self.keys], &rows.values, rows.weights.len())?;
        let mut probes = Probes::new();
        for equal in
            keys.sorted_positions().chunk_by(|a, b| keys.get(*a as usize) == keys.get(*b as usize))
        {
            probes.ranges.push_key(keys.get(equal[0] as usize));
            probes.add_rows(equal.iter().map(|row| (*row, rows.weights[*row as usize])));
        }
        Ok(probes)
    }

    /// Adds up the ranges of the rows that differ only in their bounds, and keeps the parts whose weight is not zero.
    ///
    /// When a threshold moves, its old value has the weight −1 and its new one +1. Only the rows between them are read.
    fn net_ranges(&self, rows: &Partial, carried: &[usize]) -> Result<Probes> {
        let count = rows.weights.len();
        let ranges = self.ranges(&rows.values, count)?;
        let columns = rows.columns(carried);
        let field =
            |values: &ArrayRef| FieldRef::new(Field::new("", values.data_type().clone(), true));
        let rest = Codec::new(&Vec::from_iter(columns.iter().map(field)), &[])?
            .encode(0, &columns, count)?;

        // Each range is a step up by its row's weight at its start, and a step down at its end.
        let mut steps = Vec::new();
        for (row, weight) in rows.weights.iter().enumerate() {
            let (start, end) = ranges.get(row);
            if start < end {
                steps.extend([
                    (rest.get(row), start, *weight, row),
                    (rest.get(row), end, -weight, row),
                ]);
            }
        }
        steps.sort_unstable();
        let (mut parts, mut weight) = (Vec::new(), 0);
        for [(_, start, step, row), (_, end, ..)] in steps.array_windows() {
            weight += step;
            if weight != 0 && start < end {
                parts.push((*start, *end, *row as u32, weight));
            }
        }
        parts.sort_unstable();
        let mut probes = Probes::new();
        for equal in parts.chunk_by(|a, b| (a.0, a.1) == (b.0, b.1)) {
            probes.ranges.push(equal[0].0, equal[0].1);
            probes.add_rows(equal.iter().map(|(_, _, row, weight)| (*row, *weight)));
        }
        Ok(probes)
    }
}

impl Probes {
    fn new() -> Self {
        Self { ranges: Ranges::default(), probing_rows: Vec::new(), rows_start: vec![0] }
    }

    /// Records the rows that match the last range.
    fn add_rows(&mut self, rows: impl Iterator<Item = (u32, i64)>) {
        self.probing_rows.extend(rows);
        self.rows_start.push(self.probing_rows.len());
    }
}
