//! Top-k selection for ranked searches.

use std::cmp::{Ordering, Reverse};
use std::collections::BinaryHeap;

use arrow::buffer::BooleanBuffer;

/// The ordinals that a ranked search may return. `None` allows all rows.
pub type Mask<'a> = Option<&'a BooleanBuffer>;

#[inline]
pub(crate) fn allows(mask: Mask<'_>, ordinal: u32) -> bool {
    mask.is_none_or(|mask| (ordinal as usize) < mask.len() && mask.value(ordinal as usize))
}

/// Keeps the k items with the highest scores. If scores are equal, the lower item wins.
#[derive(Debug)]
pub struct Top<T> {
    capacity: usize,
    /// The worst item is on top of the heap.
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
    /// Creates a selection that keeps at most `capacity` items.
    pub fn new(capacity: usize) -> Self {
        Self { capacity, kept: BinaryHeap::new(), threshold: f32::NEG_INFINITY }
    }

    /// Returns an empty selection with the same capacity and threshold. It accepts only scores that could still enter
    /// this one.
    pub fn above<U: Ord>(&self) -> Top<U> {
        Top { threshold: self.threshold, ..Top::new(self.capacity) }
    }

    /// Raises the threshold. The caller must know that enough items with at least this score will be offered.
    pub(crate) fn raise(&mut self, threshold: f32) {
        self.threshold = self.threshold.max(threshold);
    }

    /// The maximum number of items that are kept.
    pub fn capacity(&self) -> usize {
        self.capacity
    }

    /// The minimum score that can still enter.
    #[inline]
    pub fn threshold(&self) -> f32 {
        self.threshold
    }

    /// Keeps `item` if it is among the best so far. An item whose score is NaN is never kept.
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
