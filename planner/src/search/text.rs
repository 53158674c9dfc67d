//! Full-text queries.

use std::fmt;

use fragmenta_filter::{Operand, Value};
use fragmenta_format::{Error, Result};

use super::{check_factor, listed};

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
    /// The sum of some words' scores.
    Match(Match),
    /// Words in order. They score as one term, with the sum of their idf.
    Phrase {
        /// The text that they are looked for in.
        column: Operand,
        /// The words.
        words: String,
        /// How many more positions they may take, between them.
        slop: u32,
    },
    /// The sum of the scores of `must` and `should`.
    Boolean {
        /// A row matches all of these.
        must: Vec<TextQuery>,
        /// With no `must`, it matches one of these.
        should: Vec<TextQuery>,
        /// It matches none of these.
        must_not: Vec<TextQuery>,
    },
    /// The best of some queries' scores, as in `multi_match`.
    Best(Vec<TextQuery>),
    /// One query's score, changed where another matches.
    Boost {
        /// The one.
        positive: Box<TextQuery>,
        /// The other.
        negative: Box<TextQuery>,
        /// What the score is multiplied by there.
        negative_boost: f64,
    },
}

/// Some words in one column.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Match {
    /// The text that they are looked for in.
    pub column: Operand,
    /// The words.
    pub words: String,
    /// Whether a row needs all of them, or any.
    pub needs_all: bool,
    /// How many edits a term may be from a word's.
    pub fuzziness: u32,
    /// How many first characters such a term must share with it.
    pub prefix_length: u32,
    /// How many such terms a word stands for at most.
    pub max_expansions: u32,
    /// What the score is multiplied by.
    pub boost: f64,
}

impl Match {
    /// Any of `words`, exactly.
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

    /// Needs every word.
    #[must_use]
    pub fn all_words(self) -> Self {
        Self { needs_all: true, ..self }
    }

    /// Lets each word stand for the terms within so many edits of it.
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
    /// A [`Phrase`](Self::Phrase).
    pub fn phrase(column: impl Into<Operand>, words: impl Into<String>, slop: u32) -> Self {
        Self::Phrase { column: column.into(), words: words.into(), slop }
    }

    /// Reads a query in JSON, or else plain words. `column` is for the parts that name none.
    pub fn parse(column: impl Into<Operand>, query: &str) -> Result<Self> {
        match super::json::is_query(query) {
            true => super::json::parse(&column.into(), query),
            false => Ok(Match::new(column, query).into()),
        }
    }

    /// Its matches and phrases. It fails on a part that makes no sense.
    pub fn leaves(&self) -> Result<Vec<&Self>> {
        let parts: Vec<&Self> = match self {
            Self::Match(Match { max_expansions: 0, .. }) => {
                return Err(Error::invalid("max_expansions must be at least 1"));
            }
            Self::Match(words) => return check_factor("boost", words.boost).map(|()| vec![self]),
            Self::Phrase { .. } => return Ok(vec![self]),
            Self::Boolean { must, should, .. } if must.is_empty() && should.is_empty() => {
                return Err(Error::invalid("a boolean query needs a clause in must or in should"));
            }
            Self::Boolean { must, should, must_not } => {
                must.iter().chain(should).chain(must_not).collect()
            }
            Self::Best(parts) => parts.iter().collect(),
            Self::Boost { positive, negative, negative_boost } => {
                check_factor("negative_boost", *negative_boost)
                    .map(|()| vec![&**positive, &**negative])?
            }
        };
        Ok(parts.into_iter().map(Self::leaves).collect::<Result<Vec<_>>>()?.concat())
    }

    /// The text that a match or a phrase looks in.
    pub fn column(&self) -> Option<&Operand> {
        match self {
            Self::Match(Match { column, .. }) | Self::Phrase { column, .. } => Some(column),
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
            Self::Boolean { must, should, must_not } => {
                write!(
                    f,
                    "boolean(must [{}], should [{}], must_not [{}])",
                    listed(must),
                    listed(should),
                    listed(must_not)
                )
            }
            Self::Best(parts) => write!(f, "best({})", listed(parts)),
            Self::Boost { positive, negative, negative_boost } => {
                write!(f, "boost({positive}, {negative}, {negative_boost})")
            }
        }
    }
}
