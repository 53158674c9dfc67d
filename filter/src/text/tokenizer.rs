//! Cuts text into tokens.

use std::ops::Range;

use super::dictionary::{icu_words, jieba_words};

/// How text is cut into tokens.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Tokenizer {
    /// Like [`Simple`](Self::Simple), but in a script without spaces, such as Chinese, each letter and each pair of
    /// adjacent letters is a token.
    Standard,
    /// Runs of letters and digits.
    Simple,
    /// The words of any script, by Unicode's rules and ICU's dictionaries.
    Icu,
    /// Like [`Simple`](Self::Simple), but Chinese is cut into words by jieba's dictionary.
    Jieba,
    /// Runs of anything but white space.
    Whitespace,
    /// The whole text.
    Raw,
    /// Every substring of `min` to `max` characters.
    NGram {
        /// The minimum length.
        min: u32,
        /// The maximum length.
        max: u32,
        /// Whether to emit only the substrings at the start of the text.
        prefix_only: bool,
    },
}

impl Tokenizer {
    #[inline]
    pub(super) fn tokens(self, text: &str, mut visit: impl FnMut(Range<usize>)) {
        match self {
            Self::Standard if !text.is_ascii() => {
                word_runs(text, |run| split_unspaced(text, run, &mut visit))
            }
            Self::Jieba if !text.is_ascii() => {
                word_runs(text, |run| jieba_words(text, run, &mut visit))
            }
            Self::Icu => icu_words(text, visit),
            Self::Standard | Self::Jieba | Self::Simple => word_runs(text, visit),
            Self::Whitespace => runs(
                text,
                |byte| !char::from(byte).is_whitespace(),
                |letter| !letter.is_whitespace(),
                visit,
            ),
            Self::Raw => visit(0..text.len()),
            Self::NGram { min, max, prefix_only } => {
                let boundaries: Vec<usize> =
                    text.char_indices().map(|(offset, _)| offset).chain([text.len()]).collect();
                for (index, start) in
                    boundaries.iter().enumerate().take(if prefix_only { 1 } else { usize::MAX })
                {
                    (min..=max).for_each(|length| {
                        visit(*start..*boundaries.get(index + length as usize).unwrap_or(start))
                    });
                }
            }
        }
    }
}

/// Whether `letter` is of a script that puts no spaces between words. The ranges are written out, so that a new version
/// of Unicode cannot change a stored term.
pub(super) fn is_unspaced(letter: char) -> bool {
    matches!(u32::from(letter),
        0x0E00..=0x0EFF // Thai and Lao
        | 0x1000..=0x109F // Myanmar
        | 0x1780..=0x17FF // Khmer
        | 0x3040..=0x30FF | 0x31F0..=0x31FF | 0xFF66..=0xFF9F // Kana
    ) || is_han(letter)
}

pub(super) fn is_han(letter: char) -> bool {
    matches!(u32::from(letter), 0x3005..=0x3007 | 0x3400..=0x9FFF | 0xF900..=0xFAFF | 0x20000..=0x3FFFF)
}

/// Visits the tokens in a `run` of letters. A letter of a script without spaces takes two positions: one for itself,
/// and one for the bigram that it starts, which is empty if no such letter follows. A phrase's terms are therefore the
/// same distance apart wherever the phrase occurs.
fn split_unspaced(text: &str, run: Range<usize>, visit: &mut impl FnMut(Range<usize>)) {
    let mut done = run.start;
    for (offset, letter) in
        text[run.clone()].char_indices().filter(|(_, letter)| is_unspaced(*letter))
    {
        let start = run.start + offset;
        if done < start {
            visit(done..start);
        }
        done = start + letter.len_utf8();
        visit(start..done);
        let next = text[done..run.end].chars().next().filter(|next| is_unspaced(*next));
        visit(start..next.map_or(start, |next| done + next.len_utf8()));
    }
    if done < run.end {
        visit(done..run.end);
    }
}

/// Calls `visit` with each maximal run of letters, digits and combining marks.
#[inline]
fn word_runs(text: &str, visit: impl FnMut(Range<usize>)) {
    let is_in_word =
        |letter: char| letter.is_alphanumeric() || regex_syntax::is_word_character(letter);
    runs(text, |byte| byte.is_ascii_alphanumeric(), is_in_word, visit);
}

/// Calls `visit` with each maximal run of accepted characters. `ascii` tests ASCII characters, and
/// `other` tests the rest.
#[inline]
fn runs(
    text: &str,
    ascii: impl Fn(u8) -> bool,
    other: impl Fn(char) -> bool,
    mut visit: impl FnMut(Range<usize>),
) {
    let bytes = text.as_bytes();
    let mut start = 0;
    let mut offset = 0;
    loop {
        offset +=
            bytes[offset..].iter().take_while(|byte| byte.is_ascii() && ascii(**byte)).count();
        let next = text[offset..].chars().next();
        let width = next.map_or(0, char::len_utf8);
        if !next.is_some_and(|letter| width > 1 && other(letter)) {
            if start < offset {
                visit(start..offset);
            }
            start = offset + width;
        }
        if next.is_none() {
            return;
        }
        offset += width;
    }
}
