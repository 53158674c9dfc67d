//! A statement that has placeholders. It is kept as tokens, which can be parsed with any values.

use std::sync::{Arc, OnceLock};

use datafusion::common::ScalarValue;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};
use fragmenta::{Error, Result};

use super::words::is_word;
use super::{Parsed, Shape, Source, parse, visit};
use crate::depth::may_nest_deeply;
use crate::parameters::{Substitution, Values, literal_token};

#[derive(Clone, Debug)]
pub(crate) struct Unbound {
    tokens: Arc<[TokenWithSpan]>,
    source: Source,
    /// Caches the work of [`Shape::with_values`] that does not depend on the values. Clones share it.
    pub(super) shape: Arc<OnceLock<Option<Shape>>>,
}

/// What the grammar takes where a placeholder stands.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    Expression,
    /// A number or a string, as for an option or after `AS OF`.
    Literal,
    /// Part of a definition, which outlives the statement.
    Stored,
}

pub(crate) fn placeholders(tokens: &[TokenWithSpan]) -> Vec<&str> {
    let names = tokens.iter().filter_map(|token| match &token.token {
        Token::Placeholder(name) => Some(name.as_str()),
        _ => None,
    });
    names.collect()
}

impl Unbound {
    /// Fails if a placeholder is part of a stored definition.
    pub(super) fn new(tokens: Vec<TokenWithSpan>, source: &Source) -> Result<Self> {
        let stored = places(&tokens).into_iter().find(|(_, place)| *place == Place::Stored);
        match stored {
            Some((at, _)) => Err(Error::invalid(format!(
                "a stored definition cannot have the parameter {}; write its value in the SQL",
                tokens[at].token
            ))),
            None => {
                Ok(Self { tokens: tokens.into(), source: source.clone(), shape: Arc::default() })
            }
        }
    }

    pub(crate) fn placeholders(&self) -> Vec<&str> {
        placeholders(&self.tokens)
    }

    pub(crate) fn may_nest_deeply(&self) -> bool {
        may_nest_deeply(&self.tokens)
    }

    pub(super) fn is_setting(&self) -> bool {
        self.tokens.first().is_some_and(|first| is_word(first, "SET"))
    }

    /// Returns this statement with `prefix`, such as `EXPLAIN`, before it.
    pub(crate) fn after(&self, prefix: &[TokenWithSpan]) -> Self {
        Self {
            tokens: [prefix, &self.tokens].concat().into(),
            source: self.source.clone(),
            shape: Arc::default(),
        }
    }

    /// Parses the statement without values, to check its syntax and learn its kind.
    pub(crate) fn outline(&self) -> Result<Parsed> {
        let mut tokens = self.tokens.to_vec();
        for (at, _) in places(&tokens).into_iter().filter(|(_, place)| *place == Place::Literal) {
            tokens[at].token = Token::Number("0".to_owned(), false);
        }
        parse(tokens, &self.source, &mut |_| Ok(()))
    }

    /// Parses the statement with `given`, which has a value for each of its [`placeholders`](Self::placeholders).
    pub(crate) fn bind(&self, given: Vec<ScalarValue>) -> Result<Parsed> {
        let mut tokens = self.tokens.to_vec();
        let mut substitution = Substitution::default();
        let mut in_expressions = Vec::new();
        for (position, ((at, place), value)) in places(&tokens).into_iter().zip(given).enumerate() {
            let token = &mut tokens[at].token;
            if place == Place::Literal {
                *token = literal_token(&token.to_string(), &value)?;
            } else {
                substitution.expect(token, position, value.clone());
                in_expressions.push(value);
            }
        }
        let parsed =
            parse(tokens.clone(), &self.source, &mut |tree| visit(tree, &mut substitution))?;
        let (parsed, values) = match parsed {
            parsed @ Parsed::DataFusion(_) => (parsed, substitution.finish()?),
            _ => self.bind_tokens(tokens, in_expressions)?,
        };
        Ok(if values.is_empty() { parsed } else { Parsed::WithValues(Box::new(parsed), values) })
    }

    /// Binds one of our own statements, which no visitor can walk. The statement has just parsed with its placeholders,
    /// so none of them stands for a name. The new tokens have no location, which marks them as
    /// [not written](crate::parameters::written_text).
    fn bind_tokens(
        &self,
        tokens: Vec<TokenWithSpan>,
        given: Vec<ScalarValue>,
    ) -> Result<(Parsed, Values)> {
        let (mut given, mut values, mut bound) = (given.into_iter(), Values::default(), Vec::new());
        for token in tokens {
            let is_placeholder = matches!(token.token, Token::Placeholder(_));
            match is_placeholder.then(|| given.next()).flatten() {
                Some(value) => {
                    bound.extend(values.tokens(&value).into_iter().map(TokenWithSpan::wrap))
                }
                None => bound.push(token),
            }
        }
        Ok((parse(bound, &self.source, &mut |_| Ok(()))?, values))
    }
}

/// Returns the position and the place of each placeholder in a statement.
///
/// All of a `CREATE` or an `ALTER` counts as stored, except for its options and for the clauses that only pick rows.
fn places(tokens: &[TokenWithSpan]) -> Vec<(usize, Place)> {
    let is = |at: Option<usize>, words: &[&str]| {
        let token = at.and_then(|at| tokens.get(at));
        token.is_some_and(|token| words.iter().any(|word| is_word(token, word)))
    };
    let verb = (0..tokens.len()).find(|at| !is(Some(*at), &["EXPLAIN", "ANALYZE", "VERBOSE"]));
    let kind = (0..tokens.len()).find(|at| is(Some(*at), &["TABLE", "VIEW", "INDEX"]));
    let is_view = is(verb, &["CREATE", "ALTER"]) && is(kind, &["VIEW"]);
    let creates_table = is(verb, &["CREATE"]) && is(kind, &["TABLE"]);
    let mut is_stored = is(verb, &["CREATE", "ALTER", "SUBSCRIBE"]);
    let (mut depth, mut is_in_options, mut found) = (0_usize, false, Vec::new());
    for (at, token) in tokens.iter().enumerate() {
        let back = |steps: usize, words: &[&str]| is(at.checked_sub(steps), words);
        match token.token {
            Token::LParen => {
                is_in_options = depth == 0 && back(1, &["WITH", "TBLPROPERTIES", "SET"]);
                depth += 1;
            }
            Token::RParen => (depth, is_in_options) = (depth.saturating_sub(1), false),
            Token::Placeholder(_) => {
                let is_assigned = at > 0 && tokens[at - 1].token == Token::Eq;
                let time = usize::from(back(1, &["TIMESTAMP"]));
                let is_literal = (is_assigned && is_in_options)
                    || (is(verb, &["SET"]) && (is_assigned || back(1, &["TO", "ZONE"])))
                    || (is(verb, &["COPY"]) && depth == 0 && back(1, &["TO"]))
                    || (back(2, &["UP"]) && back(1, &["TO"]))
                    || (back(time + 2, &["AS"]) && back(time + 1, &["OF"]));
                let place = match (is_literal && !is_view, is_stored) {
                    (true, _) => Place::Literal,
                    (false, true) => Place::Stored,
                    (false, false) => Place::Expression,
                };
                found.push((at, place));
            }
            _ if depth == 0 && !is_view => {
                let picks_rows = (creates_table && back(0, &["AS"]))
                    || (back(1, &["REFRESH"]) && back(0, &["COLUMN"]))
                    || (back(1, &["DROP", "EXISTS"]) && back(0, &["PARTITION"]))
                    || (back(0, &["FROM"]) && !back(1, &["DISTINCT"]));
                is_stored &= !picks_rows;
            }
            _ => {}
        }
    }
    found
}
