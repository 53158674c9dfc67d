//! Scores rows by BM25, and skips those that cannot be among the best.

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

/// A bound is added up in another order than a score, and a score is rounded. This covers both.
const SLACK: f64 = 1.0 + 1e-6;

/// A word's rows are scored ahead of the others if the next word has so many times as many.
const RARE_WORD_RATIO: u64 = 4;

/// Some words of a query on one column, with all that the table's statistics say of them.
#[derive(Clone, Debug)]
pub struct Clause {
    /// For each word, the terms that it stands for, each with its idf times any boost. A row scores by the best.
    pub words: Vec<Vec<(String, f64)>>,
    /// Which of them a row must have.
    pub mode: MatchMode,
    /// The average length of the live rows that have a term.
    pub average_length: f64,
}

/// What a row needs in order to match a [`Clause`].
#[derive(Clone, Debug)]
pub enum MatchMode {
    /// One of the words.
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

/// Takes scored rows, in order.
trait Sink {
    /// Whether a row that scores `bound` at most could be of use.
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
    /// Every row of `mask` that matches, ascending, with its score.
    pub fn score_all(&self, clause: &Clause, mask: Mask<'_>) -> Result<Vec<(u32, f64)>> {
        let mut rows = Vec::new();
        self.score(clause, mask, &mut rows).map(|()| rows)
    }

    /// Leaves `top` as offering it all of [`score_all`](Self::score_all) would.
    pub fn score_top(&self, clause: &Clause, mask: Mask<'_>, top: &mut Top<u32>) -> Result<()> {
        // The best rows mostly have the rarest word. Knowing their scores from the start spares the walk most others.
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

/// The terms of a word that a shard has, with their weights.
struct Word<'a>(Vec<(Cursor<'a>, f64)>);

impl Word<'_> {
    fn postings(&self) -> u64 {
        self.0.iter().map(|(cursor, _)| u64::from(cursor.entry.rows)).sum()
    }

    /// The most that it adds to any row.
    fn max_score(&self, clause: &Clause) -> f64 {
        let each = self.0.iter().map(|(cursor, weight)| clause.bound(*weight, cursor.entry.impact));
        each.fold(0.0, f64::max)
    }

    /// The first row from `target` on that has it.
    #[inline]
    fn seek(&mut self, target: u32) -> Result<u32> {
        let mut first = END;
        for (cursor, _) in &mut self.0 {
            cursor.seek(target)?;
            first = first.min(cursor.row);
        }
        Ok(first)
    }

    /// What it adds to a row that it has been moved to.
    #[inline]
    fn score(&self, clause: &Clause, row: u32, length: u32) -> f64 {
        let having = self.0.iter().filter(|(cursor, _)| cursor.row == row);
        having.fold(0.0, |best, (cursor, weight)| {
            clause.score(*weight, cursor.occurrences(), length.into()).max(best)
        })
    }

    /// The most that it adds from a row on that it has been moved to, and the row before which that holds.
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
    /// Scores the rows that have the strongest word, if they are few beside those of the next.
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

    /// The most that each word adds, and its place, weakest first.
    fn by_strength(&self) -> Vec<(f64, usize)> {
        let mut order: Vec<(f64, usize)> =
            self.words.iter().map(|word| word.max_score(self.clause)).zip(0..).collect();
        order.sort_by(|a, b| a.0.total_cmp(&b.0));
        order
    }

    /// Block-max MaxScore. Once the weakest words together cannot lift a row to the top, only the
    /// others' rows are visited. Of those, whole blocks are passed over if their peaks are too low.
    /// So many words count as `weak` from the start.
    fn any(&mut self, mut weak: usize, sink: &mut impl Sink) -> Result<()> {
        let order = self.by_strength();
        let Self { clause, words, .. } = self;
        let (mut scores, mut bounds) = (vec![0.0; words.len()], vec![0.0; words.len()]);
        let mut weak_sum: f64 = order[..weak].iter().map(|(max_score, _)| max_score).sum();
        let (mut next, mut window_end, mut window_bound) = (0, 0, 0.0);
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
                    // A weak word's postings are not even looked at until a row might need them.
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
                let (length, mut bound) = (self.lengths.of(row)?, window_bound);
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

    /// The words leap to each other's rows, rarest first, until all are at one.
    fn all(&mut self, phrase: Option<&Phrase>, sink: &mut impl Sink) -> Result<()> {
        let Self { clause, words, .. } = self;
        let mut order: Vec<usize> = (0..words.len()).collect();
        order.sort_by_key(|word| words[*word].postings());
        let (mut positions, mut row) =
            (vec![Vec::new(); words.len()], if words.is_empty() { END } else { 0 });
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
