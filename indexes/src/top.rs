//! The best few of many.

use std::cmp::{Ordering, Reverse};
use std::collections::BinaryHeap;

use arrow::buffer::BooleanBuffer;

/// The rows of a segment that a ranked search may give, by ordinal. `None` stands for all.
pub type Mask<'a> = Option<&'a BooleanBuffer>;

#[inline]
pub(crate) fn allows(mask: Mask<'_>, ordinal: u32) -> bool {
    mask.is_none_or(|mask| (ordinal as usize) < mask.len() && mask.value(ordinal as usize))
}

/// Keeps the items with the highest scores. Of equal ones, the lower item is the better.
#[derive(Debug)]
pub struct Top<T> {
    capacity: usize,
    /// The worst is on top.
    kept: BinaryHeap<(Reverse<Score>, T)>,
    threshold: f32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Score(f32);

impl Eq for Score {}

impl Ord for Score {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.total_cmp(&other.0)
    }
}

impl PartialOrd for Score {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<T: Ord> Top<T> {
    /// Keeps so many at most.
    pub fn new(capacity: usize) -> Self {
        Self { capacity, kept: BinaryHeap::new(), threshold: f32::NEG_INFINITY }
    }

    /// An empty one of the same size, which takes only what could still enter this one.
    pub fn above<U: Ord>(&self) -> Top<U> {
        Top { threshold: self.threshold, ..Top::new(self.capacity) }
    }

    /// Takes no lower score than one that it is known to be offered enough of.
    pub(crate) fn raise(&mut self, threshold: f32) {
        self.threshold = self.threshold.max(threshold);
    }

    /// How many it keeps at most.
    pub fn capacity(&self) -> usize {
        self.capacity
    }

    /// No lower score can enter.
    #[inline]
    pub fn threshold(&self) -> f32 {
        self.threshold
    }

    /// Keeps `item` if it is among the best so far. NaN never is.
    #[inline]
    pub fn offer(&mut self, score: f32, item: T) {
        if score >= self.threshold {
            self.kept.push((Reverse(Score(score + 0.0)), item));
            if self.kept.len() > self.capacity {
                self.kept.pop();
            }
            if let Some((Reverse(Score(worst)), _)) =
                self.kept.peek().filter(|_| self.kept.len() == self.capacity)
            {
                self.threshold = *worst;
            }
        }
    }

    /// The items with their scores, best first.
    pub fn into_best(self) -> impl Iterator<Item = (f32, T)> {
        self.kept.into_sorted_vec().into_iter().map(|(Reverse(Score(score)), item)| (score, item))
    }
}
