//! The first phase of the external merge sort, which cuts the input into sorted runs.

use std::ops::Range;

use arrow::array::RecordBatch;
use fragmenta_format::Result;

use crate::sorted::Merge;
use crate::{Memory, Reservation, Sorted, Spool, batch_bytes, gather, slices, sort_keys};

/// A row's key, the number of its batch, and its position in that batch.
type SortEntry = (u64, u32, u32);

/// Sorts any number of rows by their [`sort_keys`]. Rows with equal keys keep their order.
#[derive(Debug)]
pub struct Sorter {
    memory: Memory,
    /// The rows of the next run. `reservation` accounts for them.
    unsorted: Vec<RecordBatch>,
    reservation: Reservation,
    /// The sorted runs, cut into pages: batches small enough that a merge can hold one from each run.
    pages: Spool,
    runs: Vec<Range<usize>>,
    largest_page: usize,
}

impl Sorter {
    /// Creates an empty sorter.
    pub fn new(memory: &Memory) -> Self {
        Self {
            memory: memory.clone(),
            unsorted: Vec::new(),
            reservation: memory.reservation(),
            pages: Spool::new(memory),
            runs: Vec::new(),
            largest_page: 1,
        }
    }

    /// Adds rows. All batches must have the same columns.
    pub fn push(&mut self, batch: RecordBatch) -> Result<()> {
        for batch in slices(batch, self.memory.batch_bytes()) {
            let bytes = batch_bytes(&batch) + batch.num_rows() * size_of::<SortEntry>();
            self.reservation.resize(self.reservation.bytes() + bytes);
            self.unsorted.push(batch);
            if self.reservation.bytes() >= 4 * self.memory.batch_bytes() {
                self.end_run()?;
            }
        }
        Ok(())
    }

    /// Returns the rows in key order. If there are more runs than one merge can hold, some are merged first. Those
    /// merges call `check` for each batch and stop at its first error, which lets the caller cancel them.
    pub fn finish(mut self, check: impl Fn() -> Result<()>) -> Result<Sorted> {
        self.end_run()?;
        let bytes = self.memory.batch_bytes();
        let mut next = 0;
        loop {
            let fan_in = (self.memory.limit() / 8 / self.largest_page).max(4);
            if self.runs.len() <= fan_in {
                let merge = Merge::new(self.runs, bytes, &mut self.pages)?;
                return Ok(Sorted::new(merge, self.pages));
            }
            // Only neighbouring runs are merged, which keeps equal keys in order.
            let count = fan_in.min(self.runs.len() - fan_in + 1);
            next = if next + count > self.runs.len() { 0 } else { next };
            let runs = self.runs.drain(next..next + count).collect();
            let mut merge = Merge::new(runs, bytes, &mut self.pages)?;
            let first = self.pages.batch_count();
            while let Some(batch) = merge.next(&mut self.pages)? {
                check()?;
                self.add_pages(batch)?;
            }
            self.runs.insert(next, first..self.pages.batch_count());
            next += 1;
        }
    }

    fn end_run(&mut self) -> Result<()> {
        let batches = std::mem::take(&mut self.unsorted);
        let rows: usize = batches.iter().map(RecordBatch::num_rows).sum();
        if rows == 0 {
            return Ok(());
        }
        let mut entries: Vec<SortEntry> = Vec::with_capacity(rows);
        for (number, batch) in (0..).zip(&batches) {
            entries.extend((0..).zip(sort_keys(batch)).map(|(row, key)| (*key, number, row)));
        }
        entries.sort_unstable();
        let row_bytes = batches.iter().map(batch_bytes).sum::<usize>().div_ceil(rows);
        let first = self.pages.batch_count();
        for entries in entries.chunks((self.page_bytes() / row_bytes).max(1)) {
            let picks = entries.iter().map(|(_, batch, row)| (*batch as usize, *row as usize));
            self.add_pages(gather(&batches, picks)?)?;
        }
        self.runs.push(first..self.pages.batch_count());
        self.reservation.resize(0);
        Ok(())
    }

    fn add_pages(&mut self, batch: RecordBatch) -> Result<()> {
        slices(batch, self.page_bytes() * 3 / 2).try_for_each(|page| {
            self.largest_page = self.largest_page.max(batch_bytes(&page));
            self.pages.push(page)
        })
    }

    fn page_bytes(&self) -> usize {
        self.memory.batch_bytes() / 16
    }
}
