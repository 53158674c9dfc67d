//! Text matching: substrings, `LIKE`, regular expressions and full-text terms.

mod analyzer;
mod fold;
mod literals;
mod words;

use std::sync::Arc;

use arrow::array::{Array, AsArray, LargeStringArray};
use arrow::buffer::BooleanBuffer;
use arrow::compute::cast;
use arrow::datatypes::DataType;
use memchr::memmem::Finder;
use regex::Regex;

pub use self::analyzer::{Analyzer, LANGUAGES, Tokenizer};
pub use self::fold::{FOLDING_VERSION, fold_case};
pub use self::literals::Literals;
pub use self::words::{Phrase, Words};
use crate::error::{FilterError, Result};
use crate::place::decoded;

/// A compiled substring or regular expression.
#[derive(Clone, Debug)]
pub struct Pattern(Arc<(Matcher, Literals)>);

#[derive(Debug)]
enum Matcher {
    Substring(Box<Finder<'static>>),
    Regex(Regex),
}

impl Pattern {
    /// Creates a pattern that matches every text containing `needle`.
    pub(crate) fn substring(needle: &str) -> Self {
        let finder = Box::new(Finder::new(needle).into_owned());
        Self(Arc::new((Matcher::Substring(finder), Literals::text(needle))))
    }

    pub(crate) fn regex(source: &str) -> Result<Self> {
        let invalid = |error: &dyn std::error::Error| {
            FilterError::Invalid(format!("'{source}' is not a valid regular expression: {error}"))
        };
        let regex = Regex::new(source).map_err(|error| invalid(&error))?;
        let tree = regex_syntax::parse(source).map_err(|error| invalid(&error))?;
        Ok(Self(Arc::new((Matcher::Regex(regex), Literals::of(&tree)))))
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
        Self::regex(&format!("(?s{}){start}{middle}{end}", if ignores_case { "i" } else { "" }))
    }

    /// The substrings that every matching text contains.
    pub fn literals(&self) -> &Literals {
        &self.0.1
    }

    pub(crate) fn evaluate(&self, array: &dyn Array) -> Result<BooleanBuffer> {
        let texts = texts(array)?;
        Ok(BooleanBuffer::collect_bool(texts.len(), |row| match &self.0.0 {
            Matcher::Substring(finder) => finder.find(texts.value(row).as_bytes()).is_some(),
            Matcher::Regex(regex) => regex.is_match(texts.value(row)),
        }))
    }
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
