//! The grammar of our own statements.

mod alter;
mod tokens;

use datafusion::common::TableReference;
use datafusion::sql::sqlparser::ast::{
    ColumnDef, ColumnOption, DataType, Expr, FunctionArg, Ident, TableConstraint, TableFactor,
};
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::{Location, Token};
use fragmenta::Entity;
use fragmenta_format::Properties;

use super::words::{Result, Setting, Words, is_this_catalog};
use super::{CreateIndex, Parsed, SourceCommand, ViewCommand};

pub(crate) const APPROXIMATE_ORDER: &str = "approximate_order";
pub(crate) const MEMORY_LIMIT: &str = "memory_limit";

/// DataFusion's settings for spilling. They are parsed here because the engine spills on DataFusion's behalf.
pub(crate) const SPILL_SETTINGS: [&str; 3] = [
    "datafusion.runtime.memory_limit",
    "datafusion.runtime.temp_directory",
    "datafusion.runtime.max_temp_directory_size",
];

pub(crate) const VIEW_FRESHNESS: &str = "view_freshness";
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
    Source(Box<SourceCommand>),
    /// A command on the column with this name.
    Column(TableReference, String, Box<ColumnCommand>),
    /// `ADD COLUMN`. DataFusion resolves the column types.
    AddColumns {
        table: TableReference,
        if_not_exists: bool,
        columns: Vec<ColumnDef>,
    },
    /// `ADD COLUMN s.f type`. `parents` is the path to the struct.
    AddField {
        table: TableReference,
        if_not_exists: bool,
        parents: Vec<String>,
        field: Box<ColumnDef>,
    },
    AddConstraint(TableReference, Box<TableConstraint>),
    /// `DROP PARTITION`. Each partition is a list of columns with their values.
    DropPartitions {
        table: TableReference,
        if_exists: bool,
        partitions: Vec<Vec<(Ident, Expr)>>,
    },
    /// An `ALTER TABLE` with `IF EXISTS`, or with several actions.
    Alter {
        table: TableReference,
        if_exists: bool,
        actions: Vec<Command>,
    },
    /// A `DROP` of several objects, which is one commit.
    Several(Vec<Command>),
    /// `ALTER TABLE`, `ALTER VIEW` or `ALTER MATERIALIZED VIEW`, with `RENAME TO`.
    Rename {
        kind: Entity,
        from: TableReference,
        to: TableReference,
        if_exists: bool,
    },
    /// `TRUNCATE`. `restarts` is set by `RESTART IDENTITY`.
    Truncate {
        tables: Vec<TableReference>,
        restarts: bool,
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
    Add {
        if_not_exists: bool,
        data_type: Option<DataType>,
        expression: Expr,
    },
    Set(Expr),
    /// `ADOPT EXPRESSION`.
    Adopt(Expr),
    Refresh {
        filter: Option<Expr>,
        options: Vec<Setting>,
    },
    SetNullable(bool),
    /// `SET DEFAULT`, or `ADD GENERATED … AS IDENTITY`.
    SetDefault(Box<ColumnOption>),
    DropDefault,
    DropIdentity {
        if_exists: bool,
    },
    /// `RESTART [WITH n]`.
    Restart(Option<Expr>),
    SetType {
        data_type: DataType,
        using: Option<Expr>,
    },
}

#[derive(Clone, Debug)]
pub(crate) enum TableCommand {
    Optimize(Vec<Setting>),
    Vacuum(Vec<Setting>),
    DropColumns { if_exists: bool, names: Vec<String> },
    RenameColumn(String, String),
    DropConstraint { name: String, if_exists: bool },
    DropPrimaryKey,
    SetTag { name: String, mode: TagMode, version: Option<AsOf> },
    DropTag(String),
    Restore(AsOf),
    SetProperties(Vec<(String, Option<String>)>),
    ShowProperties,
}

/// Whether a statement creates a tag, moves an existing one, or does either.
#[derive(Clone, Copy, Debug)]
pub(crate) enum TagMode {
    Create,
    CreateIfAbsent,
    CreateOrReplace,
    Replace,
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
    tokens::adjust(parser);
    let mut words = Words(parser);
    Ok(match words.setting()? {
        Some(setting) => Some(setting),
        None if let Some(command) = words.drop_objects()? => Some(Parsed::Ours(command)),
        None if let Some(view) = words.view_command(rest)? => {
            Some(Parsed::Ours(Command::View(view.into())))
        }
        None if let Some(source) = words.source_command()? => {
            Some(Parsed::Ours(Command::Source(source.into())))
        }
        None => command(words)?.map(Parsed::Ours),
    })
}

fn command(mut words: Words<'_, '_>) -> Result<Option<Command>> {
    Ok(Some(if words.take("ALTER TABLE") {
        words.alter_table()?
    } else if words.take("ALTER VIEW") {
        words.alter_view(Entity::View)?
    } else if words.take("ALTER MATERIALIZED VIEW") {
        words.alter_view(Entity::MaterializedView)?
    } else if words.take("TRUNCATE") {
        words.truncate()?
    } else if let Some((name, mode)) = words.tag()? {
        words.expect("ON")?;
        Command::Table(words.table()?, TableCommand::SetTag { name, mode, version: words.as_of()? })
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
        if !words.take_any(&["IN", "ON"]) {
            words.expect("FROM")?;
        }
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
        // Estimates come from samples that each query takes, so they are always current.
        words.take("ANALYZE");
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
    } else if words.take("SHOW CREATE") {
        words.take_any(&["TABLE", "VIEW", "MATERIALIZED VIEW"]);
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
                    if [APPROXIMATE_ORDER, MEMORY_LIMIT, CLUSTER, VIEW_FRESHNESS]
                        .contains(&name.as_str())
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
                if self.take("DEFAULT") {
                    return Ok(Some(Parsed::Setting(name, SettingCommand::Reset)));
                }
                let mut value = self.value()?;
                // A size may have its unit as a separate word, as in `512 MB`.
                if self.0.peek_token_ref().token != Token::EOF {
                    value += &self.name()?;
                }
                SettingCommand::Set(value)
            }
        };
        Ok(Some(Parsed::Setting(name, command)))
    }

    /// `[TABLE] t [, u] [RESTART IDENTITY | CONTINUE IDENTITY] [RESTRICT]`
    fn truncate(&mut self) -> Result<Command> {
        self.take("TABLE");
        let tables = self.0.parse_comma_separated(|parser| Words(parser).table())?;
        let restarts = !self.take("CONTINUE IDENTITY") && self.take("RESTART IDENTITY");
        self.take("RESTRICT");
        Ok(Command::Truncate { tables, restarts })
    }

    /// Parses `CREATE [OR REPLACE] TAG [IF NOT EXISTS] name` or `REPLACE TAG name`. For any other words, it consumes
    /// no tokens.
    fn tag(&mut self) -> Result<Option<(String, TagMode)>> {
        let modes = [
            ("CREATE TAG IF NOT EXISTS", TagMode::CreateIfAbsent),
            ("CREATE TAG", TagMode::Create),
            ("CREATE OR REPLACE TAG", TagMode::CreateOrReplace),
            ("REPLACE TAG", TagMode::Replace),
        ];
        let mode = modes.into_iter().find(|(phrase, _)| self.take(phrase));
        mode.map(|(_, mode)| Ok((self.name()?, mode))).transpose()
    }

    /// `[WHERE …] [WITH (…)]`
    fn column_refresh(&mut self) -> Result<ColumnCommand> {
        let filter = self.take("WHERE").then(|| self.0.parse_expr()).transpose()?;
        Ok(ColumnCommand::Refresh { filter, options: self.options()? })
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
