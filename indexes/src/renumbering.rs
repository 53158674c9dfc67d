//! From the ordinals of one segment to those of another.

use std::ops::Range;

/// One stretch is found at once for every so many old ordinals.
const STEP: usize = 64;

/// A map that keeps the order of ordinals. Those that it lacks are dead.
#[derive(Clone, Debug, Default)]
pub struct Renumbering {
    mappings: Vec<Mapping>,
    /// For each step, the first stretch that ends after its start. Empty if the stretches are few.
    steps: Vec<u32>,
}

#[derive(Clone, Copy, Debug)]
struct Mapping {
    old: u32,
    new: u32,
    len: u32,
}

impl Renumbering {
    /// Maps the n-th ordinal in `old` to the n-th in `new`. Both ascend.
    pub fn new(
        old: impl IntoIterator<Item = Range<u32>>,
        new: impl IntoIterator<Item = Range<u32>>,
    ) -> Self {
        let (mut mappings, mut new, mut free) = (Vec::new(), new.into_iter(), 0..0);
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

    /// How many ordinals live on.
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
