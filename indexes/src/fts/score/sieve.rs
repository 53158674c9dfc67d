//! Finds the candidates of a sum of plain terms, a window of rows at a time.
//!
//! With many common terms, moving all cursors from row to row is mostly mispredicted branches. Here each strong term
//! adds its postings to an array in one tight loop. Each weak term then thins out the rows that are left.

use fragmenta_format::Result;

use super::bm25::{Bm25, SLACK};
use super::scorer::Kind;
use super::term::Term;
use crate::fts::cursor::END;

/// The number of rows whose sums stay in the CPU's first cache. Windows start at multiples of it.
const WINDOW: usize = 2048;

#[derive(Clone)]
pub(super) struct Sieve<'a> {
    /// Weakest first. Their cursors run ahead of those that score the candidates.
    terms: Vec<Term<'a>>,
    /// The sum of the highest scores of the terms before each one, and then of all.
    weaker: Vec<f64>,
    /// A sum for each row of the window. All are zero between windows.
    sums: Vec<f64>,
    /// The last window's candidates with their scores, the last row first.
    found: Vec<(u32, f64)>,
    /// The row after that window.
    end: u32,
}

impl<'a> Sieve<'a> {
    pub(super) fn new(weakest_first: Vec<Term<'a>>) -> Self {
        let mut weaker = vec![0.0];
        weakest_first
            .iter()
            .for_each(|term| weaker.push(weaker[weaker.len() - 1] + term.max_score()));
        Self { terms: weakest_first, weaker, sums: Vec::new(), found: Vec::new(), end: 0 }
    }

    /// Like [`Kind::candidate`], among the rows that have a term other than the first `weak`.
    pub(super) fn candidate(
        &mut self,
        bm25: &mut Bm25<'a>,
        target: u32,
        need: f64,
        weak: usize,
    ) -> Result<u32> {
        let need = need / SLACK;
        loop {
            while self.found.pop_if(|(row, score)| *row < target || *score < need).is_some() {}
            if let Some((row, _)) = self.found.last() {
                return Ok(*row);
            }
            let mut first = END;
            for term in &mut self.terms[weak..] {
                term.cursor.seek(target.max(self.end))?;
                first = first.min(term.cursor.row);
            }
            if first == END {
                return Ok(END);
            }
            self.add_strong(bm25, first - first % WINDOW as u32, need, weak)?;
            self.add_weak(bm25, need, weak)?;
            self.found.reverse();
        }
    }

    /// Fills `found` with the rows of the window at `start` that the weak terms could still lift to `need`.
    fn add_strong(
        &mut self,
        bm25: &mut Bm25<'a>,
        start: u32,
        need: f64,
        weak: usize,
    ) -> Result<()> {
        self.end = start.saturating_add(WINDOW as u32);
        self.sums.resize(WINDOW, 0.0);
        let spare = self.weaker[self.terms.len()] * SLACK - need;
        let mut seen = [0u64; WINDOW / 64];
        for term in &mut self.terms[weak..] {
            term.score_until(bm25, self.end, term.max_score() - spare, |row, score| {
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
                if sum + self.weaker[weak] >= need {
                    self.found.push((start + offset as u32, sum));
                }
            }
        }
        Ok(())
    }

    fn add_weak(&mut self, bm25: &mut Bm25<'a>, need: f64, weak: usize) -> Result<()> {
        for (term, weaker) in self.terms[..weak].iter_mut().zip(&self.weaker).rev() {
            for (row, sum) in &mut self.found {
                *sum += term.score(bm25, *row, need)?.unwrap_or(0.0);
            }
            self.found.retain(|(_, sum)| sum + weaker >= need);
        }
        Ok(())
    }
}
