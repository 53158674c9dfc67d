//! Scores rows with BM25, and skips rows that cannot reach the top k.

use fragmenta_filter::Phrase;
use fragmenta_format::Result;

use super::TextSegment;
use super::cursor::{Cursor, END};
use super::layout::{Impact, SCALE, Shard};
use super::segment::Lengths;
use crate::top::allows;
use crate::{Mask, Top};

const K1: f64 = 1.2;
const B: f64 = 0.75;

/// The relative margin on a score bound. It allows for summing the bound in another order than the score, and for
/// rounding the score to `f32`.
const SLACK: f64 = 1.0 + 1e-6;

/// The rows of the strongest word are scored first if the next word has at least this many times its postings.
const RARE_WORD_RATIO: u64 = 4;

/// The words of a query on one column, with the table statistics that scoring them needs.
#[derive(Clone, Debug)]
pub struct Clause {
    /// For each word, the terms that it expands to, each with a weight of idf times boost. A word scores by its best
    /// term in the row.
    pub words: Vec<Vec<(String, f64)>>,
    /// Which of the words a row must contain.
    pub mode: MatchMode,
    /// The average length of the live rows that have a term.
    pub average_length: f64,
}

/// Which words of a [`Clause`] a row must contain in order to match.
#[derive(Clone, Debug)]
pub enum MatchMode {
    /// At least one word.
    Any,
    /// Every word.
    All,
    /// The words as a phrase, which scores as one term.
    Phrase(Phrase),
}

impl Clause {
    #[inline]
    fn score(&self, weight: f64, occurrences: u32, length: f64) -> f64 {
        let occurrences = f64::from(occurrences);
        weight * occurrences * (K1 + 1.0)
            / (occurrences + K1 * (1.0 - B + B * length / self.average_length))
    }

    fn bound(&self, weight: f64, impact: Impact) -> f64 {
        self.score(
            weight,
            impact.max_occurrences,
            f64::from(impact.max_occurrences) * f64::from(impact.min_length_ratio)
                / f64::from(SCALE),
        )
    }
}

/// Receives scored rows in ascending order.
trait Sink {
    /// Returns whether a row with a score of at most `bound` could still be kept.
    fn wants(&self, bound: f64) -> bool;

    fn take(&mut self, row: u32, score: f64);
}

impl Sink for Vec<(u32, f64)> {
    fn wants(&self, _bound: f64) -> bool {
        true
    }

    fn take(&mut self, row: u32, score: f64) {
        self.push((row, score));
    }
}

impl Sink for Top<u32> {
    #[inline]
    fn wants(&self, bound: f64) -> bool {
        bound * SLACK >= self.threshold().into()
    }

    fn take(&mut self, row: u32, score: f64) {
        self.offer(score as f32, row);
    }
}

impl TextSegment<'_> {
    /// Returns the matching rows of `mask` in ascending order, with their scores.
    pub fn score_all(&self, clause: &Clause, mask: Mask<'_>) -> Result<Vec<(u32, f64)>> {
        let mut rows = Vec::new();
        self.score(clause, mask, &mut rows).map(|()| rows)
    }

    /// Offers the best matching rows to `top`. The result is the same as offering every row of
    /// [`score_all`](Self::score_all).
    pub fn score_top(&self, clause: &Clause, mask: Mask<'_>, top: &mut Top<u32>) -> Result<()> {
        // The best rows usually contain the rarest word. Scoring those first raises the threshold, so the main pass
        // skips most other rows.
        if matches!(clause.mode, MatchMode::Any) && clause.words.len() > 1 {
            let mut likely = top.above();
            for shard in &self.root.shards {
                self.scorer(shard, clause, mask)?.rarest(&mut likely)?;
            }
            top.raise(likely.threshold());
        }
        self.score(clause, mask, top)
    }

    fn score(&self, clause: &Clause, mask: Mask<'_>, sink: &mut impl Sink) -> Result<()> {
        self.root.shards.iter().try_for_each(|shard| {
            let mut scorer = self.scorer(shard, clause, mask)?;
            match &clause.mode {
                MatchMode::Any => scorer.any(0, sink),
                MatchMode::All => scorer.all(None, sink),
                MatchMode::Phrase(_) if !self.root.has_positions => {
                    Err(self.file.damaged("it has no positions"))
                }
                MatchMode::Phrase(phrase) => scorer.all(Some(phrase), sink),
            }
        })
    }

    fn scorer<'s>(
        &'s self,
        shard: &'s Shard,
        clause: &'s Clause,
        mask: Mask<'s>,
    ) -> Result<ShardScorer<'s>> {
        let word = |terms: &Vec<(String, f64)>| {
            let cursors = terms.iter().filter_map(|(term, weight)| {
                Some(self.cursor(shard, term).transpose()?.map(|cursor| (cursor, *weight)))
            });
            cursors.collect::<Result<_>>().map(Word)
        };
        let words = clause.words.iter().map(word).collect::<Result<_>>()?;
        Ok(ShardScorer { shard, clause, mask, words, lengths: Lengths::new(self, shard) })
    }
}

/// A cursor and a weight for each of a word's terms that occurs in a shard.
struct Word<'a>(Vec<(Cursor<'a>, f64)>);

impl Word<'_> {
    fn postings(&self) -> u64 {
        self.0.iter().map(|(cursor, _)| u64::from(cursor.entry.rows)).sum()
    }

    /// Returns an upper bound on the word's contribution to any row's score.
    fn max_score(&self, clause: &Clause) -> f64 {
        let each = self.0.iter().map(|(cursor, weight)| clause.bound(*weight, cursor.entry.impact));
        each.fold(0.0, f64::max)
    }

    /// Advances to the first row at or after `target` that contains the word, and returns that row.
    #[inline]
    fn seek(&mut self, target: u32) -> Result<u32> {
        let mut first = END;
        for (cursor, _) in &mut self.0 {
            cursor.seek(target)?;
            first = first.min(cursor.row);
        }
        Ok(first)
    }

    /// Returns the word's contribution to the score of `row`. The cursors must have been advanced to `row`.
    #[inline]
    fn score(&self, clause: &Clause, row: u32, length: u32) -> f64 {
        let having = self.0.iter().filter(|(cursor, _)| cursor.row == row);
        having.fold(0.0, |best, (cursor, weight)| {
            clause.score(*weight, cursor.occurrences(), length.into()).max(best)
        })
    }

    /// Returns an upper bound on the word's contribution from `row` on, and the first row for which the bound no
    /// longer holds. The cursors must have been advanced to `row`.
    fn block(&self, clause: &Clause, row: u32) -> (f64, u32) {
        self.0.iter().fold((0.0, END), |(bound, end), (cursor, weight)| match cursor.row {
            next if next > row => (bound, end.min(next)),
            _ => {
                let (impact, block_end) = cursor.block();
                (clause.bound(*weight, impact).max(bound), end.min(block_end))
            }
        })
    }
}

struct ShardScorer<'a> {
    shard: &'a Shard,
    clause: &'a Clause,
    mask: Mask<'a>,
    words: Vec<Word<'a>>,
    lengths: Lengths<'a>,
}

impl ShardScorer<'_> {
    /// Scores the rows that contain the strongest word, if that word is much rarer than the next strongest.
    fn rarest(&mut self, sink: &mut impl Sink) -> Result<()> {
        let postings = |word: &usize| self.words[*word].postings();
        match &self.by_strength()[..] {
            [others @ .., (_, next), (_, strongest)]
                if postings(strongest) * RARE_WORD_RATIO <= postings(next) =>
            {
                self.any(others.len() + 1, sink)
            }
            _ => Ok(()),
        }
    }

    /// Returns each word's score bound and index, weakest first.
    fn by_strength(&self) -> Vec<(f64, usize)> {
        let mut order: Vec<(f64, usize)> =
            self.words.iter().map(|word| word.max_score(self.clause)).zip(0..).collect();
        order.sort_by(|a, b| a.0.total_cmp(&b.0));
        order
    }

    /// Scores rows that contain any word, with the block-max MaxScore algorithm.
    ///
    /// A word is *weak* once it and all weaker words together cannot lift a row into the top k. Only rows that
    /// contain another word are visited, and whole blocks of them are skipped if their score bound is too low. The
    /// parameter `weak` is the number of words that count as weak from the start.
    fn any(&mut self, mut weak: usize, sink: &mut impl Sink) -> Result<()> {
        let order = self.by_strength();
        let Self { clause, words, .. } = self;
        let mut scores = vec![0.0; words.len()];
        let mut bounds = vec![0.0; words.len()];
        let mut weak_sum: f64 = order[..weak].iter().map(|(max_score, _)| max_score).sum();
        let mut next = 0;
        let mut window_end = 0;
        let mut window_bound = 0.0;
        'rows: loop {
            while let Some((max_score, _)) =
                order.get(weak).filter(|(max_score, _)| !sink.wants(weak_sum + max_score))
            {
                (weak, weak_sum) = (weak + 1, weak_sum + max_score);
            }
            let mut row = END;
            for (_, word) in &order[weak..] {
                row = row.min(words[*word].seek(next)?);
            }
            if row == END {
                return Ok(());
            }
            if row >= window_end {
                (window_end, window_bound) = (END, 0.0);
                for (rank, (max_score, word)) in order.iter().enumerate() {
                    // A weak word's postings are not read until a candidate row needs them.
                    let (bound, end) = if rank < weak {
                        (*max_score, END)
                    } else {
                        words[*word].block(clause, row)
                    };
                    (bounds[*word], window_bound, window_end) =
                        (bound, window_bound + bound, window_end.min(end));
                }
            }
            next = row + 1;
            if !sink.wants(window_bound) {
                next = next.max(window_end);
            } else if let ordinal = self.shard.rows.start.saturating_add(row)
                && allows(self.mask, ordinal)
            {
                let length = self.lengths.of(row)?;
                let mut bound = window_bound;
                for (_, word) in order.iter().rev() {
                    words[*word].seek(row)?;
                    scores[*word] = words[*word].score(clause, row, length);
                    bound += scores[*word] - bounds[*word];
                    if !sink.wants(bound + window_bound * 1e-12) {
                        continue 'rows;
                    }
                }
                sink.take(ordinal, scores.iter().sum());
            }
        }
    }

    /// Scores rows that contain every word. The cursors skip to each other's rows, rarest first, until all are on the
    /// same row.
    fn all(&mut self, phrase: Option<&Phrase>, sink: &mut impl Sink) -> Result<()> {
        let Self { clause, words, .. } = self;
        let mut order: Vec<usize> = (0..words.len()).collect();
        order.sort_by_key(|word| words[*word].postings());
        let mut positions = vec![Vec::new(); words.len()];
        let mut row = if words.is_empty() { END } else { 0 };
        'rows: while row != END {
            for word in &order {
                if let later = words[*word].seek(row)?
                    && later > row
                {
                    row = later;
                    continue 'rows;
                }
            }
            let ordinal = self.shard.rows.start.saturating_add(row);
            match phrase {
                _ if !allows(self.mask, ordinal) => {}
                None => {
                    let length = self.lengths.of(row)?;
                    sink.take(
                        ordinal,
                        words.iter().map(|word| word.score(clause, row, length)).sum(),
                    );
                }
                Some(phrase) => {
                    for (word, positions) in words.iter_mut().zip(&mut positions) {
                        word.0[0].0.positions(positions)?;
                    }
                    if let occurrences @ 1.. = phrase.occurrences(&positions) {
                        let weight = words.iter().map(|word| word.0[0].1).sum();
                        sink.take(
                            ordinal,
                            clause.score(weight, occurrences, self.lengths.of(row)?.into()),
                        );
                    }
                }
            }
            row += 1;
        }
        Ok(())
    }
}
