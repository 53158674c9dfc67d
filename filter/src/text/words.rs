//! Tests of a text's terms.

use std::collections::HashMap;

use arrow::array::Array;
use arrow::buffer::BooleanBuffer;

use super::{Analyzer, texts};
use crate::error::{FilterError, Result};

/// Some words, of which a text must have any, or else all of them as a phrase.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Words {
    /// The words as they were given.
    pub text: String,
    /// What both they and the texts are read by.
    pub analyzer: Analyzer,
    /// Their terms, in order.
    pub terms: Vec<String>,
    /// How those must stand, if they are a phrase.
    pub phrase: Option<Phrase>,
}

/// How far apart some terms stand.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Phrase {
    /// The position of each.
    positions: Vec<u32>,
    /// How many more positions they may take, between them.
    pub slop: u32,
}

impl Phrase {
    /// How many occurrences of the first term begin the phrase, given each term's positions, ascending.
    pub fn occurrences(&self, terms: &[Vec<u32>]) -> u32 {
        let (Some((starts, later)), Some((first, last))) =
            (terms.split_first(), self.positions.first().zip(self.positions.last()))
        else {
            return 0;
        };
        let begins = |start: &&u32| {
            let end = later.iter().zip(self.positions.windows(2)).try_fold(
                **start,
                |before, (own, pair)| {
                    let least = before.saturating_add(pair[1] - pair[0]);
                    own.get(own.partition_point(|position| *position < least)).copied()
                },
            );
            end.is_some_and(|end| (end - **start).saturating_sub(last - first) <= self.slop)
        };
        starts.iter().filter(begins).count() as u32
    }
}

impl Words {
    /// With a `slop` they are a phrase, which is an error if the analyzer keeps no positions.
    pub fn new(text: &str, slop: Option<u32>, analyzer: Analyzer) -> Result<Self> {
        if slop.is_some() && !analyzer.with_position {
            return Err(FilterError::Invalid(format!(
                "the phrase '{text}' needs positions, and its column's index has with_position = false"
            )));
        }
        let terms = if slop.is_some() { analyzer.phrase_terms(text) } else { analyzer.terms(text) };
        let (positions, terms) = terms.into_iter().unzip();
        Ok(Self {
            text: text.to_owned(),
            analyzer,
            terms,
            phrase: slop.map(|slop| Phrase { positions, slop }),
        })
    }

    /// Which of some texts have them. What it says of a NULL means nothing.
    pub fn evaluate(&self, array: &dyn Array) -> Result<BooleanBuffer> {
        let (texts, mut known) = (texts(array)?, HashMap::<&str, Vec<usize>>::new());
        let mut positions = vec![Vec::new(); self.terms.len()];
        let places_of = |token: &str| {
            let term = self.analyzer.term(token);
            (0..self.terms.len())
                .filter(|place| term.as_ref() == Some(&self.terms[*place]))
                .collect()
        };
        Ok(BooleanBuffer::collect_bool(texts.len(), |row| {
            let (text, mut position) = (texts.value(row), 0);
            positions.iter_mut().for_each(Vec::clear);
            self.analyzer.tokens(text, |token| {
                let places = known.entry(&text[token]).or_insert_with_key(|token| places_of(token));
                places.iter().for_each(|place| positions[*place].push(position));
                position += 1;
            });
            match &self.phrase {
                Some(phrase) => phrase.occurrences(&positions) > 0,
                None => positions.iter().any(|own| !own.is_empty()),
            }
        }))
    }
}
