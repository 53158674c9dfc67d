//! The rows that rounding may have kept out of the best.

use crate::Top;

/// How far the closeness of a page's codes can be from that of their vectors, but for rare cases.
#[derive(Clone, Copy, Default)]
pub(super) struct Margin {
    /// The part that is the same for every row.
    pub(super) fixed: f32,
    /// The part that grows with a row's distance, for each unit of distance.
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

/// The rows that may be among the nearest, given how far their codes can be off.
///
/// Usually these are among the best rows by their codes. Where vectors lie closer together than a
/// step of the codes, they are many more.
#[derive(Debug)]
pub struct Shortlist {
    /// The best lower bounds of closeness.
    sure: Top<()>,
    /// Each row that may beat those, after its upper bound.
    possible: Vec<(f32, u32)>,
}

impl Shortlist {
    /// For a search of so many rows.
    pub fn new(wanted: usize) -> Self {
        Self { sure: Top::new(wanted), possible: Vec::new() }
    }

    /// The number of rows that are wanted.
    pub(super) fn wanted(&self) -> usize {
        self.sure.capacity()
    }

    /// A closeness that the wanted number of rows surely have.
    pub(super) fn threshold(&self) -> f32 {
        self.sure.threshold()
    }

    #[inline]
    pub(super) fn offer(&mut self, closeness: f32, margin: Margin, row: u32) {
        let margin = margin.at(closeness);
        // Numbers near the end of their range overflow, and then nothing is known of the row.
        let upper_bound =
            if (closeness + margin).is_nan() { f32::INFINITY } else { closeness + margin };
        if upper_bound > self.sure.threshold() {
            self.sure.offer(closeness - margin, ());
            self.possible.push((upper_bound, row));
        }
    }

    /// Takes the rows of the segment that was searched last, each after the most that its closeness can be.
    pub fn take(&mut self) -> Vec<(f32, u32)> {
        let threshold = self.sure.threshold();
        self.possible.drain(..).filter(|(upper_bound, _)| *upper_bound >= threshold).collect()
    }
}
