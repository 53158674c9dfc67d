//! A sequence of bits that counts the ones before any position in constant time.

/// 64 bits and the number of ones before them. They are stored together, so that a count costs one cache miss.
#[derive(Clone, Copy)]
#[repr(C, packed(4))]
struct Word {
    bits: u64,
    ones_before: u32,
}

pub(super) struct RankedBits(Vec<Word>);

impl RankedBits {
    /// Takes the bits of `words`, the lowest of each first.
    pub(super) fn new(words: impl Iterator<Item = u64>) -> Self {
        let mut ones = 0u32;
        let count = |bits: u64| {
            let word = Word { bits, ones_before: ones };
            ones = ones.wrapping_add(bits.count_ones());
            word
        };
        // The last word lets a count include every bit.
        Self(words.chain([0]).map(count).collect())
    }

    pub(super) fn len(&self) -> usize {
        (self.0.len() - 1) * 64
    }

    /// Returns the bit at `position`, and the number of ones before it. `position` may be [`len`](Self::len).
    #[inline]
    pub(super) fn rank(&self, position: u32) -> (bool, u32) {
        let Word { bits, ones_before } = self.0[position as usize / 64];
        let bit = 1 << (position % 64);
        (bits & bit != 0, ones_before + (bits & (bit - 1)).count_ones())
    }

    pub(super) fn weight(&self) -> usize {
        size_of_val(&self.0[..])
    }
}

/// Collects bits into words, the lowest bit of each first.
#[derive(Default)]
pub(super) struct BitWriter {
    pub(super) words: Vec<u64>,
    len: usize,
}

impl BitWriter {
    /// Appends the lowest `count` of `bits`, whose other bits must be zero. `count` is from 1 to 64.
    pub(super) fn push(&mut self, bits: u64, count: usize) {
        let used = self.len % 64;
        match self.words.last_mut().filter(|_| used > 0) {
            None => self.words.push(bits),
            Some(last) => {
                *last |= bits << used;
                self.words.extend((used + count > 64).then(|| bits >> (64 - used)));
            }
        }
        self.len += count;
    }
}
