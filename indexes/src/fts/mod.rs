//! `fts`: for each term, the rows that have it, how often, and where.
//!
//! A segment holds no score, only counts and lengths. So its rows can be scored by the statistics of
//! the live rows of a whole table, however those are spread over segments.

mod build;
mod cursor;
mod encode;
mod fuzzy;
mod layout;
mod score;
mod segment;
mod vocabulary;

use arrow::datatypes::Field;
use fragmenta_filter::{Analyzer, LANGUAGES, Query, Tokenizer, is_text};
use fragmenta_format::{Error, Options, Result};

pub use self::score::{Clause, Needs};
pub use self::segment::{TextSegment, Totals};
use crate::method::unserved;
use crate::{Job, KeySource, Matches, Method, OptionSpec, SegmentFile, Written};

const BASE_TOKENIZER: OptionSpec =
    OptionSpec::choice("base_tokenizer", &["simple", "whitespace", "raw", "ngram"]);
const LANGUAGE: OptionSpec = OptionSpec::choice("language", LANGUAGES);
const MAX_TOKEN_LENGTH: OptionSpec = OptionSpec::count("max_token_length", 40).fixed();
const LOWER_CASE: OptionSpec = OptionSpec::flag("lower_case", true);
const STEM: OptionSpec = OptionSpec::flag("stem", true);
const REMOVE_STOP_WORDS: OptionSpec = OptionSpec::flag("remove_stop_words", true);
const ASCII_FOLDING: OptionSpec = OptionSpec::flag("ascii_folding", true);
const WITH_POSITION: OptionSpec = OptionSpec::flag("with_position", true);
const MIN_NGRAM_LENGTH: OptionSpec = OptionSpec::count("min_ngram_length", 3).fixed();
const MAX_NGRAM_LENGTH: OptionSpec = OptionSpec::count("max_ngram_length", 3).fixed();
const PREFIX_ONLY: OptionSpec = OptionSpec::flag("prefix_only", false);

/// Each character gives a gram of every length, so that the lengths must stay few.
const LONGEST_NGRAM: u32 = 64;

fn analyzer(options: &Options) -> Result<Analyzer> {
    let (min, max) = (MIN_NGRAM_LENGTH.count_in(options)?, MAX_NGRAM_LENGTH.count_in(options)?);
    if !(min..=LONGEST_NGRAM).contains(&max) {
        return Err(Error::invalid(format!(
            "option 'max_ngram_length' must be from min_ngram_length, which is {min}, to {LONGEST_NGRAM}, not {max}"
        )));
    }
    let grams = Tokenizer::NGram { min, max, prefix_only: PREFIX_ONLY.flag_in(options)? };
    let mut analyzer = Analyzer::default();
    analyzer.tokenizer = [Tokenizer::Simple, Tokenizer::Whitespace, Tokenizer::Raw, grams]
        [BASE_TOKENIZER.choice_in(options)?];
    analyzer.language = LANGUAGE.choice_in(options)?;
    analyzer.max_token_length = MAX_TOKEN_LENGTH.count_in(options)?;
    analyzer.lower_case = LOWER_CASE.flag_in(options)?;
    analyzer.stem = STEM.flag_in(options)?;
    analyzer.remove_stop_words = REMOVE_STOP_WORDS.flag_in(options)?;
    analyzer.ascii_folding = ASCII_FOLDING.flag_in(options)?;
    analyzer.with_position = WITH_POSITION.flag_in(options)?;
    Ok(analyzer)
}

#[derive(Debug)]
pub(crate) struct FullText;

impl Method for FullText {
    fn name(&self) -> &'static str {
        "fts"
    }

    fn aliases(&self) -> &'static [&'static str] {
        &["inverted", "full-text"]
    }

    fn options(&self) -> &'static [OptionSpec] {
        &[
            BASE_TOKENIZER,
            LANGUAGE,
            MAX_TOKEN_LENGTH,
            LOWER_CASE,
            STEM,
            REMOVE_STOP_WORDS,
            ASCII_FOLDING,
            WITH_POSITION,
            MIN_NGRAM_LENGTH,
            MAX_NGRAM_LENGTH,
            PREFIX_ONLY,
        ]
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
        let Query::Words(words, true) = query else { return Err(unserved(self)) };
        let clause = Clause {
            words: words.terms.iter().map(|term| vec![(term.clone(), 0.0)]).collect(),
            needs: words.phrase.clone().map_or(Needs::Any, Needs::Phrase),
            average_length: 1.0,
        };
        let rows = TextSegment::open(*file)?.score_all(&clause, None)?;
        Ok(Matches::exactly(rows.into_iter().map(|(row, _)| row).collect()))
    }
}
