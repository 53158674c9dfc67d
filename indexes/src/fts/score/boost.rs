//! Scales one clause's score in the rows that another matches.

use fragmenta_format::Result;

use super::bm25::{Bm25, ROUNDING_MARGIN};
use super::scorer::{Scorer, Scoring, Window};

#[derive(Clone)]
pub(super) struct Boost<'a> {
    pub(super) positive: Scorer<'a>,
    pub(super) negative: Scorer<'a>,
    pub(super) factor: f64,
}

impl Boost<'_> {
    fn max_factor(&self) -> f64 {
        self.factor.max(1.0) * ROUNDING_MARGIN
    }
}

impl<'a> Scoring<'a> for Boost<'a> {
    fn max_score(&self) -> f64 {
        self.positive.max_score * self.max_factor()
    }

    fn cost(&self) -> u64 {
        self.positive.cost
    }

    fn candidate(&mut self, bm25: &mut Bm25<'a>, target: u32, min_score: f64) -> Result<u32> {
        self.positive.candidate(bm25, target, min_score / self.max_factor())
    }

    fn window(&mut self, bm25: &Bm25<'a>, row: u32) -> Result<Window> {
        let window = self.positive.window(bm25, row)?;
        Ok(Window { bound: window.bound * self.max_factor(), ..window })
    }

    fn score(&mut self, bm25: &mut Bm25<'a>, row: u32, min_score: f64) -> Result<Option<f64>> {
        Ok(match self.positive.score(bm25, row, min_score / self.max_factor())? {
            Some(score) if self.negative.matches(bm25, row)? => Some(score * self.factor),
            unscaled => unscaled,
        })
    }
}
