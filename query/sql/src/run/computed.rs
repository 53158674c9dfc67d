//! Runs the statements that add, change and refresh computed columns. All functions here block.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, StructArray, UInt64Array};
use datafusion::arrow::datatypes::UInt64Type;
use datafusion::common::utils::SingleRowListArrayBuilder;
use datafusion::sql::sqlparser::ast::{
    DataType, Expr, FunctionArg, FunctionArgExpr, FunctionArguments,
};
use fragmenta::{
    ColumnOptions, Computation, Entity, Error, Function, ROW_ID, Result, RowId, Snapshot,
    TableName, Warning,
};
use fragmenta_provider::parsing::column_named;
use fragmenta_provider::{bridge, formula};
use tokio::runtime::Handle;

use super::Runner;
use super::options::{Options, POSITIVE};
use crate::output::{Output, batch, counts, texts};
use crate::syntax::{Setting, ident, normalize, normalized, relation, select};

impl Runner {
    pub(super) fn add_computed(
        &self,
        table: &TableName,
        column: &str,
        if_not_exists: bool,
        data_type: Option<DataType>,
        expression: Expr,
    ) -> Result<()> {
        let head = self.resolver.pin(table)?;
        let computation = self.computation(&head, expression)?;
        let added = match data_type {
            None => head.table().add_computed_column(column, computation),
            Some(data_type) => match self.plan_type(column, data_type)? {
                (field, None) => head.table().add_computed_field(&field, &computation),
                (_, Some(_)) => Err(Error::unsupported("a length in a computed column's type")),
            },
        };
        match added {
            Err(Error::AlreadyExists { entity: Entity::Column, .. }) if if_not_exists => Ok(()),
            added => added.map(drop),
        }
    }

    pub(super) fn set_expression(
        &self,
        table: &TableName,
        column: &str,
        expression: Expr,
    ) -> Result<()> {
        let head = self.resolver.pin(table)?;
        head.table().set_computation(column, self.computation(&head, expression)?).map(drop)
    }

    pub(super) fn adopt_expression(
        &self,
        table: &TableName,
        column: &str,
        expression: Expr,
    ) -> Result<()> {
        let head = self.resolver.pin(table)?;
        head.table().adopt_column(column, self.computation(&head, expression)?).map(drop)
    }

    pub(super) fn refresh_column(
        &self,
        table: &TableName,
        column: &str,
        filter: Option<Expr>,
        options: Vec<Setting>,
    ) -> Result<Output> {
        let head = self.resolver.pin(table)?;
        let mut given = Options::new(options);
        let mut options = ColumnOptions::new();
        if let Some(rows) = given.take::<std::num::NonZeroU32>("rows_per_task", POSITIVE)? {
            options = options.rows_per_task(rows.get());
        }
        given.finish()?;
        if let Some(filter) = filter {
            options = options.rows(self.rows_passing(table, filter)?);
        }
        let outcome = head.table().refresh_column_with(column, &options)?;
        let computed = ("rows_computed", counts([outcome.rows_computed]));
        let touched = ("fragments_touched", counts([outcome.fragments_touched]));
        let may_skip = matches!(head.computation(column)?, Some(Computation::Call { function, .. })
            if self.database.function(&function).is_some_and(Function::skips_failures));
        if !may_skip && outcome.skipped.is_empty() {
            return Output::of([computed, touched]);
        }
        let skipped = batch([
            (
                ROW_ID,
                Arc::new(UInt64Array::from_iter_values(outcome.skipped.keys().map(|row| row.get())))
                    as ArrayRef,
            ),
            ("error", texts(outcome.skipped.values())),
        ])?;
        let skipped =
            SingleRowListArrayBuilder::new(Arc::new(StructArray::from(skipped))).build_list_array();
        let warning = outcome.skipped.values().next().map(|first| Warning::FailedRows {
            rows: outcome.skipped.len() as u64,
            first: first.clone(),
        });
        Ok(Output::of([computed, touched, ("skipped", Arc::new(skipped))])?
            .with_warnings(Vec::from_iter(warning)))
    }

    /// Converts a column's expression into a call of a function that the program has registered, or else into a
    /// formula.
    fn computation(&self, head: &Snapshot, mut written: Expr) -> Result<Computation> {
        while let Expr::Nested(inner) = written {
            written = *inner;
        }
        if let Expr::Function(call) = &written
            && let Some(function) = call
                .name
                .0
                .last()
                .and_then(|name| self.database.function(&normalized(name.as_ident()?)))
            && let FunctionArguments::List(list) = &call.args
        {
            let column = |argument: &FunctionArg| match argument {
                FunctionArg::Unnamed(FunctionArgExpr::Expr(Expr::Identifier(name))) => {
                    Ok(column_named(head.schema(), &normalized(name))
                        .cloned()
                        .unwrap_or_else(|| normalized(name)))
                }
                other => Err(Error::invalid(format!(
                    "{} takes columns, and {other} is not a column",
                    call.name
                ))),
            };
            return Ok(function.of(list
                .args
                .iter()
                .map(column)
                .collect::<Result<Vec<String>>>()?));
        }
        Ok(formula::store(written, head.schema())?.0.into())
    }

    /// Returns the ids of the rows that pass a refresh's `filter`. The filter may read stale cells, as in `WHERE
    /// embedding IS NULL`.
    fn rows_passing(&self, table: &TableName, filter: Expr) -> Result<Vec<RowId>> {
        let mut query =
            select(vec![Expr::Identifier(ident(ROW_ID))], vec![relation(table)], Some(filter));
        normalize(&mut query)?;
        let mut rows = Vec::new();
        let plan = self.plan_blocking(self.binder().bind(query)?)?;
        let (found, _) = Handle::current().block_on(self.start(plan))?;
        for batch in bridge::rows(found, self.database.monitor().clone()) {
            let batch = batch?;
            let ids = batch.column(0).as_primitive_opt::<UInt64Type>();
            let ids = ids.ok_or_else(|| {
                Error::invalid(format!("rename the table's own column {ROW_ID} first"))
            })?;
            rows.extend(ids.iter().flatten().map(RowId::new));
        }
        Ok(rows)
    }
}
