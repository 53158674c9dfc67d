//! Runs `ADD COLUMN`, `ADD CONSTRAINT`, `ADD COLUMNS … FROM` and `UPDATE COLUMNS … FROM`. All functions here block.

mod alter;
mod constraints;
mod rules;

use std::sync::Arc;

use datafusion::arrow::datatypes::Field;
use datafusion::common::Column;
use datafusion::logical_expr::{Expr, LogicalPlanBuilder};
use datafusion::sql::sqlparser::ast::{
    ColumnDef, ColumnOption, DataType, TableConstraint, TableFactor, TableWithJoins,
};
use fragmenta::{Entity, Error, ROW_ADDRESS, ROW_ID, Result, TableName};
use fragmenta_provider::from_datafusion;
use tokio::runtime::Handle;

pub(super) use self::rules::Rules;
use super::Runner;
use super::modify::columns_read;
use crate::output::Output;
use crate::syntax::{ident, normalize, normalized, select};

impl Runner {
    /// Adds columns, with their rules, in one commit. Their types are parsed as in `CREATE TABLE`.
    pub(super) fn add_columns(
        &self,
        table: &TableName,
        if_not_exists: bool,
        mut columns: Vec<ColumnDef>,
    ) -> Result<Output> {
        let head = self.resolver.pin(table)?;
        let exists =
            |column: &ColumnDef| head.schema().fields().find(&normalized(&column.name)).is_some();
        columns.retain(|column| !if_not_exists || !exists(column));
        if columns.is_empty() {
            return Ok(Output::default());
        }
        let rules = Rules::take(&mut columns, Vec::new())?;
        let fields = self.plan_fields(columns)?;
        if rules.is_empty() && fields.iter().all(Field::is_nullable) {
            return head.table().add_columns(&fields).map(|_| Output::default());
        }
        head.table().atomically("add_columns", |table| {
            for field in &fields {
                let nullable = field.clone().with_nullable(true);
                match rules.default_of(field.name()) {
                    Some(default) => table.add_column_with_default(&nullable, default)?,
                    None => table.add_columns(&[nullable])?,
                };
                if !field.is_nullable() {
                    table.set_nullable(field.name(), false)?;
                }
            }
            rules.add_constraints(table)
        })?;
        Ok(Output::default())
    }

    /// Adds a field to the struct at the path `parents`.
    pub(super) fn add_field(
        &self,
        table: &TableName,
        if_not_exists: bool,
        parents: &[String],
        field: ColumnDef,
    ) -> Result<Output> {
        if let Some(option) = field.options.iter().find(|given| given.option != ColumnOption::Null)
        {
            return Err(Error::unsupported(format!("{option} on a struct's field")));
        }
        let (field, None) = self.plan_type(&normalized(&field.name), field.data_type)? else {
            return Err(Error::unsupported("a length on a struct's field"));
        };
        let path = Vec::from_iter(parents.iter().map(String::as_str));
        match self.database.table(table)?.add_nested_field(&path, &field) {
            Err(Error::AlreadyExists { .. }) if if_not_exists => Ok(Output::default()),
            added => added.map(|_| Output::default()),
        }
    }

    pub(super) fn add_constraint(
        &self,
        table: &TableName,
        constraint: TableConstraint,
    ) -> Result<Output> {
        let rules = Rules::take(&mut [], vec![constraint])?;
        rules.add_constraints(&self.database.table(table)?).map(|()| Output::default())
    }

    /// Returns the field for a column of this type, and its maximum length if the type has one.
    pub(super) fn plan_type(
        &self,
        name: &str,
        mut data_type: DataType,
    ) -> Result<(Field, Option<u32>)> {
        let length = rules::take_length(&mut data_type)?;
        let column = ColumnDef { name: ident(name), data_type, options: Vec::new() };
        Ok((self.plan_fields(vec![column])?.remove(0), length))
    }

    fn plan_fields(&self, columns: Vec<ColumnDef>) -> Result<Vec<Field>> {
        let empty = Handle::current().block_on(self.plan_columns(columns))?;
        Ok(empty.schema().fields().iter().cloned().map(Arc::unwrap_or_clone).collect())
    }

    pub(super) fn fill_columns(
        &self,
        table: &TableName,
        are_new: bool,
        columns: &[String],
        source: &TableFactor,
    ) -> Result<Output> {
        let mut query = select(
            Vec::new(),
            vec![TableWithJoins { relation: source.clone(), joins: Vec::new() }],
            None,
        );
        normalize(&mut query)?;
        self.until_committed(table, |snapshot| {
            let plan = self.plan_blocking(self.binder().bind(query.clone())?)?;
            let given = plan.schema().clone();
            let find = |name: &str| {
                given
                    .iter()
                    .find(|(_, field)| field.name() == name)
                    .map(|found| Expr::Column(Column::from(found)))
            };
            let locator = find(ROW_ID).or_else(|| find(ROW_ADDRESS));
            let mut values = vec![locator.ok_or_else(|| {
                Error::invalid(format!("{source} needs a column {ROW_ID} or {ROW_ADDRESS}"))
            })?];
            for name in columns {
                let value = find(name).ok_or_else(|| {
                    Error::not_found(
                        Entity::Column,
                        name,
                        given.fields().iter().map(|field| field.name()),
                    )
                })?;
                values.push(if are_new {
                    value
                } else {
                    self.assign_to(value, snapshot, name)?.alias(name)
                });
            }
            let rows = self.rows_blocking(
                LogicalPlanBuilder::from(plan)
                    .project(values)
                    .and_then(LogicalPlanBuilder::build)
                    .map_err(from_datafusion)?,
            )?;
            let change = if are_new {
                snapshot.prepare_add_columns(rows)
            } else {
                snapshot.prepare_update(rows)
            };
            let change = change?.depending_on(columns_read(&query, snapshot)?)?;
            snapshot
                .table()
                .commit(if are_new { "add_columns" } else { "update_columns" }, [change])
        })?;
        Ok(Output::default())
    }
}
