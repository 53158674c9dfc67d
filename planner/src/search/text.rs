//! Full-text queries.

use std::fmt;

use fragmenta_filter::{Operand, Value};
use fragmenta_format::{Error, Result};

use super::{check_factor, comma_separated};

/// A query that scores rows by BM25.
///
/// ```
/// use fragmenta_planner::{Match, TextQuery};
///
/// let written = TextQuery::parse("body", r#"{"match": {"query": "red fox", "operator": "and"}}"#)?;
/// let built = TextQuery::from(Match::new("body", "red fox").all_words());
/// assert_eq!(written.to_string(), built.to_string());
/// # Ok::<(), fragmenta_format::Error>(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum TextQuery {
    /// Matches words in any order. The score is the sum of the words' scores.
    Match(Match),
    /// Matches words in order. They score as one term, with the sum of their inverse document
    /// frequencies.
    Phrase {
        /// The column to search.
        column: Operand,
        /// The words.
        words: String,
        /// The total number of extra positions allowed between the words.
        slop: u32,
    },
    /// Matches the words that begin with `start`. A row gets the score of its best one.
    Prefix {
        /// The column to search.
        column: Operand,
        /// The beginning of a word. Any words before it must be in the row too.
        start: String,
    },
    /// Matches text as people type it into a search box: `"a phrase"`, `+word`, `-word`, `OR` and `pre*`. It has no
    /// syntax errors.
    Typed {
        /// The column to search.
        column: Operand,
        /// The text as the user typed it.
        text: String,
        /// Whether a row must match every part that has no sign, instead of any.
        needs_all: bool,
    },
    /// Combines queries. The score is the sum of the scores of `must` and `should`.
    Boolean {
        /// A row must match all of these queries.
        must: Vec<TextQuery>,
        /// If `must` is empty, a row must match at least one of these queries.
        should: Vec<TextQuery>,
        /// A row must match none of these queries.
        must_not: Vec<TextQuery>,
    },
    /// Scores a row by the best of several queries, as `multi_match` does.
    Best(Vec<TextQuery>),
    /// Scales one query's score in the rows that another query matches.
    Boost {
        /// The query that finds and scores rows.
        positive: Box<TextQuery>,
        /// The query that selects the rows whose score is scaled.
        negative: Box<TextQuery>,
        /// The factor for the score of a row that matches `negative`.
        negative_boost: f64,
    },
}

/// A search for words in one column.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Match {
    /// The column to search.
    pub column: Operand,
    /// The words.
    pub words: String,
    /// Whether a row must have all the words, instead of any.
    pub needs_all: bool,
    /// The maximum edit distance between a word and a term that it matches.
    pub fuzziness: u32,
    /// The number of leading characters that a fuzzy match must share with the word.
    pub prefix_length: u32,
    /// The maximum number of terms that one word matches fuzzily.
    pub max_expansions: u32,
    /// The factor for the score.
    pub boost: f64,
}

impl Match {
    /// Matches rows that have any of `words`, without fuzziness.
    pub fn new(column: impl Into<Operand>, words: impl Into<String>) -> Self {
        Self {
            column: column.into(),
            words: words.into(),
            needs_all: false,
            fuzziness: 0,
            prefix_length: 0,
            max_expansions: 50,
            boost: 1.0,
        }
    }

    /// Requires every word.
    #[must_use]
    pub fn all_words(self) -> Self {
        Self { needs_all: true, ..self }
    }

    /// Lets each word match the terms within this edit distance.
    #[must_use]
    pub fn fuzziness(self, fuzziness: u32) -> Self {
        Self { fuzziness, ..self }
    }

    /// Multiplies the score.
    #[must_use]
    pub fn boost(self, boost: f64) -> Self {
        Self { boost, ..self }
    }
}

impl From<Match> for TextQuery {
    fn from(query: Match) -> Self {
        Self::Match(query)
    }
}

impl TextQuery {
    /// Creates a [`Phrase`](Self::Phrase) query.
    pub fn phrase(column: impl Into<Operand>, words: impl Into<String>, slop: u32) -> Self {
        Self::Phrase { column: column.into(), words: words.into(), slop }
    }

    /// Creates a [`Typed`](Self::Typed) query, whose parts are optional unless they have a sign.
    pub fn typed(column: impl Into<Operand>, text: impl Into<String>) -> Self {
        Self::Typed { column: column.into(), text: text.into(), needs_all: false }
    }

    /// Parses a JSON query. Any other text is searched for as plain words. Parts that name no
    /// column search `column`.
    pub fn parse(column: impl Into<Operand>, query: &str) -> Result<Self> {
        match super::json::is_query(query) {
            true => super::json::parse(&column.into(), query),
            false => Ok(Match::new(column, query).into()),
        }
    }

    /// Returns the parts of the query that name a column. It fails if a part of the query is invalid.
    pub fn leaves(&self) -> Result<Vec<&Self>> {
        let parts: Vec<&Self> = match self {
            Self::Match(Match { max_expansions: 0, .. }) => {
                return Err(Error::invalid("max_expansions must be at least 1"));
            }
            Self::Match(words) => return check_factor("boost", words.boost).map(|()| vec![self]),
            Self::Phrase { .. } | Self::Prefix { .. } | Self::Typed { .. } => {
                return Ok(vec![self]);
            }
            Self::Boolean { must, should, .. } if must.is_empty() && should.is_empty() => {
                return Err(Error::invalid("a boolean query needs a clause in must or in should"));
            }
            Self::Boolean { must, should, must_not } => {
                must.iter().chain(should).chain(must_not).collect()
            }
            Self::Best(parts) => parts.iter().collect(),
            Self::Boost { positive, negative, negative_boost } => {
                check_factor("negative_boost", *negative_boost)?;
                vec![positive, negative]
            }
        };
        Ok(parts.into_iter().map(Self::leaves).collect::<Result<Vec<_>>>()?.concat())
    }

    /// Returns the column that the query searches, unless it combines other queries.
    pub fn column(&self) -> Option<&Operand> {
        match self {
            Self::Match(Match { column, .. })
            | Self::Phrase { column, .. }
            | Self::Prefix { column, .. }
            | Self::Typed { column, .. } => Some(column),
            _ => None,
        }
    }
}

impl fmt::Display for TextQuery {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Match(Match { column, words, needs_all, fuzziness, .. }) => {
                write!(
                    f,
                    "{}({column}, {}",
                    if *needs_all { "all" } else { "any" },
                    Value::from(words.as_str())
                )?;
                if *fuzziness > 0 { write!(f, "~{fuzziness})") } else { f.write_str(")") }
            }
            Self::Phrase { column, words, slop } => {
                write!(f, "phrase({column}, {}, {slop})", Value::from(words.as_str()))
            }
            Self::Prefix { column, start } => {
                write!(f, "prefix({column}, {})", Value::from(start.as_str()))
            }
            Self::Typed { column, text, .. } => {
                write!(f, "typed({column}, {})", Value::from(text.as_str()))
            }
            Self::Boolean { must, should, must_not } => {
                write!(
                    f,
                    "boolean(must [{}], should [{}], must_not [{}])",
                    comma_separated(must),
                    comma_separated(should),
                    comma_separated(must_not)
                )
            }
            Self::Best(parts) => write!(f, "best({})", comma_separated(parts)),
            Self::Boost { positive, negative, negative_boost } => {
                write!(f, "boost({positive}, {negative}, {negative_boost})")
            }
        }
    }
}
