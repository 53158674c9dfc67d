//! Parses SQL text into statements. Our own statements are parsed here, and all others by DataFusion.

mod changes;
mod commands;
mod control;
mod effects;
mod hints;
mod hosted;
mod probe;
mod rewrite;
mod searches;
mod shape;
mod sources;
mod subscribe;
mod suffixes;
mod table_clauses;
mod target;
mod template;
mod temporary;
mod time_travel;
mod unbound;
mod views;
mod words;

use std::sync::Arc;

use datafusion::common::ScalarValue;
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
    APPROXIMATE_ORDER, AsOf, CLUSTER, ColumnCommand, Command, IndexCommand, MEMORY_LIMIT,
    SPILL_SETTINGS, SettingCommand, TableCommand, TagMode, VIEW_FRESHNESS,
};
pub(crate) use self::control::{Control, Execute, NamespaceCommand, Prepared, TransactionCommand};
pub use self::effects::{Kind, Role};
pub use self::hints::check_hint;
pub use self::hosted::{ColumnSource, HostedStatement};
pub(crate) use self::probe::{Probe, Target};
pub(crate) use self::rewrite::{is_large, mark_scopes, normalize, visit};
pub(crate) use self::searches::{search_parameters, split_argument};
pub(crate) use self::shape::{Shape, literal};
pub(crate) use self::sources::{SourceCommand, Tables};
pub(crate) use self::subscribe::Subscribe;
pub(crate) use self::suffixes::with_typed_numbers;
pub(crate) use self::target::table_argument;
pub(crate) use self::template::{
    except, expression, insert_target, is_default, relation, select, select_items, statement,
    table_alias,
};
pub(crate) use self::time_travel::{as_of, reads_the_past};
pub(crate) use self::unbound::{Unbound, placeholders};
pub(crate) use self::views::{CreateIndex, CreateView, Explained, ViewCommand};
pub(crate) use self::words::{Setting, is_this_catalog, table_reference};
use self::words::{Words, is_word, keyword};
use crate::depth::may_nest_deeply;
use crate::parameters::{Parameters, Values};
use crate::runtime::on_new_thread;

/// One statement. If it has placeholders, its syntax is checked when it is given their values.
#[derive(Clone, Debug)]
pub struct Statement {
    /// Shared, because cloning a deep syntax tree needs a large stack.
    parsed: Arc<Parsed>,
    pub(crate) may_nest_deeply: bool,
}

impl Statement {
    pub(crate) fn parsed(&self) -> &Parsed {
        &self.parsed
    }

    pub(crate) fn into_parsed(self) -> Parsed {
        Arc::unwrap_or_clone(self.parsed)
    }

    /// Whether the statement may change the state of its session, as `SET`, `USE`, `BEGIN` and `PREPARE` do. Any other
    /// statement has the same effect on a [fork](crate::Session::fork) of the session.
    pub fn is_setting(&self) -> bool {
        self.parsed.is_setting()
    }

    /// Returns the number of values that the statement needs, if its placeholders are `$1`, `$2` and so on.
    pub fn parameter_count(&self) -> usize {
        let numbers =
            self.placeholders().into_iter().filter_map(|name| name.strip_prefix('$')?.parse().ok());
        numbers.max().unwrap_or(0)
    }

    fn placeholders(&self) -> Vec<&str> {
        if let Parsed::Unbound(statement) = self.parsed() {
            statement.placeholders()
        } else {
            Vec::new()
        }
    }

    /// Returns the statement with `parameters` in the place of its placeholders.
    pub(crate) fn bind(self, parameters: &Parameters) -> Result<Self> {
        let values = parameters.values_for(&self.placeholders(), 0)?;
        self.with_values(values)
    }

    /// `values` has a value for each placeholder.
    fn with_values(self, values: Vec<ScalarValue>) -> Result<Self> {
        let Parsed::Unbound(statement) = self.parsed() else { return Ok(self) };
        Ok(Self { parsed: Arc::new(statement.bind(values)?), ..self })
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Parsed {
    Setting(String, SettingCommand),
    Ours(Command),
    DataFusion(Box<DataFusionStatement>),
    Control(Control),
    Unbound(Unbound),
    /// A statement that was bound, and can be planned only with these values.
    WithValues(Box<Parsed>, Values),
}

impl Parsed {
    pub(crate) fn is_setting(&self) -> bool {
        match self {
            Self::DataFusion(statement) => match &**statement {
                DataFusionStatement::Statement(inner) => matches!(**inner, ast::Statement::Set(_)),
                other => matches!(other, DataFusionStatement::Reset(_)),
            },
            Self::Control(control) => control.is_setting(),
            Self::Unbound(statement) => statement.is_setting(),
            other => matches!(other, Self::Setting(..)),
        }
    }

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
        match self {
            Self::WithValues(parsed, _) => parsed.is_a_read(),
            other => matches!(other, Self::DataFusion(statement) if reads(statement)),
        }
    }
}

/// A change to the syntax tree of each statement that DataFusion's parser reads.
pub type Rewrite = fn(&mut ast::Statement) -> Result<()>;

/// The script that some tokens come from.
#[derive(Clone, Debug)]
pub(crate) struct Source {
    text: Arc<str>,
    rewrite: Option<Rewrite>,
    /// Whether it is the query of a stored view.
    is_stored: bool,
}

/// An iterator over the statements in some text, which are separated by `;`.
///
/// Each statement is parsed when it is reached, so the statements before a syntax error can still run.
#[derive(Debug)]
pub struct Script {
    source: Source,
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
        Self {
            source: Source { text: text.into(), rewrite: None, is_stored: false },
            tokens: tokens.into_iter(),
            unreadable,
            length_error,
        }
    }

    /// Makes `rewrite` translate another dialect's syntax, before anything else sees a statement's tree.
    #[must_use]
    pub fn rewriting(mut self, rewrite: Rewrite) -> Self {
        self.source.rewrite = Some(rewrite);
        self
    }

    /// Marks the text as a stored query, which keeps the meaning that it had when it was defined: every hint is a comment,
    /// and `^` is the exclusive or.
    pub(crate) fn stored(mut self) -> Self {
        self.source.is_stored = true;
        let tokens: Vec<TokenWithSpan> =
            self.tokens.filter(|token| hints::known_hint(&token.token).is_none()).collect();
        self.tokens = tokens.into_iter();
        self
    }

    /// Parses all the statements, and gives their placeholders the values of `parameters`. Fails unless each
    /// placeholder has a value, and each value is used.
    ///
    /// `$1` or `$name` has the same value in every statement. Each `?` takes the next value.
    pub fn bind(self, parameters: &Parameters) -> Result<Vec<Statement>> {
        let statements = self.collect::<Result<Vec<Statement>>>()?;
        let placeholders = Vec::from_iter(statements.iter().flat_map(Statement::placeholders));
        let mut values = parameters.values_for(&placeholders, 0)?.into_iter();
        let bind = |statement: Statement| {
            let count = statement.placeholders().len();
            statement.with_values(values.by_ref().take(count).collect())
        };
        statements.into_iter().map(bind).collect()
    }

    /// Like [`bind`](Self::bind). Without parameters, each statement is still parsed only when it is reached.
    pub fn with_parameters(
        self,
        parameters: &Parameters,
    ) -> Box<dyn Iterator<Item = Result<Statement>> + Send> {
        if parameters.is_empty() {
            return Box::new(self);
        }
        match self.bind(parameters) {
            Ok(statements) => Box::new(statements.into_iter().map(Ok)),
            Err(error) => Box::new(std::iter::once(Err(error))),
        }
    }

    /// Whether the first statement starts as a query or an `EXECUTE` does. This parses nothing.
    pub fn starts_with_query(&self) -> bool {
        let first = self.tokens.as_slice().first();
        first.is_some_and(|first| {
            ["SELECT", "FROM", "EXECUTE"].iter().any(|word| is_word(first, word))
        })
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
                Token::SemiColon => return Some(read(tokens, &self.source)),
                _ => tokens.push(token),
            }
        }
        match self.unreadable.take() {
            Some(error) => Some(Err(from_parser(error.into()))),
            None => (!tokens.is_empty()).then(|| read(tokens, &self.source)),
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

/// Checks the tokens of one statement, and parses them unless they need values.
fn read(tokens: Vec<TokenWithSpan>, source: &Source) -> Result<Statement> {
    check_tokens(&tokens)?;
    tokens.iter().try_for_each(|token| check_hint(&token.token))?;
    if !source.is_stored {
        refuse_caret(&tokens)?;
    }
    let may_nest_deeply = may_nest_deeply(&tokens);
    let parsed = if tokens.first().is_some_and(|first| is_word(first, "PREPARE")) {
        Parsed::Control(control::prepare(tokens, source)?)
    } else if placeholders(&tokens).is_empty() {
        parse(tokens, source, &mut |_| Ok(()))?
    } else {
        Parsed::Unbound(Unbound::new(tokens, source)?)
    };
    Ok(Statement { parsed: Arc::new(parsed), may_nest_deeply })
}

/// Refuses `^`. It is a power in PostgreSQL and an exclusive or in Spark, so either meaning would give some users a
/// wrong answer.
pub(crate) fn refuse_caret(tokens: &[TokenWithSpan]) -> Result<()> {
    match tokens.iter().any(|token| token.token == Token::Caret) {
        true => Err(Error::invalid(
            "^ is a power in PostgreSQL and an exclusive or in Spark; write power(a, b) or (a | b) - (a & b)",
        )),
        false => Ok(()),
    }
}

/// Receives a statement's tree from DataFusion's parser, before any rewrite.
type Substitute<'a> = dyn FnMut(&mut DataFusionStatement) -> Result<()> + Send + 'a;

/// Parses the tokens of one statement, on a large stack if they need one.
fn parse(
    tokens: Vec<TokenWithSpan>,
    source: &Source,
    substitute: &mut Substitute<'_>,
) -> Result<Parsed> {
    match may_nest_deeply(&tokens) {
        true => on_new_thread(|| parse_on_this_thread(tokens, source, substitute)),
        false => parse_on_this_thread(tokens, source, substitute),
    }
}

fn parse_on_this_thread(
    mut tokens: Vec<TokenWithSpan>,
    Source { text, rewrite, .. }: &Source,
    substitute: &mut Substitute<'_>,
) -> Result<Parsed> {
    let between =
        |start: Location, end: Location| text[offset(text, start)..offset(text, end)].to_owned();
    if tokens.first().is_some_and(|first| is_word(first, "SUBSCRIBE")) {
        let mut parser =
            Parser::new(&GenericDialect).with_tokens_with_locations(tokens.split_off(1));
        let subscribe = Words(&mut parser).subscribe(&between).map_err(from_parser)?;
        return expect_end(&parser).map(|()| Parsed::Control(Control::Subscribe(subscribe)));
    }
    temporary::as_namespace(&mut tokens)?;
    let end = tokens.last().map_or(Location::empty(), |last| last.span.end);
    let mut tokens = table_clauses::in_order(with_typed_numbers(tokens))?;
    let rest = |start: Location| between(start, end);
    // Accept Spark's `DESCRIBE TABLE t` as `DESCRIBE t`.
    if matches!(
        tokens.iter().take(3).map(keyword).collect::<Vec<Keyword>>()[..],
        [Keyword::DESCRIBE | Keyword::DESC, Keyword::TABLE, _]
    ) {
        tokens.remove(1);
    }
    let tokens = time_travel::as_arguments(tokens);
    let mut parser = Parser::new(&GenericDialect).with_tokens_with_locations(tokens);
    if let Some(control) = Words(&mut parser).control().map_err(from_parser)? {
        return expect_end(&parser).map(|()| Parsed::Control(control));
    }
    if let Some(parsed) = commands::parse(&mut parser, &rest).map_err(from_parser)? {
        expect_end(&parser)?;
        return Ok(parsed);
    }
    let mut statement = changes::parse(parser.into_tokens())?;
    substitute(&mut statement)?;
    if let (Some(rewrite), DataFusionStatement::Statement(tree)) = (rewrite, &mut statement) {
        rewrite(tree)?;
    }
    normalize(&mut statement)?;
    Ok(Parsed::DataFusion(Box::new(statement)))
}

/// Whether `word` occurs in `text` other than as part of a longer identifier.
pub(crate) fn has_word(text: &str, word: &str) -> bool {
    let is_letter = |letter: char| letter.is_alphanumeric() || letter == '_';
    text.match_indices(word).any(|(start, _)| {
        !text[..start].ends_with(is_letter) && !text[start + word.len()..].starts_with(is_letter)
    })
}
