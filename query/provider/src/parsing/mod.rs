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

/// Reads text that is one expression and no more.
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

/// Refuses the tokens of a statement or an expression that is too large, too deep, or would be misread.
pub fn check_tokens(tokens: &[TokenWithSpan]) -> Result<()> {
    limits::check(tokens)?;
    check_numbers(tokens)
}

/// The tokenizer takes `1_000` for a 1 with the alias `_000`.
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

/// The SQL text for exactly this name.
pub fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// The schema's spelling of a column's name: exactly this one, or else the first that differs only in case.
pub fn column_named<'a>(schema: &'a Schema, name: &str) -> Option<&'a String> {
    let names = || schema.fields().iter().map(|field| field.name());
    names()
        .find(|own| *own == name)
        .or_else(|| names().find(|own| own.to_lowercase() == name.to_lowercase()))
}
