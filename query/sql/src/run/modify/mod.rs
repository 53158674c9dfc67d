//! Runs `UPDATE`, `DELETE`, `MERGE`, and an `INSERT OVERWRITE` that reads tables. All functions here block.
//!
//! Each statement becomes a query that returns row ids and new values, so any subquery works. The query reads one
//! version. After a conflict, the statement runs again on the latest version.

mod assignments;
mod effects;
mod lower;
mod unmatched;

use std::ops::ControlFlow;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, UInt64Array};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use datafusion::prelude::SessionContext;
use datafusion::sql::parser::{ExplainStatement, Statement as DataFusionStatement};
use datafusion::sql::sqlparser::ast::{Statement, TableFactor, TableObject, visit_relations};
use fragmenta::{
    Entity, Error, Outcome, Pending, ROW_ID, Result, Rows, Snapshot, TableName, WriteOptions,
};
use fragmenta_provider::{Provider, bridge, from_datafusion, use_low_memory_plans};
use tokio::runtime::Handle;

use self::lower::{Effect, Lowered};
use super::Runner;
use crate::output::Output;
use crate::planning::identifiers;

pub(super) fn reads_what_it_changes(statement: &Statement) -> bool {
    match statement {
        Statement::Insert(insert) => {
            insert.overwrite
                && visit_relations(&insert.source, |_| ControlFlow::Break(())).is_break()
        }
        other => matches!(other, Statement::Update(_) | Statement::Delete(_) | Statement::Merge(_)),
    }
}

impl Runner {
    pub(super) fn modify(&self, statement: &Statement) -> Result<Output> {
        let whole = DataFusionStatement::Statement(Box::new(statement.clone()));
        let count = match statement {
            Statement::Insert(insert) => {
                let TableObject::TableName(name) = &insert.table else {
                    return Err(Error::unsupported("INSERT into a function"));
                };
                self.until_committed(&self.names().resolve_written(name)?, |snapshot| {
                    self.overwrite(&whole, snapshot)
                })?
                .rows_inserted
            }
            _ => {
                let (operation, name, target) = self.target(statement)?;
                let done = self.until_committed(&name, |snapshot| {
                    let prepare = |runner: &Self| runner.prepare(&whole, target, snapshot);
                    snapshot.table().commit(operation, self.retry_with_low_memory(prepare)?)
                })?;
                done.rows_inserted + done.rows_updated + done.rows_deleted
            }
        };
        Output::of([("count", Arc::new(UInt64Array::from(vec![count])) as ArrayRef)])
    }

    /// Explains the query that finds the rows to change. If a `MERGE` needs two queries, it explains the first.
    pub(super) fn explain_change(
        &self,
        mut explain: ExplainStatement,
        statement: &Statement,
    ) -> Result<Output> {
        if explain.options.analyze {
            return Err(Error::unsupported("EXPLAIN ANALYZE of UPDATE, DELETE or MERGE"));
        }
        let (_, name, target) = self.target(statement)?;
        let first =
            self.lower(&explain.statement, target, &self.resolver.pin(&name)?)?.into_iter().next();
        *explain.statement =
            first.ok_or_else(|| Error::invalid("a MERGE needs a WHEN clause"))?.query;
        let rows =
            self.rows_blocking(self.plan_blocking(DataFusionStatement::Explain(explain))?)?;
        Ok(Output::ready(rows.schema().clone(), rows.collect::<Result<_>>()?))
    }

    fn target<'a>(
        &self,
        statement: &'a Statement,
    ) -> Result<(&'static str, TableName, &'a TableFactor)> {
        match lower::target(statement)? {
            (operation, target @ TableFactor::Table { name, args: None, .. }) => {
                Ok((operation, self.names().resolve_written(name)?, target))
            }
            (_, other) => {
                Err(Error::invalid(format!("{other} is not a table that can be changed")))
            }
        }
    }

    /// Calls `attempt` with the latest version of a table until it commits without a conflict. Each call is a new
    /// statement.
    pub(super) fn until_committed(
        &self,
        table: &TableName,
        attempt: impl Fn(&Snapshot) -> Result<Outcome>,
    ) -> Result<Outcome> {
        self.database.table(table)?.retrying(|handle| {
            self.resolver.begin_statement(handle.database().clone(), &self.cluster);
            attempt(&self.resolver.pin(table)?)
        })
    }

    /// Runs `work`, and retries it with low-memory plans if it exceeds the memory limit. A query can retry only before
    /// it has returned a row, but a write can start over at any point before its commit.
    fn retry_with_low_memory<T>(&self, work: impl Fn(&Self) -> Result<T>) -> Result<T> {
        match work(self) {
            Err(Error::MemoryLimit { .. }) => {
                let mut state = self.context.state();
                use_low_memory_plans(state.config_mut().options_mut());
                work(&Self { context: SessionContext::new_with_state(state), ..self.clone() })
            }
            outcome => outcome,
        }
    }

    /// Converts `value` to the type of the table's column `name`, by the rules for assignment.
    pub(super) fn assign_to(&self, value: Expr, snapshot: &Snapshot, name: &str) -> Result<Expr> {
        let fields = snapshot.schema().fields();
        match fields.find(name) {
            Some((_, column)) => self.assign(value, column),
            None => {
                Err(Error::not_found(Entity::Column, name, fields.iter().map(|field| field.name())))
            }
        }
    }

    pub(super) fn plan_blocking(&self, bound: DataFusionStatement) -> Result<LogicalPlan> {
        Handle::current().block_on(self.plan(bound))
    }

    pub(super) fn rows_blocking(&self, plan: LogicalPlan) -> Result<Rows<'static>> {
        Ok(bridge::rows(
            Handle::current().block_on(self.start_change(plan))?.0,
            self.database.monitor().clone(),
        ))
    }

    fn overwrite(&self, statement: &DataFusionStatement, snapshot: &Snapshot) -> Result<Outcome> {
        let LogicalPlan::Dml(insert) =
            self.plan_blocking(self.binder().bind(statement.clone())?)?
        else {
            return Err(Error::unsupported("this form of INSERT"));
        };
        let rows = self.rows_blocking(Arc::unwrap_or_clone(insert.input))?;
        snapshot
            .table()
            .commit("overwrite", [snapshot.prepare_overwrite(rows, &WriteOptions::new())?])
    }

    fn lower(
        &self,
        statement: &DataFusionStatement,
        target: &TableFactor,
        snapshot: &Snapshot,
    ) -> Result<Vec<Lowered>> {
        if snapshot.schema().field_with_name(ROW_ID).is_ok() {
            return Err(Error::invalid(format!(
                "a table with a column of its own named {ROW_ID} cannot be changed in SQL; rename the column"
            )));
        }
        let mut target = target.clone();
        self.binder().point(&mut target, Arc::new(Provider::new(snapshot.clone()).with_hidden()));
        let DataFusionStatement::Statement(bound) = self.binder().bind(statement.clone())? else {
            return Ok(Vec::new());
        };
        lower::lower(*bound, target, &snapshot.writable_schema())
    }

    fn prepare(
        &self,
        statement: &DataFusionStatement,
        target: &TableFactor,
        snapshot: &Snapshot,
    ) -> Result<Vec<Pending>> {
        let mut changes = Vec::new();
        for lowered in self.lower(statement, target, snapshot)? {
            changes.extend(self.prepare_lowered(lowered, snapshot)?);
        }
        let read = columns_read(statement, snapshot)?;
        changes.into_iter().map(|change| change.depending_on(&read)).collect()
    }

    fn prepare_lowered(&self, lowered: Lowered, snapshot: &Snapshot) -> Result<Vec<Pending>> {
        let Lowered { query, effects, keys, allows_repeats } = lowered;
        let plan = self.plan_blocking(query)?;
        let mut columns = plan.schema().columns().into_iter().map(Expr::Column);
        let mut values: Vec<Expr> = columns.by_ref().take(2).collect();
        for (position, (name, value)) in
            effects.iter().flat_map(Effect::columns).zip(columns.by_ref()).enumerate()
        {
            values.push(self.assign_to(value, snapshot, name)?.alias(format!("value {position}")));
        }
        let plan = LogicalPlanBuilder::from(plan)
            .project(values.into_iter().chain(columns))
            .and_then(LogicalPlanBuilder::build);
        let rows = self.rows_blocking(plan.map_err(from_datafusion)?)?;
        effects::prepare(snapshot, rows, &effects, &keys, allows_repeats)
    }
}

/// Returns the columns that a statement may read in the rows that it changes. It errs on the safe side, and counts
/// every column whose name occurs in the statement.
pub(super) fn columns_read(
    statement: &DataFusionStatement,
    snapshot: &Snapshot,
) -> Result<Vec<String>> {
    let words = identifiers(&mut statement.clone())?;
    Ok(snapshot
        .schema()
        .fields()
        .iter()
        .map(|field| field.name().clone())
        .filter(|name| words.contains(name))
        .collect())
}
