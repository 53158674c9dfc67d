//! Tracks the rows that quantization error may have kept out of the top k, so that they can be measured exactly.

use crate::Top;

/// A bound, seldom exceeded, on the difference between the closeness of a page's codes and that of the true vectors.
#[derive(Clone, Copy, Default)]
pub(super) struct Margin {
    /// The part that is the same for every row.
    pub(super) fixed: f32,
    /// The additional margin per unit of distance from the query.
    pub(super) per_distance: f32,
    /// The closeness at distance 0.
    pub(super) closest: f32,
}

impl Margin {
    #[inline]
    pub(super) fn at(self, closeness: f32) -> f32 {
        match self.per_distance {
            0.0 => self.fixed,
            slope => self.fixed + slope * (self.closest - closeness).max(0.0).sqrt(),
        }
    }
}

/// The rows that may be among the nearest, given the error of their codes.
///
/// Usually these rows also rank best by their codes. If vectors lie closer together than one quantization step, there
/// are many more.
#[derive(Debug)]
pub struct Shortlist {
    /// The k highest lower bounds on closeness.
    sure: Top<()>,
    /// (upper bound on closeness, ordinal) for each row that may beat those lower bounds.
    possible: Vec<(f32, u32)>,
}

impl Shortlist {
    /// Creates a shortlist for a search of the `wanted` nearest rows.
    pub fn new(wanted: usize) -> Self {
        Self { sure: Top::new(wanted), possible: Vec::new() }
    }

    /// The number of rows that are wanted.
    pub(super) fn wanted(&self) -> usize {
        self.sure.capacity()
    }

    /// Returns a closeness that at least the wanted number of rows are known to have.
    pub(super) fn threshold(&self) -> f32 {
        self.sure.threshold()
    }

    #[inline]
    pub(super) fn offer(&mut self, closeness: f32, margin: Margin, row: u32) {
        let margin = margin.at(closeness);
        // Very large components overflow to NaN. Nothing is then known about the row, so it stays a candidate.
        let upper_bound =
            if (closeness + margin).is_nan() { f32::INFINITY } else { closeness + margin };
        if upper_bound > self.sure.threshold() {
            self.sure.offer(closeness - margin, ());
            self.possible.push((upper_bound, row));
        }
    }

    /// Removes and returns the candidates of the last segment searched, as (upper bound on closeness, ordinal).
    pub fn take(&mut self) -> Vec<(f32, u32)> {
        let threshold = self.sure.threshold();
        self.possible.drain(..).filter(|(upper_bound, _)| *upper_bound >= threshold).collect()
    }
}
