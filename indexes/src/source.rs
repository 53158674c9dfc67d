//! The input of a build, and a loader that reads it in rounds that fit the memory budget.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use arrow::array::RecordBatch;
use fragmenta_filter::Keys;
use fragmenta_format::{Error, Result};
use rayon::prelude::*;

use crate::Budget;

/// The keys that a segment is built from, in parts that can be read in any order and in parallel.
/// The first row of the first part has ordinal 0.
pub trait KeySource: Sync {
    /// The number of rows in each part.
    fn lengths(&self) -> Vec<u32>;

    /// Reads one part, with a column for each key. An error ends the build, which is also how a build is cancelled.
    fn read(&self, part: usize) -> Result<RecordBatch>;
}

impl KeySource for Vec<RecordBatch> {
    fn lengths(&self) -> Vec<u32> {
        self.iter().map(|keys| keys.num_rows() as u32).collect()
    }

    fn read(&self, part: usize) -> Result<RecordBatch> {
        Ok(self[part].clone())
    }
}

/// Encodes the keys of a part. Several columns are combined into one composite key per row.
pub fn keys_of(part: &RecordBatch) -> Result<Keys> {
    let columns = part.columns().iter().map(|column| Keys::encode(column).map_err(Error::invalid));
    let mut columns = columns.collect::<Result<Vec<Keys>>>()?;
    Ok(if columns.len() == 1 { columns.remove(0) } else { Keys::join(&columns) })
}

/// Reads a source in rounds. Each round reads parts in parallel until the budget's buffer is full.
pub(crate) struct PartLoader<'a> {
    source: &'a dyn KeySource,
    budget: Budget,
    /// The first ordinal of each part, followed by the total number of rows.
    starts: Vec<u32>,
    next: usize,
}

impl<'a> PartLoader<'a> {
    pub(crate) fn new(source: &'a dyn KeySource, budget: Budget) -> Result<Self> {
        let mut starts = vec![0u32];
        for length in source.lengths() {
            let end = starts[starts.len() - 1].checked_add(length);
            starts.push(end.ok_or_else(|| Error::invalid("a segment holds fewer than 2^32 rows"))?);
        }
        Ok(Self { source, budget, starts, next: 0 })
    }

    pub(crate) fn rows(&self) -> u32 {
        self.starts[self.starts.len() - 1]
    }

    pub(crate) fn rows_read(&self) -> u32 {
        self.starts[self.next]
    }

    pub(crate) fn is_done(&self) -> bool {
        self.next == self.starts.len() - 1
    }

    /// Reads the next round of parts, and returns the result of `process` for each, in order. `process` receives a
    /// part's first ordinal and its keys. It returns its result, and the peak memory that the result will need.
    pub(crate) fn next_round<T: Send>(
        &mut self,
        process: impl Fn(u32, &RecordBatch) -> Result<(T, usize)> + Sync,
    ) -> Result<Vec<T>> {
        let next = AtomicUsize::new(self.next);
        let held = AtomicUsize::new(0);
        let parts = self.starts.len() - 1;
        let work = |_| {
            let mut results = Vec::new();
            while held.load(Relaxed) <= self.budget.buffer_bytes()
                && let part = next.fetch_add(1, Relaxed)
                && part < parts
            {
                let result = self.read(part).and_then(|keys| process(self.starts[part], &keys));
                let (result, bytes) = result.inspect_err(|_| next.store(parts, Relaxed))?;
                held.fetch_add(bytes, Relaxed);
                results.push((part, result));
            }
            Ok(results)
        };
        let workers =
            (0..self.budget.workers().min(parts - self.next)).into_par_iter().with_max_len(1);
        let mut results: Vec<(usize, T)> =
            workers.map(work).collect::<Result<Vec<_>>>()?.into_iter().flatten().collect();
        results.sort_by_key(|(part, _)| *part);
        self.next += results.len();
        Ok(results.into_iter().map(|(_, result)| result).collect())
    }

    fn read(&self, part: usize) -> Result<RecordBatch> {
        match (self.source.read(part)?, self.starts[part + 1] - self.starts[part]) {
            (keys, length) if keys.num_rows() == length as usize && keys.num_columns() > 0 => {
                Ok(keys)
            }
            (_, length) => Err(Error::invalid(format!(
                "part {part} of the key source does not have the {length} keys that it declared"
            ))),
        }
    }
}
