//! Walks one term's postings in one shard.

use std::ops::Range;
use std::sync::Arc;

use fragmenta_format::Result;

use super::layout::{BLOCK_POSTINGS, Entry, Numbers, PAGE_POSTINGS, Peak, Postings};
use crate::SegmentFile;

/// The row of a cursor that has passed its last.
pub(super) const END: u32 = u32::MAX;

pub(super) struct Cursor {
    pub(super) entry: Entry,
    /// Each page with its block, and the term's postings in it.
    pages: Vec<(Arc<Postings>, u32, Range<usize>)>,
    page: usize,
    at: usize,
    pub(super) row: u32,
    /// Those of one page, by its place in `pages`.
    positions: Option<(usize, Arc<Numbers>)>,
}

impl Cursor {
    /// `stride` is the blocks that a page takes, with its positions.
    pub(super) fn open(file: &SegmentFile<'_>, entry: Entry, stride: u32) -> Result<Self> {
        let (mut pages, mut left, mut start) =
            (Vec::new(), entry.rows as usize, entry.offset as usize);
        while left > 0 {
            let block = entry.block.saturating_add(pages.len() as u32 * stride);
            let (page, span) =
                (file.page::<Postings>(block)?, start..PAGE_POSTINGS.min(start + left));
            if span.is_empty() || span.end > page.rows.len() {
                return Err(file.damaged("a term lacks some of its postings"));
            }
            (left, start) = (left - span.len(), 0);
            pages.push((page, block, span));
        }
        let row = pages.first().map_or(END, |(page, _, span)| page.rows[span.start]);
        Ok(Self { entry, pages, page: 0, at: entry.offset as usize, row, positions: None })
    }

    pub(super) fn rows(&self) -> impl Iterator<Item = u32> + '_ {
        self.pages.iter().flat_map(|(page, _, span)| &page.rows[span.clone()]).copied()
    }

    /// Moves on to the first row from `target` on.
    #[inline]
    pub(super) fn seek(&mut self, target: u32) {
        while self.row < target {
            let (page, _, span) = &self.pages[self.page];
            let rest = &page.rows[self.at..span.end];
            if rest[rest.len() - 1] < target {
                (self.page, self.at) = (self.page + 1, 0);
                self.row = self.pages.get(self.page).map_or(END, |(page, ..)| page.rows[0]);
                continue;
            }
            let (mut low, mut reach) = (0, 1);
            while reach < rest.len() && rest[reach] < target {
                (low, reach) = (reach, reach * 4);
            }
            let skipped =
                low + 1 + rest[low + 1..reach.min(rest.len())].partition_point(|row| *row < target);
            (self.at, self.row) = (self.at + skipped, rest.get(skipped).copied().unwrap_or(END));
        }
    }

    #[inline]
    pub(super) fn occurrences(&self) -> u32 {
        let starts = &self.pages[self.page].0.starts;
        starts[self.at + 1] - starts[self.at]
    }

    /// The peak of the block that it is in, and the row after that block's last.
    #[inline]
    pub(super) fn block(&self) -> (Peak, u32) {
        let ((page, _, span), block) = (&self.pages[self.page], self.at / BLOCK_POSTINGS);
        (page.peaks[block], page.rows[span.end.min((block + 1) * BLOCK_POSTINGS) - 1] + 1)
    }

    /// Puts the term's positions in its row into `out`.
    pub(super) fn positions(&mut self, file: &SegmentFile<'_>, out: &mut Vec<u32>) -> Result<()> {
        let (page, block, _) = &self.pages[self.page];
        let positions = match &mut self.positions {
            Some((of, positions)) if *of == self.page => positions,
            other => &other.insert((self.page, file.page(block + 1)?)).1,
        };
        let gaps =
            positions.0.get(page.starts[self.at] as usize..page.starts[self.at + 1] as usize);
        out.clear();
        out.extend_from_slice(gaps.ok_or_else(|| file.damaged("a posting lacks its positions"))?);
        crate::codec::close_gaps(out).map_err(|_| file.damaged("a position is too large"))
    }
}
