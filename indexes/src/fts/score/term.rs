//! Scores one term, and skips the blocks of postings whose bound is too low.

use fragmenta_format::Result;

use super::bm25::{Bm25, ROUNDING_MARGIN};
use super::scorer::{Scoring, Window};
use crate::fts::cursor::{Cursor, END};
use crate::fts::layout::PAGE_LENGTHS;

#[derive(Clone)]
pub(super) struct Term<'a> {
    pub(super) cursor: Cursor<'a>,
    weight: f64,
    max_score: f64,
    /// The last block that was bounded.
    block: Window,
}

impl<'a> Term<'a> {
    pub(super) fn new(cursor: Cursor<'a>, weight: f64, bm25: &Bm25<'a>) -> Self {
        let max_score = bm25.bound(weight, cursor.entry.impact);
        Self { cursor, weight, max_score, block: Window::default() }
    }

    /// Advances to `end`, and calls `visit` with each row before it and its score. Blocks whose bound is below `min_score`
    /// are skipped.
    #[inline]
    pub(super) fn score_until(
        &mut self,
        bm25: &mut Bm25<'a>,
        end: u32,
        min_score: f64,
        mut visit: impl FnMut(u32, f64),
    ) -> Result<()> {
        while self.cursor.row < end {
            let block = self.current_block(bm25);
            let stop = self.stop(block).min(end);
            if block.bound >= min_score {
                let score = bm25.estimator(self.weight, self.cursor.row)?;
                let postings = self.cursor.postings_before(stop);
                postings.for_each(|(row, occurrences)| visit(row, score(occurrences, row)));
            }
            self.cursor.seek(stop)?;
        }
        Ok(())
    }

    #[inline]
    fn current_block(&mut self, bm25: &Bm25<'a>) -> Window {
        if self.cursor.row >= self.block.end {
            let (impact, end) = self.cursor.block();
            self.block = Window { bound: bm25.bound(self.weight, impact), end };
        }
        self.block
    }

    /// Returns the row at which the current `block` or the current page of lengths ends.
    fn stop(&self, block: Window) -> u32 {
        let last_with_lengths = self.cursor.row | (PAGE_LENGTHS as u32 - 1);
        block.end.clamp(self.cursor.row + 1, last_with_lengths.saturating_add(1))
    }
}

impl<'a> Scoring<'a> for Term<'a> {
    fn max_score(&self) -> f64 {
        self.max_score
    }

    fn cost(&self) -> u64 {
        self.cursor.entry.rows.into()
    }

    #[inline]
    fn candidate(&mut self, bm25: &mut Bm25<'a>, target: u32, min_score: f64) -> Result<u32> {
        self.cursor.seek(target)?;
        while min_score > 0.0 && self.cursor.row != END {
            let block = self.current_block(bm25);
            let (row, stop) = (self.cursor.row, self.stop(block));
            if block.bound >= min_score {
                let score = bm25.estimator(self.weight, row)?;
                let is_enough =
                    |(row, count): &(u32, u32)| score(*count, *row) * ROUNDING_MARGIN >= min_score;
                let found = self.cursor.postings_before(stop).find(is_enough);
                if let Some((row, _)) = found {
                    return self.cursor.seek(row).map(|()| row);
                }
            }
            self.cursor.seek(stop)?;
        }
        Ok(self.cursor.row)
    }

    fn window(&mut self, bm25: &Bm25<'a>, row: u32) -> Result<Window> {
        self.cursor.seek(row)?;
        Ok(match self.cursor.row {
            end if end > row => Window { bound: 0.0, end },
            _ => self.current_block(bm25),
        })
    }

    #[inline]
    fn score(&mut self, bm25: &mut Bm25<'a>, row: u32, _need: f64) -> Result<Option<f64>> {
        self.cursor.seek(row)?;
        (self.cursor.row == row)
            .then(|| bm25.score(self.weight, self.cursor.occurrences(), row))
            .transpose()
    }
}
