//! Iterates over one term's postings in one shard, and reads only the pages that it stops in.

use std::sync::Arc;

use fragmenta_format::Result;

use super::TextSegment;
use super::layout::{BLOCK_POSTINGS, Entry, Impact, PAGE_POSTINGS, Postings, Shard};
use super::packed::PackedReader;
use crate::SegmentFile;

/// The `row` of an exhausted cursor.
pub(super) const END: u32 = u32::MAX;

const MISSING_POSTINGS: &str = "a term lacks some of its postings";

#[derive(Clone)]
pub(super) struct Cursor<'a> {
    file: SegmentFile<'a>,
    pub(super) entry: Entry,
    /// The number of blocks per page of postings: 2 if each is followed by its positions, and otherwise 1.
    stride: u32,
    /// The first row of each of the term's pages, except for its first page.
    later_rows: &'a [u32],
    /// The index of the current page among the term's pages.
    number: usize,
    page: Arc<Postings>,
    positions: Option<Box<PackedReader>>,
    /// The index of the current posting in `page`. The term's postings in that page stop before `end`.
    index: usize,
    end: usize,
    pub(super) row: u32,
}

impl<'a> Cursor<'a> {
    pub(super) fn open(segment: &TextSegment<'a>, shard: &'a Shard, entry: Entry) -> Result<Self> {
        let file = segment.file;
        let stride = 1 + u32::from(segment.root.has_positions);
        let pages = (entry.offset as usize + entry.rows as usize).div_ceil(PAGE_POSTINGS);
        // The pages of postings end where the pages of terms start.
        let from_end = shard.dictionary.saturating_sub(entry.block) / stride;
        let first = shard.first_rows.len().checked_sub(from_end as usize);
        let later_rows = first.and_then(|first| shard.first_rows.get(first + 1..first + pages));
        let mut cursor = Self {
            file,
            entry,
            stride,
            later_rows: later_rows.ok_or_else(|| file.damaged(MISSING_POSTINGS))?,
            number: 0,
            page: file.page(entry.block)?,
            positions: None,
            index: 0,
            end: 0,
            row: END,
        };
        cursor.start_at(entry.offset as usize).map(|()| cursor)
    }

    /// Counts the remaining rows, including the current one, for which `counts` is true.
    pub(super) fn count(mut self, counts: impl Fn(u32) -> bool) -> Result<u64> {
        let mut count = 0;
        loop {
            count +=
                self.page.rows[self.index..self.end].iter().filter(|row| counts(**row)).count();
            if self.number == self.later_rows.len() {
                return Ok(count as u64);
            }
            self.load_page(self.number + 1)?;
        }
    }

    /// Advances to the first row that is at least `target`.
    #[inline]
    pub(super) fn seek(&mut self, target: u32) -> Result<()> {
        while self.row < target {
            let rest = &self.page.rows[self.index..self.end];
            if rest[rest.len() - 1] < target {
                self.skip_pages(target)?;
                continue;
            }
            if rest[1] >= target {
                (self.index, self.row) = (self.index + 1, rest[1]);
                break;
            }
            let mut low = 0;
            let mut step = 1;
            while step < rest.len() && rest[step] < target {
                (low, step) = (step, step * 4);
            }
            let skipped =
                low + 1 + rest[low + 1..step.min(rest.len())].partition_point(|row| *row < target);
            (self.index, self.row) =
                (self.index + skipped, rest.get(skipped).copied().unwrap_or(END));
        }
        Ok(())
    }

    /// Advances to the last page that starts at or before `target`, and by at least one page.
    #[cold]
    fn skip_pages(&mut self, target: u32) -> Result<()> {
        match &self.later_rows[self.number..] {
            [] => self.row = END,
            later => {
                self.load_page(self.number + later.partition_point(|row| *row <= target).max(1))?
            }
        }
        Ok(())
    }

    fn load_page(&mut self, number: usize) -> Result<()> {
        (self.number, self.positions) = (number, None);
        self.page = self.file.page(self.page_block())?;
        self.start_at(0)
    }

    fn start_at(&mut self, index: usize) -> Result<()> {
        let whole = self.entry.offset as usize + self.entry.rows as usize;
        (self.index, self.end) = (index, PAGE_POSTINGS.min(whole - self.number * PAGE_POSTINGS));
        let first = self.page.rows.get(index..self.end).and_then(<[u32]>::first);
        self.row = *first.ok_or_else(|| self.file.damaged(MISSING_POSTINGS))?;
        Ok(())
    }

    fn page_block(&self) -> u32 {
        self.entry.block.saturating_add(self.number as u32 * self.stride)
    }

    #[inline]
    pub(super) fn occurrences(&self) -> u32 {
        self.page.starts[self.index + 1] - self.page.starts[self.index]
    }

    /// Returns the row and the occurrences of the current posting, and of the term's later ones in this page
    /// that come before the row `stop`.
    #[inline]
    pub(super) fn postings_before(&self, stop: u32) -> impl Iterator<Item = (u32, u32)> {
        let counts = self.page.starts[self.index..].windows(2).map(|pair| pair[1] - pair[0]);
        self.page.rows[self.index..self.end]
            .iter()
            .copied()
            .take_while(move |row| *row < stop)
            .zip(counts)
    }

    /// Returns the impact of the current block, and the row after the block's last row.
    #[inline]
    pub(super) fn block(&self) -> (Impact, u32) {
        let block = self.index / BLOCK_POSTINGS;
        (
            self.page.impacts[block],
            self.page.rows[self.end.min((block + 1) * BLOCK_POSTINGS) - 1].saturating_add(1),
        )
    }

    /// Replaces the contents of `out` with the term's positions in the current row.
    pub(super) fn positions(&mut self, out: &mut Vec<u32>) -> Result<()> {
        let file = self.file;
        let starts = &self.page.starts;
        let block = self.page_block() + 1;
        let positions = match &mut self.positions {
            Some(positions) => positions,
            none => none.insert(Box::new(PackedReader::new(file.page(block)?))),
        };
        let span = starts[self.index] as usize..starts[self.index + 1] as usize;
        positions.read(span, out).ok_or_else(|| file.damaged("a posting lacks its positions"))?;
        crate::codec::close_gaps(out).map_err(|_| file.damaged("a position is too large"))
    }
}
