//! Finds where a text has the words and phrases that a query looks for.

use std::ops::Range;

use fragmenta_filter::{Analyzer, Words};
use fragmenta_format::{Error, Result};

use crate::{Match, TextQuery};

/// A word, a prefix or a phrase to highlight.
#[derive(Debug)]
pub(super) enum Target {
    /// A term that begins with `start`, and is at most `edits` away from `term`.
    Word {
        term: String,
        start: String,
        edits: usize,
    },
    Prefix(String),
    Phrase(Words),
}

/// One place where a [`Target`] occurs in a text.
pub(super) struct Occurrence {
    /// The byte range in the text.
    pub(super) span: Range<usize>,
    /// The target's position in the list of targets.
    pub(super) target: usize,
}

impl Target {
    /// Returns the targets of `query`. Clauses that exclude or demote rows have none.
    pub(super) fn all_in(query: &TextQuery, analyzer: Analyzer) -> Result<Vec<Self>> {
        let words = |text: &str, slop| Words::new(text, slop, analyzer).map_err(Error::invalid);
        let parts: Vec<&TextQuery> = match query {
            TextQuery::Match(query) => {
                let word = |term: String| Self::Word {
                    start: term.chars().take(query.prefix_length as usize).collect(),
                    edits: query.fuzziness as usize,
                    term,
                };
                return Ok(words(&query.words, None)?.terms.into_iter().map(word).collect());
            }
            TextQuery::Phrase { words: text, slop, .. } => {
                return Ok(vec![Self::Phrase(words(text, Some(*slop))?)]);
            }
            TextQuery::Prefix { column, start } => {
                let mut targets =
                    Self::all_in(&Match::new(column.clone(), start).into(), analyzer)?;
                targets.extend(analyzer.prefix(start).map(|(_, start)| Self::Prefix(start)));
                return Ok(targets);
            }
            TextQuery::Typed { .. } => {
                return Self::all_in(&query.interpreted(analyzer)?, analyzer);
            }
            TextQuery::Boolean { must, should, .. } => must.iter().chain(should).collect(),
            TextQuery::Best(parts) => parts.iter().collect(),
            TextQuery::Boost { positive, .. } => vec![positive],
        };
        let each = parts.into_iter().map(|part| Self::all_in(part, analyzer));
        Ok(each.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
    }
}

/// Returns every match in `text`, in order of their starts.
pub(super) fn find(targets: &[Target], analyzer: Analyzer, text: &str) -> Vec<Occurrence> {
    let mut tokens = Vec::new();
    analyzer.tokens(text, |token| tokens.push(token));
    let terms = Vec::from_iter(tokens.iter().map(|token| analyzer.term(&text[token.clone()])));
    let positions = |test: &dyn Fn(&str) -> bool| -> Vec<u32> {
        let passing = (0..).zip(&terms).filter(|(_, term)| term.as_deref().is_some_and(test));
        passing.map(|(position, _)| position).collect()
    };
    let single = |test: &dyn Fn(&str) -> bool| {
        let found = positions(&|term| test(term) && !analyzer.is_for_phrases_only(term));
        Vec::from_iter(found.into_iter().map(|position| position..=position))
    };

    let mut all = Vec::new();
    for (index, target) in targets.iter().enumerate() {
        let found = match target {
            Target::Word { term, edits: 0, .. } => single(&|other| other == term),
            Target::Word { term, start, edits } => single(&|other| {
                other.starts_with(start) && strsim::levenshtein(term, other) <= *edits
            }),
            Target::Prefix(start) => single(&|other| other.starts_with(start)),
            Target::Phrase(Words { terms, phrase, .. }) => {
                let each =
                    Vec::from_iter(terms.iter().map(|term| positions(&|other| other == term)));
                phrase.iter().flat_map(|phrase| phrase.occurrences(&each)).collect()
            }
        };
        all.extend(found.into_iter().map(|positions| Occurrence {
            span: tokens[*positions.start() as usize].start..tokens[*positions.end() as usize].end,
            target: index,
        }));
    }
    all.sort_by_key(|found| (found.span.start, found.span.end));
    all
}
