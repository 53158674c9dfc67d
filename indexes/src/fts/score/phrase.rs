//! Scores a phrase. Positions are read only for a row that has every term, often enough to reach the top k.

use fragmenta_format::Result;

use super::bm25::Bm25;
use super::scorer::{ANY_SCORE, Scoring, Window, common_candidate};
use super::term::Term;

#[derive(Clone)]
pub(super) struct Phrase<'a> {
    /// Each term has the weight of the whole phrase.
    terms: Vec<Term<'a>>,
    /// The number of leading terms whose own score bounds the phrase's. A phrase occurs no more often than its first
    /// term. With a slop, its occurrences may share the later terms.
    bounding: usize,
    rarest_first: Vec<usize>,
    /// The rarest of the bounding terms. Only it skips by its scores, because scoring the others would cost more.
    leader: usize,
    spacing: &'a fragmenta_filter::Phrase,
    weight: f64,
    positions: Vec<Vec<u32>>,
}

impl<'a> Phrase<'a> {
    /// There must be at least one term.
    pub(super) fn new(
        terms: Vec<Term<'a>>,
        spacing: &'a fragmenta_filter::Phrase,
        weight: f64,
    ) -> Self {
        let mut rarest_first = Vec::from_iter(0..terms.len());
        rarest_first.sort_by_key(|term| terms[*term].cost());
        let (bounding, leader) =
            if spacing.slop == 0 { (terms.len(), rarest_first[0]) } else { (1, 0) };
        Self {
            bounding,
            leader,
            positions: vec![Vec::new(); terms.len()],
            terms,
            rarest_first,
            spacing,
            weight,
        }
    }
}

impl<'a> Scoring<'a> for Phrase<'a> {
    fn max_score(&self) -> f64 {
        self.terms[..self.bounding].iter().map(Term::max_score).fold(f64::INFINITY, f64::min)
    }

    fn cost(&self) -> u64 {
        self.terms[self.rarest_first[0]].cost()
    }

    fn candidate(&mut self, bm25: &mut Bm25<'a>, target: u32, min_score: f64) -> Result<u32> {
        common_candidate(&self.rarest_first, target, |term, row| {
            let min_score = if term == self.leader { min_score } else { ANY_SCORE };
            self.terms[term].candidate(bm25, row, min_score)
        })
    }

    fn window(&mut self, bm25: &Bm25<'a>, row: u32) -> Result<Window> {
        self.terms[self.leader].window(bm25, row)
    }

    fn score(&mut self, bm25: &mut Bm25<'a>, row: u32, min_score: f64) -> Result<Option<f64>> {
        for term in &self.rarest_first {
            let score = self.terms[*term].score(bm25, row, min_score)?;
            if score.is_none_or(|score| *term < self.bounding && score < min_score) {
                return Ok(None);
            }
        }
        for (term, positions) in self.terms.iter_mut().zip(&mut self.positions) {
            term.cursor.positions(positions)?;
        }
        match self.spacing.occurrences(&self.positions).count() as u32 {
            0 => Ok(None),
            occurrences => bm25.score(self.weight, occurrences, row).map(Some),
        }
    }
}
