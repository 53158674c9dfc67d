//! Turns a full-text query into weighted terms, with the statistics of a column's live rows.

use std::collections::BTreeSet;

use fragmenta_filter::Words;
use fragmenta_format::{Error, Result, limits};
use fragmenta_indexes::Clause;
use fragmenta_planner::{Match, TextQuery};

use super::corpus::Corpus;

/// The terms that a fuzzy word or a prefix expands to, as (distance from the query's word, term).
type Expansions = BTreeSet<(u32, String)>;

impl Corpus {
    /// Converts `query`, every part of which must search this corpus's column.
    pub(super) fn clause(&self, query: &TextQuery) -> Result<Clause> {
        let each = |parts: &[TextQuery]| -> Result<Vec<Clause>> {
            parts.iter().map(|part| self.clause(part)).collect()
        };
        Ok(match query {
            TextQuery::Match(query) if query.needs_all => Clause::all(self.words(query)?),
            TextQuery::Match(query) => Clause::any(self.words(query)?),
            TextQuery::Phrase { words, slop, .. } => self.phrase(words, *slop)?,
            TextQuery::Prefix { start, .. } => self.prefix(start)?,
            TextQuery::Typed { .. } => self.clause(&query.interpreted(self.analyzer)?)?,
            TextQuery::Best(parts) => Clause::Best(each(parts)?),
            TextQuery::Boolean { must, should, must_not } => Clause::Boolean {
                must: each(must)?,
                should: each(should)?,
                must_not: each(must_not)?,
            },
            TextQuery::Boost { positive, negative, negative_boost } => Clause::Boost {
                positive: self.clause(positive)?.into(),
                negative: self.clause(negative)?.into(),
                factor: *negative_boost,
            },
            other => return Err(Error::unsupported(format!("the query {other}"))),
        })
    }

    /// Returns a clause for each word.
    fn words(&self, query: &Match) -> Result<Vec<Clause>> {
        let word = |term: String| {
            let mut near = Expansions::new();
            if query.fuzziness > 0 {
                self.each_segment(|segment| {
                    segment.similar(&term, query.fuzziness, query.prefix_length as usize, &mut near)
                })?;
            }
            near.insert((0, term));
            self.best_of(near, query.max_expansions as usize, query.boost)
        };
        let words = Words::new(&query.words, None, self.analyzer).map_err(Error::invalid)?;
        words.terms.into_iter().map(word).collect()
    }

    fn phrase(&self, words: &str, slop: u32) -> Result<Clause> {
        let Words { terms, phrase, .. } =
            Words::new(words, Some(slop), self.analyzer).map_err(Error::invalid)?;
        let weight = terms.iter().map(|term| self.idf(term)).sum::<Result<Option<f64>>>()?;
        let found = phrase.zip(weight);
        Ok(found.map_or(Clause::NOTHING, |(spacing, weight)| Clause::Phrase {
            terms,
            spacing,
            weight,
        }))
    }

    fn prefix(&self, text: &str) -> Result<Clause> {
        let Some((before, start)) = self.analyzer.prefix(text) else {
            return Ok(Clause::all(self.words(&Match::new("", text))?));
        };
        let mut longer = Expansions::new();
        let extra = |term: &str| Some((term.len() - start.len()) as u32);
        self.each_segment(|segment| segment.starting_with(&start, extra, &mut longer))?;
        // The stem of a whole word may be shorter than the word.
        let stems = self.analyzer.terms(&text[before.len()..]).into_iter();
        longer
            .extend(stems.filter(|(_, stem)| !stem.starts_with(&start)).map(|(_, stem)| (0, stem)));
        let mut clauses = self.words(&Match::new("", before))?;
        clauses.push(self.best_of(longer, limits::PREFIX_TERMS, 1.0)?);
        Ok(Clause::all(clauses))
    }

    /// Matches the first `limit` of `terms` that live rows have. They are chosen across all segments, so the result
    /// does not depend on how rows are divided among them.
    fn best_of(&self, terms: Expansions, limit: usize, boost: f64) -> Result<Clause> {
        let words = terms.into_iter().filter(|(_, term)| !self.analyzer.is_for_phrases_only(term));
        let weighted = words.filter_map(|(_, term)| {
            Some(self.idf(&term).transpose()?.map(|idf| Clause::Term(term, idf * boost)))
        });
        weighted.take(limit).collect::<Result<_>>().map(Clause::Best)
    }
}
