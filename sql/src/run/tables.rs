//! `CREATE TABLE` and `SHOW TABLES`.

use std::sync::Arc;

use datafusion::arrow::datatypes::{Field, Schema};
use datafusion::logical_expr::CreateMemoryTable;
use datafusion::sql::parser::Statement as DataFusionStatement;
use datafusion::sql::sqlparser::ast::{
    ColumnOption, CreateTableOptions, DataType, Expr, HiveDistributionStyle, SqlOption, Statement,
};
use fragmenta::{Database, Entity, Error, Result, Rows, WriteOptions};

use super::Runner;
use crate::catalog::CATALOG_NAME;
use crate::output::{Output, texts};
use crate::syntax::normalized;
use crate::{bridge, system};

/// What a `CREATE TABLE` says that DataFusion's plan does not keep.
#[derive(Default)]
pub(super) struct Declared {
    /// For each column, whether it is `NOT NULL`.
    required: Vec<bool>,
    options: WriteOptions,
}

impl Declared {
    pub(super) fn take_from(statement: &mut DataFusionStatement) -> Result<Self> {
        let DataFusionStatement::Statement(statement) = statement else {
            return Ok(Self::default());
        };
        let Statement::CreateTable(table) = statement.as_mut() else { return Ok(Self::default()) };
        let mut options = WriteOptions::new();
        if let HiveDistributionStyle::PARTITIONED { columns } =
            std::mem::replace(&mut table.hive_distribution, HiveDistributionStyle::NONE)
        {
            options = options.partition_by(columns.iter().map(|column| normalized(&column.name)));
            // As in Hive, one that has a type is declared here.
            table.columns.extend(
                columns.into_iter().filter(|column| column.data_type != DataType::Unspecified),
            );
        }
        let required = table
            .columns
            .iter()
            .map(|column| {
                column.options.iter().any(|option| option.option == ColumnOption::NotNull)
            })
            .collect();
        if let CreateTableOptions::TableProperties(properties) = &table.table_options {
            for property in properties {
                let SqlOption::KeyValue { key, value: Expr::Value(value) } = property else {
                    return Err(Error::invalid(format!(
                        "{property} is no table property: write 'name' = 'value'"
                    )));
                };
                options = options.property(
                    &key.value,
                    &value.value.clone().into_string().unwrap_or_else(|| value.to_string()),
                );
            }
            table.table_options = CreateTableOptions::None;
        }
        Ok(Self { required, options })
    }
}

impl Runner {
    /// A column takes NULL unless it is declared not to, whatever the query that fills it happens to give.
    pub(super) async fn create_table(
        &self,
        create: CreateMemoryTable,
        Declared { required, options }: Declared,
    ) -> Result<Output> {
        let CreateMemoryTable { name, input, if_not_exists, or_replace, .. } = create;
        let (database, name) = (self.database.clone(), self.names().resolve(&name));
        let (query, _) = self.start(Arc::unwrap_or_clone(input)).await?;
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
                database.replace_table(name, rows, &options)
            } else {
                database.create_table_with(name, rows, &options)
            }
        });
        match created.await {
            Err(Error::AlreadyExists { entity: Entity::Table, .. }) if if_not_exists => {
                Ok(Output::default())
            }
            created => created.map(|_| Output::default()),
        }
    }
}

pub(super) fn show(database: &Database, namespace: Option<&str>) -> Result<Output> {
    let mut names = system::relations(database)?;
    names.retain(|name, _| {
        namespace
            .is_none_or(|namespace| name.namespace().to_lowercase() == namespace.to_lowercase())
    });
    Output::of([
        ("table_catalog", texts(names.iter().map(|_| CATALOG_NAME))),
        ("table_schema", texts(names.keys().map(|name| name.namespace()))),
        ("table_name", texts(names.keys().map(|name| name.table()))),
        ("table_type", texts(names.values())),
    ])
}
