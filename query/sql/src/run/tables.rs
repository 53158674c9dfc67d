//! Runs `CREATE TABLE`, `SHOW TABLES` and `SHOW DROPPED TABLES`.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::arrow::array::TimestampMicrosecondArray;
use datafusion::arrow::datatypes::{Schema, SchemaRef};
use datafusion::logical_expr::{CreateMemoryTable, DdlStatement, LogicalPlan};
use datafusion::sql::parser::Statement as DataFusionStatement;
use datafusion::sql::sqlparser::ast::{
    ColumnDef, CreateTable, CreateTableOptions, DataType, Expr, HiveDistributionStyle, SqlOption,
    Statement,
};
use fragmenta::{Database, Entity, Error, Result, Rows, TableName, WriteOptions};
use fragmenta_provider::{CATALOG_NAME, bridge, nullable};
use tokio::runtime::Handle;

use super::Runner;
use super::columns::Rules;
use crate::output::{Output, counts, texts};
use crate::syntax::{normalize, normalized, statement};
use crate::system;

/// Removes the partition columns and the properties from `table`, because DataFusion knows neither, and returns them as
/// write options.
fn take_options(table: &mut CreateTable) -> Result<WriteOptions> {
    let mut options = WriteOptions::new();
    if let HiveDistributionStyle::PARTITIONED { columns } =
        std::mem::replace(&mut table.hive_distribution, HiveDistributionStyle::NONE)
    {
        options = options.partition_by(columns.iter().map(|column| normalized(&column.name)));
        for column in columns {
            // As in Hive, a partition column that has a type is declared here.
            match column.data_type {
                DataType::Unspecified if column.options.is_empty() => {}
                _ => table.columns.push(column),
            }
        }
    }
    if let CreateTableOptions::TableProperties(properties) =
        std::mem::take(&mut table.table_options)
    {
        let mut names = HashSet::new();
        for property in properties {
            let SqlOption::KeyValue { key, value: Expr::Value(value) } = property else {
                return Err(Error::invalid(format!(
                    "{property} is not a table property: write 'name' = 'value'"
                )));
            };
            if !names.insert(key.value.to_lowercase()) {
                return Err(Error::invalid(format!("property '{}' is given twice", key.value)));
            }
            options = options.property(
                &key.value,
                &value.value.clone().into_string().unwrap_or_else(|| value.to_string()),
            );
        }
    }
    Ok(options)
}

impl Runner {
    /// Runs `CREATE OR REPLACE TABLE`. It retries if its query reads the table and a concurrent writer changes the
    /// table.
    pub(super) fn replace_table(&self, statement: &CreateTable) -> Result<Output> {
        let attempt = |runner: &Self| {
            runner.resolver.restart(runner.database.clone(), &runner.cluster);
            let whole =
                DataFusionStatement::Statement(Box::new(Statement::CreateTable(statement.clone())));
            match &runner.binder().bind(whole)? {
                DataFusionStatement::Statement(bound)
                    if let Statement::CreateTable(table) = &**bound =>
                {
                    Handle::current().block_on(runner.create_table(table.clone()))
                }
                _ => Err(Error::unsupported("this form of CREATE TABLE")),
            }
        };
        let Ok(table) = self.database.table(self.names().resolve_written(&statement.name)?) else {
            return attempt(self);
        };
        table
            .retrying(|table| attempt(&Self { database: table.database().clone(), ..self.clone() }))
    }

    /// Runs a `CREATE TABLE` that is already bound.
    pub(super) async fn create_table(&self, mut table: CreateTable) -> Result<Output> {
        let options = take_options(&mut table)?;
        let rules = Rules::take(&mut table.columns, std::mem::take(&mut table.constraints))?;
        let name = self.names().resolve_written(&table.name)?;
        let (rows, columns) = match (table.query.take(), table.columns.is_empty()) {
            (Some(query), true) => (
                self.plan(DataFusionStatement::Statement(Box::new(Statement::Query(query))))
                    .await?,
                None,
            ),
            (query, _) => {
                let empty = self.plan_columns(std::mem::take(&mut table.columns)).await?;
                let columns = empty.schema().inner().clone();
                let mut given = columns.fields().to_vec();
                given.retain(|field| !rules.is_generated(field.name()));
                let miscount = |count| {
                    Error::invalid(format!(
                        "the table has {} columns to fill, and its query gives {count}",
                        given.len()
                    ))
                };
                let rows = match query {
                    Some(query) => self.plan_rows(*query, &given, miscount).await?,
                    None => empty,
                };
                (rows, Some(columns))
            }
        };
        match self.fill_new_table(name, rows, columns, rules, options, table.or_replace).await {
            Err(Error::AlreadyExists { entity: Entity::Table, .. }) if table.if_not_exists => {
                Ok(Output::default())
            }
            created => created,
        }
    }

    pub(super) async fn select_into(&self, create: CreateMemoryTable) -> Result<Output> {
        let name = self.names().resolve(&create.name);
        self.fill_new_table(
            name,
            Arc::unwrap_or_clone(create.input),
            None,
            Rules::default(),
            WriteOptions::new(),
            false,
        )
        .await
    }

    /// Returns a plan with these columns and no rows.
    pub(super) async fn plan_columns(&self, columns: Vec<ColumnDef>) -> Result<LogicalPlan> {
        let mut create = statement("CREATE TABLE t (c INT)");
        if let Statement::CreateTable(create) = &mut create {
            create.columns = columns;
        }
        let mut create = DataFusionStatement::Statement(Box::new(create));
        normalize(&mut create)?;
        match self.plan(create).await? {
            LogicalPlan::Ddl(DdlStatement::CreateMemoryTable(create)) => {
                Ok(Arc::unwrap_or_clone(create.input))
            }
            _ => Err(Error::unsupported("this column definition")),
        }
    }

    /// Creates a table from the plan `rows`. If no `columns` are declared, every column is nullable, whatever the
    /// query's schema says.
    async fn fill_new_table(
        &self,
        name: TableName,
        rows: LogicalPlan,
        columns: Option<SchemaRef>,
        rules: Rules,
        options: WriteOptions,
        replaces: bool,
    ) -> Result<Output> {
        let (database, (query, _)) = (self.database.clone(), self.start_change(rows).await?);
        let sources = self.resolver.snapshot().pinned();
        let created = bridge::write(query, self.database.monitor(), move |rows, monitor| {
            let schema =
                columns.unwrap_or_else(|| nullable(&Schema::new(rows.schema().fields().clone())));
            let create = |database: &Database, rows: Rows<'_>| {
                let rows = sources.iter().fold(rows, Rows::read_from);
                match replaces {
                    true => database.replace_table(name, rows, &options),
                    false => database.create_table_with(name, rows, &options),
                }
            };
            let database = database.with_monitor(monitor);
            if rules.is_empty() {
                return create(&database, Rows::new(schema, rows)).map(drop);
            }
            database.atomically(
                if replaces { "replace_table" } else { "create_table" },
                |database| {
                    let table = create(database, Rows::new(schema, []))?;
                    rules.set_defaults(&table)?;
                    rules.add_constraints(&table)?;
                    table.append(rows).map(drop)
                },
            )
        });
        created.await.map(|()| Output::default())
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

pub(super) fn show_dropped(database: &Database) -> Result<Output> {
    let tables = database.dropped_tables()?;
    let times = TimestampMicrosecondArray::from_iter_values(
        tables.iter().map(|table| table.dropped_at.get()),
    );
    Output::of([
        ("table_schema", texts(tables.iter().map(|table| table.name.namespace()))),
        ("table_name", texts(tables.iter().map(|table| table.name.table()))),
        ("dropped_at", Arc::new(times.with_timezone_utc())),
        ("rows", counts(tables.iter().map(|table| table.rows))),
        ("id", texts(tables.iter().map(|table| table.id.to_string()))),
    ])
}
