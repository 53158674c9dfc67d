//! The grammar of our own statements.

use datafusion::common::TableReference;
use datafusion::sql::sqlparser::ast::{ColumnDef, DataType, Expr, FunctionArg, TableFactor};
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::{Location, Token};
use fragmenta_format::Properties;

use super::words::{Result, Setting, Words, is_this_catalog};
use super::{CreateIndex, Parsed, ViewCommand};

pub(crate) const MEMORY_LIMIT: &str = "memory_limit";

/// DataFusion's settings for spilling. They are parsed here because the engine spills on DataFusion's behalf.
pub(crate) const SPILL_SETTINGS: [&str; 3] = [
    "datafusion.runtime.memory_limit",
    "datafusion.runtime.temp_directory",
    "datafusion.runtime.max_temp_directory_size",
];

pub(crate) const CLUSTER: &str = "cluster";

#[derive(Clone, Debug)]
pub(crate) enum Command {
    ShowTables {
        namespace: Option<String>,
    },
    /// `SHOW CREATE`, of a table or a view.
    ShowCreate(TableReference),
    Index(TableReference, IndexCommand),
    Table(TableReference, TableCommand),
    View(Box<ViewCommand>),
    /// A command on the computed column with this name.
    Column(TableReference, String, Box<ColumnCommand>),
    /// `ADD COLUMN`. DataFusion resolves the column types.
    AddColumns {
        table: TableReference,
        if_not_exists: bool,
        columns: Vec<ColumnDef>,
    },
    /// `ADD COLUMNS … FROM` and `UPDATE COLUMNS … FROM`.
    FillColumns {
        table: TableReference,
        are_new: bool,
        columns: Vec<String>,
        source: Box<TableFactor>,
    },
    /// `CALL`, with the last part of the procedure's name.
    Call {
        procedure: String,
        arguments: Vec<FunctionArg>,
    },
    /// `DROP INDEX` with no table.
    DropAnyIndex {
        name: String,
        if_exists: bool,
        cascade: bool,
    },
}

#[derive(Clone, Debug)]
pub(crate) enum IndexCommand {
    Create(CreateIndex),
    Refresh { name: String, options: Vec<Setting> },
    Drop { name: String, if_exists: bool, cascade: bool },
    Optimize { name: String, options: Vec<Setting> },
    Show,
}

#[derive(Clone, Debug)]
pub(crate) enum ColumnCommand {
    Add { if_not_exists: bool, data_type: Option<DataType>, expression: Expr },
    Set(Expr),
    Refresh { filter: Option<Expr>, options: Vec<Setting> },
}

#[derive(Clone, Debug)]
pub(crate) enum TableCommand {
    Optimize(Vec<Setting>),
    Vacuum(Vec<Setting>),
    DropColumns { if_exists: bool, names: Vec<String> },
    RenameColumn(String, String),
    CreateTag(String, Option<AsOf>),
    DropTag(String),
    Restore(AsOf),
    SetProperties(Vec<(String, Option<String>)>),
    ShowProperties,
}

#[derive(Clone, Debug)]
pub(crate) enum SettingCommand {
    Set(String),
    Reset,
    Show,
}

/// Names a version of a table.
#[derive(Clone, Debug)]
pub(crate) enum AsOf {
    Version(String),
    Tag(String),
    Time(String),
}

/// Parses one of our own statements, or returns `None` for any other. `rest` returns the statement's text from a
/// location to its end.
pub(super) fn parse(
    parser: &mut Parser<'_>,
    rest: &dyn Fn(Location) -> String,
) -> Result<Option<Parsed>> {
    let mut words = Words(parser);
    Ok(match words.setting()? {
        Some(setting) => Some(setting),
        None if let Some(view) = words.view_command(rest)? => {
            Some(Parsed::Ours(Command::View(view.into())))
        }
        None => command(words)?.map(Parsed::Ours),
    })
}

fn command(mut words: Words<'_, '_>) -> Result<Option<Command>> {
    Ok(Some(if words.take("ALTER TABLE") {
        words.alter_table()?
    } else if let Some((table, index)) = words.create_index("CREATE")? {
        Command::Index(table, IndexCommand::Create(index))
    } else if words.take("DROP INDEX") {
        let if_exists = words.take("IF EXISTS");
        let name = words.name()?;
        match words.take("ON") {
            true => Command::Index(
                words.table()?,
                IndexCommand::Drop { name, if_exists, cascade: words.cascades() },
            ),
            false => Command::DropAnyIndex { name, if_exists, cascade: words.cascades() },
        }
    } else if words.take("SHOW INDEXES") || words.take("SHOW INDEX") {
        (words.take("IN") || words.take("ON"))
            .then_some(())
            .map_or_else(|| words.expect("FROM"), Ok)?;
        Command::Index(words.table()?, IndexCommand::Show)
    } else if words.take("REFRESH COLUMN") {
        let column = words.name()?;
        words.expect("ON")?;
        words.take("TABLE");
        Command::Column(words.table()?, column, words.column_refresh()?.into())
    } else if words.take("CALL") {
        let procedure = words.table()?.table().to_lowercase();
        words.0.expect_token(&Token::LParen)?;
        Command::Call { procedure, arguments: words.0.parse_optional_args()? }
    } else if words.take("OPTIMIZE") {
        words.take("TABLE");
        Command::Table(words.table()?, TableCommand::Optimize(words.options()?))
    } else if words.take("VACUUM") {
        Command::Table(words.table()?, TableCommand::Vacuum(words.options()?))
    } else if words.take("RESTORE") {
        words.take("TABLE");
        let table = words.table()?;
        words.take("TO");
        Command::Table(
            table,
            TableCommand::Restore(
                words.as_of()?.map_or_else(|| words.expected("VERSION AS OF"), Ok)?,
            ),
        )
    } else if words.take("SHOW TBLPROPERTIES") {
        Command::Table(words.table()?, TableCommand::ShowProperties)
    } else if ["TABLE", "VIEW", "MATERIALIZED VIEW"]
        .iter()
        .any(|kind| words.take(&format!("SHOW CREATE {kind}")))
    {
        Command::ShowCreate(words.table()?)
    } else if words.take("SHOW TABLES") {
        let within = (words.take("FROM") || words.take("IN")).then(|| words.table()).transpose()?;
        if within.as_ref().is_some_and(|name| {
            name.catalog().is_some() || !name.schema().is_none_or(is_this_catalog)
        }) {
            return words.expected("a namespace of this database");
        }
        Command::ShowTables { namespace: within.map(|name| name.table().to_owned()) }
    } else {
        return Ok(None);
    }))
}

impl Words<'_, '_> {
    /// Parses `SET`, `RESET` or `SHOW` of one of our settings. For any other statement, it consumes no tokens.
    fn setting(&mut self) -> Result<Option<Parsed>> {
        let start = self.0.maybe_parse(|parser| {
            let mut words = Words(parser);
            let verb = ["SET", "RESET", "SHOW"].into_iter().find(|verb| words.take(verb));
            match verb.map(|verb| (verb, words.hyphenated())) {
                Some((verb, Ok(name)))
                    if [MEMORY_LIMIT, CLUSTER].contains(&name.as_str())
                        || SPILL_SETTINGS.contains(&name.as_str())
                        || Properties::is_reserved(&name.to_lowercase()) =>
                {
                    Ok((verb, name))
                }
                _ => words.expected("a setting"),
            }
        })?;
        let Some((verb, name)) = start else { return Ok(None) };
        let command = match verb {
            "RESET" => SettingCommand::Reset,
            "SHOW" => SettingCommand::Show,
            _ => {
                if !self.take("TO") {
                    self.0.expect_token(&Token::Eq)?;
                }
                let mut value = self.value()?;
                if self.0.peek_token_ref().token != Token::EOF {
                    value += &self.name()?;
                }
                SettingCommand::Set(value)
            }
        };
        Ok(Some(Parsed::Setting(name, command)))
    }

    fn alter_table(&mut self) -> Result<Command> {
        let table = self.table()?;
        let command = if self.take("CREATE INDEX") {
            let if_not_exists = self.take("IF NOT EXISTS");
            let name = self.name()?;
            IndexCommand::Create(self.index_definition(CreateIndex {
                name: Some(name),
                replace: !if_not_exists,
                if_not_exists,
                ..CreateIndex::default()
            })?)
        } else if self.take("REFRESH INDEX") {
            IndexCommand::Refresh { name: self.name()?, options: self.options()? }
        } else if self.take("DROP INDEX") {
            IndexCommand::Drop {
                if_exists: self.take("IF EXISTS"),
                name: self.name()?,
                cascade: self.cascades(),
            }
        } else if self.take("OPTIMIZE INDEX") {
            IndexCommand::Optimize { name: self.name()?, options: self.options()? }
        } else if let Some((column, command)) = self.computed_column()? {
            return Ok(Command::Column(table, column, command.into()));
        } else {
            return self.alter_other(table);
        };
        Ok(Command::Index(table, command))
    }

    /// Parses an `ALTER TABLE` action on a computed column. For any other action, it consumes no tokens.
    fn computed_column(&mut self) -> Result<Option<(String, ColumnCommand)>> {
        if self.take("REFRESH COLUMN") {
            return Ok(Some((self.name()?, self.column_refresh()?)));
        }
        if self.take("ALTER COLUMN") {
            let column = self.name()?;
            self.expect("SET EXPRESSION")?;
            self.take("AS");
            return Ok(Some((column, ColumnCommand::Set(self.0.parse_expr()?))));
        }
        let start = self.0.maybe_parse(|parser| {
            let mut words = Words(parser);
            words.expect("ADD")?;
            words.take("COLUMN");
            let if_not_exists = words.take("IF NOT EXISTS");
            let column = words.name()?;
            let is_typed = !words.sees("AS") && !words.sees("GENERATED");
            let data_type = is_typed.then(|| words.0.parse_data_type()).transpose()?;
            words.take("GENERATED ALWAYS");
            words.expect("AS").map(|()| (if_not_exists, column, data_type))
        })?;
        let Some((if_not_exists, column, data_type)) = start else { return Ok(None) };
        let expression = self.0.parse_expr()?;
        self.take("STORED");
        Ok(Some((column, ColumnCommand::Add { if_not_exists, data_type, expression })))
    }

    /// `[WHERE …] [WITH (…)]`
    fn column_refresh(&mut self) -> Result<ColumnCommand> {
        let filter = self.take("WHERE").then(|| self.0.parse_expr()).transpose()?;
        Ok(ColumnCommand::Refresh { filter, options: self.options()? })
    }

    fn alter_other(&mut self, table: TableReference) -> Result<Command> {
        let is_filling =
            self.sees("ADD COLUMNS") && self.0.peek_nth_token_ref(2).token != Token::LParen;
        let command = if (is_filling && self.take("ADD COLUMNS")) || self.take("UPDATE COLUMNS") {
            let columns = self.list(|words| words.name())?;
            self.expect("FROM")?;
            return Ok(Command::FillColumns {
                table,
                are_new: is_filling,
                columns,
                source: Box::new(self.0.parse_table_factor()?),
            });
        } else if self.take("ADD COLUMNS") || self.take("ADD COLUMN") || self.take("ADD") {
            let if_not_exists = self.take("IF NOT EXISTS");
            let columns = self.list(|words| words.0.parse_column_def())?;
            return Ok(Command::AddColumns { table, if_not_exists, columns });
        } else if self.take("CREATE TAG") {
            TableCommand::CreateTag(self.name()?, self.as_of()?)
        } else if self.take("DROP TAG") {
            TableCommand::DropTag(self.name()?)
        } else if self.take("DROP COLUMNS") || self.take("DROP COLUMN") {
            TableCommand::DropColumns {
                if_exists: self.take("IF EXISTS"),
                names: self.list(|words| words.name())?,
            }
        } else if self.take("RENAME COLUMN") {
            let name = self.name()?;
            self.expect("TO")?;
            TableCommand::RenameColumn(name, self.name()?)
        } else if self.take("SET TBLPROPERTIES") || self.take("SET") {
            TableCommand::SetProperties(
                self.settings()?.into_iter().map(|(name, value)| (name, Some(value))).collect(),
            )
        } else if self.take("UNSET TBLPROPERTIES") {
            TableCommand::SetProperties(
                self.parenthesized(|words| Ok((words.hyphenated()?, None)))?,
            )
        } else {
            return self.expected("ADD, ALTER, CREATE, DROP, OPTIMIZE, REFRESH, RENAME, SET, UNSET or UPDATE, and what of the table it is for");
        };
        Ok(Command::Table(table, command))
    }

    /// `[VERSION AS OF 5 | VERSION AS OF 'tag' | TIMESTAMP AS OF '…']`
    fn as_of(&mut self) -> Result<Option<AsOf>> {
        Ok(if self.take("VERSION AS OF") {
            let is_tag = matches!(self.0.peek_token_ref().token, Token::SingleQuotedString(_));
            Some(if is_tag { AsOf::Tag(self.value()?) } else { AsOf::Version(self.value()?) })
        } else if self.take("TIMESTAMP AS OF TIMESTAMP") || self.take("TIMESTAMP AS OF") {
            Some(AsOf::Time(self.value()?))
        } else {
            None
        })
    }
}
