//! `CREATE TABLE`, `DROP TABLE` and `SHOW TABLES`.

use std::sync::Arc;

use datafusion::arrow::datatypes::{Field, Schema};
use datafusion::logical_expr::{CreateMemoryTable, DropTable};
use datafusion::sql::parser::Statement as DataFusionStatement;
use datafusion::sql::sqlparser::ast::{ColumnOption, Statement};
use fragmenta::{Database, Entity, Error, Result, Rows, WriteOptions};

use super::Runner;
use crate::bridge::{self, blocking};
use crate::catalog::CATALOG_NAME;
use crate::output::{Output, texts};

/// For each column that a `CREATE TABLE` declares, whether it is `NOT NULL`.
pub(super) fn required_columns(statement: &DataFusionStatement) -> Vec<bool> {
    let DataFusionStatement::Statement(statement) = statement else { return Vec::new() };
    let Statement::CreateTable(table) = statement.as_ref() else { return Vec::new() };
    table
        .columns
        .iter()
        .map(|column| column.options.iter().any(|option| option.option == ColumnOption::NotNull))
        .collect()
}

impl Runner<'_> {
    /// A column takes NULL unless it is declared not to, whatever the query that fills it happens to give.
    pub(super) async fn create_table(
        &self,
        create: CreateMemoryTable,
        required: Vec<bool>,
    ) -> Result<Output> {
        let CreateMemoryTable { name, input, if_not_exists, or_replace, .. } = create;
        let (database, name) = (self.database.clone(), self.names().resolve(&name));
        let query = self.start(Arc::unwrap_or_clone(input)).await?;
        let created = bridge::write(query, self.database.monitor(), move |rows, monitor| {
            let field = |(at, field): (usize, &Arc<Field>)| {
                field.as_ref().clone().with_nullable(required.get(at) != Some(&true))
            };
            let schema = Schema::new(
                rows.schema().fields().iter().enumerate().map(field).collect::<Vec<Field>>(),
            );
            let (database, rows) =
                (database.with_monitor(monitor), Rows::new(Arc::new(schema), rows));
            if or_replace {
                database.replace_table(name, rows, &WriteOptions::new())
            } else {
                database.create_table(name, rows)
            }
        });
        match created.await {
            Err(Error::AlreadyExists { entity: Entity::Table, .. }) if if_not_exists => {
                Ok(Output::default())
            }
            created => created.map(|_| Output::default()),
        }
    }

    pub(super) async fn drop_table(&self, drop: DropTable) -> Result<Output> {
        let (database, name) = (self.database.clone(), self.names().resolve(&drop.name));
        match blocking(move || database.drop_table(name)).await {
            Err(Error::NotFound { .. }) if drop.if_exists => Ok(Output::default()),
            dropped => dropped.map(|()| Output::default()),
        }
    }
}

pub(super) fn show(database: &Database, namespace: Option<&str>) -> Result<Output> {
    let mut names = database.table_names()?;
    names.retain(|name| {
        namespace
            .is_none_or(|namespace| name.namespace().to_lowercase() == namespace.to_lowercase())
    });
    Output::of([
        ("table_catalog", texts(names.iter().map(|_| CATALOG_NAME))),
        ("table_schema", texts(names.iter().map(|name| name.namespace()))),
        ("table_name", texts(names.iter().map(|name| name.table()))),
        ("table_type", texts(names.iter().map(|_| "BASE TABLE"))),
    ])
}
