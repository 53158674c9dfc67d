//! Text matching: substrings, `LIKE`, regular expressions and full-text terms.

mod analyzer;
mod dictionary;
mod fold;
mod literals;
mod tokenizer;
mod words;

use std::sync::Arc;

use arrow::array::{Array, AsArray, BooleanBufferBuilder, LargeStringArray};
use arrow::buffer::BooleanBuffer;
use arrow::compute::cast;
use arrow::datatypes::DataType;
use memchr::memmem::Finder;
use regex::Regex;

pub use self::analyzer::{Analyzer, LANGUAGES};
pub use self::fold::{FOLDING_VERSION, fold_case};
pub use self::literals::Literals;
pub use self::tokenizer::Tokenizer;
pub use self::words::{Phrase, Words};
use crate::error::{FilterError, Result};
use crate::place::decoded;

/// A compiled substring or regular expression.
#[derive(Clone, Debug)]
pub struct Pattern(Arc<(Matcher, Literals)>);

#[derive(Debug)]
enum Matcher {
    Substring(Box<Finder<'static>>),
    /// A regular expression, and some text that every match contains.
    Regex(Regex, Option<Box<Finder<'static>>>),
}

impl Pattern {
    /// Creates a pattern that matches every text containing `needle`.
    pub fn substring(needle: &str) -> Self {
        let finder = Box::new(Finder::new(needle).into_owned());
        Self(Arc::new((Matcher::Substring(finder), Literals::text(needle))))
    }

    pub(crate) fn regex(source: &str) -> Result<Self> {
        Self::regex_containing(source, None)
    }

    fn regex_containing(source: &str, needle: Option<&String>) -> Result<Self> {
        let invalid = |error: &dyn std::error::Error| {
            FilterError::Invalid(format!("'{source}' is not a valid regular expression: {error}"))
        };
        let regex = Regex::new(source).map_err(|error| invalid(&error))?;
        let tree = regex_syntax::parse(source).map_err(|error| invalid(&error))?;
        let finder = needle.map(|needle| Box::new(Finder::new(needle).into_owned()));
        Ok(Self(Arc::new((Matcher::Regex(regex, finder), Literals::of(&tree)))))
    }

    pub(crate) fn like(pattern: &str, ignores_case: bool) -> Result<Self> {
        let parts = like_parts(pattern);
        if let (false, [Like::Many, Like::Text(needle), Like::Many]) = (ignores_case, &parts[..]) {
            return Ok(Self::substring(needle));
        }
        let source = |(index, part): (usize, &Like)| match part {
            Like::Many if index == 0 || index == parts.len() - 1 => String::new(),
            Like::Many => ".*".to_owned(),
            Like::One => ".".to_owned(),
            Like::Text(text) => regex::escape(text),
        };
        let anchor = |end: Option<&Like>, symbol: &'static str| {
            if end == Some(&Like::Many) { "" } else { symbol }
        };
        let (start, end) = (anchor(parts.first(), "^"), anchor(parts.last(), "$"));
        let middle: String = parts.iter().enumerate().map(source).collect();
        let source = format!("(?s{}){start}{middle}{end}", if ignores_case { "i" } else { "" });
        let texts = parts
            .iter()
            .filter_map(|part| if let Like::Text(text) = part { Some(text) } else { None });
        let needle = texts.max_by_key(|text| text.len()).filter(|_| !ignores_case);
        // The source is valid, so only its size can fail it.
        Self::regex_containing(&source, needle).map_err(|_| {
            FilterError::Invalid(format!("a LIKE pattern of {} bytes is too long", pattern.len()))
        })
    }

    /// The substring to search for, if the pattern is a plain substring test.
    pub fn needle(&self) -> Option<&[u8]> {
        match &self.0.0 {
            Matcher::Substring(finder) => Some(finder.needle()),
            Matcher::Regex(..) => None,
        }
    }

    /// The substrings that every matching text contains.
    pub fn literals(&self) -> &Literals {
        &self.0.1
    }

    pub(crate) fn evaluate(&self, array: &dyn Array) -> Result<BooleanBuffer> {
        let texts = texts(array)?;
        Ok(match &self.0.0 {
            Matcher::Substring(finder) => rows_containing(&texts, finder, |_| true),
            Matcher::Regex(regex, Some(finder)) => {
                rows_containing(&texts, finder, |text| regex.is_match(text))
            }
            Matcher::Regex(regex, None) => {
                BooleanBuffer::collect_bool(texts.len(), |row| regex.is_match(texts.value(row)))
            }
        })
    }
}

/// Returns the rows that contain a needle and pass `test`. One search runs over the bytes of all rows, which is much
/// faster than a search in each short row.
fn rows_containing(
    texts: &LargeStringArray,
    finder: &Finder<'_>,
    test: impl Fn(&str) -> bool,
) -> BooleanBuffer {
    let offsets = texts.value_offsets();
    let bytes = &texts.value_data()[..offsets[texts.len()] as usize];
    let find_from =
        |start: usize| finder.find(&bytes[start..]).map_or(usize::MAX / 2, |at| start + at);
    let mut next = find_from(offsets[0] as usize);
    let mut passing = BooleanBufferBuilder::new(texts.len());
    passing.append_n(texts.len(), false);
    for (row, ends) in offsets.windows(2).enumerate() {
        if next < ends[0] as usize {
            next = find_from(ends[0] as usize);
        }
        if next + finder.needle().len() <= ends[1] as usize && test(texts.value(row)) {
            passing.set_bit(row, true);
        }
    }
    passing.finish()
}

/// Whether the values of a type are text, in any of Arrow's layouts.
pub fn is_text(data_type: &DataType) -> bool {
    decoded(data_type).is_string()
}

/// Casts text in any Arrow layout to a `LargeStringArray`. The text of a NULL row is arbitrary.
pub fn texts(array: &dyn Array) -> Result<LargeStringArray> {
    Ok(cast(array, &DataType::LargeUtf8)?.as_string().clone())
}

/// A part of a `LIKE` pattern.
#[derive(PartialEq)]
pub(crate) enum Like {
    /// `%`, once or more.
    Many,
    /// `_`
    One,
    Text(String),
}

/// Parses a `LIKE` pattern, in which a backslash escapes the next character.
pub(crate) fn like_parts(pattern: &str) -> Vec<Like> {
    let mut parts = Vec::new();
    let mut rest = pattern.chars();
    while let Some(next) = rest.next() {
        match (next, parts.last_mut()) {
            ('%', Some(Like::Many)) => {}
            ('%', _) => parts.push(Like::Many),
            ('_', _) => parts.push(Like::One),
            (plain, last) => {
                let plain = if plain == '\\' { rest.next().unwrap_or(plain) } else { plain };
                match last {
                    Some(Like::Text(text)) => text.push(plain),
                    _ => parts.push(Like::Text(plain.into())),
                }
            }
        }
    }
    parts
}
