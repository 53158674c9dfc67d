//! Parses SQL text into statements. Our own statements are parsed here, and all others by DataFusion.

mod changes;
mod commands;
mod hints;
mod rewrite;
mod template;
mod time_travel;
mod views;
mod words;

use datafusion::sql::parser::Statement as DataFusionStatement;
use datafusion::sql::sqlparser::ast::{self, SetExpr};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::{
    Location, Token, TokenWithSpan, Tokenizer, TokenizerError,
};
use fragmenta::{Error, Result};
use fragmenta_provider::from_parser;
use fragmenta_provider::parsing::{check_length, check_tokens, expect_end};

pub(crate) use fragmenta_semantics::syntax::{ident, normalized};

pub(crate) use self::changes::{InsertScope, is_default_values};
pub(crate) use self::commands::{
    AsOf, CLUSTER, ColumnCommand, Command, IndexCommand, MEMORY_LIMIT, SPILL_SETTINGS,
    SettingCommand, TableCommand,
};
pub(crate) use self::rewrite::{is_large, mark_scopes, normalize, visit};
pub(crate) use self::template::{
    expression, is_default, relation, select, select_items, statement,
};
pub(crate) use self::time_travel::{as_of, reads_the_past};
pub(crate) use self::views::{CreateIndex, CreateView, Explained, ViewCommand};
pub(crate) use self::words::{Setting, is_this_catalog, table_reference};

/// One parsed statement.
#[derive(Clone, Debug)]
pub struct Statement(pub(crate) Parsed);

impl Statement {
    /// Whether the statement may change the settings of its session.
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
    /// Whether the statement is a query that writes nothing, or an `EXPLAIN` of such a query.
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

/// An iterator over the statements in some text, which are separated by `;`.
///
/// Each statement is parsed when it is reached, so the statements before a syntax error can still run.
#[derive(Debug)]
pub struct Script {
    text: String,
    tokens: std::vec::IntoIter<TokenWithSpan>,
    /// The tokenizer's error, if it stopped before the end of the text.
    unreadable: Option<TokenizerError>,
    /// Set if the text is too long. The iterator returns this error and ends.
    length_error: Option<Error>,
}

impl Script {
    /// Tokenizes `text`. Any error is returned by the iterator.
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

    /// Treats every hint as a comment. This is for stored queries, which were checked when they were defined.
    pub(crate) fn without_hints(mut self) -> Self {
        let tokens: Vec<TokenWithSpan> =
            self.tokens.filter(|token| hints::known_hint(&token.token).is_none()).collect();
        self.tokens = tokens.into_iter();
        self
    }

    /// Whether the text ends after a complete statement. A shell asks for more input until it does.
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

/// Returns the byte offset in `text` of a line and a column, which both count from 1.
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

/// Parses the tokens of one statement. `text` is the whole script that they come from.
fn parse(mut tokens: Vec<TokenWithSpan>, text: &str) -> Result<Statement> {
    check_tokens(&tokens)?;
    tokens.iter().try_for_each(|token| hints::check(&token.token))?;
    let end = tokens.last().map_or(Location::empty(), |last| last.span.end);
    let rest = |start: Location| text[offset(text, start)..offset(text, end)].to_owned();
    // Accept Spark's `DESCRIBE TABLE t` as `DESCRIBE t`.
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
    let mut statement = changes::parse(parser.into_tokens())?;
    normalize(&mut statement)?;
    Ok(Statement(Parsed::DataFusion(Box::new(statement))))
}

/// Whether `word` occurs in `text` other than as part of a longer identifier.
pub(crate) fn has_word(text: &str, word: &str) -> bool {
    let is_letter = |letter: char| letter.is_alphanumeric() || letter == '_';
    text.match_indices(word).any(|(start, _)| {
        !text[..start].ends_with(is_letter) && !text[start + word.len()..].starts_with(is_letter)
    })
}
