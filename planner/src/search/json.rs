//! Reads a full-text query from JSON. The parser refuses one that is nested more than 128 deep.

use fragmenta_filter::Operand;
use fragmenta_format::{Error, Result, limits};
use serde_json::{Map, Value};

use super::{Match, TextQuery};

const KINDS: [&str; 5] = ["match", "match_phrase", "multi_match", "boolean", "boost"];

/// Whether `text` is meant as a query, and not as words: it opens with a kind of query as a key, or it is
/// JSON in the shape of a query. So a query with a mistake in it gets an error, and `{{ name }}` is words.
pub(super) fn is_query(text: &str) -> bool {
    let Some((key, _)) = text.trim_start().strip_prefix('{').and_then(|rest| rest.split_once(':'))
    else {
        return false;
    };
    KINDS.contains(&key.trim().trim_matches(['"', '\'']))
        || serde_json::from_str(text).is_ok_and(|json| kind_and_settings(&json).is_some())
}

pub(super) fn parse(column: &Operand, text: &str) -> Result<TextQuery> {
    if text.len() > limits::QUERY_BYTES {
        let most = limits::QUERY_BYTES >> 20;
        return Err(Error::invalid(format!(
            "the query's JSON is longer than the limit of {most} MiB"
        )));
    }
    let json = serde_json::from_str(text)
        .map_err(|error| Error::invalid(format!("the query is not valid JSON: {error}")))?;
    // The parser keeps only the last value of a repeated key. A colon outside a string follows each key.
    if colons_outside_strings(text) != colons_outside_strings(&Value::to_string(&json)) {
        return Err(bad("an object has the same key twice".to_owned()));
    }
    query(column, &json)
}

fn colons_outside_strings(json: &str) -> usize {
    let unescaped = json.replace("\\\\", "").replace("\\\"", "");
    unescaped.split('"').step_by(2).map(|outside| outside.matches(':').count()).sum()
}

fn kind_and_settings(json: &Value) -> Option<(&String, &Map<String, Value>)> {
    let (kind, settings) = json.as_object().filter(|object| object.len() == 1)?.iter().next()?;
    Some((kind, settings.as_object()?))
}

fn query(column: &Operand, json: &Value) -> Result<TextQuery> {
    let Some((kind, object)) = kind_and_settings(json) else {
        return Err(bad(format!(
            "a query must be one kind with its settings, as in {{\"match\": {{\"query\": \"fox\"}}}}, not {json}"
        )));
    };
    let mut settings = Settings { kind, object, known: Vec::new() };
    let column = &settings
        .get("column", "a name", Value::as_str)?
        .map_or_else(|| column.clone(), Operand::from);
    let query = match kind.as_str() {
        "match" => {
            let boost = settings.get("boost", "a number", Value::as_f64)?;
            settings.matching(column)?.boost(boost.unwrap_or(1.0)).into()
        }
        "match_phrase" => TextQuery::phrase(
            column.clone(),
            settings.words()?,
            settings.count("slop")?.unwrap_or(0),
        ),
        "multi_match" if object.contains_key("column") => {
            return Err(bad("multi_match takes 'columns', and not 'column'".to_owned()));
        }
        "multi_match" => {
            let columns = settings
                .get("columns", "a list of names", |list| each(list, Value::as_str))?
                .filter(|all| !all.is_empty());
            let columns = columns.ok_or_else(|| settings.lacks("columns"))?;
            let boosts = settings
                .get("boosts", "a list of numbers", |list| each(list, Value::as_f64))?
                .unwrap_or_else(|| vec![1.0; columns.len()]);
            if boosts.len() != columns.len() {
                return Err(bad(format!(
                    "multi_match has {} columns and {} boosts",
                    columns.len(),
                    boosts.len()
                )));
            }
            let words = settings.matching(column)?;
            let one = |(column, boost): (&str, f64)| {
                Match { column: column.into(), boost, ..words.clone() }.into()
            };
            TextQuery::Best(columns.into_iter().zip(boosts).map(one).collect())
        }
        "boolean" => {
            let mut clauses = |name: &'static str| match settings.get(name, "", Some)? {
                Some(Value::Array(parts)) => parts.iter().map(|part| query(column, part)).collect(),
                one => one
                    .into_iter()
                    .map(|part| query(column, part))
                    .collect::<Result<Vec<TextQuery>>>(),
            };
            TextQuery::Boolean {
                must: clauses("must")?,
                should: clauses("should")?,
                must_not: clauses("must_not")?,
            }
        }
        "boost" => {
            let mut part = |name: &'static str| {
                query(column, settings.get(name, "", Some)?.ok_or_else(|| settings.lacks(name))?)
                    .map(Box::new)
            };
            let (positive, negative) = (part("positive")?, part("negative")?);
            TextQuery::Boost {
                positive,
                negative,
                negative_boost: settings
                    .get("negative_boost", "a number", Value::as_f64)?
                    .unwrap_or(0.5),
            }
        }
        other => {
            return Err(bad(format!(
                "'{other}' is no kind of query; there are {}",
                KINDS.join(", ")
            )));
        }
    };
    match object.keys().find(|name| !settings.known.contains(&name.as_str())) {
        Some(unknown) => Err(bad(format!(
            "{kind} has no setting '{unknown}'; it has {}",
            settings.known.join(", ")
        ))),
        None => Ok(query),
    }
}

fn bad(detail: String) -> Error {
    Error::invalid(format!("in the query's JSON, {detail}"))
}

fn each<'a, T>(list: &'a Value, read: impl Fn(&'a Value) -> Option<T>) -> Option<Vec<T>> {
    list.as_array()?.iter().map(read).collect()
}

/// The settings of one query, and the names that have been asked for.
struct Settings<'a> {
    kind: &'a str,
    object: &'a Map<String, Value>,
    known: Vec<&'static str>,
}

impl<'a> Settings<'a> {
    fn get<T>(
        &mut self,
        name: &'static str,
        wanted: &str,
        read: impl Fn(&'a Value) -> Option<T>,
    ) -> Result<Option<T>> {
        self.known.push(name);
        let given = self.object.get(name).filter(|value| !value.is_null());
        given
            .map(|value| {
                read(value).ok_or_else(|| bad(format!("'{name}' must be {wanted}, not {value}")))
            })
            .transpose()
    }

    fn count(&mut self, name: &'static str) -> Result<Option<u32>> {
        self.get(name, "a whole number from 0", |value| value.as_u64()?.try_into().ok())
    }

    fn words(&mut self) -> Result<&'a str> {
        self.get("query", "text", Value::as_str)?.ok_or_else(|| self.lacks("query"))
    }

    fn matching(&mut self, column: &Operand) -> Result<Match> {
        let is_and = |value: &Value| {
            ["or", "and"]
                .iter()
                .position(|word| value.as_str().is_some_and(|own| own.eq_ignore_ascii_case(word)))
        };
        let usual = Match::new(column.clone(), self.words()?);
        Ok(Match {
            needs_all: self.get("operator", "\"or\" or \"and\"", is_and)? == Some(1),
            fuzziness: self.count("fuzziness")?.unwrap_or(usual.fuzziness),
            prefix_length: self.count("prefix_length")?.unwrap_or(usual.prefix_length),
            max_expansions: self.count("max_expansions")?.unwrap_or(usual.max_expansions),
            ..usual
        })
    }

    fn lacks(&self, name: &str) -> Error {
        bad(format!("{} needs '{name}'", self.kind))
    }
}
