//! Statements: ours, which are parsed here, and all others, which DataFusion parses.

mod commands;
mod hints;
mod rewrite;
mod template;
mod time_travel;
mod views;
mod words;

use datafusion::sql::parser::{DFParserBuilder, Statement as DataFusionStatement};
use datafusion::sql::sqlparser::ast::{self, SetExpr};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::{
    Location, Token, TokenWithSpan, Tokenizer, TokenizerError,
};
use fragmenta::{Error, Result};
use fragmenta_provider::parsing::{check_length, check_tokens, expect_end};
use fragmenta_provider::{from_datafusion, from_parser};

pub(crate) use fragmenta_semantics::syntax::{ident, normalized};

pub(crate) use self::commands::{
    AsOf, CLUSTER, ColumnCommand, Command, IndexCommand, MEMORY_LIMIT, SPILL_SETTINGS,
    SettingCommand, TableCommand,
};
pub(crate) use self::rewrite::{is_large, mark_scopes, normalize, visit};
pub(crate) use self::template::{expression, is_default, relation, select, statement};
pub(crate) use self::time_travel::{as_of, reads_the_past};
pub(crate) use self::views::{CreateIndex, CreateView, Explained, ViewCommand};
pub(crate) use self::words::{Setting, is_this_catalog, table_reference};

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
    /// Set if the text is too long. The iterator returns this error and ends.
    length_error: Option<Error>,
}

impl Script {
    /// Splits `text`.
    pub fn new(text: &str) -> Self {
        let length_error = check_length(text).err();
        let text = if length_error.is_some() { "" } else { text };
        let mut tokens = Vec::new();
        let unreadable = Tokenizer::new(&GenericDialect, text)
            .tokenize_with_location_into_buf(&mut tokens)
            .err();
        tokens.retain(|token| {
            !matches!(token.token, Token::Whitespace(_))
                || hints::known_hint(&token.token).is_some()
        });
        Self { text: text.to_owned(), tokens: tokens.into_iter(), unreadable, length_error }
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
        if let Some(error) = self.length_error.take() {
            return Some(Err(error));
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
    check_tokens(&tokens)?;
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

/// Whether `word` is in `text`, and not as part of a longer name.
pub(crate) fn has_word(text: &str, word: &str) -> bool {
    let is_letter = |letter: char| letter.is_alphanumeric() || letter == '_';
    text.match_indices(word).any(|(at, _)| {
        !text[..at].ends_with(is_letter) && !text[at + word.len()..].starts_with(is_letter)
    })
}
