//! Scores rows with BM25, and skips rows that cannot reach the top k.
//!
//! A clause becomes a tree of [`Scorer`]s, which move forward together through one shard. Every call passes down
//! `need`, the score below which a row is of no interest. A parent lowers it by the most that a child's siblings can
//! add, so each part of a query skips all that it safely can, however deep it lies.

mod best;
mod bm25;
mod boolean;
mod boost;
mod phrase;
mod scorer;
mod sieve;
mod term;

use fragmenta_format::Result;

use self::bm25::Bm25;
use self::scorer::{ANY_SCORE, Scorer};
use super::cursor::END;
use super::layout::Shard;
use super::{Clause, TextSegment};
use crate::top::allows;
use crate::{Mask, Top};

/// Receives scored rows in ascending order.
trait Sink {
    /// Returns a score below which no row is kept. It never falls.
    fn need(&self) -> f64;

    fn take(&mut self, row: u32, score: f64);
}

impl Sink for Vec<(u32, f64)> {
    fn need(&self) -> f64 {
        ANY_SCORE
    }

    fn take(&mut self, row: u32, score: f64) {
        self.push((row, score));
    }
}

impl Sink for Top<u32> {
    /// A score may round up to the threshold when it becomes an `f32`.
    #[inline]
    fn need(&self) -> f64 {
        self.threshold().next_down().into()
    }

    fn take(&mut self, row: u32, score: f64) {
        self.offer(score as f32, row);
    }
}

impl TextSegment<'_> {
    /// Returns the matching rows of `mask` in ascending order, with their scores. `average_length` is that of the
    /// table's live rows.
    pub fn score_all(
        &self,
        clause: &Clause,
        average_length: f64,
        mask: Mask<'_>,
    ) -> Result<Vec<(u32, f64)>> {
        let mut rows = Vec::new();
        for shard in &self.root.shards {
            let mut bm25 = Bm25::new(self, shard, average_length);
            let scorer = Scorer::new(self, shard, clause, &bm25)?;
            drain(scorer, &mut bm25, shard, mask, &mut rows)?;
        }
        Ok(rows)
    }

    /// Offers the best matching rows to `top`. The result is the same as offering every row of
    /// [`score_all`](Self::score_all).
    pub fn score_top(
        &self,
        clause: &Clause,
        average_length: f64,
        mask: Mask<'_>,
        top: &mut Top<u32>,
    ) -> Result<()> {
        for shard in &self.root.shards {
            let mut bm25 = Bm25::new(self, shard, average_length);
            let scorer = Scorer::new(self, shard, clause, &bm25)?;
            // The best rows usually have the rarest word. Scoring those first raises the threshold, so the main pass
            // skips most other rows.
            if let Some(rarest) = scorer.rarest() {
                let mut likely = top.above();
                drain(rarest, &mut bm25, shard, mask, &mut likely)?;
                top.raise(likely.threshold());
            }
            drain(scorer, &mut bm25, shard, mask, top)?;
        }
        Ok(())
    }
}

fn drain<'a>(
    mut scorer: Scorer<'a>,
    bm25: &mut Bm25<'a>,
    shard: &Shard,
    mask: Mask<'_>,
    sink: &mut impl Sink,
) -> Result<()> {
    let mut target = 0;
    loop {
        let need = sink.need();
        let row = scorer.candidate(bm25, target, need)?;
        if row == END {
            return Ok(());
        }
        let ordinal = shard.rows.start.saturating_add(row);
        if allows(mask, ordinal)
            && let Some(score) = scorer.score(bm25, row, need)?
        {
            sink.take(ordinal, score);
        }
        target = row + 1;
    }
}
