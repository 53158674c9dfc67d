//! The grammar of the statements on connections and sources.

use std::collections::BTreeMap;

use datafusion::common::TableReference;
use datafusion::sql::sqlparser::parser::ParserError;
use datafusion::sql::sqlparser::tokenizer::Token;
use fragmenta_sources::UpstreamName;

use super::words::{Result, Setting, Words};

#[derive(Clone, Debug)]
pub(crate) enum SourceCommand {
    CreateConnection {
        name: String,
        if_not_exists: bool,
        options: BTreeMap<String, String>,
    },
    Create {
        name: String,
        if_not_exists: bool,
        connection: String,
        publication: String,
        tables: Tables,
    },
    AddSubsources(String, Tables),
    Restart(String),
    Drop {
        name: String,
        if_exists: bool,
        cascade: bool,
        options: Vec<Setting>,
    },
    DropConnection {
        name: String,
        if_exists: bool,
        cascade: bool,
    },
    ShowConnections,
    Show,
    /// `SHOW SUBSOURCES`, of one source or of all.
    ShowSubsources(Option<String>),
}

/// The upstream tables that a statement names.
#[derive(Clone, Debug)]
pub(crate) struct Tables {
    /// Each table with the name after its `AS`, or `None` for `FOR ALL TABLES`.
    pub(crate) listed: Option<Vec<(UpstreamName, Option<TableReference>)>>,
    pub(crate) text_columns: Vec<(UpstreamName, String)>,
}

impl Words<'_, '_> {
    /// Parses a [`SourceCommand`]. For any other statement, it consumes no tokens.
    pub(super) fn source_command(&mut self) -> Result<Option<SourceCommand>> {
        Ok(Some(if self.take("CREATE CONNECTION") {
            let (if_not_exists, name) = (self.take("IF NOT EXISTS"), self.name()?);
            self.expect("TO POSTGRES")?;
            SourceCommand::CreateConnection {
                name,
                if_not_exists,
                options: self.connection_options()?,
            }
        } else if self.take("CREATE SOURCE") {
            self.create_source()?
        } else if self.take("ALTER SOURCE") {
            self.alter_source()?
        } else if self.take("DROP SOURCE") {
            SourceCommand::Drop {
                if_exists: self.take("IF EXISTS"),
                name: self.name()?,
                cascade: self.cascades(),
                options: self.options()?,
            }
        } else if self.take("DROP CONNECTION") {
            SourceCommand::DropConnection {
                if_exists: self.take("IF EXISTS"),
                name: self.name()?,
                cascade: self.cascades(),
            }
        } else if self.take("SHOW CONNECTIONS") {
            SourceCommand::ShowConnections
        } else if self.take("SHOW SOURCES") {
            SourceCommand::Show
        } else if self.take("SHOW SUBSOURCES") {
            SourceCommand::ShowSubsources(self.take("ON").then(|| self.name()).transpose()?)
        } else {
            return Ok(None);
        }))
    }

    /// `(name [=] value, …)`. No error shows what follows `PASSWORD`, since errors are logged.
    fn connection_options(&mut self) -> Result<BTreeMap<String, String>> {
        let mut options = BTreeMap::new();
        for (name, value) in self.parenthesized(|words| {
            let name = if words.take("SSL MODE") { "ssl mode".to_owned() } else { words.name()? };
            let _ = words.0.consume_token(&Token::Eq);
            match name.as_str() {
                "password" if words.take("SECRET") && matches!(&words.0.peek_token_ref().token, Token::Word(word) if word.quote_style.is_none()) => {
                    Ok(("password secret".to_owned(), words.name()?))
                }
                "password" => Err(ParserError::ParserError(
                    "a password is never stored. Write PASSWORD SECRET name, and put it in the environment variable FRAGMENTA_SECRET_NAME".to_owned(),
                )),
                _ => Ok((name, words.value()?)),
            }
        })? {
            if options.insert(name.clone(), value).is_some() {
                return Err(ParserError::ParserError(format!("option '{name}' is given twice")));
            }
        }
        Ok(options)
    }

    fn create_source(&mut self) -> Result<SourceCommand> {
        let (if_not_exists, name) = (self.take("IF NOT EXISTS"), self.name()?);
        self.expect("FROM POSTGRES CONNECTION")?;
        let connection = self.name()?;
        self.0.expect_token(&Token::LParen)?;
        self.expect("PUBLICATION")?;
        let _ = self.0.consume_token(&Token::Eq);
        let publication = self.value()?;
        let text_columns =
            if self.0.consume_token(&Token::Comma) { self.text_columns()? } else { Vec::new() };
        self.0.expect_token(&Token::RParen)?;
        let listed = match self.take("FOR ALL TABLES") {
            true => None,
            false if self.take("FOR TABLES") => {
                Some(self.parenthesized(|words| words.upstream_table())?)
            }
            false => return self.expected("FOR ALL TABLES or FOR TABLES"),
        };
        Ok(SourceCommand::Create {
            name,
            if_not_exists,
            connection,
            publication,
            tables: Tables { listed, text_columns },
        })
    }

    fn alter_source(&mut self) -> Result<SourceCommand> {
        let name = self.name()?;
        if self.take("RESTART") {
            return Ok(SourceCommand::Restart(name));
        } else if !self.take_any(&["ADD SUBSOURCE", "ADD TABLE"]) {
            return self.expected("ADD SUBSOURCE or RESTART");
        }
        let listed = Some(self.list(|words| words.upstream_table())?);
        let text_columns = if self.take("WITH") {
            self.parenthesized(|words| words.text_columns())?.concat()
        } else {
            Vec::new()
        };
        Ok(SourceCommand::AddSubsources(name, Tables { listed, text_columns }))
    }

    /// `[schema.]table [AS name]`
    fn upstream_table(&mut self) -> Result<(UpstreamName, Option<TableReference>)> {
        let parts = self.dotted()?;
        Ok((self.upstream_name(&parts)?, self.take("AS").then(|| self.table()).transpose()?))
    }

    /// `TEXT COLUMNS ([schema.]table.column, …)`
    fn text_columns(&mut self) -> Result<Vec<(UpstreamName, String)>> {
        self.expect("TEXT COLUMNS")?;
        let _ = self.0.consume_token(&Token::Eq);
        self.parenthesized(|words| {
            let mut parts = words.dotted()?;
            let column = parts.pop().unwrap_or_default();
            Ok((words.upstream_name(&parts)?, column))
        })
    }

    fn dotted(&mut self) -> Result<Vec<String>> {
        let mut parts = vec![self.name()?];
        while self.0.consume_token(&Token::Period) {
            parts.push(self.name()?);
        }
        Ok(parts)
    }

    fn upstream_name(&self, parts: &[String]) -> Result<UpstreamName> {
        match parts {
            [schema @ .., table] if schema.len() < 2 => {
                Ok(UpstreamName { schema: schema.first().cloned(), table: table.clone() })
            }
            _ => self.expected("an upstream table, as table or schema.table"),
        }
    }
}
