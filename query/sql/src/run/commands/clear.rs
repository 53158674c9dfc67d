//! Runs `TRUNCATE` and `DROP PARTITION`, which delete rows without a query. All functions here block.

use datafusion::arrow::array::AsArray;
use datafusion::logical_expr::{Expr, LogicalPlanBuilder, lit};
use datafusion::sql::sqlparser::ast::{self, Ident};
use fragmenta::{
    ColumnDefault, Error, Predicate, Result, Rows, Snapshot, Table, TableName, Value, WriteOptions,
    col,
};
use fragmenta_provider::from_datafusion;
use fragmenta_provider::parsing::column_named;

use crate::output::Output;
use crate::run::Runner;
use crate::syntax::{normalize, normalized, select};

impl Runner {
    /// Empties `tables` in one commit.
    pub(super) fn truncate(&self, tables: &[TableName], restarts: bool) -> Result<Output> {
        match tables {
            [] => {}
            [only] if !restarts => drop(self.database.table(only)?.truncate()?),
            [first, ..] => self.database.table(first)?.atomically("truncate", |first| {
                tables.iter().try_for_each(|name| {
                    let table = first.database().table(name)?;
                    table.truncate()?;
                    if restarts { restart_identities(&table) } else { Ok(()) }
                })
            })?,
        }
        Ok(Output::default())
    }

    /// Deletes the rows of `partitions` in one commit. A partition exists for as long as it has a row.
    pub(super) fn drop_partitions(
        &self,
        name: &TableName,
        if_exists: bool,
        partitions: &[Vec<(Ident, ast::Expr)>],
    ) -> Result<Output> {
        self.database.table(name)?.atomically("drop_partition", |table| {
            let head = table.snapshot()?;
            let mut filters = Vec::new();
            for partition in partitions {
                let filter = self.partition_filter(&head, partition)?;
                if head.scan().filter(filter.clone()).limit(1).count()? > 0 {
                    filters.push(filter);
                } else if !if_exists {
                    let values = Vec::from_iter(
                        partition.iter().map(|(column, value)| format!("{column} = {value}")),
                    );
                    return Err(Error::invalid(format!(
                        "table '{name}' has no partition ({})",
                        values.join(", ")
                    )));
                }
            }
            if !filters.is_empty() {
                let no_rows = Rows::new(head.schema().clone(), []);
                table.overwrite_where(Predicate::any(filters), no_rows, &WriteOptions::new())?;
            }
            Ok(Output::default())
        })
    }

    fn partition_filter(
        &self,
        table: &Snapshot,
        partition: &[(Ident, ast::Expr)],
    ) -> Result<Predicate> {
        let all = table.partition_columns();
        let (mut seen, mut parts) = (Vec::new(), Vec::new());
        for (written, value) in partition {
            let column = column_named(table.schema(), &normalized(written));
            let Some(column) = column.filter(|column| all.iter().any(|other| other == *column))
            else {
                return Err(Error::invalid(format!(
                    "{written} is not a partition column of table '{}'",
                    table.table().name()
                )));
            };
            if seen.contains(&column) {
                return Err(Error::invalid(format!("column '{column}' is given twice")));
            }
            seen.push(column);
            parts.push(self.equal_to(table, column, value)?);
        }
        Ok(Predicate::all(parts))
    }

    /// Returns the filter for the rows whose `column` is `written`, which may be NULL. The value must not be rounded to
    /// fit the column, because that would pick another partition.
    fn equal_to(&self, table: &Snapshot, column: &str, written: &ast::Expr) -> Result<Predicate> {
        let mut query = select(vec![written.clone()], Vec::new(), None);
        normalize(&mut query)?;
        let plan = self.plan_blocking(self.binder().bind(query)?)?;
        let (qualifier, field) = plan.schema().qualified_field(0);
        let given = Expr::Column((qualifier, field).into());
        let value = self.assign_to(given.clone(), table, column)?;
        let is_exact = if field.data_type().is_string() {
            lit(true)
        } else {
            value.clone().eq(given).is_not_false()
        };
        let plan = LogicalPlanBuilder::from(plan)
            .project([value.alias("value"), is_exact.alias("is_exact")]);
        let mut rows =
            self.rows_blocking(plan.and_then(LogicalPlanBuilder::build).map_err(from_datafusion)?)?;
        let row = rows
            .next()
            .transpose()?
            .filter(|row| row.num_rows() == 1 && row.column(1).as_boolean().value(0));
        let refusal = || {
            Error::invalid(format!("{written} is not a value of the partition column '{column}'"))
        };
        let values = row.ok_or_else(refusal)?.column(0).clone();
        match values.logical_null_count() {
            0 => Ok(col(column).eq(Value::at(&values, 0).ok_or_else(refusal)?)),
            _ => Ok(col(column).is_null()),
        }
    }
}

fn restart_identities(table: &Table) -> Result<()> {
    let head = table.snapshot()?;
    for field in head.schema().fields() {
        if let identity @ Some(ColumnDefault::Identity(_)) = head.column_default(field.name())? {
            table.set_default(field.name(), identity)?;
        }
    }
    Ok(())
}
