//! Scores a sum of required and optional clauses, with the block-max MaxScore algorithm.
//!
//! The optional clauses are sorted by their maximum score. The first few are *non-essential* if they and the required
//! clauses together cannot lift a row into the top k. Only rows that match an essential clause are then visited, and a
//! window of rows is skipped if its bound is too low. A non-essential clause is read only to score a candidate.

use fragmenta_format::Result;

use super::bm25::{Bm25, ROUNDING_MARGIN};
use super::scorer::{Scorer, Scoring, Window, common_candidate};
use super::term_union::TermUnion;
use crate::fts::cursor::END;

/// The rows of the highest-scoring clause are scored first if the next clause has this many times as many postings.
const RARE_RATIO: u64 = 4;

#[derive(Clone)]
struct Part<'a> {
    scorer: Scorer<'a>,
    /// The clause's share of the current window's bound.
    bound: f64,
    /// The clause's share of the most recent score.
    score: f64,
}

#[derive(Clone)]
pub(super) struct Boolean<'a> {
    /// The required and then the optional clauses, in the order in which scores are summed.
    parts: Vec<Part<'a>>,
    /// Indexes into `parts`, rarest first.
    required: Vec<usize>,
    /// Indexes into `parts`, by ascending maximum score.
    optional: Vec<usize>,
    excluded: Vec<Scorer<'a>>,
    /// Finds the candidates if every clause is an optional term.
    term_union: Option<Box<TermUnion<'a>>>,
    max_score: f64,
    /// The number of non-essential clauses, which are the first in `optional`.
    non_essential: usize,
    /// The most that a row can score with the required and the non-essential clauses alone.
    non_essential_score: f64,
    window: Window,
}

impl<'a> Boolean<'a> {
    pub(super) fn new(
        must: Vec<Scorer<'a>>,
        mut should: Vec<Scorer<'a>>,
        excluded: Vec<Scorer<'a>>,
    ) -> Self {
        // A term that this shard lacks is not a `Term` scorer, so keeping it would rule out a `TermUnion`.
        should.retain(|scorer| scorer.cost > 0);
        let mut required = Vec::from_iter(0..must.len());
        let mut optional = Vec::from_iter(must.len()..must.len() + should.len());
        let non_essential_score = must.iter().map(|scorer| scorer.max_score).sum();
        let part = |scorer| Part { scorer, bound: 0.0, score: 0.0 };
        let parts = Vec::from_iter(must.into_iter().chain(should).map(part));
        required.sort_by_key(|part| parts[*part].scorer.cost);
        optional.sort_by(|a, b| parts[*a].scorer.max_score.total_cmp(&parts[*b].scorer.max_score));
        let terms = optional.iter().map(|part| parts[*part].scorer.as_term().cloned());
        let terms = required.is_empty().then(|| terms.collect()).flatten();
        Self {
            term_union: terms.map(|terms| Box::new(TermUnion::new(terms))),
            max_score: parts.iter().map(|part| part.scorer.max_score).sum::<f64>()
                * ROUNDING_MARGIN,
            parts,
            required,
            optional,
            excluded,
            non_essential: 0,
            non_essential_score,
            window: Window::default(),
        }
    }

    /// Returns a scorer of only the rows that match the highest-scoring clause, if that clause is much rarer than the
    /// next.
    pub(super) fn rarest(&self) -> Option<Self> {
        let ([], [.., next, highest]) = (&self.required[..], &self.optional[..]) else {
            return None;
        };
        (self.parts[*highest].scorer.cost * RARE_RATIO <= self.parts[*next].scorer.cost).then(
            || {
                let mut narrowed = self.clone();
                narrowed
                    .grow_non_essential(|_, non_essential| non_essential + 1 < self.optional.len());
                narrowed
            },
        )
    }

    /// Makes further clauses non-essential while `accepts` returns true. It receives the `non_essential_score` that
    /// would result, and the clause's position in `optional`.
    #[inline]
    fn grow_non_essential(&mut self, accepts: impl Fn(f64, usize) -> bool) {
        while let Some(part) = self.optional.get(self.non_essential)
            && let score = self.non_essential_score + self.parts[*part].scorer.max_score
            && accepts(score * ROUNDING_MARGIN, self.non_essential)
        {
            (self.non_essential, self.non_essential_score) = (self.non_essential + 1, score);
        }
    }
}

impl<'a> Scoring<'a> for Boolean<'a> {
    fn max_score(&self) -> f64 {
        self.max_score
    }

    fn cost(&self) -> u64 {
        let cost = |part: &usize| self.parts[*part].scorer.cost;
        self.required.first().map_or_else(|| self.optional.iter().map(cost).sum(), cost)
    }

    fn candidate(&mut self, bm25: &mut Bm25<'a>, mut target: u32, min_score: f64) -> Result<u32> {
        self.grow_non_essential(|score, _| score < min_score);
        if let Some(term_union) = self.term_union.as_mut().filter(|_| min_score > 0.0) {
            return term_union.candidate(bm25, target, min_score, self.non_essential);
        }
        let needs_optional =
            self.required.is_empty() || self.non_essential_score * ROUNDING_MARGIN < min_score;
        let headroom = self.max_score - min_score;
        loop {
            let mut candidate = |part: usize, row: u32| {
                let scorer = &mut self.parts[part].scorer;
                scorer.candidate(bm25, row, scorer.max_score - headroom)
            };
            let common = common_candidate(&self.required, target, &mut candidate)?;
            let mut row = if needs_optional { END } else { common };
            if needs_optional && common != END {
                for part in &self.optional[self.non_essential..] {
                    row = row.min(candidate(*part, common)?);
                }
            }
            target = match row {
                END => return Ok(END),
                _ if row > common && !self.required.is_empty() => row,
                _ if min_score <= 0.0 || self.window(bm25, row)?.bound >= min_score => {
                    return Ok(row);
                }
                _ => self.window.end.max(row + 1),
            };
        }
    }

    #[inline]
    fn window(&mut self, bm25: &Bm25<'a>, row: u32) -> Result<Window> {
        if row >= self.window.end {
            let (non_essential, essential) = self.optional.split_at(self.non_essential);
            let mut end = END;
            for part in self.required.iter().chain(essential) {
                let window = self.parts[*part].scorer.window(bm25, row)?;
                (self.parts[*part].bound, end) = (window.bound, end.min(window.end));
            }
            non_essential
                .iter()
                .for_each(|part| self.parts[*part].bound = self.parts[*part].scorer.max_score);
            let bound = self.parts.iter().map(|part| part.bound).sum::<f64>() * ROUNDING_MARGIN;
            self.window = Window { bound, end };
        }
        Ok(self.window)
    }

    fn score(&mut self, bm25: &mut Bm25<'a>, row: u32, min_score: f64) -> Result<Option<f64>> {
        let is_in_window = row < self.window.end;
        let mut headroom =
            if is_in_window { self.window.bound } else { self.max_score } - min_score;
        let mut matches = false;
        for index in self.required.iter().chain(self.optional.iter().rev()) {
            let part = &mut self.parts[*index];
            let bound = if is_in_window { part.bound } else { part.scorer.max_score };
            let score = part.scorer.score(bm25, row, bound - headroom)?;
            part.score = score.unwrap_or(0.0);
            matches |= score.is_some();
            headroom -= bound - part.score;
            if headroom < 0.0 || (score.is_none() && *index < self.required.len()) {
                return Ok(None);
            }
        }
        for scorer in &mut self.excluded {
            matches = matches && !scorer.matches(bm25, row)?;
        }
        Ok(matches.then(|| self.parts.iter().map(|part| part.score).sum()))
    }
}
