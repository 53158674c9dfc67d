//! Finds the candidates of a sum of plain terms, a window of rows at a time.
//!
//! With many common terms, moving all cursors from row to row is mostly mispredicted branches. Here each essential
//! term adds its scores to an array in one tight loop. Each non-essential term is then looked up only for the rows that
//! can still reach the top k.

use fragmenta_format::Result;

use super::bm25::{Bm25, ROUNDING_MARGIN};
use super::scorer::Scoring;
use super::term::Term;
use crate::fts::cursor::END;

/// The number of rows whose sums stay in the CPU's L1 cache. Windows start at multiples of it.
const WINDOW: usize = 2048;

#[derive(Clone)]
pub(super) struct TermUnion<'a> {
    /// By ascending maximum score. Their cursors run ahead of those that score the candidates.
    terms: Vec<Term<'a>>,
    /// Entry `i` is the sum of the maximum scores of `terms[..i]`.
    bound_before: Vec<f64>,
    /// A sum for each row of the window. All are zero between windows.
    sums: Vec<f64>,
    /// The last window's candidates with their scores, the last row first.
    found: Vec<(u32, f64)>,
    /// The row after the last window.
    end: u32,
}

impl<'a> TermUnion<'a> {
    pub(super) fn new(terms: Vec<Term<'a>>) -> Self {
        let mut bound_before = vec![0.0];
        terms.iter().for_each(|term| {
            bound_before.push(bound_before[bound_before.len() - 1] + term.max_score())
        });
        Self { terms, bound_before, sums: Vec::new(), found: Vec::new(), end: 0 }
    }

    /// Like [`Scoring::candidate`], among the rows that have a term other than the first `non_essential`.
    pub(super) fn candidate(
        &mut self,
        bm25: &mut Bm25<'a>,
        target: u32,
        min_score: f64,
        non_essential: usize,
    ) -> Result<u32> {
        let min_score = min_score / ROUNDING_MARGIN;
        loop {
            while self.found.pop_if(|(row, score)| *row < target || *score < min_score).is_some() {}
            if let Some((row, _)) = self.found.last() {
                return Ok(*row);
            }
            let mut first = END;
            for term in &mut self.terms[non_essential..] {
                term.cursor.seek(target.max(self.end))?;
                first = first.min(term.cursor.row);
            }
            if first == END {
                return Ok(END);
            }
            self.add_essential(bm25, first - first % WINDOW as u32, min_score, non_essential)?;
            self.add_non_essential(bm25, min_score, non_essential)?;
            self.found.reverse();
        }
    }

    /// Fills `found` with the rows of the window at `start` that the non-essential terms could still lift to `min_score`.
    fn add_essential(
        &mut self,
        bm25: &mut Bm25<'a>,
        start: u32,
        min_score: f64,
        non_essential: usize,
    ) -> Result<()> {
        self.end = start.saturating_add(WINDOW as u32);
        self.sums.resize(WINDOW, 0.0);
        let headroom = self.bound_before[self.terms.len()] * ROUNDING_MARGIN - min_score;
        let mut seen = [0u64; WINDOW / 64];
        for term in &mut self.terms[non_essential..] {
            term.score_until(bm25, self.end, term.max_score() - headroom, |row, score| {
                let offset = row as usize % WINDOW;
                self.sums[offset] += score;
                seen[offset / 64] |= 1 << (offset % 64);
            })?;
        }
        for (word, mut bits) in seen.into_iter().enumerate() {
            while bits != 0 {
                let offset = word * 64 + bits.trailing_zeros() as usize;
                bits &= bits - 1;
                let sum = std::mem::take(&mut self.sums[offset]);
                if sum + self.bound_before[non_essential] >= min_score {
                    self.found.push((start + offset as u32, sum));
                }
            }
        }
        Ok(())
    }

    fn add_non_essential(
        &mut self,
        bm25: &mut Bm25<'a>,
        min_score: f64,
        non_essential: usize,
    ) -> Result<()> {
        for (term, bound_before) in
            self.terms[..non_essential].iter_mut().zip(&self.bound_before).rev()
        {
            for (row, sum) in &mut self.found {
                *sum += term.score(bm25, *row, min_score)?.unwrap_or(0.0);
            }
            self.found.retain(|(_, sum)| sum + bound_before >= min_score);
        }
        Ok(())
    }
}
