//! Queries that rank rows: full-text, vector and hybrid.

mod analyzers;
mod highlight;
mod hybrid;
mod json;
mod json_errors;
mod text;
mod typed;
mod vector;

use std::collections::BTreeMap;
use std::fmt;

use fragmenta_coverage::RowId;
use fragmenta_filter::Operand;
use fragmenta_format::{Error, Result};

pub use self::analyzers::Analyzers;
pub use self::highlight::Highlighter;
pub use self::hybrid::{HybridQuery, Ranker, Route};
pub use self::text::{Match, TextQuery};
pub use self::vector::VectorQuery;

/// Any query that ranks rows.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum SearchQuery {
    /// A full-text query.
    Text(TextQuery),
    /// A nearest-neighbour query.
    Vector(VectorQuery),
    /// A combination of several queries.
    Hybrid(HybridQuery),
}

impl SearchQuery {
    /// Returns the names of the columns that the query ranks rows by. It fails if a part of the
    /// query is invalid.
    pub fn columns(&self) -> Result<Vec<String>> {
        Ok(match self {
            Self::Text(query) => {
                let texts = query.leaves()?.into_iter().filter_map(TextQuery::column);
                texts.flat_map(Operand::columns).collect()
            }
            Self::Vector(query) => query.column.columns(),
            Self::Hybrid(query) => {
                let each = query.routes.iter().map(|route| route.query.columns());
                each.collect::<Result<Vec<_>, _>>()?.concat()
            }
        })
    }
}

impl From<TextQuery> for SearchQuery {
    fn from(query: TextQuery) -> Self {
        Self::Text(query)
    }
}

impl From<Match> for SearchQuery {
    fn from(query: Match) -> Self {
        Self::Text(query.into())
    }
}

impl From<VectorQuery> for SearchQuery {
    fn from(query: VectorQuery) -> Self {
        Self::Vector(query)
    }
}

impl From<HybridQuery> for SearchQuery {
    fn from(query: HybridQuery) -> Self {
        Self::Hybrid(query)
    }
}

impl fmt::Display for SearchQuery {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text(query) => query.fmt(f),
            Self::Vector(query) => write!(f, "nearest({})", query.column),
            Self::Hybrid(query) => write!(
                f,
                "{}({})",
                query.ranker.name(),
                comma_separated(query.routes.iter().map(|route| &route.query))
            ),
        }
    }
}

/// Splits text such as `a=1;b=2` at `separators`, and returns each option's name and value.
fn parse_options<'a>(options: &'a str, separators: &[char]) -> Result<BTreeMap<String, &'a str>> {
    let mut parsed = BTreeMap::new();
    for option in options.split(separators).filter(|option| !option.trim().is_empty()) {
        let (name, value) = option.split_once('=').ok_or_else(|| {
            Error::invalid(format!(
                "option '{}' has no value; write it as name=value",
                option.trim()
            ))
        })?;
        let name = crate::option_name(name.trim());
        if parsed.insert(name.clone(), value).is_some() {
            return Err(Error::invalid(format!("option '{name}' is given twice")));
        }
    }
    Ok(parsed)
}

fn comma_separated(items: impl IntoIterator<Item = impl ToString>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<String>>().join(", ")
}

/// A row that a search has found.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Hit {
    /// The row.
    pub row: RowId,
    /// The row's score. Higher is better.
    pub score: f32,
    /// The row's distance from the query vector, in a vector search.
    pub distance: Option<f32>,
    /// The position of the query vector, in a search for [many](VectorQuery::many). Otherwise 0.
    pub query: usize,
}

impl Hit {
    /// Creates a hit.
    pub fn new(row: RowId, score: f32, distance: Option<f32>) -> Self {
        Self { row, score, distance, query: 0 }
    }
}

/// Fails unless `factor` is a valid multiplier for scores. A negative one would reverse their
/// order.
fn check_factor(name: &str, factor: f64) -> Result<()> {
    match (0.0..=1e12).contains(&factor) {
        true => Ok(()),
        false => Err(Error::invalid(format!("a {name} must be from 0 to 1e12, not {factor}"))),
    }
}
