//! Lists of encoded keys, in memory and in a page. A key is either a 64-bit word or a byte string.

use std::ops::Range;

use fragmenta_filter::{KeyRange, word_at_or_after};
use fragmenta_format::FormatError;

use crate::codec::{Decoder, Encoder};

const WORDS: u8 = 0;
const BYTES: u8 = 1;

/// A list of non-NULL keys of one shape. A sorted list encodes most compactly.
#[derive(Clone, Debug)]
pub(crate) enum KeyList {
    Words(Vec<u64>),
    Bytes(ByteStrings),
}

impl Default for KeyList {
    fn default() -> Self {
        Self::Words(Vec::new())
    }
}

/// One key of a [`KeyList`].
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Key<'a> {
    Word(u64),
    Bytes(&'a [u8]),
}

impl Key<'_> {
    pub(crate) fn to_vec(self) -> Vec<u8> {
        match self {
            Self::Word(word) => word.to_be_bytes().to_vec(),
            Self::Bytes(bytes) => bytes.to_vec(),
        }
    }
}

/// Byte strings, concatenated in one buffer.
#[derive(Clone, Debug, Default)]
pub(crate) struct ByteStrings {
    pub(crate) ends: Vec<usize>,
    pub(crate) bytes: Vec<u8>,
}

impl ByteStrings {
    pub(crate) fn push(&mut self, string: &[u8]) {
        self.bytes.extend_from_slice(string);
        self.ends.push(self.bytes.len());
    }

    pub(crate) fn get(&self, index: usize) -> &[u8] {
        &self.bytes[index.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[index]]
    }

    pub(crate) fn append(&mut self, other: &Self) {
        let base = self.bytes.len();
        self.ends.extend(other.ends.iter().map(|end| base + end));
        self.bytes.extend_from_slice(&other.bytes);
    }

    /// Front-codes the strings: each is the length of the prefix that it shares with the previous one, and its
    /// remaining bytes.
    fn encode(&self, keys: Range<usize>, out: &mut Encoder) {
        let mut shared = Vec::new();
        let mut rest = Vec::new();
        let mut suffixes = Vec::new();
        let mut previous: &[u8] = &[];
        for string in keys.map(|index| self.get(index)) {
            let common = common_prefix(previous, string);
            shared.push(common as u32);
            rest.push((string.len() - common) as u32);
            suffixes.extend_from_slice(&string[common..]);
            previous = string;
        }
        out.list(&shared).list(&rest).bytes(&suffixes);
    }

    fn decode(bytes: &mut Decoder<'_>) -> Result<Self, FormatError> {
        let shared = bytes.list()?;
        let rest = bytes.list()?;
        let mut strings = Self::default();
        let mut previous = 0..0;
        for (shared, rest) in shared.into_iter().zip(rest) {
            FormatError::ensure(
                shared as usize <= previous.len(),
                "a key shares more than the one before it has",
            )?;
            let start = strings.bytes.len();
            strings.bytes.extend_from_within(previous.start..previous.start + shared as usize);
            strings.push(bytes.bytes(rest as usize)?);
            previous = start..strings.bytes.len();
        }
        Ok(strings)
    }
}

impl<'a> FromIterator<&'a [u8]> for ByteStrings {
    fn from_iter<I: IntoIterator<Item = &'a [u8]>>(strings: I) -> Self {
        let mut all = Self::default();
        strings.into_iter().for_each(|string| all.push(string));
        all
    }
}

pub(crate) fn common_prefix(a: &[u8], b: &[u8]) -> usize {
    a.iter().zip(b).take_while(|(a, b)| a == b).count()
}

/// Counts the sorted `words` that are below `bound`.
///
/// A page is seldom in the processor's cache, so each step of a binary search would be a miss. This starts where evenly
/// spread words would put `bound`, and doubles its steps from there. Skewed words take at most twice as many steps.
fn words_below(words: &[u64], bound: u64) -> usize {
    let (first, last) = match words {
        [first, .., last] if *first < bound && bound <= *last => (*first, *last),
        [.., last] if *last < bound => return words.len(),
        _ => return 0,
    };
    let end = words.len() - 1;
    let guess = (((bound - first) as f64 / (last - first) as f64 * end as f64) as usize).min(end);
    let (mut low, mut high, mut step) = (guess, guess, 4);
    while words[low] >= bound {
        (high, low, step) = (low, low.saturating_sub(step), step * 2);
    }
    while words[high] < bound {
        (low, high, step) = (high, end.min(high + step), step * 2);
    }
    low + words[low..high].partition_point(|word| *word < bound)
}

impl KeyList {
    pub(crate) fn len(&self) -> usize {
        match self {
            Self::Words(words) => words.len(),
            Self::Bytes(strings) => strings.ends.len(),
        }
    }

    pub(crate) fn weight(&self) -> usize {
        match self {
            Self::Words(words) => words.len() * 8,
            Self::Bytes(strings) => strings.ends.len() * 8 + strings.bytes.len(),
        }
    }

    /// Returns the memory that a non-empty range of keys takes.
    pub(crate) fn bytes_of(&self, keys: Range<usize>) -> usize {
        match self {
            Self::Words(_) => keys.len() * 8,
            Self::Bytes(strings) => {
                strings.ends[keys.end - 1] - strings.ends[keys.start]
                    + strings.get(keys.start).len()
            }
        }
    }

    #[inline]
    pub(crate) fn get(&self, index: usize) -> Key<'_> {
        match self {
            Self::Words(words) => Key::Word(words[index]),
            Self::Bytes(strings) => Key::Bytes(strings.get(index)),
        }
    }

    /// Appends a key. Appending a byte string converts a list of words to a list of byte strings.
    #[inline]
    pub(crate) fn push(&mut self, key: Key<'_>) {
        match (&mut *self, key) {
            (Self::Words(words), Key::Word(word)) => words.push(word),
            (Self::Bytes(strings), Key::Bytes(bytes)) => strings.push(bytes),
            (Self::Bytes(strings), Key::Word(word)) => strings.push(&word.to_be_bytes()),
            (Self::Words(words), Key::Bytes(bytes)) => {
                let words: Vec<[u8; 8]> = words.iter().map(|word| word.to_be_bytes()).collect();
                *self = Self::Bytes(words.iter().map(|word| &word[..]).chain([bytes]).collect());
            }
        }
    }

    /// Returns the keys at `positions`.
    pub(crate) fn pick(&self, positions: impl Iterator<Item = usize>) -> Self {
        match self {
            Self::Words(words) => Self::Words(positions.map(|index| words[index]).collect()),
            Self::Bytes(strings) => {
                Self::Bytes(positions.map(|index| strings.get(index)).collect())
            }
        }
    }

    /// Returns the positions of the keys in `range`. The list must be sorted.
    pub(crate) fn positions_in(&self, range: &KeyRange) -> Range<usize> {
        self.count_below(&range.start)
            ..range.end.as_deref().map_or(self.len(), |end| self.count_below(end))
    }

    fn count_below(&self, bound: &[u8]) -> usize {
        match self {
            Self::Words(words) => {
                word_at_or_after(bound).map_or(words.len(), |bound| words_below(words, bound))
            }
            Self::Bytes(strings) => {
                let mut undecided = 0..strings.ends.len();
                while !undecided.is_empty() {
                    let middle = undecided.start.midpoint(undecided.end);
                    if strings.get(middle) < bound {
                        undecided.start = middle + 1
                    } else {
                        undecided.end = middle
                    }
                }
                undecided.start
            }
        }
    }

    /// Encodes the keys at the positions `keys`.
    pub(crate) fn encode(&self, keys: Range<usize>, out: &mut Encoder) {
        match self {
            Self::Bytes(strings) => strings.encode(keys, out.bytes(&[BYTES])),
            Self::Words(words) => {
                let words = &words[keys];
                let first = words.first().copied().unwrap_or(0);
                let steps = || {
                    std::iter::once(&first)
                        .chain(words)
                        .zip(words)
                        .map(|(before, word)| word.wrapping_sub(*before))
                };
                let (low, high): (Vec<u32>, Vec<u32>) =
                    steps().map(|step| (step as u32, (step >> 32) as u32)).unzip();
                out.bytes(&[WORDS]).bytes(&first.to_le_bytes()).list(&low).list(&high);
            }
        }
    }

    pub(crate) fn decode(bytes: &mut Decoder<'_>) -> Result<Self, FormatError> {
        match bytes.array()? {
            [BYTES] => ByteStrings::decode(bytes).map(Self::Bytes),
            [WORDS] => {
                let mut word = u64::from_le_bytes(bytes.array()?);
                let steps = bytes.list()?.into_iter().zip(bytes.list()?);
                let next = |(low, high): (u32, u32)| {
                    word = word.wrapping_add(u64::from(high) << 32 | u64::from(low));
                    word
                };
                Ok(Self::Words(steps.map(next).collect()))
            }
            _ => Err(FormatError::malformed("a page has keys of no known shape")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::words_below;

    #[test]
    fn interpolation_finds_what_a_binary_search_does() {
        let spreads: [fn(u64) -> u64; 4] =
            [|n| n * 3, |n| n.pow(8), |n| n / 40, |n| u64::MAX - (200 - n).pow(2)];
        for (spread, len) in spreads.iter().flat_map(|spread| [0, 1, 2, 201].map(|n| (spread, n))) {
            let words = Vec::from_iter((0..len).map(spread));
            let near = words.iter().flat_map(|w| [w.saturating_sub(1), *w, w.saturating_add(1)]);
            for bound in near.chain([0, u64::MAX]) {
                assert_eq!(words_below(&words, bound), words.partition_point(|w| *w < bound));
            }
        }
    }
}
