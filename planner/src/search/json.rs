//! Parses a full-text query from JSON. The parser refuses JSON that is nested more than 128 deep.
//!
//! The types here mirror the JSON. A setting that is `null` counts as absent.

use std::fmt;
use std::marker::PhantomData;

use fragmenta_filter::Operand;
use fragmenta_format::{Error, Result, limits};
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::json_errors::describe;
use super::{Match, TextQuery};

const KINDS: [&str; 6] =
    ["match", "match_phrase", "query_string", "multi_match", "boolean", "boost"];

/// Returns whether `text` is meant as a JSON query and not as plain words.
///
/// It is if its first key is a kind of query, or if it is valid JSON in the shape of a query. A
/// query with a mistake therefore gets an error, while `{{ name }}` is searched for as words.
pub(super) fn is_query(text: &str) -> bool {
    let Some((key, _)) = text.trim_start().strip_prefix('{').and_then(|rest| rest.split_once(':'))
    else {
        return false;
    };
    KINDS.contains(&key.trim().trim_matches(['"', '\'']))
        || matches!(serde_json::from_str(text), Ok(Value::Object(kinds))
            if kinds.len() == 1 && kinds.values().all(Value::is_object))
}

/// Parses `text`. Parts of the query that name no column search `column`.
pub(super) fn parse(column: &Operand, text: &str) -> Result<TextQuery> {
    if text.len() > limits::QUERY_BYTES {
        let limit = limits::QUERY_BYTES >> 20;
        return Err(Error::invalid(format!(
            "the query's JSON is longer than the limit of {limit} MiB"
        )));
    }
    // The syntax is checked first, because serde also reports an enum of the wrong shape as bad syntax.
    serde_json::from_str::<Value>(text)
        .map_err(|error| Error::invalid(format!("the query is not valid JSON: {error}")))?;
    let parsed = serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(text));
    let query: Query = parsed.map_err(|error| invalid(describe(&error)))?;
    query.resolve(column)
}

fn invalid(detail: impl fmt::Display) -> Error {
    Error::invalid(format!("in the query's JSON, {detail}"))
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Query {
    Match(Object<MatchSettings>),
    MatchPhrase(Object<PhraseSettings>),
    #[serde(rename = "query_string")]
    Typed(Object<TypedSettings>),
    MultiMatch(Object<MultiMatchSettings>),
    Boolean(Object<BooleanSettings>),
    Boost(Object<BoostSettings>),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct MatchSettings {
    query: String,
    column: Option<String>,
    boost: Option<f64>,
    operator: Option<Operator>,
    fuzziness: Option<u32>,
    prefix_length: Option<u32>,
    max_expansions: Option<u32>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PhraseSettings {
    query: String,
    column: Option<String>,
    slop: Option<u32>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct TypedSettings {
    query: String,
    column: Option<String>,
    operator: Option<Operator>,
}

/// Repeats the fields of [`MatchSettings`], because serde cannot deny unknown fields with `flatten`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct MultiMatchSettings {
    query: String,
    columns: Vec<String>,
    boosts: Option<Vec<f64>>,
    operator: Option<Operator>,
    fuzziness: Option<u32>,
    prefix_length: Option<u32>,
    max_expansions: Option<u32>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct BooleanSettings {
    column: Option<String>,
    must: Option<Clauses>,
    should: Option<Clauses>,
    must_not: Option<Clauses>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct BoostSettings {
    column: Option<String>,
    positive: Box<Query>,
    negative: Box<Query>,
    negative_boost: Option<f64>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(try_from = "String")]
enum Operator {
    Or,
    And,
}

impl TryFrom<String> for Operator {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        match name.to_ascii_lowercase().as_str() {
            "or" => Ok(Self::Or),
            "and" => Ok(Self::And),
            _ => Err(format!(r#"must be "or" or "and", not "{name}""#)),
        }
    }
}

impl Query {
    /// Fills in the defaults. `inherited` is the column of the enclosing query.
    fn resolve(self, inherited: &Operand) -> Result<TextQuery> {
        let column_or_inherited =
            |name: Option<String>| name.as_deref().map_or_else(|| inherited.clone(), Operand::from);
        Ok(match self {
            Self::Match(Object(settings)) => {
                let defaults = Match::new(column_or_inherited(settings.column), settings.query);
                TextQuery::Match(Match {
                    needs_all: settings.operator == Some(Operator::And),
                    fuzziness: settings.fuzziness.unwrap_or(defaults.fuzziness),
                    prefix_length: settings.prefix_length.unwrap_or(defaults.prefix_length),
                    max_expansions: settings.max_expansions.unwrap_or(defaults.max_expansions),
                    boost: settings.boost.unwrap_or(defaults.boost),
                    ..defaults
                })
            }
            Self::MatchPhrase(Object(PhraseSettings { query, column, slop })) => {
                TextQuery::phrase(column_or_inherited(column), query, slop.unwrap_or(0))
            }
            Self::Typed(Object(TypedSettings { query, column, operator })) => TextQuery::Typed {
                column: column_or_inherited(column),
                text: query,
                needs_all: operator == Some(Operator::And),
            },
            Self::MultiMatch(Object(settings)) => {
                let matches = settings.into_matches()?.into_iter();
                TextQuery::Best(matches.map(|one| one.resolve(inherited)).collect::<Result<_>>()?)
            }
            Self::Boolean(Object(BooleanSettings { column, must, should, must_not })) => {
                let column = column_or_inherited(column);
                let resolve = |clauses: Option<Clauses>| -> Result<Vec<TextQuery>> {
                    let queries = clauses.into_iter().flat_map(|clauses| clauses.0);
                    queries.map(|query| query.resolve(&column)).collect()
                };
                TextQuery::Boolean {
                    must: resolve(must)?,
                    should: resolve(should)?,
                    must_not: resolve(must_not)?,
                }
            }
            Self::Boost(Object(BoostSettings { column, positive, negative, negative_boost })) => {
                let column = column_or_inherited(column);
                TextQuery::Boost {
                    positive: Box::new(positive.resolve(&column)?),
                    negative: Box::new(negative.resolve(&column)?),
                    negative_boost: negative_boost.unwrap_or(0.5),
                }
            }
        })
    }
}

impl MultiMatchSettings {
    /// Returns one `match` query for each column.
    fn into_matches(self) -> Result<Vec<Query>> {
        let count = self.columns.len();
        if count == 0 {
            return Err(invalid("multi_match needs at least one name in 'columns'"));
        }
        let boosts = self.boosts.unwrap_or_else(|| vec![1.0; count]);
        if boosts.len() != count {
            return Err(invalid(format!(
                "multi_match has {count} columns and {} boosts",
                boosts.len()
            )));
        }
        let matches = self.columns.into_iter().zip(boosts).map(|(column, boost)| {
            Query::Match(Object(MatchSettings {
                query: self.query.clone(),
                column: Some(column),
                boost: Some(boost),
                operator: self.operator,
                fuzziness: self.fuzziness,
                prefix_length: self.prefix_length,
                max_expansions: self.max_expansions,
            }))
        });
        Ok(matches.collect())
    }
}

/// A struct that must be written as a JSON object. A derived struct also accepts a list of its values.
struct Object<T>(T);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Object<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct ObjectVisitor<T>(PhantomData<T>);

        impl<'de, T: Deserialize<'de>> Visitor<'de> for ObjectVisitor<T> {
            type Value = T;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an object of settings")
            }

            fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<T, A::Error> {
                T::deserialize(MapAccessDeserializer::new(map))
            }
        }

        deserializer.deserialize_map(ObjectVisitor(PhantomData)).map(Self)
    }
}

/// One query or a list of queries. An untagged enum would hide the error inside a bad query.
struct Clauses(Vec<Query>);

impl<'de> Deserialize<'de> for Clauses {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct ClausesVisitor;

        impl<'de> Visitor<'de> for ClausesVisitor {
            type Value = Vec<Query>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a query or a list of queries")
            }

            fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Vec<Query>, A::Error> {
                Ok(vec![Query::deserialize(MapAccessDeserializer::new(map))?])
            }

            fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Vec<Query>, A::Error> {
                Vec::deserialize(SeqAccessDeserializer::new(list))
            }
        }

        deserializer.deserialize_any(ClausesVisitor).map(Self)
    }
}
