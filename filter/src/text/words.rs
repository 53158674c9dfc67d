//! Matches words and phrases against text, without an index.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use arrow::array::Array;
use arrow::buffer::BooleanBuffer;

use super::{Analyzer, texts};
use crate::error::{FilterError, Result};

/// A full-text test. A text passes if it has any of the words or, for a phrase, all of them in
/// order.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Words {
    /// The words as they were given.
    pub text: String,
    /// The analyzer of both the words and the tested texts.
    pub analyzer: Analyzer,
    /// The terms of the words, in order.
    pub terms: Vec<String>,
    /// The required spacing of the terms, if they form a phrase.
    pub phrase: Option<Phrase>,
}

/// The spacing of the terms in a phrase.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Phrase {
    /// The position of each term in the phrase.
    positions: Vec<u32>,
    /// The total number of extra positions allowed between the terms.
    pub slop: u32,
}

impl Phrase {
    /// Returns the first and the last position of each occurrence of the phrase in a text. `terms` holds the ascending
    /// positions of each term in that text.
    pub fn occurrences<'a>(
        &'a self,
        terms: &'a [Vec<u32>],
    ) -> impl Iterator<Item = RangeInclusive<u32>> + 'a {
        terms.first().into_iter().flatten().filter_map(move |start| {
            let mut later = terms[1..].iter().zip(self.positions.windows(2));
            let end = later.try_fold(*start, |before, (found, pair)| {
                let least = before.saturating_add(pair[1] - pair[0]);
                found.get(found.partition_point(|position| *position < least)).copied()
            })?;
            let length = self.positions.last()? - self.positions.first()?;
            ((end - start).saturating_sub(length) <= self.slop).then_some(*start..=end)
        })
    }
}

impl Words {
    /// Analyzes `text`. With a `slop` the words form a phrase, which fails if the analyzer keeps no
    /// positions.
    pub fn new(text: &str, slop: Option<u32>, analyzer: Analyzer) -> Result<Self> {
        if slop.is_some() && !analyzer.with_position {
            return Err(FilterError::Invalid(format!(
                "the phrase '{text}' needs positions, but its column's index has with_position = false; create the index with with_position = true"
            )));
        }
        let terms =
            if slop.is_some() { analyzer.phrase_terms(text) } else { analyzer.query_terms(text) };
        let (positions, terms) = terms.into_iter().unzip();
        Ok(Self {
            text: text.to_owned(),
            analyzer,
            terms,
            phrase: slop.map(|slop| Phrase { positions, slop }),
        })
    }

    /// Returns a bit for each text in `array`, which is set if the text matches. The bit of a NULL
    /// row is arbitrary.
    pub fn evaluate(&self, array: &dyn Array) -> Result<BooleanBuffer> {
        let texts = texts(array)?;
        let mut known = HashMap::<&str, Vec<usize>>::new();
        let mut positions = vec![Vec::new(); self.terms.len()];
        let matching_terms = |token: &str| {
            let term = self.analyzer.term(token);
            (0..self.terms.len())
                .filter(|index| term.as_ref() == Some(&self.terms[*index]))
                .collect()
        };
        Ok(BooleanBuffer::collect_bool(texts.len(), |row| {
            let text = texts.value(row);
            let mut position = 0;
            positions.iter_mut().for_each(Vec::clear);
            self.analyzer.tokens(text, |token| {
                let indices =
                    known.entry(&text[token]).or_insert_with_key(|token| matching_terms(token));
                indices.iter().for_each(|index| positions[*index].push(position));
                position += 1;
            });
            match &self.phrase {
                Some(phrase) => phrase.occurrences(&positions).next().is_some(),
                None => positions.iter().any(|found| !found.is_empty()),
            }
        }))
    }
}
