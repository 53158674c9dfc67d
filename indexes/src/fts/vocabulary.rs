//! One thread's terms, and its parts of a shard.

use std::ops::Range;

use arrow::array::{Array, LargeStringArray};
use foldhash::HashMap;
use fragmenta_filter::Analyzer;

use crate::key_list::ByteStrings;

/// Stands for a token that has no term.
const DROPPED: u32 = u32::MAX;

/// About what a token takes besides its bytes, in tables that may just have doubled.
const TOKEN_BYTES: usize = 192;

/// Where a term occurs in a part.
#[derive(Clone, Copy, Default)]
pub(super) struct Occurrence {
    pub(super) row: u16,
    /// The row's, as far as it fits. Looking that up for each posting would miss the processor's cache.
    pub(super) length: u16,
    pub(super) position: u32,
}

/// Some neighbouring rows, by term.
pub(super) struct Part {
    /// The vocabulary that numbers its terms.
    pub(super) vocabulary: usize,
    pub(super) first: u32,
    /// The terms in each row.
    pub(super) lengths: Vec<u32>,
    /// Each term that it has, and where in `occurrences` that one's are.
    pub(super) terms: Vec<(u32, Range<u32>)>,
    pub(super) occurrences: Vec<Occurrence>,
}

impl Part {
    pub(super) const MAX_ROWS: usize = 1 << 16;
}

/// Remembers each token's term, so that a token costs one probe, and is stemmed once.
#[derive(Default)]
pub(super) struct Vocabulary {
    pub(super) number: usize,
    pub(super) terms: ByteStrings,
    /// For each term, whether it counts towards a row's length.
    is_counted: Vec<bool>,
    by_term: Numbers,
    by_token: Numbers,
    /// For each term, its occurrences in the part at hand. All are zero between parts.
    counts: Vec<u32>,
    bytes: usize,
}

impl Vocabulary {
    pub(super) fn new(number: usize) -> Self {
        Self { number, ..Self::default() }
    }

    /// Inverts some texts, and says how much more memory is held for it.
    pub(super) fn invert(
        &mut self,
        analyzer: &Analyzer,
        first: u32,
        texts: &LargeStringArray,
    ) -> (Part, usize) {
        let (mut tokens, mut ends, before) =
            (Vec::new(), Vec::with_capacity(texts.len()), self.bytes);
        for text in texts.iter().map(Option::unwrap_or_default) {
            analyzer.tokens(text, |token| tokens.push(self.number_of(analyzer, text, token)));
            ends.push(tokens.len());
        }
        self.counts.resize(self.terms.ends.len(), 0);
        let mut seen = Vec::new();
        for term in tokens.iter().filter(|term| **term != DROPPED) {
            let count = &mut self.counts[*term as usize];
            seen.extend((*count == 0).then_some(*term));
            *count += 1;
        }
        let mut end = 0;
        let span = |term: u32| {
            let start = end;
            end += std::mem::replace(&mut self.counts[term as usize], start);
            (term, start..end)
        };
        let terms: Vec<(u32, Range<u32>)> = seen.into_iter().map(span).collect();

        let (mut occurrences, mut lengths, mut start) =
            (vec![Occurrence::default(); end as usize], vec![0; texts.len()], 0);
        let is_counted = |term: &&u32| self.is_counted.get(**term as usize) == Some(&true);
        for (row, (end, length)) in ends.into_iter().zip(&mut lengths).enumerate() {
            let row_terms = &tokens[std::mem::replace(&mut start, end)..end];
            *length = row_terms.iter().filter(is_counted).count() as u32;
            let (row, length) = (row as u16, u16::try_from(*length).unwrap_or(u16::MAX));
            for (position, term) in (0..).zip(row_terms).filter(|(_, term)| **term != DROPPED) {
                let next = &mut self.counts[*term as usize];
                occurrences[*next as usize] = Occurrence { row, length, position };
                *next += 1;
            }
        }
        terms.iter().for_each(|(term, _)| self.counts[*term as usize] = 0);
        let bytes = self.bytes - before
            + size_of_val(&occurrences[..])
            + size_of_val(&terms[..])
            + size_of_val(&lengths[..]);
        (Part { vocabulary: self.number, first, lengths, terms, occurrences }, bytes)
    }

    #[inline]
    fn number_of(&mut self, analyzer: &Analyzer, text: &str, token: Range<usize>) -> u32 {
        let known = self.by_token.get(text, token.clone());
        known.unwrap_or_else(|| self.learn(analyzer, &text[token]))
    }

    #[cold]
    fn learn(&mut self, analyzer: &Analyzer, token: &str) -> u32 {
        let number = analyzer.term(token).map_or(DROPPED, |term| {
            self.by_term.get(&term, 0..term.len()).unwrap_or_else(|| {
                self.terms.push(term.as_bytes());
                self.is_counted.push(!analyzer.is_for_phrases_only(&term));
                self.by_term.insert(&term, self.terms.ends.len() as u32 - 1)
            })
        });
        self.bytes += TOKEN_BYTES + 4 * token.len();
        self.by_token.insert(token, number)
    }
}

/// A number for each of some words. Nearly all are short enough to lie in the table itself.
#[derive(Default)]
struct Numbers {
    short: HashMap<(u64, u64), u32>,
    long: HashMap<Box<str>, u32>,
}

impl Numbers {
    #[inline(always)]
    fn get(&self, text: &str, word: Range<usize>) -> Option<u32> {
        match packed(text, word.clone()) {
            Some(packed) => self.short.get(&packed).copied(),
            None => self.long.get(&text[word]).copied(),
        }
    }

    fn insert(&mut self, word: &str, number: u32) -> u32 {
        match packed(word, 0..word.len()) {
            Some(packed) => self.short.insert(packed, number),
            None => self.long.insert(word.into(), number),
        };
        number
    }
}

/// A word of under 16 bytes, with its length in the last. Loading it with what follows is quicker than copying it.
#[inline(always)]
fn packed(text: &str, word: Range<usize>) -> Option<(u64, u64)> {
    let (length, rest) = (word.len(), &text.as_bytes()[word.start..]);
    if length >= 16 {
        return None;
    }
    let bytes = match rest.first_chunk() {
        Some(bytes) => *bytes,
        None => padded(rest),
    };
    let packed = u128::from_le_bytes(bytes) & ((1 << (8 * length)) - 1) | (length as u128) << 120;
    Some((packed as u64, (packed >> 64) as u64))
}

fn padded(short: &[u8]) -> [u8; 16] {
    let mut bytes = [0; 16];
    bytes[..short.len()].copy_from_slice(short);
    bytes
}
