//! Runs the statements on one column, such as `ALTER COLUMN`. All functions here block.

use datafusion::sql::sqlparser::ast::{DataType, Expr};
use fragmenta::{ColumnDefault, Error, Identity, Result, Table, TableName};
use fragmenta_provider::formula;

use super::rules::{column_default, whole_number};
use crate::output::Output;
use crate::run::Runner;
use crate::syntax::{ColumnCommand, ident};

impl Runner {
    pub(in crate::run) fn alter_column(
        &self,
        name: &TableName,
        column: &str,
        command: ColumnCommand,
    ) -> Result<Output> {
        let table = || self.database.table(name);
        match command {
            ColumnCommand::Add { if_not_exists, data_type, expression } => {
                self.add_computed(name, column, if_not_exists, data_type, expression)
            }
            ColumnCommand::Set(expression) => self.set_expression(name, column, expression),
            ColumnCommand::Adopt(expression) => self.adopt_expression(name, column, expression),
            ColumnCommand::Refresh { filter, options } => {
                return self.refresh_column(name, column, filter, options);
            }
            ColumnCommand::SetNullable(is_nullable) => {
                table()?.set_nullable(column, is_nullable).map(drop)
            }
            ColumnCommand::SetDefault(option) => {
                set_default(&table()?, column, column_default(*option)?.as_ref())
            }
            ColumnCommand::DropDefault => set_default(&table()?, column, None),
            ColumnCommand::DropIdentity { if_exists } => match identity_of(&table()?, column)? {
                Some(_) => set_default(&table()?, column, None),
                None if if_exists => Ok(()),
                None => Err(not_an_identity(column)),
            },
            ColumnCommand::Restart(start) => restart(&table()?, column, start.as_ref()),
            ColumnCommand::SetType { data_type, using } => {
                self.set_type(&table()?, column, data_type, using.as_ref())
            }
        }?;
        Ok(Output::default())
    }

    /// Changes a column's type and its length in one commit.
    fn set_type(
        &self,
        table: &Table,
        column: &str,
        data_type: DataType,
        using: Option<&Expr>,
    ) -> Result<()> {
        let (to, length) = self.plan_type(column, data_type)?;
        table.atomically("alter_column_type", |table| {
            let head = table.snapshot()?;
            let old_length = head.max_length(column)?;
            let (cast, _) = formula::store(Expr::Identifier(ident(column)), head.schema())?;
            let from = head.schema().field_with_name(&cast.columns[0])?;
            if using.is_some()
                || from.data_type() != to.data_type()
                || from.metadata() != to.metadata()
            {
                // The new values need not fit the old length.
                if old_length.is_some() {
                    table.set_max_length(column, None)?;
                }
                let using =
                    using.map(|using| formula::store(using.clone(), head.schema())).transpose()?;
                table.alter_column_type(
                    column,
                    &to,
                    Some(&using.map_or(cast, |(using, _)| using)),
                )?;
            }
            if table.snapshot()?.max_length(column)? != length {
                table.set_max_length(column, length)?;
            }
            Ok(())
        })
    }
}

fn set_default(table: &Table, column: &str, default: Option<&ColumnDefault>) -> Result<()> {
    match default {
        Some(ColumnDefault::Identity(_)) => table.atomically("set_default", |table| {
            if table.snapshot()?.column_default(column)?.is_some() {
                return Err(Error::invalid(format!(
                    "column '{column}' has a default or an identity already; drop it first"
                )));
            }
            table.set_nullable(column, false)?;
            table.set_default(column, default).map(drop)
        }),
        _ => table.set_default(column, default).map(drop),
    }
}

/// Starts the numbers of an identity again, from `start` if it is given.
fn restart(table: &Table, column: &str, start: Option<&Expr>) -> Result<()> {
    let mut identity = identity_of(table, column)?.ok_or_else(|| not_an_identity(column))?;
    identity.start = start.map_or(Ok(identity.start), whole_number)?;
    table.set_default(column, Some(&ColumnDefault::Identity(identity))).map(drop)
}

fn identity_of(table: &Table, column: &str) -> Result<Option<Identity>> {
    Ok(match table.snapshot()?.column_default(column)? {
        Some(ColumnDefault::Identity(identity)) => Some(identity.clone()),
        _ => None,
    })
}

fn not_an_identity(column: &str) -> Error {
    Error::invalid(format!("column '{column}' is not an identity"))
}
