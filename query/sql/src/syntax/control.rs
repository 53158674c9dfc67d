//! The grammar of the statements that a session runs itself: those on transactions, prepared statements and namespaces.

use std::sync::Arc;

use datafusion::sql::sqlparser::ast::{DataType, FunctionArg};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};
use fragmenta::Error;
use fragmenta_provider::from_parser;

use super::words::{Result, Words, is_this_catalog};
use super::{Parsed, Source, Subscribe, Unbound};
use crate::parameters::are_named;
use crate::transaction::{Level, Modes};

#[derive(Clone, Debug)]
pub(crate) enum Control {
    Transaction(TransactionCommand),
    Prepare(String, Arc<Prepared>),
    Execute(Execute),
    /// `DEALLOCATE` of one prepared statement, or of all.
    Deallocate(Option<String>),
    Namespace(NamespaceCommand),
    Subscribe(Subscribe),
}

#[derive(Clone, Debug)]
pub(crate) enum TransactionCommand {
    Begin(Modes),
    Set(Modes),
    /// `COMMIT` or `ROLLBACK`. With `AND CHAIN`, a new transaction with the same modes follows.
    End {
        commits: bool,
        chains: bool,
    },
    Savepoint(String),
    Release(String),
    RollbackTo(String),
    ShowIsolation,
    ShowReadOnly,
}

#[derive(Debug)]
pub(crate) struct Prepared {
    /// The declared types of the first parameters.
    pub(crate) types: Vec<DataType>,
    pub(crate) statement: Unbound,
}

#[derive(Clone, Debug)]
pub(crate) struct Execute {
    /// `EXPLAIN` and its options, if they come before `EXECUTE`.
    pub(crate) prefix: Vec<TokenWithSpan>,
    pub(crate) name: String,
    pub(crate) arguments: Vec<FunctionArg>,
}

#[derive(Clone, Debug)]
pub(crate) enum NamespaceCommand {
    Create { name: String, if_not_exists: bool },
    Drop { name: String, if_exists: bool, cascade: bool },
    Use(String),
    Show,
}

impl Control {
    /// Whether the statement changes the state of its session.
    pub(super) fn is_setting(&self) -> bool {
        use TransactionCommand::{ShowIsolation, ShowReadOnly};
        match self {
            Self::Transaction(command) => !matches!(command, ShowIsolation | ShowReadOnly),
            Self::Prepare(..) | Self::Deallocate(_) => true,
            Self::Namespace(command) => matches!(command, NamespaceCommand::Use(_)),
            Self::Execute(_) | Self::Subscribe(_) => false,
        }
    }
}

/// Parses `PREPARE name [(type, …)] AS statement`.
pub(super) fn prepare(tokens: Vec<TokenWithSpan>, source: &Source) -> fragmenta::Result<Control> {
    let mut parser = Parser::new(&GenericDialect).with_tokens_with_locations(tokens);
    let (name, types) = Words(&mut parser).prepare_head().map_err(from_parser)?;
    let rest = std::iter::repeat_with(|| parser.next_token());
    let statement =
        Unbound::new(rest.take_while(|token| token.token != Token::EOF).collect(), source)?;
    if are_named(&statement.placeholders())? && !types.is_empty() {
        return Err(Error::invalid("PREPARE declares types by position, so use $1 or ? with them"));
    }
    match statement.outline()? {
        parsed if parsed.is_setting() || matches!(parsed, Parsed::Control(_)) => {
            Err(Error::invalid("PREPARE takes a query or a change, not a statement on the session"))
        }
        _ => Ok(Control::Prepare(name, Arc::new(Prepared { types, statement }))),
    }
}

impl Words<'_, '_> {
    /// Parses a [`Control`] other than `PREPARE`. For any other statement, it consumes no tokens.
    pub(super) fn control(&mut self) -> Result<Option<Control>> {
        if let Some(command) = self.transaction_command()? {
            return Ok(Some(Control::Transaction(command)));
        }
        if let Some(command) = self.namespace_command()? {
            return Ok(Some(Control::Namespace(command)));
        }
        if self.take_any(&["DEALLOCATE PREPARE", "DEALLOCATE"]) {
            let name = (!self.take("ALL")).then(|| self.name()).transpose()?;
            return Ok(Some(Control::Deallocate(name)));
        }
        let prefixes =
            ["", "EXPLAIN ", "EXPLAIN ANALYZE ", "EXPLAIN VERBOSE ", "EXPLAIN ANALYZE VERBOSE "];
        let Some(prefix) = prefixes.iter().find(|prefix| self.sees(&format!("{prefix}EXECUTE")))
        else {
            return Ok(None);
        };
        let prefix = prefix.split_whitespace().map(|_| self.0.next_token()).collect();
        self.expect("EXECUTE")?;
        let name = self.name()?;
        let has_arguments = self.0.consume_token(&Token::LParen);
        let arguments = if has_arguments { self.0.parse_optional_args()? } else { Vec::new() };
        Ok(Some(Control::Execute(Execute { prefix, name, arguments })))
    }

    fn prepare_head(&mut self) -> Result<(String, Vec<DataType>)> {
        self.expect("PREPARE")?;
        let name = self.name()?;
        let types = match self.0.peek_token_ref().token {
            Token::LParen => self.parenthesized(|words| words.0.parse_data_type())?,
            _ => Vec::new(),
        };
        self.expect("AS").map(|()| (name, types))
    }

    fn transaction_command(&mut self) -> Result<Option<TransactionCommand>> {
        Ok(Some(
            if self.take_any(&["BEGIN TRANSACTION", "BEGIN WORK", "BEGIN", "START TRANSACTION"]) {
                TransactionCommand::Begin(self.transaction_modes()?)
            } else if self.take("SET TRANSACTION") {
                if self.0.peek_token_ref().token == Token::EOF {
                    return self.expected("ISOLATION LEVEL, READ ONLY or READ WRITE");
                }
                TransactionCommand::Set(self.transaction_modes()?)
            } else if self.take_any(&["COMMIT", "END"]) {
                self.take_any(&["TRANSACTION", "WORK"]);
                TransactionCommand::End { commits: true, chains: self.chains() }
            } else if self.take_any(&["ROLLBACK", "ABORT"]) {
                self.take_any(&["TRANSACTION", "WORK"]);
                match self.take_any(&["TO SAVEPOINT", "TO"]) {
                    true => TransactionCommand::RollbackTo(self.name()?),
                    false => TransactionCommand::End { commits: false, chains: self.chains() },
                }
            } else if self.take("SAVEPOINT") {
                TransactionCommand::Savepoint(self.name()?)
            } else if self.take_any(&["RELEASE SAVEPOINT", "RELEASE"]) {
                TransactionCommand::Release(self.name()?)
            } else if self
                .take_any(&["SHOW transaction_isolation", "SHOW TRANSACTION ISOLATION LEVEL"])
            {
                TransactionCommand::ShowIsolation
            } else if self.take("SHOW transaction_read_only") {
                TransactionCommand::ShowReadOnly
            } else {
                return Ok(None);
            },
        ))
    }

    /// `[AND [NO] CHAIN]`
    fn chains(&mut self) -> bool {
        !self.take("AND NO CHAIN") && self.take("AND CHAIN")
    }

    /// Parses the modes up to the end of the statement. Commas between them are optional.
    fn transaction_modes(&mut self) -> Result<Modes> {
        let levels = [
            ("SERIALIZABLE", Level::Serializable),
            ("REPEATABLE READ", Level::RepeatableRead),
            ("SNAPSHOT", Level::RepeatableRead),
            ("READ COMMITTED", Level::ReadCommitted),
            ("READ UNCOMMITTED", Level::ReadUncommitted),
        ];
        let mut modes = Modes::default();
        let mut has_more = self.0.peek_token_ref().token != Token::EOF;
        while has_more {
            if self.take("ISOLATION LEVEL") {
                let Some((_, level)) = levels.into_iter().find(|(name, _)| self.take(name)) else {
                    return self.expected(
                        "SERIALIZABLE, REPEATABLE READ, SNAPSHOT, READ COMMITTED or READ UNCOMMITTED",
                    );
                };
                modes.level = Some(level);
            } else if self.take("READ ONLY") {
                modes.is_read_only = Some(true);
            } else if self.take("READ WRITE") {
                modes.is_read_only = Some(false);
            // `DEFERRABLE` asks that a read-only transaction never conflicts, which is always so.
            } else if !self.take_any(&["DEFERRABLE", "NOT DEFERRABLE"]) {
                return self.expected("ISOLATION LEVEL, READ ONLY or READ WRITE");
            }
            has_more =
                self.0.consume_token(&Token::Comma) || self.0.peek_token_ref().token != Token::EOF;
        }
        Ok(modes)
    }

    fn namespace_command(&mut self) -> Result<Option<NamespaceCommand>> {
        Ok(Some(if self.take_any(&["CREATE NAMESPACE", "CREATE SCHEMA", "CREATE DATABASE"]) {
            let if_not_exists = self.take("IF NOT EXISTS");
            NamespaceCommand::Create { name: self.namespace()?, if_not_exists }
        } else if self.take_any(&["DROP NAMESPACE", "DROP SCHEMA", "DROP DATABASE"]) {
            let if_exists = self.take("IF EXISTS");
            NamespaceCommand::Drop { name: self.namespace()?, if_exists, cascade: self.cascades() }
        } else if self.take("USE") {
            // A namespace may itself be called `schema`.
            if matches!(self.0.peek_nth_token_ref(1).token, Token::Word(_)) {
                self.take_any(&["NAMESPACE", "SCHEMA", "DATABASE"]);
            }
            NamespaceCommand::Use(self.namespace()?)
        } else if self.take_any(&["SHOW NAMESPACES", "SHOW SCHEMAS", "SHOW DATABASES"]) {
            if self.take_any(&["IN", "FROM"]) && !is_this_catalog(&self.name()?) {
                self.0.prev_token();
                return self.expected("the catalog 'fragmenta'");
            }
            NamespaceCommand::Show
        } else {
            return Ok(None);
        }))
    }

    /// `[catalog.]namespace`
    fn namespace(&mut self) -> Result<String> {
        let start = self.0.peek_token();
        let name = self.table()?;
        match name.catalog().is_none() && name.schema().is_none_or(is_this_catalog) {
            true => Ok(name.table().to_owned()),
            false => self.0.expected("a namespace of this database", start),
        }
    }
}
