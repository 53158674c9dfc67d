//! Reads a shard of a snapshot's rows in a random order, a bounded number at a time.
//!
//! The rows are cut into small blocks of adjacent rows, and the blocks are shuffled. A shard is one range of that order. It is
//! read in windows of many blocks, and the rows of each window are shuffled again. The order depends only on the rows and
//! the seed, so the processes that read the shards need not talk to each other.

use std::sync::Mutex;

use arrow::array::RecordBatch;
use arrow_pyarrow::PyArrowType;
use fragmenta::{Error, Result, Scan, Snapshot};
use fragmenta_coverage::RowList;
use pyo3::prelude::*;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::call::{call, check_readable};
use crate::lock::locked;

const WINDOW_BYTES: u64 = 64 << 20;
const MAX_WINDOW_ROWS: u64 = 1 << 20;
/// The minimum number of blocks in a window. In a small table, blocks shrink until it has 64 times this many.
const WINDOW_BLOCKS: u32 = 256;

/// An iterator over the windows of one shard.
#[pyclass(frozen)]
pub(crate) struct Windows {
    snapshot: Snapshot,
    columns: Vec<String>,
    /// `None` if there are no rows.
    rows: Option<RowList>,
    /// The positions in `rows` that are still to be read.
    positions: Mutex<Box<dyn Iterator<Item = u32> + Send>>,
    window_rows: u32,
    seed: Option<u64>,
}

impl Windows {
    /// Orders the rows of `scan`, which reads `snapshot`. Without a `seed` they are in order of id.
    pub(crate) fn new(
        snapshot: &Snapshot,
        scan: Scan,
        seed: Option<u64>,
        (shard, shards): (u32, u32),
    ) -> Result<Self> {
        let columns = scan.schema()?.fields().iter().map(|field| field.name().clone()).collect();
        let rows = scan.row_ids()?;
        let count = u32::try_from(rows.len())
            .map_err(|_| Error::invalid("batches() takes fewer than 2^32 rows; give a filter"))?;
        let window_rows =
            (WINDOW_BYTES / snapshot.row_bytes().max(1)).clamp(1, MAX_WINDOW_ROWS) as u32;
        let block_rows = (window_rows.min(count / 64) / WINDOW_BLOCKS).max(1);
        let mut starts = Vec::from_iter((0..count).step_by(block_rows as usize));
        shuffle(&mut starts, seed);
        let order = starts
            .into_iter()
            .flat_map(move |start| start..count.min(start.saturating_add(block_rows)));
        let [start, end] = [shard, shard + 1]
            .map(|shard| (u64::from(count) * u64::from(shard) / u64::from(shards)) as usize);
        let positions = Mutex::new(
            Box::new(order.take(end).skip(start)) as Box<dyn Iterator<Item = u32> + Send>
        );
        Ok(Self {
            snapshot: snapshot.clone(),
            columns,
            rows: RowList::new(rows),
            positions,
            window_rows,
            seed,
        })
    }

    fn read(&self) -> Result<Option<RecordBatch>> {
        check_readable(self.snapshot.table().database())?;
        let mut window =
            Vec::from_iter(locked(&self.positions).by_ref().take(self.window_rows as usize));
        shuffle(&mut window, self.seed.map(|seed| !seed));
        let Some(rows) = self.rows.as_ref().filter(|_| !window.is_empty()) else { return Ok(None) };
        let ids =
            Vec::from_iter(rows.iter_at(window.into_iter().map(|position| position..position + 1)));
        self.snapshot.take(&ids, &self.columns).map(Some)
    }
}

fn shuffle(positions: &mut [u32], seed: Option<u64>) {
    if let Some(seed) = seed {
        positions.sort_by_cached_key(|position| xxh3_64_with_seed(&position.to_le_bytes(), seed));
    }
}

#[pymethods]
impl Windows {
    fn __iter__(this: PyRef<'_, Self>) -> PyRef<'_, Self> {
        this
    }

    fn __next__(&self, py: Python<'_>) -> PyResult<Option<PyArrowType<RecordBatch>>> {
        Ok(call(py, |_| self.read())?.map(PyArrowType))
    }
}
