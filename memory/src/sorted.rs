//! The second half of an external merge sort: merging the runs as a stream.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use fragmenta_format::Result;

use crate::{Spool, batch_bytes, gather, sort_keys};

/// The rows of a [`Sorter`](crate::Sorter) in order of key, as batches that are not empty.
#[derive(Debug)]
pub struct Sorted {
    merge: Merge,
    pages: Spool,
    /// Rows that come before those of the merge. The last batch is the next.
    returned: Vec<RecordBatch>,
}

impl Sorted {
    pub(crate) fn new(merge: Merge, pages: Spool) -> Self {
        Self { merge, pages, returned: Vec::new() }
    }

    /// Makes `batch` the next rows. Its keys must not be above those that follow.
    pub fn put_back(&mut self, batch: RecordBatch) {
        self.returned.extend((batch.num_rows() > 0).then_some(batch));
    }

    /// The next batch, up to the first key that is not `wanted`. `None` if that is the very next key.
    pub fn next_while(&mut self, wanted: impl Fn(u64) -> bool) -> Option<Result<RecordBatch>> {
        self.next_rows(|keys| keys.partition_point(|key| wanted(*key)))
    }

    /// The next batch, or its first `rows` rows if it has more.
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

    /// The next batch, with only the last row of each key.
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
    /// The next key of each cursor that has rows left, and the cursor's number.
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
        // The pages that the batch draws on, and for each cursor the position of its page among them.
        let (mut sources, mut positions) = (Vec::new(), vec![None; self.cursors.len()]);
        let (mut spans, mut rows, mut bytes) = (Vec::<(usize, Range<usize>)>::new(), 0, 0);
        while bytes < self.batch_bytes.max(1)
            && let Some(Reverse((_, number))) = self.heap.pop()
        {
            let (cursor, rival) = (&mut self.cursors[number], self.heap.peek());
            let source = *positions[number].get_or_insert_with(|| {
                sources.push(cursor.page.clone());
                sources.len() - 1
            });
            let (keys, start) = (sort_keys(&cursor.page), cursor.row);
            let leads = |key: &&u64| rival.is_none_or(|Reverse(rival)| (**key, number) < *rival);
            cursor.row += 1 + keys[start + 1..].iter().take_while(leads).count();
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
        if rows >= 64 * spans.len() {
            let slices = spans.iter().map(|(at, span)| sources[*at].slice(span.start, span.len()));
            return Ok(Some(concat_batches(&schema, &Vec::from_iter(slices))?));
        }
        let picks = spans.into_iter().flat_map(|(at, span)| span.map(move |row| (at, row)));
        gather(&sources, picks).map(Some)
    }
}
