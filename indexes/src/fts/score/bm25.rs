//! The BM25 formula, over the rows of one shard.

use fragmenta_format::Result;

use crate::TextSegment;
use crate::fts::layout::{Impact, PAGE_LENGTHS, SCALE, Shard};
use crate::fts::segment::Lengths;

const K1: f64 = 1.2;
const B: f64 = 0.75;

/// The factor on a bound that allows for rounding, in it and in the sums that it goes into.
pub(super) const SLACK: f64 = 1.0 + 1e-12;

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

    /// Returns a faster [`score`](Self::score) for the rows in the page of lengths of `row`, which is right within
    /// [`SLACK`]. It takes the occurrences and the row.
    #[inline]
    pub(super) fn estimator(&mut self, weight: f64, row: u32) -> Result<impl Fn(u32, u32) -> f64> {
        let (most, per_length) = (weight * (K1 + 1.0), K1 * B / self.average_length);
        let lengths = self.lengths.page_of(row)?;
        Ok(move |occurrences: u32, row: u32| {
            let length = lengths.get(row as usize % PAGE_LENGTHS).copied().unwrap_or(0);
            let occurrences = f64::from(occurrences);
            most * occurrences / (occurrences + K1 * (1.0 - B) + per_length * f64::from(length))
        })
    }

    /// Returns a bound on the score of the postings that have `impact`.
    pub(super) fn bound(&self, weight: f64, impact: Impact) -> f64 {
        let occurrences = f64::from(impact.max_occurrences);
        let length = occurrences * f64::from(impact.min_length_ratio) / f64::from(SCALE);
        self.formula(weight, occurrences, length) * SLACK
    }

    #[inline]
    fn formula(&self, weight: f64, occurrences: f64, length: f64) -> f64 {
        weight * occurrences * (K1 + 1.0)
            / (occurrences + K1 * (1.0 - B + B * length / self.average_length))
    }
}
