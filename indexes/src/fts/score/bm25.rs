//! The BM25 formula, over the rows of one shard.

use fragmenta_format::Result;

use crate::TextSegment;
use crate::fts::layout::{Impact, PAGE_LENGTHS, SCALE, Shard};
use crate::fts::segment::Lengths;

const K1: f64 = 1.2;
const B: f64 = 0.75;

/// Upper bounds on scores are multiplied by this, so that rounding errors cannot make them too low.
pub(super) const ROUNDING_MARGIN: f64 = 1.0 + 1e-12;

pub(super) struct Bm25<'a> {
    lengths: Lengths<'a>,
    average_length: f64,
}

impl<'a> Bm25<'a> {
    pub(super) fn new(segment: &TextSegment<'a>, shard: &'a Shard, average_length: f64) -> Self {
        Self { lengths: Lengths::new(segment, shard), average_length }
    }

    /// Returns the score of a term that `row` has `occurrences` times.
    #[inline]
    pub(super) fn score(&mut self, weight: f64, occurrences: u32, row: u32) -> Result<f64> {
        let length = self.lengths.of(row)?;
        Ok(self.formula(weight, occurrences.into(), length.into()))
    }

    /// Returns a function of `(occurrences, row)` that approximates [`score`](Self::score) within [`ROUNDING_MARGIN`],
    /// and is faster. It is valid for the rows whose lengths are in the same page as that of `row`.
    #[inline]
    pub(super) fn estimator(&mut self, weight: f64, row: u32) -> Result<impl Fn(u32, u32) -> f64> {
        let (max_score, per_length) = (weight * (K1 + 1.0), K1 * B / self.average_length);
        let lengths = self.lengths.page_of(row)?;
        Ok(move |occurrences: u32, row: u32| {
            let length = lengths.get(row as usize % PAGE_LENGTHS).copied().unwrap_or(0);
            let occurrences = f64::from(occurrences);
            max_score * occurrences
                / (occurrences + K1 * (1.0 - B) + per_length * f64::from(length))
        })
    }

    /// Returns a bound on the score of the postings that have `impact`.
    pub(super) fn bound(&self, weight: f64, impact: Impact) -> f64 {
        let occurrences = f64::from(impact.max_occurrences);
        let length = occurrences * f64::from(impact.min_length_ratio) / f64::from(SCALE);
        self.formula(weight, occurrences, length) * ROUNDING_MARGIN
    }

    #[inline]
    fn formula(&self, weight: f64, occurrences: f64, length: f64) -> f64 {
        weight * occurrences * (K1 + 1.0)
            / (occurrences + K1 * (1.0 - B + B * length / self.average_length))
    }
}
