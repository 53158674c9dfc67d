//! Statements: ours, which are parsed here, and all others, which DataFusion parses.

mod commands;
mod hints;
mod limits;
mod rewrite;
mod template;
mod time_travel;
mod views;
mod words;

use datafusion::sql::parser::{DFParserBuilder, Statement as DataFusionStatement};
use datafusion::sql::sqlparser::ast::{self, Expr, SetExpr};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::{
    Location, Token, TokenWithSpan, Tokenizer, TokenizerError,
};
use fragmenta::{Error, Result};
pub(crate) use fragmenta_semantics::syntax::{ident, normalized};

pub(crate) use self::commands::{
    AsOf, CLUSTER, ColumnCommand, Command, IndexCommand, MEMORY_LIMIT, SPILL_SETTINGS,
    SettingCommand, TableCommand,
};
pub(crate) use self::rewrite::{is_large, mark_scopes, normalize, visit};
pub(crate) use self::template::{
    column_named, expression, is_default, relation, select, statement,
};
pub(crate) use self::time_travel::{as_of, reads_the_past};
pub(crate) use self::views::{CreateIndex, CreateView, Explained, ViewCommand};
pub(crate) use self::words::{Setting, is_this_catalog, table_reference};
use crate::bridge::{from_datafusion, from_parser};

/// One parsed statement.
#[derive(Clone, Debug)]
pub struct Statement(pub(crate) Parsed);

impl Statement {
    /// Whether it may change the settings of its session.
    pub fn is_setting(&self) -> bool {
        match &self.0 {
            Parsed::DataFusion(statement) => match &**statement {
                DataFusionStatement::Statement(inner) => matches!(**inner, ast::Statement::Set(_)),
                other => matches!(other, DataFusionStatement::Reset(_)),
            },
            other => matches!(other, Parsed::Setting(..)),
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Parsed {
    Setting(String, SettingCommand),
    Ours(Command),
    DataFusion(Box<DataFusionStatement>),
}

impl Parsed {
    /// Whether it is a query that writes nothing, or explains one.
    pub(crate) fn is_a_read(&self) -> bool {
        fn reads(statement: &DataFusionStatement) -> bool {
            match statement {
                DataFusionStatement::Explain(explain) => reads(&explain.statement),
                DataFusionStatement::Statement(inner) => match &**inner {
                    ast::Statement::Query(query) => {
                        !matches!(&*query.body, SetExpr::Select(select) if select.into.is_some())
                    }
                    _ => false,
                },
                _ => false,
            }
        }
        matches!(self, Self::DataFusion(statement) if reads(statement))
    }
}

/// The statements in some text, separated by `;`.
///
/// Each is parsed when it is reached, so those before a mistake can run.
#[derive(Debug)]
pub struct Script {
    text: String,
    tokens: std::vec::IntoIter<TokenWithSpan>,
    /// Why the text after the tokens could not be read.
    unreadable: Option<TokenizerError>,
    is_too_long: bool,
}

impl Script {
    /// Splits `text`.
    pub fn new(text: &str) -> Self {
        let is_too_long = text.len() > limits::TEXT_BYTES;
        let (text, mut tokens) = (if is_too_long { "" } else { text }, Vec::new());
        let unreadable = Tokenizer::new(&GenericDialect, text)
            .tokenize_with_location_into_buf(&mut tokens)
            .err();
        tokens.retain(|token| {
            !matches!(token.token, Token::Whitespace(_))
                || hints::known_hint(&token.token).is_some()
        });
        Self { text: text.to_owned(), tokens: tokens.into_iter(), unreadable, is_too_long }
    }

    /// For a query that was checked when it was stored. A hint in it is a comment.
    pub(crate) fn without_hints(mut self) -> Self {
        let tokens: Vec<TokenWithSpan> =
            self.tokens.filter(|token| hints::known_hint(&token.token).is_none()).collect();
        self.tokens = tokens.into_iter();
        self
    }

    /// Whether the text stops between statements, and not within one. A shell asks for more until it does.
    pub fn is_complete(&self) -> bool {
        match &self.unreadable {
            Some(error) => {
                !error.message.contains("Unterminated") && !error.message.contains("EOF")
            }
            None => self.tokens.as_slice().last().is_none_or(|last| last.token == Token::SemiColon),
        }
    }
}

impl Iterator for Script {
    type Item = Result<Statement>;

    fn next(&mut self) -> Option<Self::Item> {
        if std::mem::take(&mut self.is_too_long) {
            return Some(Err(limits::too_long()));
        }
        let mut tokens = Vec::new();
        for token in self.tokens.by_ref() {
            match token.token {
                Token::SemiColon if tokens.is_empty() => {}
                Token::SemiColon => return Some(parse(tokens, &self.text)),
                _ => tokens.push(token),
            }
        }
        match self.unreadable.take() {
            Some(error) => Some(Err(from_parser(error.into()))),
            None => (!tokens.is_empty()).then(|| parse(tokens, &self.text)),
        }
    }
}

/// The position in `text` of a line and a column, which both count from 1.
pub(crate) fn offset(text: &str, Location { line, column }: Location) -> usize {
    let start: usize =
        text.split_inclusive('\n').take(line.saturating_sub(1) as usize).map(str::len).sum();
    start
        + text[start..]
            .chars()
            .take(column.saturating_sub(1) as usize)
            .map(char::len_utf8)
            .sum::<usize>()
}

/// `text` is all of the script that the tokens are from.
fn parse(mut tokens: Vec<TokenWithSpan>, text: &str) -> Result<Statement> {
    limits::check(&tokens)?;
    check_numbers(&tokens)?;
    tokens.iter().try_for_each(|token| hints::check(&token.token))?;
    let end = tokens.last().map_or(Location::empty(), |last| last.span.end);
    let rest = |start: Location| text[offset(text, start)..offset(text, end)].to_owned();
    // Spark's `DESCRIBE TABLE t`.
    let keyword = |token: &TokenWithSpan| {
        if let Token::Word(word) = &token.token { word.keyword } else { Keyword::NoKeyword }
    };
    if matches!(
        tokens.iter().take(3).map(keyword).collect::<Vec<Keyword>>()[..],
        [Keyword::DESCRIBE | Keyword::DESC, Keyword::TABLE, _]
    ) {
        tokens.remove(1);
    }
    let tokens = time_travel::as_arguments(tokens);
    let mut parser = Parser::new(&GenericDialect).with_tokens_with_locations(tokens);
    if let Some(parsed) = commands::parse(&mut parser, &rest).map_err(from_parser)? {
        expect_end(&parser)?;
        return Ok(Statement(parsed));
    }
    let mut parser = DFParserBuilder::new(parser.into_tokens()).build().map_err(from_datafusion)?;
    let mut statement = parser.parse_statement().map_err(from_datafusion)?;
    expect_end(&parser.parser)?;
    normalize(&mut statement)?;
    Ok(Statement(Parsed::DataFusion(Box::new(statement))))
}

/// Reads text that is one expression and no more.
pub(crate) fn parse_expression(text: &str) -> Result<Expr> {
    if text.len() > limits::TEXT_BYTES {
        return Err(limits::too_long());
    }
    let tokens = Tokenizer::new(&GenericDialect, text).tokenize_with_location();
    let tokens = tokens.map_err(|error| from_parser(error.into()))?;
    limits::check(&tokens)?;
    check_numbers(&tokens)?;
    let mut parser = Parser::new(&GenericDialect).with_tokens_with_locations(tokens);
    let mut expr = parser.parse_expr().map_err(from_parser)?;
    expect_end(&parser)?;
    rewrite::normalize_expression(&mut expr).map(|()| expr)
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

fn expect_end(parser: &Parser<'_>) -> Result<()> {
    match parser.peek_token() {
        end if end.token == Token::EOF => Ok(()),
        other => parser.expected("the end of the statement", other).map_err(from_parser),
    }
}

/// The SQL text for exactly this name.
pub(crate) fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}
