//! The second phase of the external merge sort, which merges the sorted runs as a stream.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use fragmenta_format::Result;

use crate::{Spool, batch_bytes, gather, sort_keys};

/// The rows of a [`Sorter`](crate::Sorter) in key order, as batches that are never empty.
#[derive(Debug)]
pub struct Sorted {
    merge: Merge,
    pages: Spool,
    /// A stack of batches that were put back. They come before the merge's remaining rows.
    returned: Vec<RecordBatch>,
}

impl Sorted {
    pub(crate) fn new(merge: Merge, pages: Spool) -> Self {
        Self { merge, pages, returned: Vec::new() }
    }

    /// Puts `batch` back, to be returned next. Its keys must not be greater than the remaining keys.
    pub fn put_back(&mut self, batch: RecordBatch) {
        self.returned.extend((batch.num_rows() > 0).then_some(batch));
    }

    /// Returns the leading rows of the next batch whose keys are `wanted`, or `None` if there are no such rows. Once
    /// `wanted` is false for a key, it must be false for all greater keys.
    pub fn next_while(&mut self, wanted: impl Fn(u64) -> bool) -> Option<Result<RecordBatch>> {
        self.next_rows(|keys| keys.partition_point(|key| wanted(*key)))
    }

    /// Returns the next batch, cut to at most `rows` rows. The rest is returned later.
    pub fn next_at_most(&mut self, rows: usize) -> Option<Result<RecordBatch>> {
        self.next_rows(|keys| keys.len().min(rows))
    }

    fn next_rows(&mut self, count: impl FnOnce(&[u64]) -> usize) -> Option<Result<RecordBatch>> {
        let batch = match self.next()? {
            Ok(batch) => batch,
            failed => return Some(failed),
        };
        let count = count(sort_keys(&batch));
        self.put_back(batch.slice(count, batch.num_rows() - count));
        (count > 0).then(|| Ok(batch.slice(0, count)))
    }

    /// Returns the next batch, keeping only the last row of each key.
    pub fn next_distinct(&mut self) -> Result<Option<RecordBatch>> {
        while let Some(batch) = self.next().transpose()? {
            let following = self.next().transpose()?;
            let following_key = following.as_ref().map(|batch| sort_keys(batch)[0]);
            self.returned.extend(following);
            let keys = sort_keys(&batch);
            let is_last =
                |row: &usize| keys.get(row + 1).copied().or(following_key) != Some(keys[*row]);
            let last: Vec<usize> = (0..keys.len()).filter(is_last).collect();
            if last.len() == keys.len() {
                return Ok(Some(batch));
            } else if !last.is_empty() {
                return gather(&[batch], last.into_iter().map(|row| (0, row))).map(Some);
            }
        }
        Ok(None)
    }
}

impl Iterator for Sorted {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        self.returned.pop().map(Ok).or_else(|| self.merge.next(&mut self.pages).transpose())
    }
}

/// Merges runs whose pages are in a spool, and frees each page once it is read.
#[derive(Debug)]
pub(crate) struct Merge {
    cursors: Vec<Cursor>,
    /// The next key and the index of each cursor that has rows left. The index breaks ties, which keeps the sort
    /// stable.
    heap: BinaryHeap<Reverse<(u64, usize)>>,
    batch_bytes: usize,
}

#[derive(Debug)]
struct Cursor {
    page: RecordBatch,
    row: usize,
    row_bytes: usize,
    later_pages: Range<usize>,
}

impl Cursor {
    fn open(mut run: Range<usize>, pages: &mut Spool) -> Result<Option<Self>> {
        let Some(page) = run.next().map(|number| pages.take(number)).transpose()? else {
            return Ok(None);
        };
        let row_bytes = batch_bytes(&page).div_ceil(page.num_rows());
        Ok(Some(Self { page, row: 0, row_bytes, later_pages: run }))
    }
}

impl Merge {
    pub(crate) fn new(
        runs: Vec<Range<usize>>,
        batch_bytes: usize,
        pages: &mut Spool,
    ) -> Result<Self> {
        let cursors = runs.into_iter().filter_map(|run| Cursor::open(run, pages).transpose());
        let cursors = cursors.collect::<Result<Vec<Cursor>>>()?;
        let first_keys = cursors.iter().map(|cursor| sort_keys(&cursor.page)[0]);
        Ok(Self { heap: first_keys.zip(0..).map(Reverse).collect(), cursors, batch_bytes })
    }

    pub(crate) fn next(&mut self, pages: &mut Spool) -> Result<Option<RecordBatch>> {
        // `sources` holds the pages that the output copies from. `positions` maps each cursor to its page in `sources`.
        let (mut sources, mut positions) = (Vec::new(), vec![None; self.cursors.len()]);
        let mut spans = Vec::<(usize, Range<usize>)>::new();
        let mut rows = 0;
        let mut bytes = 0;
        while bytes < self.batch_bytes.max(1)
            && let Some(Reverse((_, number))) = self.heap.pop()
        {
            let cursor = &mut self.cursors[number];
            let runner_up = self.heap.peek();
            let source = *positions[number].get_or_insert_with(|| {
                sources.push(cursor.page.clone());
                sources.len() - 1
            });
            let keys = sort_keys(&cursor.page);
            let start = cursor.row;
            let is_before_runner_up = |key: &&u64| {
                runner_up.is_none_or(|Reverse(runner_up)| (**key, number) < *runner_up)
            };
            cursor.row += 1 + keys[start + 1..].iter().take_while(is_before_runner_up).count();
            spans.push((source, start..cursor.row));
            rows += cursor.row - start;
            bytes += (cursor.row - start) * cursor.row_bytes + size_of::<(usize, Range<usize>)>();
            if let Some(key) = keys.get(cursor.row) {
                self.heap.push(Reverse((*key, number)));
            } else if let Some(next) = Cursor::open(cursor.later_pages.clone(), pages)? {
                self.heap.push(Reverse((sort_keys(&next.page)[0], number)));
                (*cursor, positions[number]) = (next, None);
            }
        }
        let Some(schema) = sources.first().map(RecordBatch::schema) else { return Ok(None) };
        // Long spans are faster to copy as slices than row by row.
        if rows >= 64 * spans.len() {
            let slices =
                spans.iter().map(|(source, span)| sources[*source].slice(span.start, span.len()));
            return Ok(Some(concat_batches(&schema, &Vec::from_iter(slices))?));
        }
        let picks = spans.into_iter().flat_map(|(source, span)| span.map(move |row| (source, row)));
        gather(&sources, picks).map(Some)
    }
}
