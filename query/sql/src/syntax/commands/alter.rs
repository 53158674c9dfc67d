//! The grammar of `ALTER TABLE` and `ALTER VIEW`.

use datafusion::common::TableReference;
use datafusion::sql::sqlparser::ast::ColumnOption;
use datafusion::sql::sqlparser::tokenizer::Token;
use fragmenta::Entity;

use super::{ColumnCommand, Command, IndexCommand, TableCommand};
use crate::syntax::CreateIndex;
use crate::syntax::words::{Result, Words};

/// The words that start an action. After a comma, they end the previous action's list of columns.
const ACTIONS: [&str; 13] = [
    "ADD",
    "ALTER",
    "CREATE",
    "DROP",
    "OPTIMIZE INDEX",
    "REFRESH COLUMN",
    "REFRESH INDEX",
    "RENAME",
    "REPLACE TAG",
    "RESET",
    "SET",
    "UNSET",
    "UPDATE COLUMNS",
];

impl Words<'_, '_> {
    /// `[IF EXISTS] t action [, action]` or `[IF EXISTS] t RENAME TO u`
    pub(super) fn alter_table(&mut self) -> Result<Command> {
        let if_exists = self.take("IF EXISTS");
        let table = self.table()?;
        if self.take("RENAME TO") {
            return Ok(Command::Rename {
                kind: Entity::Table,
                from: table,
                to: self.table()?,
                if_exists,
            });
        }
        let mut actions =
            self.0.parse_comma_separated(|parser| Words(parser).action(table.clone()))?;
        Ok(match actions.len() {
            1 if !if_exists => actions.remove(0),
            _ => Command::Alter { table, if_exists, actions },
        })
    }

    /// `[IF EXISTS] v RENAME TO w`
    pub(super) fn alter_view(&mut self, kind: Entity) -> Result<Command> {
        let if_exists = self.take("IF EXISTS");
        let from = self.table()?;
        self.expect("RENAME TO")?;
        Ok(Command::Rename { kind, from, to: self.table()?, if_exists })
    }

    fn action(&mut self, table: TableReference) -> Result<Command> {
        Ok(if let Some(command) = self.index_action()? {
            Command::Index(table, command)
        } else if let Some((column, command)) = self.column_action()? {
            Command::Column(table, column, command.into())
        } else if self.sees("UPDATE COLUMNS")
            || (self.sees("ADD COLUMNS") && self.0.peek_nth_token_ref(2).token != Token::LParen)
        {
            let are_new = !self.take("UPDATE COLUMNS") && self.take("ADD COLUMNS");
            let columns = self.list(|words| words.name())?;
            self.expect("FROM")?;
            Command::FillColumns {
                table,
                are_new,
                columns,
                source: Box::new(self.0.parse_table_factor()?),
            }
        } else if self.take("ADD") {
            self.addition(table)?
        } else if self.sees("DROP PARTITION") || self.sees("DROP IF EXISTS PARTITION") {
            self.drop_partitions(table)?
        } else {
            Command::Table(table, self.table_action()?)
        })
    }

    /// Parses an action on an index. For any other action, it consumes no tokens.
    fn index_action(&mut self) -> Result<Option<IndexCommand>> {
        let is_unique = self.take("CREATE UNIQUE INDEX");
        Ok(Some(if is_unique || self.take("CREATE INDEX") {
            let if_not_exists = self.take("IF NOT EXISTS");
            let name = self.name()?;
            IndexCommand::Create(self.index_definition(CreateIndex {
                name: Some(name),
                is_unique,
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
        } else {
            return Ok(None);
        }))
    }

    /// Parses an action that alters or refreshes a column, or adds a computed one. For any other action, it consumes no
    /// tokens.
    fn column_action(&mut self) -> Result<Option<(String, ColumnCommand)>> {
        if self.take("REFRESH COLUMN") {
            return Ok(Some((self.name()?, self.column_refresh()?)));
        }
        if self.take("ALTER") {
            self.take("COLUMN");
            return Ok(Some((self.name()?, self.column_change()?)));
        }
        let start = self.0.maybe_parse(|parser| {
            let mut words = Words(parser);
            words.expect("ADD")?;
            words.take("COLUMN");
            let if_not_exists = words.take("IF NOT EXISTS");
            let column = words.name()?;
            let is_typed = !words.sees("AS") && !words.sees("GENERATED");
            let data_type = is_typed.then(|| words.0.parse_data_type()).transpose()?;
            if !words.sees("GENERATED ALWAYS AS IDENTITY") {
                words.take("GENERATED ALWAYS");
            }
            words.expect("AS").map(|()| (if_not_exists, column, data_type))
        })?;
        let Some((if_not_exists, column, data_type)) = start else { return Ok(None) };
        let expression = self.0.parse_expr()?;
        self.take("STORED");
        Ok(Some((column, ColumnCommand::Add { if_not_exists, data_type, expression })))
    }

    /// Parses what follows `ALTER COLUMN c`.
    fn column_change(&mut self) -> Result<ColumnCommand> {
        Ok(if self.take("SET EXPRESSION") {
            self.take("AS");
            ColumnCommand::Set(self.0.parse_expr()?)
        } else if self.take("ADOPT EXPRESSION") {
            ColumnCommand::Adopt(self.0.parse_expr()?)
        } else if self.take("SET NOT NULL") {
            ColumnCommand::SetNullable(false)
        } else if self.take("DROP NOT NULL") {
            ColumnCommand::SetNullable(true)
        } else if self.take("SET DEFAULT") {
            ColumnCommand::SetDefault(ColumnOption::Default(self.0.parse_expr()?).into())
        } else if self.take("DROP DEFAULT") {
            ColumnCommand::DropDefault
        } else if self.sees("ADD GENERATED") && self.take("ADD") {
            let identity = self.0.parse_optional_column_option()?;
            ColumnCommand::SetDefault(Box::new(identity.map_or_else(
                || self.expected("ALWAYS AS IDENTITY or BY DEFAULT AS IDENTITY"),
                Ok,
            )?))
        } else if self.take("DROP IDENTITY") {
            ColumnCommand::DropIdentity { if_exists: self.take("IF EXISTS") }
        } else if self.take("RESTART") {
            ColumnCommand::Restart(self.take("WITH").then(|| self.0.parse_number()).transpose()?)
        } else if self.take("TYPE") || self.take("SET DATA TYPE") {
            let data_type = self.0.parse_data_type()?;
            let using = self.take("USING").then(|| self.0.parse_expr()).transpose()?;
            ColumnCommand::SetType { data_type, using }
        } else {
            return self.expected(
                "TYPE, SET or DROP NOT NULL, SET or DROP DEFAULT, SET or ADOPT EXPRESSION, ADD GENERATED, DROP IDENTITY or RESTART",
            );
        })
    }

    /// Parses what follows `ADD`: a constraint, a struct's field, or columns.
    fn addition(&mut self, table: TableReference) -> Result<Command> {
        let is_constraint = ["CONSTRAINT", "PRIMARY KEY", "FOREIGN KEY", "UNIQUE", "CHECK"]
            .iter()
            .any(|start| self.sees(start));
        if is_constraint && let Some(constraint) = self.0.parse_optional_table_constraint()? {
            return Ok(Command::AddConstraint(table, constraint.into()));
        }
        self.take_any(&["COLUMNS", "COLUMN"]);
        let if_not_exists = self.take("IF NOT EXISTS");
        let mut parents = Vec::new();
        while self.0.peek_nth_token_ref(1).token == Token::Period {
            parents.push(self.name()?);
            self.0.advance_token();
        }
        Ok(match parents.is_empty() {
            true => Command::AddColumns {
                table,
                if_not_exists,
                columns: self.columns(|words| words.0.parse_column_def())?,
            },
            false => Command::AddField {
                table,
                if_not_exists,
                parents,
                field: self.0.parse_column_def()?.into(),
            },
        })
    }

    /// `DROP [IF EXISTS] PARTITION (c = value, …) [, PARTITION (…)]`
    fn drop_partitions(&mut self, table: TableReference) -> Result<Command> {
        self.expect("DROP")?;
        let if_exists = self.take("IF EXISTS");
        let mut partitions = Vec::new();
        while partitions.is_empty() || self.take_comma_if(|words| words.sees("PARTITION")) {
            self.expect("PARTITION")?;
            partitions.push(self.parenthesized(|words| {
                let column = words.0.parse_identifier()?;
                words.0.expect_token(&Token::Eq)?;
                Ok((column, words.0.parse_expr()?))
            })?);
        }
        Ok(Command::DropPartitions { table, if_exists, partitions })
    }

    fn table_action(&mut self) -> Result<TableCommand> {
        Ok(if let Some((name, mode)) = self.tag()? {
            TableCommand::SetTag { name, mode, version: self.as_of()? }
        } else if self.take("DROP TAG") {
            TableCommand::DropTag(self.name()?)
        } else if self.take("DROP CONSTRAINT") {
            let (if_exists, name) = (self.take("IF EXISTS"), self.name()?);
            // Nothing depends on a constraint, so `CASCADE` has nothing more to drop.
            self.cascades();
            TableCommand::DropConstraint { name, if_exists }
        } else if self.take("DROP PRIMARY KEY") {
            TableCommand::DropPrimaryKey
        } else if self.take("DROP COLUMNS") || self.take("DROP COLUMN") {
            TableCommand::DropColumns {
                if_exists: self.take("IF EXISTS"),
                names: self.columns(|words| words.name())?,
            }
        } else if self.take("RENAME COLUMN") {
            let name = self.name()?;
            self.expect("TO")?;
            TableCommand::RenameColumn(name, self.name()?)
        } else if self.sees("RENAME TO") {
            return self.expected("another action, since RENAME TO needs a statement of its own");
        } else if self.take("SET TBLPROPERTIES") || self.take("SET") {
            TableCommand::SetProperties(
                self.settings()?.into_iter().map(|(name, value)| (name, Some(value))).collect(),
            )
        } else if self.take_any(&["UNSET TBLPROPERTIES IF EXISTS", "UNSET TBLPROPERTIES", "RESET"])
        {
            TableCommand::SetProperties(
                self.parenthesized(|words| Ok((words.hyphenated()?, None)))?,
            )
        } else {
            return self.expected("ADD, ALTER, CREATE, DROP, OPTIMIZE, REFRESH, RENAME, REPLACE, RESET, SET, UNSET or UPDATE, and what of the table it is for");
        })
    }

    /// Parses a list of columns, with or without parentheses. It stops at a comma that another action follows.
    fn columns<T>(&mut self, column: impl Fn(&mut Words<'_, '_>) -> Result<T>) -> Result<Vec<T>> {
        if self.0.peek_token_ref().token == Token::LParen {
            return self.parenthesized(column);
        }
        let mut columns = vec![column(self)?];
        while self.take_comma_if(|words| !words.sees_action()) {
            columns.push(column(self)?);
        }
        Ok(columns)
    }

    /// An action has more than one word, so a column such as `set` in `DROP COLUMN a, set` is not taken for one.
    fn sees_action(&self) -> bool {
        ACTIONS.iter().any(|start| self.sees(start))
            && !matches!(self.0.peek_nth_token_ref(1).token, Token::Comma | Token::EOF)
    }

    /// Consumes the next token if it is a comma and `is_wanted` accepts what follows it.
    fn take_comma_if(&mut self, is_wanted: impl Fn(&Self) -> bool) -> bool {
        if !self.0.consume_token(&Token::Comma) {
            return false;
        }
        let is_taken = is_wanted(self);
        if !is_taken {
            self.0.prev_token();
        }
        is_taken
    }
}
