//! Runs `ADD COLUMN`, `ADD COLUMNS … FROM` and `UPDATE COLUMNS … FROM`. All functions here block.

use std::sync::Arc;

use datafusion::arrow::datatypes::Field;
use datafusion::common::Column;
use datafusion::logical_expr::{Expr, LogicalPlanBuilder};
use datafusion::sql::sqlparser::ast::{ColumnDef, TableFactor, TableWithJoins};
use fragmenta::{Entity, Error, ROW_ADDRESS, ROW_ID, Result, TableName};
use fragmenta_provider::from_datafusion;
use tokio::runtime::Handle;

use super::Runner;
use super::modify::columns_read;
use crate::output::Output;
use crate::syntax::{normalize, select};

impl Runner {
    /// Adds empty columns. Their types are parsed as in `CREATE TABLE`.
    pub(super) fn add_columns(
        &self,
        table: &TableName,
        if_not_exists: bool,
        columns: Vec<ColumnDef>,
    ) -> Result<Output> {
        let empty = Handle::current().block_on(self.plan_columns(columns))?;
        let mut fields: Vec<Field> =
            empty.schema().fields().iter().cloned().map(Arc::unwrap_or_clone).collect();
        let head = self.resolver.pin(table)?;
        fields
            .retain(|field| !if_not_exists || head.schema().fields().find(field.name()).is_none());
        head.table().add_columns(&fields).map(|_| Output::default())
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
