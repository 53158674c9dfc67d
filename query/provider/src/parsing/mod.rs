//! Parses SQL expressions, and checks the tokens of any SQL text before it is parsed.

mod limits;

use datafusion::arrow::datatypes::Schema;
use datafusion::sql::sqlparser::ast::Expr;
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};
use fragmenta::{Error, Result};
use fragmenta_semantics::{bound_statement, syntax};

pub use self::limits::check_length;
use crate::errors::from_parser;

/// Parses `text` as exactly one expression.
pub fn parse_expression(text: &str) -> Result<Expr> {
    check_length(text)?;
    let tokens = Tokenizer::new(&GenericDialect, text).tokenize_with_location();
    let tokens = tokens.map_err(|error| from_parser(error.into()))?;
    check_tokens(&tokens)?;
    let mut parser = Parser::new(&GenericDialect).with_tokens_with_locations(tokens);
    let mut expr = parser.parse_expr().map_err(from_parser)?;
    expect_end(&parser)?;
    bound_statement(&mut expr).map_err(Error::invalid)?;
    syntax::normalize(&mut expr).map_err(Error::unsupported)?;
    Ok(expr)
}

/// Rejects a statement or expression that is too large or too deep, or that the parser would
/// misread.
pub fn check_tokens(tokens: &[TokenWithSpan]) -> Result<()> {
    limits::check(tokens)?;
    check_numbers(tokens)
}

/// Rejects a number such as `1_000`, which the tokenizer reads as `1` with the alias `_000`.
fn check_numbers(tokens: &[TokenWithSpan]) -> Result<()> {
    for pair in tokens.windows(2) {
        if let (Token::Number(digits, _), Token::Word(rest)) = (&pair[0].token, &pair[1].token)
            && pair[0].span.end == pair[1].span.start
            && rest.quote_style.is_none()
            && rest.value.starts_with('_')
        {
            return Err(Error::invalid(format!(
                "write the number {digits}{rest} without underscores"
            )));
        }
    }
    Ok(())
}

/// Fails unless `parser` has read all its tokens.
pub fn expect_end(parser: &Parser<'_>) -> Result<()> {
    match parser.peek_token() {
        end if end.token == Token::EOF => Ok(()),
        other => parser.expected("the end of the statement", other).map_err(from_parser),
    }
}

/// Returns `name` as a quoted SQL identifier.
pub fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// Returns the name of the column that matches `name` exactly, or else of the first that matches it
/// ignoring case.
pub fn column_named<'a>(schema: &'a Schema, name: &str) -> Option<&'a String> {
    let names = || schema.fields().iter().map(|field| field.name());
    names()
        .find(|column| *column == name)
        .or_else(|| names().find(|column| column.to_lowercase() == name.to_lowercase()))
}
