//! Maps the ordinals of one segment to those of another, for a merge or a range build.

use std::ops::Range;

/// The number of old ordinals per entry of the lookup table `steps`.
const STEP: usize = 64;

/// An order-preserving map from old ordinals to new ones. A row without a new ordinal is dead.
#[derive(Clone, Debug, Default)]
pub struct Renumbering {
    mappings: Vec<Mapping>,
    /// For every [`STEP`] old ordinals, the index of the first mapping that ends after their start. It is empty if
    /// there are few enough mappings for a binary search.
    steps: Vec<u32>,
}

#[derive(Clone, Copy, Debug)]
struct Mapping {
    old: u32,
    new: u32,
    len: u32,
}

impl Renumbering {
    /// Maps the n-th ordinal in `old` to the n-th in `new`. Both must be ascending.
    pub fn new(
        old: impl IntoIterator<Item = Range<u32>>,
        new: impl IntoIterator<Item = Range<u32>>,
    ) -> Self {
        let mut mappings = Vec::new();
        let mut new = new.into_iter();
        let mut free = 0..0;
        for mut old in old {
            while !old.is_empty() {
                if free.is_empty() {
                    let Some(more) = new.next() else { break };
                    free = more;
                }
                let len = old.len().min(free.len()) as u32;
                mappings.push(Mapping { old: old.start, new: free.start, len });
                (old.start, free.start) = (old.start + len, free.start + len);
            }
        }
        let mut steps = Vec::new();
        for (index, mapping) in (0..).zip(&mappings).filter(|_| mappings.len() > STEP) {
            steps.resize(((mapping.old + mapping.len) as usize).div_ceil(STEP), index);
        }
        Self { mappings, steps }
    }

    /// The number of live rows.
    pub(crate) fn count(&self) -> u32 {
        self.mappings.iter().map(|mapping| mapping.len).sum()
    }

    /// Returns the new ordinal of a row, or `None` if the row is dead.
    #[inline]
    pub fn get(&self, old: u32) -> Option<u32> {
        let is_past = |mapping: &Mapping| mapping.old + mapping.len <= old;
        let mapping = match self.steps.get(old as usize / STEP) {
            Some(first) => {
                self.mappings[*first as usize..].iter().find(|mapping| !is_past(mapping))
            }
            None => self.mappings.get(self.mappings.partition_point(is_past)),
        }?;
        Some(mapping.new + old.checked_sub(mapping.old)?)
    }
}
