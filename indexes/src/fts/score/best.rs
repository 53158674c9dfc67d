//! Scores a row by the best of several clauses, such as the terms that a fuzzy word or a prefix expands to.

use fragmenta_format::Result;

use super::bm25::Bm25;
use super::scorer::{Scorer, Scoring, Window};
use crate::fts::cursor::END;

#[derive(Clone)]
pub(super) struct Best<'a>(pub(super) Vec<Scorer<'a>>);

impl<'a> Scoring<'a> for Best<'a> {
    fn max_score(&self) -> f64 {
        self.0.iter().map(|part| part.max_score).fold(0.0, f64::max)
    }

    fn cost(&self) -> u64 {
        self.0.iter().map(|part| part.cost).sum()
    }

    fn candidate(&mut self, bm25: &mut Bm25<'a>, target: u32, min_score: f64) -> Result<u32> {
        let mut parts = self.0.iter_mut();
        parts.try_fold(END, |first, part| Ok(first.min(part.candidate(bm25, target, min_score)?)))
    }

    fn window(&mut self, bm25: &Bm25<'a>, row: u32) -> Result<Window> {
        self.0.iter_mut().try_fold(Window { bound: 0.0, end: END }, |all, part| {
            let Window { bound, end } = part.window(bm25, row)?;
            Ok(Window { bound: all.bound.max(bound), end: all.end.min(end) })
        })
    }

    fn score(&mut self, bm25: &mut Bm25<'a>, row: u32, min_score: f64) -> Result<Option<f64>> {
        self.0.iter_mut().try_fold(None, |best: Option<f64>, part| {
            Ok(best.into_iter().chain(part.score(bm25, row, min_score)?).reduce(f64::max))
        })
    }
}
