//! Finds words with the dictionaries of ICU and jieba.
//!
//! Segments store these words. So both crates are pinned, and an upgrade that cuts any text differently needs a new
//! [`Analyzer::VERSION`](super::Analyzer::VERSION).

use std::ops::Range;
use std::sync::LazyLock;

use icu_segmenter::WordSegmenter;
use icu_segmenter::options::WordBreakInvariantOptions;
use jieba_rs::Jieba;

use super::tokenizer::is_han;

static JIEBA: LazyLock<Jieba> = LazyLock::new(Jieba::new);

/// Splits `text` at Unicode's word boundaries, and visits each part that has a letter or a digit.
pub(super) fn icu_words(text: &str, mut visit: impl FnMut(Range<usize>)) {
    let mut start = 0;
    for end in WordSegmenter::new_dictionary(WordBreakInvariantOptions::default()).segment_str(text)
    {
        if text[start..end].contains(char::is_alphanumeric) {
            visit(start..end);
        }
        start = end;
    }
}

/// Visits the words in a `run` of letters. Chinese text yields its words and the shorter words inside them. Any other
/// text is visited whole.
pub(super) fn jieba_words(text: &str, mut run: Range<usize>, visit: &mut impl FnMut(Range<usize>)) {
    while !run.is_empty() {
        let rest = &text[run.clone()];
        let is_chinese = rest.starts_with(is_han);
        let length = rest.find(|letter| is_han(letter) != is_chinese).unwrap_or(rest.len());
        if is_chinese {
            let mut words = JIEBA.cut_for_search(&rest[..length], true);
            words.sort_by_key(|word| (word.byte_start, word.byte_end));
            words
                .iter()
                .for_each(|word| visit(run.start + word.byte_start..run.start + word.byte_end));
        } else {
            visit(run.start..run.start + length);
        }
        run.start += length;
    }
}
