//! Estimates from a sample how many rows pass a filter, and how many distinct values a column has.

use std::hash::BuildHasher;
use std::sync::{Arc, PoisonError};

use foldhash::fast::FixedState;
use fragmenta_coverage::RowSet;
use fragmenta_filter::Keys;
use fragmenta_format::{Error, Result};

use crate::{Column, Reader, ScanPlan};

/// A sample is this many runs of adjacent rows, spread evenly over the table. A run costs about one page per column.
const RUNS: u64 = 32;
const RUN_ROWS: u64 = 128;

impl Reader {
    /// Returns the live rows of the sample. A small table is its own sample.
    fn sample(&self) -> RowSet {
        let fragments = self.manifest.fragments();
        let total: u64 = fragments.iter().map(|fragment| u64::from(fragment.rows.count())).sum();
        if total <= RUNS * RUN_ROWS {
            return fragments.live().clone();
        }
        // The offset within each stride varies, so that the sample does not follow a period of the data.
        let stride = total / RUNS;
        let jitter = |run: u64| FixedState::default().hash_one(run) % (stride - RUN_ROWS + 1);
        let mut starts = (0..RUNS).map(|run| run * stride + jitter(run)).peekable();
        let (mut sample, mut first) = (RowSet::new(), 0);
        for fragment in fragments.iter() {
            let end = first + u64::from(fragment.rows.count());
            while let Some(start) = starts.next_if(|start| *start < end) {
                let span = (start - first) as u32..((start + RUN_ROWS).min(end) - first) as u32;
                sample |= &fragment.rows.rows_at([span]);
            }
            first = end;
        }
        &sample & fragments.live()
    }

    /// Estimates the number of distinct values in `column`.
    pub fn distinct_values(self: &Arc<Self>, column: Column) -> Result<f64> {
        let counts = || self.derived.distinct.lock().unwrap_or_else(PoisonError::into_inner);
        let rows = self.manifest.fragments().live().len() as f64;
        let Some(id) = column.id() else { return Ok(rows) };
        if let Some(known) = counts().get(&id) {
            return Ok(*known);
        }
        let values = self.read_rows(&self.sample(), vec![column])?;
        let count = distinct_among(&Keys::encode(values.column(0)).map_err(Error::invalid)?, rows);
        counts().insert(id, count);
        Ok(count)
    }
}

/// Estimates the distinct values among `rows` rows, of which `keys` is the sample.
///
/// Adjacent rows often share a value, so a repeat within a run says little. The estimate therefore comes from how often
/// two runs share a value.
fn distinct_among(keys: &Keys, rows: f64) -> f64 {
    let hash = |row: usize| keys.with_key(row, |key| FixedState::default().hash_one(key));
    let mut seen = Vec::from_iter(
        (0..keys.len()).filter_map(|row| Some((hash(row)?, row / RUN_ROWS as usize))),
    );
    seen.sort_unstable();
    seen.dedup();
    let runs_of_values = || seen.chunk_by(|a, b| a.0 == b.0).map(|runs| runs.len() as f64);
    let (observed, in_runs) = (runs_of_values().count() as f64, seen.len() as f64);
    let shared: f64 = runs_of_values().map(|runs| runs * (runs - 1.0) / 2.0).sum();
    let by_runs = rows * in_runs / keys.len().max(1) as f64;
    match keys.len() as f64 >= rows {
        true => observed.max(1.0),
        false => (in_runs * in_runs / 2.0 / shared).min(by_runs).max(observed).max(1.0),
    }
}

impl ScanPlan {
    /// Estimates the number of rows that pass the filter.
    pub fn estimated_rows(&self) -> Result<f64> {
        let live = self.reader.manifest.fragments().live().len() as f64;
        let Some(filter) = &self.filter else { return Ok(live) };
        let sample = self.reader.sample();
        let sampled = sample.len() as f64;
        let passing = self.reader.plan(Vec::new(), Some(filter), false)?.within(Some(sample));
        let passing = passing.run()?.rest()?.num_rows() as f64;
        Ok(live * passing.max(0.5) / sampled.max(1.0))
    }
}
