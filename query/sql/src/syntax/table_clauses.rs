//! The clauses of `CREATE TABLE` as Spark and Flink spell them, and in any order.
//!
//! The parser takes only `PARTITIONED BY (…) TBLPROPERTIES (…)`, so the tokens are brought into that form.

use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};
use fragmenta::{Error, Result};
use fragmenta_provider::from_parser;

use super::words::{Setting, Words, is_word};

/// The names of table formats that mean ours.
const FORMATS: [&str; 3] = ["fragmenta", "lance", "paimon"];

/// Rewrites the clauses of a `CREATE TABLE`. Any other statement is returned as it is.
pub(super) fn in_order(tokens: Vec<TokenWithSpan>) -> Result<Vec<TokenWithSpan>> {
    if !tokens.first().is_some_and(|first| is_word(first, "CREATE")) {
        return Ok(tokens);
    }
    let mut parser = Parser::new(&GenericDialect).with_tokens_with_locations(tokens);
    let mut words = Words(&mut parser);
    let is_table = words.take_any(&["CREATE TABLE", "CREATE OR REPLACE TABLE"]);
    words.take("IF NOT EXISTS");
    if !is_table || words.0.parse_object_name(false).is_err() {
        return Ok(parser.into_tokens());
    }
    words.group();
    let start = words.0.index();
    let span = words.0.peek_token_ref().span;
    let Clauses { partition, properties } = words.table_clauses()?;
    let end = words.0.index();

    let mut clauses = partition;
    let mut push = |token| clauses.push(TokenWithSpan::new(token, span));
    for (position, (name, value)) in properties.iter().enumerate() {
        match position {
            0 => [Token::make_keyword("TBLPROPERTIES"), Token::LParen]
                .into_iter()
                .for_each(&mut push),
            _ => push(Token::Comma),
        }
        let text = |text: &String| Token::SingleQuotedString(text.clone());
        [text(name), Token::Eq, text(value)].into_iter().for_each(&mut push);
    }
    if !properties.is_empty() {
        push(Token::RParen);
    }
    let mut tokens = parser.into_tokens();
    tokens.splice(start..end, clauses);
    Ok(tokens)
}

#[derive(Default)]
struct Clauses {
    /// The tokens of `PARTITIONED BY (…)`.
    partition: Vec<TokenWithSpan>,
    properties: Vec<Setting>,
}

fn check_format(name: &str) -> Result<()> {
    match FORMATS.iter().any(|ours| ours.eq_ignore_ascii_case(name)) {
        true => Ok(()),
        false => Err(Error::unsupported(format!(
            "a table in the format '{name}' rather than fragmenta, lance or paimon"
        ))),
    }
}

impl Words<'_, '_> {
    fn table_clauses(&mut self) -> Result<Clauses> {
        let mut clauses = Clauses::default();
        loop {
            let has_list = self.0.peek_nth_token_ref(1).token == Token::LParen;
            if self.take("USING") {
                check_format(&self.name().map_err(from_parser)?)?;
            } else if clauses.partition.is_empty() && self.sees("PARTITIONED BY") {
                clauses.partition = vec![self.0.next_token(), self.0.next_token()];
                clauses.partition.extend(self.group());
            } else if self.take("COMMENT") {
                let text = self.0.parse_literal_string().map_err(from_parser)?;
                clauses.properties.push(("comment".to_owned(), text));
            } else if has_list && self.take("TBLPROPERTIES") {
                clauses.properties.extend(self.settings().map_err(from_parser)?);
            } else if has_list && self.take_any(&["WITH", "OPTIONS"]) {
                for (name, value) in self.settings().map_err(from_parser)? {
                    match name.as_str() {
                        "connector" | "format" => check_format(&value)?,
                        _ => clauses.properties.push((name, value)),
                    }
                }
            } else {
                return Ok(clauses);
            }
        }
    }

    /// If a parenthesis comes next, consumes the tokens up to its match, and returns them.
    fn group(&mut self) -> Vec<TokenWithSpan> {
        let (mut tokens, mut depth) = (Vec::new(), 0);
        loop {
            match self.0.peek_token_ref().token {
                Token::LParen if depth > 0 || tokens.is_empty() => depth += 1,
                Token::EOF => return tokens,
                _ if depth == 0 => return tokens,
                Token::RParen => depth -= 1,
                _ => {}
            }
            tokens.push(self.0.next_token());
        }
    }
}
