//! `fts`: an inverted index. For each term it stores the rows that contain it, how often, and at which positions.
//!
//! A segment stores counts and lengths, and no scores. A search can therefore score its rows with the statistics of
//! the whole table's live rows, however those rows are divided among segments.

mod build;
mod clause;
mod cursor;
mod encode;
mod expand;
mod layout;
mod options;
mod packed;
mod score;
mod segment;
mod vocabulary;

use arrow::datatypes::Field;
use fragmenta_filter::{Analyzer, Query, is_text};
use fragmenta_format::{Options, Result, SegmentVersions};

pub use self::clause::Clause;
use self::options::analyzer;
pub use self::segment::{TextSegment, Totals};
use crate::{Job, KeySource, Matches, Method, OptionSpec, SegmentFile, Written, unsupported_query};

#[derive(Debug)]
pub(crate) struct FullText;

impl Method for FullText {
    fn name(&self) -> &'static str {
        "fts"
    }

    fn aliases(&self) -> &'static [&'static str] {
        &["inverted", "full-text"]
    }

    fn versions(&self) -> SegmentVersions {
        SegmentVersions::new(1, Analyzer::VERSION)
    }

    fn options(&self) -> &'static [OptionSpec] {
        options::ALL
    }

    fn check_given(&self, given: &Options, resolved: &Options) -> Result<()> {
        options::check_given(given, resolved)
    }

    fn dependent_defaults(&self, options: &Options) -> Options {
        options::dependent_defaults(options)
    }

    fn chosen(&self, options: &Options) -> Options {
        options::chosen(options)
    }

    fn inherited(&self, earlier: &Options) -> Options {
        options::inherited(earlier)
    }

    fn ranking(&self, options: &Options) -> Result<Option<crate::Ranking>> {
        analyzer(options).map(|analyzer| Some(crate::Ranking::Text(analyzer)))
    }

    fn accepts(&self, key: &Field) -> bool {
        is_text(key.data_type())
    }

    fn serves(&self, query: &Query) -> bool {
        matches!(query, Query::Words(_, true))
    }

    fn is_exact(&self) -> bool {
        true
    }

    fn can_merge(&self) -> bool {
        false
    }

    fn build(&self, keys: &dyn KeySource, job: Job<'_>) -> Result<Vec<Written>> {
        Ok(vec![build::build(keys, analyzer(job.options)?, job)?.into()])
    }

    fn search(&self, file: &SegmentFile<'_>, query: &Query) -> Result<Matches> {
        let Query::Words(words, true) = query else { return Err(unsupported_query(self)) };
        let terms = words.terms.clone();
        let clause = match words.phrase.clone() {
            Some(spacing) => Clause::Phrase { terms, spacing, weight: 0.0 },
            None => Clause::any(terms.into_iter().map(|term| Clause::Term(term, 0.0)).collect()),
        };
        let rows = TextSegment::open(*file)?.score_all(&clause, 1.0, None)?;
        Ok(Matches::exactly(rows.into_iter().map(|(row, _)| row).collect()))
    }
}
