//! Splits text into statements, and parses those that the server runs itself: cursors, `COPY` with the client, and
//! PostgreSQL's settings. Every other statement goes to the session.

use std::time::Duration;

use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::tokenizer::{Location, Token, Tokenizer};
use fragmenta_postgres::error::{Failure, Result, SYNTAX};
use fragmenta_sql::{Script, Statement, check_hint};

use crate::catalog::{self, CatalogUse};
use crate::copy::Format;
use crate::{names, settings};

/// A statement for the session.
#[derive(Clone, Debug)]
pub(crate) struct Sql {
    pub(crate) statement: Statement,
    /// The words that name it in PostgreSQL's reply, such as `CREATE TABLE`.
    pub(crate) tag: String,
    pub(crate) catalog_use: CatalogUse,
    pub(crate) control: Option<TransactionControl>,
}

/// What a statement does to the transaction. The session runs it, and the server then updates its own state.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum TransactionControl {
    Begin { has_isolation_level: bool },
    Commit,
    Rollback,
    Savepoint(String),
    Release(String),
    RollbackTo(String),
}

#[derive(Clone, Debug)]
pub(crate) enum Command {
    Sql(Sql),
    /// `SET` or `RESET`. Without a value, it restores the value that the connection started with.
    Set {
        name: &'static str,
        value: Option<String>,
        tag: &'static str,
    },
    Show(&'static str),
    Discard,
    /// `DEALLOCATE` of one statement or of all. The server holds the protocol's statements, and the session those of `PREPARE`.
    Deallocate(Option<String>, Sql),
    Declare {
        cursor: String,
        is_binary: bool,
        is_held: bool,
        query: Sql,
    },
    Fetch {
        cursor: String,
        rows: Option<u64>,
        timeout: Option<Duration>,
        is_move: bool,
    },
    /// `CLOSE` of one cursor, or of all.
    Close(Option<String>),
    /// `COPY … FROM STDIN`. `table` and `columns` are SQL text.
    CopyIn {
        table: String,
        columns: Option<String>,
        format: Format,
    },
    CopyOut {
        query: Sql,
        format: Format,
    },
}

/// A token, and where it starts and ends in the text.
type Spanned = (Token, usize, usize);

/// Parses all the statements in `text`.
pub(crate) fn parse(text: &str) -> Result<Vec<Command>> {
    let tokens = Tokenizer::new(&GenericDialect, text).tokenize_with_location();
    let tokens = tokens.map_err(|error| Failure::new(SYNTAX, format!("syntax error: {error}")))?;
    // A hint before or after a statement is not in the text that the session parses, so it is refused here.
    tokens.iter().try_for_each(|token| check_hint(&token.token))?;
    let (mut letters, mut offset, mut at) = (text.chars(), 0, Location::new(1, 1));
    let mut offset_of = |location: Location| {
        while at < location
            && let Some(letter) = letters.next()
        {
            offset += letter.len_utf8();
            at = if letter == '\n' {
                Location::new(at.line + 1, 1)
            } else {
                Location::new(at.line, at.column + 1)
            };
        }
        offset
    };
    let tokens = tokens.into_iter().filter(|token| !matches!(token.token, Token::Whitespace(_)));
    let tokens = Vec::from_iter(
        tokens.map(|token| (token.token, offset_of(token.span.start), offset_of(token.span.end))),
    );
    let statements =
        tokens.split(|(token, ..)| *token == Token::SemiColon).filter(|tokens| !tokens.is_empty());
    statements.map(|tokens| Parser { text, tokens }.command()).collect()
}

impl Sql {
    pub(crate) fn parse(text: &str) -> Result<Self> {
        match <[Command; 1]>::try_from(parse(text)?) {
            Ok([Command::Sql(sql)]) => Ok(sql),
            _ => Err(Failure::new(SYNTAX, "syntax error: expected one query")),
        }
    }
}

#[derive(Clone, Copy)]
struct Parser<'a> {
    text: &'a str,
    /// What is left of one statement.
    tokens: &'a [Spanned],
}

fn word_of((token, ..): &Spanned) -> Option<&str> {
    if let Token::Word(word) = token {
        word.quote_style.is_none().then_some(&word.value)
    } else {
        None
    }
}

impl<'a> Parser<'a> {
    fn command(self) -> Result<Command> {
        let mut rest = self;
        let command =
            match rest.advance().and_then(word_of).unwrap_or_default().to_uppercase().as_str() {
                "SET" => rest.set()?,
                "RESET" => {
                    rest.setting().map(|name| Command::Set { name, value: None, tag: "RESET" })
                }
                "SHOW" => rest.setting().map(Command::Show),
                "DISCARD" => Some(rest.expect("ALL").map(|()| Command::Discard)?),
                "DEALLOCATE" => {
                    rest.take("PREPARE");
                    Some(Command::Deallocate(
                        (!rest.take("ALL")).then(|| rest.name()).transpose()?,
                        self.sql()?,
                    ))
                }
                "DECLARE" => Some(rest.declare()?),
                "FETCH" => Some(rest.fetch(false)?),
                "MOVE" => Some(rest.fetch(true)?),
                "CLOSE" => {
                    Some(Command::Close((!rest.take("ALL")).then(|| rest.name()).transpose()?))
                }
                "COPY" => rest.copy()?,
                _ => None,
            };
        match command {
            None => self.sql().map(Command::Sql),
            Some(command) if rest.tokens.is_empty() => Ok(command),
            Some(_) => rest.expected("the end of the statement"),
        }
    }

    fn source(self) -> &'a str {
        self.tokens
            .first()
            .zip(self.tokens.last())
            .map_or("", |(first, last)| &self.text[first.1..last.2])
    }

    fn sql(self) -> Result<Sql> {
        let catalog_use = catalog::catalog_use(self.tokens.iter().map(|(token, ..)| token));
        let rewrite =
            if catalog_use == CatalogUse::Nothing { names::add_aliases } else { catalog::rewrite };
        let mut script = Script::new(self.source()).rewriting(rewrite);
        let statement =
            script.next().map_or_else(|| self.expected("a query"), |statement| Ok(statement?))?;
        let tag = self.tag();
        Ok(Sql { statement, control: self.control(&tag), tag, catalog_use })
    }

    /// Classifies a statement that the session's parser has accepted.
    fn control(self, tag: &str) -> Option<TransactionControl> {
        let has = |wanted: &str| {
            self.tokens.iter().filter_map(word_of).any(|word| word.eq_ignore_ascii_case(wanted))
        };
        let savepoint =
            || Self { tokens: &self.tokens[self.tokens.len() - 1..], ..self }.value().ok();
        Some(match tag {
            "BEGIN" | "START TRANSACTION" => {
                TransactionControl::Begin { has_isolation_level: has("ISOLATION") }
            }
            "COMMIT" => TransactionControl::Commit,
            "ROLLBACK" if has("TO") => TransactionControl::RollbackTo(savepoint()?),
            "ROLLBACK" => TransactionControl::Rollback,
            "SAVEPOINT" => TransactionControl::Savepoint(savepoint()?),
            "RELEASE" => TransactionControl::Release(savepoint()?),
            _ => return None,
        })
    }

    fn tag(self) -> String {
        const MODIFIERS: [&str; 6] = ["OR", "REPLACE", "UNIQUE", "DEFAULT", "TEMP", "TEMPORARY"];
        let words = self.tokens.iter().map_while(word_of).take(6).map(str::to_uppercase);
        let words = Vec::from_iter(words.filter(|word| !MODIFIERS.contains(&word.as_str())));
        match Vec::from_iter(words.iter().map(String::as_str))[..] {
            [verb, "MATERIALIZED", ..] => format!("{verb} MATERIALIZED VIEW"),
            [verb @ ("CREATE" | "DROP" | "ALTER"), kind, ..] => format!("{verb} {kind}"),
            ["DEALLOCATE", "ALL"] => "DEALLOCATE ALL".to_owned(),
            ["TRUNCATE", ..] => "TRUNCATE TABLE".to_owned(),
            ["START", ..] => "START TRANSACTION".to_owned(),
            ["END", ..] => "COMMIT".to_owned(),
            ["ABORT", ..] => "ROLLBACK".to_owned(),
            [verb, ..] => verb.to_owned(),
            [] => "SELECT".to_owned(),
        }
    }

    fn advance(&mut self) -> Option<&'a Spanned> {
        self.tokens.split_off_first()
    }

    /// Consumes `phrase` if it comes next, and returns whether it did.
    fn take(&mut self, phrase: &str) -> bool {
        let mut rest = *self;
        let is_next = |wanted: &str| {
            rest.advance().and_then(word_of).is_some_and(|word| word.eq_ignore_ascii_case(wanted))
        };
        let is_found = phrase.split(' ').all(is_next);
        *self = if is_found { rest } else { *self };
        is_found
    }

    fn take_token(&mut self, wanted: &Token) -> bool {
        self.tokens.first().is_some_and(|(token, ..)| token == wanted) && self.advance().is_some()
    }

    fn expect(&mut self, phrase: &str) -> Result<()> {
        if self.take(phrase) { Ok(()) } else { self.expected(phrase) }
    }

    fn expected<T>(self, wanted: &str) -> Result<T> {
        let found =
            self.tokens.first().map_or("the end".to_owned(), |(token, ..)| token.to_string());
        Err(Failure::new(SYNTAX, format!("syntax error: expected {wanted}, found {found}")))
    }

    fn name(&mut self) -> Result<String> {
        match self.tokens.first() {
            Some((Token::Word(_), ..)) => self.value(),
            _ => self.expected("a name"),
        }
    }

    /// Parses a string, a number or a word. A word that is not in quotes is put in lower case.
    fn value(&mut self) -> Result<String> {
        let value = match self.tokens.first().map(|(token, ..)| token) {
            Some(Token::Word(word)) if word.quote_style.is_none() => word.value.to_lowercase(),
            Some(Token::Word(word)) => word.value.clone(),
            Some(
                Token::Number(text, _)
                | Token::SingleQuotedString(text)
                | Token::EscapedStringLiteral(text),
            ) => text.clone(),
            _ => return self.expected("a value"),
        };
        self.advance();
        Ok(value)
    }

    /// If parentheses come next, consumes them and returns what is inside.
    fn parenthesized(&mut self) -> Option<Self> {
        let mut depth = 0;
        let end = self.tokens.iter().position(|(token, ..)| {
            depth += i64::from(*token == Token::LParen) - i64::from(*token == Token::RParen);
            depth <= 0
        });
        let (inside, rest) = self.tokens.split_at(end.filter(|end| *end > 0)?);
        self.tokens = &rest[1..];
        Some(Self { tokens: &inside[1..], ..*self })
    }

    /// Consumes the name of a setting, if the server keeps it.
    fn setting(&mut self) -> Option<&'static str> {
        if self.take("TIME ZONE") {
            return Some(settings::TIME_ZONE);
        }
        settings::known(&self.name().ok()?)
    }

    fn set(&mut self) -> Result<Option<Command>> {
        self.take("SESSION");
        if self.take("CHARACTERISTICS AS TRANSACTION ISOLATION LEVEL") {
            let level = settings::LEVELS.into_iter().find(|level| self.take(level));
            let value =
                Some(level.map_or_else(|| self.expected("an isolation level"), Ok)?.to_owned());
            return Ok(Some(Command::Set { name: settings::ISOLATION, value, tag: "SET" }));
        }
        let Some(name) = self.setting() else { return Ok(None) };
        let _ = self.take("TO") || self.take_token(&Token::Eq);
        if self.take("DEFAULT") || (name == settings::TIME_ZONE && self.take("LOCAL")) {
            return Ok(Some(Command::Set { name, value: None, tag: "SET" }));
        }
        let mut values = vec![self.value()?];
        while self.take_token(&Token::Comma) {
            values.push(self.value()?);
        }
        Ok(Some(Command::Set { name, value: Some(values.join(", ")), tag: "SET" }))
    }

    fn declare(&mut self) -> Result<Command> {
        let (cursor, is_binary) = (self.name()?, self.take("BINARY"));
        let _ = (self.take("INSENSITIVE") || self.take("ASENSITIVE"), self.take("NO SCROLL"));
        if self.take("SCROLL") {
            return Err(Failure::new("0A000", "a cursor that scrolls backward is not supported"));
        }
        self.expect("CURSOR")?;
        let is_held = !self.take("WITHOUT HOLD") && self.take("WITH HOLD");
        self.expect("FOR")?;
        let query = self.sql()?;
        self.tokens = &[];
        Ok(Command::Declare { cursor, is_binary, is_held, query })
    }

    fn fetch(&mut self, is_move: bool) -> Result<Command> {
        if ["BACKWARD", "PRIOR", "FIRST", "LAST", "ABSOLUTE", "RELATIVE"]
            .iter()
            .any(|word| self.take(word))
        {
            return Err(Failure::new("55000", "a cursor can only scan forward"));
        }
        let _ = self.take("NEXT") || self.take("FORWARD");
        let rows = match self.tokens.first() {
            Some((Token::Number(count, _), ..)) => {
                let count = count.parse().or_else(|_| self.expected("a number of rows"))?;
                self.advance();
                Some(count)
            }
            _ => (!self.take("ALL")).then_some(1),
        };
        let _ = self.take("FROM") || self.take("IN");
        let cursor = self.name()?;
        let mut timeout = None;
        if self.take("WITH") {
            let mut option =
                self.parenthesized().map_or_else(|| self.expected("(timeout = …)"), Ok)?;
            option.expect("TIMEOUT")?;
            option.take_token(&Token::Eq);
            let start = option;
            timeout = settings::duration(&option.value()?);
            if timeout.is_none() || !option.tokens.is_empty() {
                return start.expected("a duration such as '1s'");
            }
        }
        Ok(Command::Fetch { cursor, rows, timeout, is_move })
    }

    /// Returns `None` for a `COPY` with a file, which the session runs.
    fn copy(&mut self) -> Result<Option<Command>> {
        let query = self.parenthesized();
        let start = *self;
        while query.is_none() && self.name().is_ok() && self.take_token(&Token::Period) {}
        let table =
            Self { tokens: &start.tokens[..start.tokens.len() - self.tokens.len()], ..start }
                .source();
        let columns = if query.is_none() { self.parenthesized().map(Self::source) } else { None };
        if query.is_none() && self.take("FROM STDIN") {
            let (table, columns) = (table.to_owned(), columns.map(str::to_owned));
            return Ok(Some(Command::CopyIn { table, columns, format: self.copy_format()? }));
        } else if !self.take("TO STDOUT") {
            return Ok(None);
        }
        let query = query.map_or_else(
            || Sql::parse(&format!("SELECT {} FROM {table}", columns.unwrap_or("*"))),
            Self::sql,
        )?;
        Ok(Some(Command::CopyOut { query, format: self.copy_format()? }))
    }

    /// Parses options in parentheses, or in the older form without them.
    fn copy_format(&mut self) -> Result<Format> {
        self.take("WITH");
        let mut options = Vec::new();
        if let Some(list) = self.parenthesized() {
            for tokens in list.tokens.split(|(token, ..)| *token == Token::Comma) {
                let mut option = Self { tokens, ..list };
                let name = option.name()?;
                options.push((
                    name,
                    if option.tokens.is_empty() { "true".to_owned() } else { option.value()? },
                ));
                if !option.tokens.is_empty() {
                    return option.expected("the end of the option");
                }
            }
            return Format::new(&options);
        }
        while !self.tokens.is_empty() {
            options.push(match self.name()? {
                format if ["binary", "csv"].contains(&format.as_str()) => {
                    ("format".to_owned(), format)
                }
                header if header == "header" => (header, "true".to_owned()),
                name => {
                    self.take("AS");
                    (name, self.value()?)
                }
            });
        }
        Format::new(&options)
    }
}
