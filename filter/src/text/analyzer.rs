//! Turns text into the terms that a full-text search matches.
//!
//! Segments store these terms, so any change to the terms that existing options produce needs a new
//! [`Analyzer::VERSION`].

use std::collections::HashSet;
use std::ops::Range;

use rust_stemmers::{Algorithm, Stemmer};

use super::tokenizer::{Tokenizer, is_unspaced};

/// The short list of stop words that Lucene and tantivy also use. Other languages use NLTK's lists.
const ENGLISH_STOP_WORDS: [&str; 33] = [
    "a", "an", "and", "are", "as", "at", "be", "but", "by", "for", "if", "in", "into", "is", "it",
    "no", "not", "of", "on", "or", "such", "that", "the", "their", "then", "there", "these",
    "they", "this", "to", "was", "will", "with",
];

/// The prefix of a stop word that is indexed only for phrases. It distinguishes the stop word "be"
/// from the stem of "being". In any other term that starts with this character, the character is
/// doubled.
const STOP_MARK: char = '\0';

macro_rules! languages {
    ($($name:ident $code:literal),*) => {
        /// The languages that have a stemmer. English is the first.
        pub const LANGUAGES: &[&str] = &[$(stringify!($name)),*];

        const STEMMERS: &[(Algorithm, &str)] = &[$((Algorithm::$name, $code)),*];
    };
}

languages!(
    English "en", Arabic "ar", Danish "da", Dutch "nl", Finnish "fi", French "fr", German "de", Greek "el", Hungarian "hu", Italian "it",
    Norwegian "no", Portuguese "pt", Romanian "ro", Russian "ru", Spanish "es", Swedish "sv", Tamil "ta", Turkish "tr"
);

/// The options that turn text into terms. The default applies to a column that has no full-text
/// index.
///
/// ```
/// let terms = fragmenta_filter::Analyzer::default().terms("The Cafés of Paris");
/// assert_eq!(terms, [(1, "cafe".to_owned()), (3, "pari".to_owned())]);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Analyzer {
    /// How text is cut into tokens.
    pub tokenizer: Tokenizer,
    /// The language of the stemmer and the stop words, as an index into [`LANGUAGES`].
    pub language: usize,
    /// Tokens of this many bytes or more are dropped.
    pub max_token_length: u32,
    /// Whether tokens are put in lower case.
    pub lower_case: bool,
    /// Whether tokens are reduced to their stems.
    pub stem: bool,
    /// Whether stop words are excluded from matches and from document lengths.
    pub remove_stop_words: bool,
    /// Whether a phrase must match its stop words too, even though other matches ignore them.
    pub stop_words_in_phrases: bool,
    /// Whether Latin letters lose their accents.
    pub ascii_folding: bool,
    /// Whether positions are kept, which phrases need.
    pub with_position: bool,
}

impl Default for Analyzer {
    fn default() -> Self {
        Self {
            tokenizer: Tokenizer::Standard,
            language: 0,
            max_token_length: u32::MAX,
            lower_case: true,
            stem: true,
            remove_stop_words: true,
            stop_words_in_phrases: true,
            ascii_folding: true,
            with_position: true,
        }
    }
}

impl Analyzer {
    /// The version of the analysis. It changes when the same options produce different terms.
    pub const VERSION: u32 = 1;

    /// Returns the terms of `text`, each with its position. A dropped token still takes up a
    /// position.
    pub fn terms(&self, text: &str) -> Vec<(u32, String)> {
        let mut terms = self.phrase_terms(text);
        terms.retain(|(_, term)| !self.is_for_phrases_only(term));
        terms
    }

    /// Returns the terms that a search for the words in `text` looks for. In a script without spaces, a single
    /// letter is a term only if it is in no bigram, so that 北京 does not find 南京.
    pub(super) fn query_terms(&self, text: &str) -> Vec<(u32, String)> {
        let mut terms = self.terms(text);
        if self.tokenizer == Tokenizer::Standard {
            let is_pair = |term: &str| term.chars().nth(1).is_some_and(is_unspaced);
            let pairs = terms.iter().filter(|(_, term)| is_pair(term));
            let pairs: HashSet<u32> = pairs.map(|(position, _)| *position).collect();
            terms.retain(|(at, _)| {
                !pairs.contains(&(at + 1)) && !pairs.contains(&at.wrapping_sub(1))
            });
        }
        terms
    }

    /// Splits the text of a prefix query. Returns the text before the last token, and that token as an unstemmed term.
    /// Returns `None` if the last token yields no term, or if the tokenizer is [`Tokenizer::NGram`].
    pub fn prefix<'t>(&self, text: &'t str) -> Option<(&'t str, String)> {
        let mut last = 0..0;
        self.tokens(text, |token| last = token);
        let plain =
            Self { stem: false, remove_stop_words: false, max_token_length: u32::MAX, ..*self };
        let start = plain.term(&text[last.clone()])?;
        (!matches!(self.tokenizer, Tokenizer::NGram { .. })).then(|| (&text[..last.start], start))
    }

    /// Whether `term` is a stop word that only phrases use. Matches and document lengths ignore it.
    pub fn is_for_phrases_only(&self, term: &str) -> bool {
        self.marks_stop_words()
            && term.strip_prefix(STOP_MARK).is_some_and(|word| !word.starts_with(STOP_MARK))
    }

    fn marks_stop_words(&self) -> bool {
        self.remove_stop_words && self.stop_words_in_phrases && self.with_position
    }

    /// Like [`terms`](Self::terms), but includes the stop words that phrases use.
    pub(super) fn phrase_terms(&self, text: &str) -> Vec<(u32, String)> {
        let mut tokens = Vec::new();
        self.tokens(text, |token| tokens.push(&text[token]));
        (0..)
            .zip(tokens)
            .filter_map(|(position, token)| Some((position, self.term(token)?)))
            .collect()
    }

    /// Calls `visit` with the byte range of each token, in order. An empty range takes up a
    /// position but yields no term.
    #[inline]
    pub fn tokens(&self, text: &str, visit: impl FnMut(Range<usize>)) {
        self.tokenizer.tokens(text, visit);
    }

    /// Returns the term for `token`, or `None` if the token is dropped.
    pub fn term(&self, token: &str) -> Option<String> {
        if token.is_empty() || token.len() >= self.max_token_length as usize {
            return None;
        }
        let (algorithm, code) = *STEMMERS.get(self.language)?;
        let is_english = algorithm == Algorithm::English;
        let mut term = if self.lower_case { token.to_lowercase() } else { token.to_owned() };
        let stop_words = if is_english {
            &ENGLISH_STOP_WORDS[..]
        } else {
            stop_words::lookup(code).unwrap_or_default()
        };
        if self.remove_stop_words && stop_words.contains(&term.as_str()) {
            return self.marks_stop_words().then(|| format!("{STOP_MARK}{term}"));
        }
        // The English stemmer needs accents removed first, whereas the other stemmers rely on them.
        let fold = |term: String| {
            if self.ascii_folding && !term.is_ascii() { without_accents(&term) } else { term }
        };
        if is_english {
            term = fold(term);
        }
        if self.stem && !(is_english && has_no_english_suffix(&term)) {
            term = Stemmer::create(algorithm).stem(&term).into_owned();
        }
        if self.marks_stop_words() && term.starts_with(STOP_MARK) {
            term.insert(0, STOP_MARK);
        }
        Some(fold(term)).filter(|term| !term.is_empty())
    }
}

/// Returns true only if `word` ends in no suffix that Snowball's English stemmer changes. This
/// check is much faster than running the stemmer.
fn has_no_english_suffix(word: &str) -> bool {
    const ENDINGS: [&[u8]; 15] = [
        b"e", b"i", b"s", b"y", b"al", b"ed", b"er", b"ic", b"ll", b"ng", b"nt", b"on", b"or",
        b"sm", b"ul",
    ];
    let word = word.as_bytes();
    word.iter().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit())
        && !ENDINGS.iter().any(|ending| word.ends_with(ending))
}

/// Replaces accented and other variant Latin letters with ASCII. Other scripts are unchanged.
fn without_accents(term: &str) -> String {
    let mut folded = String::new();
    for letter in term.chars() {
        match (letter, deunicode::deunicode_char(letter)) {
            ('\u{300}'..='\u{36F}', _) if folded.ends_with(|before: char| before.is_ascii()) => {}
            (
                '\u{C0}'..='\u{24F}'
                | '\u{1E00}'..='\u{1EFF}'
                | '\u{FB00}'..='\u{FB06}'
                | '\u{FF01}'..='\u{FF5E}',
                Some(plain),
            ) => folded.push_str(plain),
            _ => folded.push(letter),
        }
    }
    folded
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_that_skip_the_stemmer_are_their_own_stems() {
        let stemmer = Stemmer::create(Algorithm::English);
        let pairs = ('a'..='z').flat_map(|a| ('a'..='z').map(move |b| format!("{a}{b}")));
        let kept: Vec<String> = pairs.filter(|pair| has_no_english_suffix(pair)).collect();
        assert!(kept.len() > 500);
        // Adding two letters to these stems produces each suffix, in each of Snowball's word
        // regions.
        let stems = "y sk generat organiza organizati relat relation relationa conditio conditiona feudali \
            hopef hopefu hopefulne callousne differe replaceme irrita electr electric formali agre hoppi \
            yay controu contro adjustab airlin effecti homologo activa sensibili analo geolo";
        for stem in stems.split_whitespace() {
            for word in kept.iter().map(|pair| format!("{stem}{pair}")) {
                assert_eq!(stemmer.stem(&word), word);
            }
        }
    }
}
