//! Scores rows with BM25, and skips rows that cannot reach the top k.
//!
//! A clause becomes a tree of [`Scorer`]s, which move forward together through one shard. Every call passes down
//! `min_score`, the lowest score that can still enter the top k. A parent lowers it by the most that a child's siblings
//! can add, so a clause at any depth can skip rows.

mod best;
mod bm25;
mod boolean;
mod boost;
mod phrase;
mod scorer;
mod term;
mod term_union;

use fragmenta_format::Result;

use self::bm25::Bm25;
use self::scorer::{ANY_SCORE, Scorer};
use super::cursor::END;
use super::layout::Shard;
use super::{Clause, TextSegment};
use crate::top::allows;
use crate::{Mask, Top};

/// Receives scored rows in ascending order.
trait Collector {
    /// Returns a score below which no row is kept. It never falls.
    fn min_score(&self) -> f64;

    fn collect(&mut self, row: u32, score: f64);
}

impl Collector for Vec<(u32, f64)> {
    fn min_score(&self) -> f64 {
        ANY_SCORE
    }

    fn collect(&mut self, row: u32, score: f64) {
        self.push((row, score));
    }
}

impl Collector for Top<u32> {
    /// Stays one step below the threshold, because a score may round up when it becomes an `f32`.
    #[inline]
    fn min_score(&self) -> f64 {
        self.threshold().next_down().into()
    }

    fn collect(&mut self, row: u32, score: f64) {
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
            collect_matches(scorer, &mut bm25, shard, mask, &mut rows)?;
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
                collect_matches(rarest, &mut bm25, shard, mask, &mut likely)?;
                top.raise(likely.threshold());
            }
            collect_matches(scorer, &mut bm25, shard, mask, top)?;
        }
        Ok(())
    }
}

fn collect_matches<'a>(
    mut scorer: Scorer<'a>,
    bm25: &mut Bm25<'a>,
    shard: &Shard,
    mask: Mask<'_>,
    collector: &mut impl Collector,
) -> Result<()> {
    let mut target = 0;
    loop {
        let min_score = collector.min_score();
        let row = scorer.candidate(bm25, target, min_score)?;
        if row == END {
            return Ok(());
        }
        let ordinal = shard.rows.start.saturating_add(row);
        if allows(mask, ordinal)
            && let Some(score) = scorer.score(bm25, row, min_score)?
        {
            collector.collect(ordinal, score);
        }
        target = row + 1;
    }
}
