//! From the ordinals of one segment to those of another.

use std::ops::Range;

/// One stretch is found at once for every so many old ordinals.
const STEP: usize = 64;

/// A map that keeps the order of ordinals. Those that it lacks are dead.
#[derive(Clone, Debug, Default)]
pub struct Renumbering {
    stretches: Vec<Stretch>,
    /// For each step, the first stretch that ends after its start. Empty if the stretches are few.
    steps: Vec<u32>,
}

#[derive(Clone, Copy, Debug)]
struct Stretch {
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
        let (mut stretches, mut new, mut free) = (Vec::new(), new.into_iter(), 0..0);
        for mut old in old {
            while !old.is_empty() {
                if free.is_empty() {
                    let Some(more) = new.next() else { break };
                    free = more;
                }
                let len = old.len().min(free.len()) as u32;
                stretches.push(Stretch { old: old.start, new: free.start, len });
                (old.start, free.start) = (old.start + len, free.start + len);
            }
        }
        let mut steps = Vec::new();
        for (at, stretch) in (0..).zip(&stretches).filter(|_| stretches.len() > STEP) {
            steps.resize(((stretch.old + stretch.len) as usize).div_ceil(STEP), at);
        }
        Self { stretches, steps }
    }

    /// How many ordinals live on.
    pub(crate) fn count(&self) -> u32 {
        self.stretches.iter().map(|stretch| stretch.len).sum()
    }

    #[inline]
    pub(crate) fn get(&self, old: u32) -> Option<u32> {
        let is_past = |stretch: &Stretch| stretch.old + stretch.len <= old;
        let stretch = match self.steps.get(old as usize / STEP) {
            Some(first) => {
                self.stretches[*first as usize..].iter().find(|stretch| !is_past(stretch))
            }
            None => self.stretches.get(self.stretches.partition_point(is_past)),
        }?;
        Some(stretch.new + old.checked_sub(stretch.old)?)
    }
}
