//! Inverts texts: tokenizes them, numbers their terms, and groups the occurrences by term. Each thread has its own
//! vocabulary.

use std::ops::Range;

use arrow::array::{Array, LargeStringArray};
use foldhash::HashMap;
use fragmenta_filter::Analyzer;

use crate::key_list::ByteStrings;

/// The term number of a token that the analyzer drops.
const DROPPED: u32 = u32::MAX;

/// The approximate memory per distinct token, apart from its bytes. It allows for hash tables that have just doubled.
const TOKEN_BYTES: usize = 192;

/// Where a term occurs in a part.
#[derive(Clone, Copy, Default)]
pub(super) struct Occurrence {
    pub(super) row: u16,
    /// The row's length, capped at `u16::MAX`. It is copied here because looking it up for each posting would miss
    /// the CPU cache.
    pub(super) length: u16,
    pub(super) position: u32,
}

/// The occurrences in a run of consecutive rows, grouped by term.
pub(super) struct Part {
    /// The number of the vocabulary that the term numbers refer to.
    pub(super) vocabulary: usize,
    pub(super) first: u32,
    /// The number of terms in each row.
    pub(super) lengths: Vec<u32>,
    /// Each term in the part, with its range of `occurrences`.
    pub(super) terms: Vec<(u32, Range<u32>)>,
    pub(super) occurrences: Vec<Occurrence>,
}

impl Part {
    pub(super) const MAX_ROWS: usize = 1 << 16;
}

/// Maps tokens to term numbers, so that each distinct token is analyzed once and then costs one hash lookup.
#[derive(Default)]
pub(super) struct Vocabulary {
    pub(super) number: usize,
    pub(super) terms: ByteStrings,
    /// For each term, whether it counts towards a row's length.
    is_counted: Vec<bool>,
    by_term: WordMap,
    by_token: WordMap,
    /// For each term, its number of occurrences in the current part. All counts are zero between parts.
    counts: Vec<u32>,
    bytes: usize,
}

impl Vocabulary {
    pub(super) fn new(number: usize) -> Self {
        Self { number, ..Self::default() }
    }

    /// Inverts `texts`, whose first row is `first`. Returns the part, and the additional memory that is now in use.
    pub(super) fn invert(
        &mut self,
        analyzer: &Analyzer,
        first: u32,
        texts: &LargeStringArray,
    ) -> (Part, usize) {
        let mut tokens = Vec::new();
        let mut ends = Vec::with_capacity(texts.len());
        let before = self.bytes;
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

        let mut occurrences = vec![Occurrence::default(); end as usize];
        let mut lengths = vec![0; texts.len()];
        let mut start = 0;
        let is_counted = |term: &&u32| self.is_counted.get(**term as usize) == Some(&true);
        for (row, (end, length)) in ends.into_iter().zip(&mut lengths).enumerate() {
            let row_terms = &tokens[std::mem::replace(&mut start, end)..end];
            *length = row_terms.iter().filter(is_counted).count() as u32;
            let row = row as u16;
            let length = u16::try_from(*length).unwrap_or(u16::MAX);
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
        known.unwrap_or_else(|| self.analyze_new_token(analyzer, &text[token]))
    }

    #[cold]
    fn analyze_new_token(&mut self, analyzer: &Analyzer, token: &str) -> u32 {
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

/// Maps words to numbers. Nearly all words are short enough to be stored inline in the hash table.
#[derive(Default)]
struct WordMap {
    short: HashMap<(u64, u64), u32>,
    long: HashMap<Box<str>, u32>,
}

impl WordMap {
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

/// Packs a word of fewer than 16 bytes into two integers, with its length in the last byte. Loading 16 bytes and
/// masking them is faster than copying the word.
#[inline(always)]
fn packed(text: &str, word: Range<usize>) -> Option<(u64, u64)> {
    let length = word.len();
    let rest = &text.as_bytes()[word.start..];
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
