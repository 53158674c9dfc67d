//! Scores a sum of required and optional clauses, with the block-max MaxScore algorithm.
//!
//! An optional clause is *weak* once it, all weaker ones and the required ones together cannot lift a row into the top
//! k. Only rows that match another optional clause are then visited, and whole windows of them are skipped if their
//! bound is too low. A weak clause's postings are not read until a candidate needs them.

use fragmenta_format::Result;

use super::bm25::{Bm25, SLACK};
use super::scorer::{Kind, Scorer, Window, common_candidate};
use super::sieve::Sieve;
use crate::fts::cursor::END;

/// The rows of the strongest clause are scored first if the next clause has at least this many times its postings.
const RARE_RATIO: u64 = 4;

#[derive(Clone)]
struct Part<'a> {
    scorer: Scorer<'a>,
    /// Its share of the current window's bound.
    bound: f64,
    /// Its share of the last score.
    score: f64,
}

#[derive(Clone)]
pub(super) struct Boolean<'a> {
    /// The required and then the optional clauses, in the order in which scores are summed.
    parts: Vec<Part<'a>>,
    /// Indexes into `parts`, rarest first.
    required: Vec<usize>,
    /// Indexes into `parts`, weakest first.
    optional: Vec<usize>,
    excluded: Vec<Scorer<'a>>,
    /// Finds the candidates if every clause is an optional term.
    sieve: Option<Box<Sieve<'a>>>,
    max_score: f64,
    /// The number of weak clauses.
    weak: usize,
    /// The most that a row can score with the required and the weak clauses alone.
    weak_score: f64,
    window: Window,
}

impl<'a> Boolean<'a> {
    pub(super) fn new(
        must: Vec<Scorer<'a>>,
        mut should: Vec<Scorer<'a>>,
        excluded: Vec<Scorer<'a>>,
    ) -> Self {
        // A clause that this shard lacks would only keep the others from a sieve.
        should.retain(|scorer| scorer.cost > 0);
        let mut required = Vec::from_iter(0..must.len());
        let mut optional = Vec::from_iter(must.len()..must.len() + should.len());
        let weak_score = must.iter().map(|scorer| scorer.max_score).sum();
        let part = |scorer| Part { scorer, bound: 0.0, score: 0.0 };
        let parts = Vec::from_iter(must.into_iter().chain(should).map(part));
        required.sort_by_key(|part| parts[*part].scorer.cost);
        optional.sort_by(|a, b| parts[*a].scorer.max_score.total_cmp(&parts[*b].scorer.max_score));
        let terms = optional.iter().map(|part| parts[*part].scorer.as_term().cloned());
        let terms = required.is_empty().then(|| terms.collect()).flatten();
        Self {
            sieve: terms.map(|terms| Box::new(Sieve::new(terms))),
            max_score: parts.iter().map(|part| part.scorer.max_score).sum::<f64>() * SLACK,
            parts,
            required,
            optional,
            excluded,
            weak: 0,
            weak_score,
            window: Window::default(),
        }
    }

    /// Returns a scorer of only the rows that match the strongest clause, if that is much rarer than the next.
    pub(super) fn rarest(&self) -> Option<Self> {
        let ([], [.., next, strongest]) = (&self.required[..], &self.optional[..]) else {
            return None;
        };
        (self.parts[*strongest].scorer.cost * RARE_RATIO <= self.parts[*next].scorer.cost).then(
            || {
                let mut narrowed = self.clone();
                narrowed.weaken(|_, weak| weak + 1 < self.optional.len());
                narrowed
            },
        )
    }

    /// Makes one clause after another weak, while `is_weak` accepts the resulting `weak_score` and the clause's rank.
    #[inline]
    fn weaken(&mut self, is_weak: impl Fn(f64, usize) -> bool) {
        while let Some(part) = self.optional.get(self.weak)
            && let score = self.weak_score + self.parts[*part].scorer.max_score
            && is_weak(score * SLACK, self.weak)
        {
            (self.weak, self.weak_score) = (self.weak + 1, score);
        }
    }
}

impl<'a> Kind<'a> for Boolean<'a> {
    fn max_score(&self) -> f64 {
        self.max_score
    }

    fn cost(&self) -> u64 {
        let cost = |part: &usize| self.parts[*part].scorer.cost;
        self.required.first().map_or_else(|| self.optional.iter().map(cost).sum(), cost)
    }

    fn candidate(&mut self, bm25: &mut Bm25<'a>, mut target: u32, need: f64) -> Result<u32> {
        self.weaken(|score, _| score < need);
        if let Some(sieve) = self.sieve.as_mut().filter(|_| need > 0.0) {
            return sieve.candidate(bm25, target, need, self.weak);
        }
        let needs_optional = self.required.is_empty() || self.weak_score * SLACK < need;
        let spare = self.max_score - need;
        loop {
            let mut candidate = |part: usize, row: u32| {
                let scorer = &mut self.parts[part].scorer;
                scorer.candidate(bm25, row, scorer.max_score - spare)
            };
            let common = common_candidate(&self.required, target, &mut candidate)?;
            let mut row = if needs_optional { END } else { common };
            if needs_optional && common != END {
                for part in &self.optional[self.weak..] {
                    row = row.min(candidate(*part, common)?);
                }
            }
            target = match row {
                END => return Ok(END),
                _ if row > common && !self.required.is_empty() => row,
                _ if need <= 0.0 || self.window(bm25, row)?.bound >= need => return Ok(row),
                _ => self.window.end.max(row + 1),
            };
        }
    }

    #[inline]
    fn window(&mut self, bm25: &Bm25<'a>, row: u32) -> Result<Window> {
        if row >= self.window.end {
            let (weak, strong) = self.optional.split_at(self.weak);
            let mut end = END;
            for part in self.required.iter().chain(strong) {
                let window = self.parts[*part].scorer.window(bm25, row)?;
                (self.parts[*part].bound, end) = (window.bound, end.min(window.end));
            }
            weak.iter()
                .for_each(|part| self.parts[*part].bound = self.parts[*part].scorer.max_score);
            let bound = self.parts.iter().map(|part| part.bound).sum::<f64>() * SLACK;
            self.window = Window { bound, end };
        }
        Ok(self.window)
    }

    fn score(&mut self, bm25: &mut Bm25<'a>, row: u32, need: f64) -> Result<Option<f64>> {
        let is_in_window = row < self.window.end;
        let mut spare = if is_in_window { self.window.bound } else { self.max_score } - need;
        let mut matches = false;
        for index in self.required.iter().chain(self.optional.iter().rev()) {
            let part = &mut self.parts[*index];
            let bound = if is_in_window { part.bound } else { part.scorer.max_score };
            let score = part.scorer.score(bm25, row, bound - spare)?;
            part.score = score.unwrap_or(0.0);
            matches |= score.is_some();
            spare -= bound - part.score;
            if spare < 0.0 || (score.is_none() && *index < self.required.len()) {
                return Ok(None);
            }
        }
        for scorer in &mut self.excluded {
            matches = matches && !scorer.matches(bm25, row)?;
        }
        Ok(matches.then(|| self.parts.iter().map(|part| part.score).sum()))
    }
}
