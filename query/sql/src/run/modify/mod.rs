//! Runs `UPDATE`, `DELETE`, `MERGE`, and each `INSERT` that is more than a blind write. All functions here block.
//!
//! A change to existing rows becomes a query that returns row ids and new values, so any subquery works. The statement
//! reads one version. After a conflict, it runs again on the latest version.

mod assignments;
mod conflicts;
mod effects;
mod inserts;
mod lower;
mod returned;
mod returning;
mod unmatched;

use std::ops::ControlFlow;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, UInt64Array};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use datafusion::sql::parser::{ExplainStatement, Statement as DataFusionStatement};
use datafusion::sql::sqlparser::ast::{Delete, FromTable, Statement, TableFactor};
use fragmenta::{Entity, Error, Pending, ROW_ID, Result, Rows, Snapshot, TableName};
use fragmenta_provider::{Provider, bridge, from_datafusion, use_low_memory_plans};
use fragmenta_semantics::walk::visit_relations;
use tokio::runtime::Handle;

use self::effects::{Effect, Layout};
use self::lower::{Lowered, lower};
use self::returning::Returning;
use super::Runner;
use super::insert::needs_several_steps;
use crate::output::Output;
use crate::planning::identifiers;
use crate::syntax::insert_target;

/// Whether `statement` is run by [`Runner::modify`], and not as one plan.
pub(super) fn runs_in_steps(statement: &Statement) -> bool {
    match statement {
        Statement::Insert(insert) => {
            let reads_tables =
                || visit_relations(&insert.source, |_| ControlFlow::Break(())).is_break();
            needs_several_steps(insert) || (insert.overwrite && reads_tables())
        }
        other => matches!(other, Statement::Update(_) | Statement::Delete(_) | Statement::Merge(_)),
    }
}

impl Runner {
    pub(super) fn modify(&self, statement: &Statement) -> Result<Output> {
        let (operation, name, target) = self.target(statement)?;
        let (done, returned) = self.until_committed(&name, |snapshot| {
            // `RETURNING` is evaluated before the commit, so that an error in it changes nothing.
            let (changes, returned) = self.retry_with_low_memory(|runner| {
                let mut returning = Returning::of(statement, &target, snapshot)?;
                let changes = match statement {
                    Statement::Insert(insert) => {
                        runner.prepare_insert(insert, &target, snapshot, returning.as_mut())?
                    }
                    _ => runner.prepare(statement, &target, snapshot, returning.as_mut())?,
                };
                Ok((changes, returning.map(|returning| returning.evaluate(runner)).transpose()?))
            })?;
            Ok((snapshot.table().commit(operation, changes)?, returned))
        })?;
        let deleted = if let Statement::Insert(_) = statement { 0 } else { done.rows_deleted };
        let count = UInt64Array::from(vec![done.rows_inserted + done.rows_updated + deleted]);
        returned.map_or_else(|| Output::of([("count", Arc::new(count) as ArrayRef)]), Ok)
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
        let snapshot = self.resolver.pin(&name)?;
        let (bound, target) =
            self.bind_change(statement, &target, Provider::new(snapshot.clone()))?;
        let first = lower(bound, target, &snapshot.writable_schema(), &[])?.into_iter().next();
        *explain.statement =
            first.ok_or_else(|| Error::invalid("a MERGE needs a WHEN clause"))?.query;
        let rows =
            self.rows_blocking(self.plan_blocking(DataFusionStatement::Explain(explain))?)?;
        Ok(Output::ready(rows.schema().clone(), rows.collect::<Result<_>>()?))
    }

    /// Returns the operation's name in the history, the name of the changed table, and the statement's reference to that table.
    fn target(&self, statement: &Statement) -> Result<(&'static str, TableName, TableFactor)> {
        let (operation, target) = match statement {
            Statement::Update(update) => ("update", update.table.relation.clone()),
            Statement::Delete(Delete {
                from: FromTable::WithFromKeyword(from) | FromTable::WithoutKeyword(from),
                ..
            }) => ("delete", from[0].relation.clone()),
            Statement::Merge(merge) => ("merge", merge.table.clone()),
            Statement::Insert(insert) if let Some(target) = insert_target(insert) => {
                (inserts::operation(insert), target)
            }
            other => return Err(Error::unsupported(other)),
        };
        match &target {
            TableFactor::Table { name, args: None, .. } => {
                Ok((operation, self.names().resolve_written(name)?, target))
            }
            other => Err(Error::invalid(format!("{other} is not a table that can be changed"))),
        }
    }

    /// Calls `attempt` with the latest version of a table until it commits without a conflict. Each call is a new
    /// statement.
    pub(super) fn until_committed<T>(
        &self,
        table: &TableName,
        attempt: impl Fn(&Snapshot) -> Result<T>,
    ) -> Result<T> {
        self.database.table(table)?.retrying(|handle| {
            self.resolver.restart(handle.database().clone(), &self.cluster);
            attempt(&self.resolver.pin(table)?)
        })
    }

    /// Runs `work`, and retries it with low-memory plans if it exceeds the memory limit. A query can retry only before
    /// it has returned a row, but a write can start over at any point before its commit.
    fn retry_with_low_memory<T>(&self, work: impl Fn(&Self) -> Result<T>) -> Result<T> {
        match work(self) {
            Err(Error::MemoryLimit { .. }) => work(&self.with_options(use_low_memory_plans)),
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

    fn bind_statement(&self, statement: Statement) -> Result<Statement> {
        match self.binder().bind(DataFusionStatement::Statement(Box::new(statement)))? {
            DataFusionStatement::Statement(bound) => Ok(*bound),
            _ => Err(Error::internal("binding changed the kind of a statement")),
        }
    }

    /// Binds `statement`, and makes `target` refer to `provider` with its row ids.
    fn bind_change(
        &self,
        statement: &Statement,
        target: &TableFactor,
        provider: Provider,
    ) -> Result<(Statement, TableFactor)> {
        if provider.snapshot().schema().field_with_name(ROW_ID).is_ok() {
            return Err(Error::invalid(format!(
                "a table with a column of its own named {ROW_ID} cannot be changed in SQL; rename the column"
            )));
        }
        let mut target = target.clone();
        self.binder().point(&mut target, Arc::new(provider.with_hidden()));
        Ok((self.bind_statement(statement.clone())?, target))
    }

    /// Prepares an `UPDATE`, a `DELETE` or a `MERGE`.
    fn prepare(
        &self,
        statement: &Statement,
        target: &TableFactor,
        snapshot: &Snapshot,
        mut returning: Option<&mut Returning>,
    ) -> Result<Vec<Pending>> {
        let (bound, target) =
            self.bind_change(statement, target, Provider::new(snapshot.clone()))?;
        let extras = returning.as_ref().map_or(&[][..], |returning| returning.extras());
        let mut changes = Vec::new();
        for Lowered { query, layout } in lower(bound, target, &snapshot.writable_schema(), extras)?
        {
            let mut rows = self.rows_blocking(self.plan_lowered(query, &layout, snapshot)?)?;
            if let Some(returning) = &mut returning {
                rows = returning.numbered(rows);
            }
            changes.extend(effects::prepare(snapshot, rows, &layout, returning.as_deref_mut())?);
        }
        let whole = DataFusionStatement::Statement(Box::new(statement.clone()));
        let mut read = columns_read(&whole, snapshot)?;
        read.extend(returning.iter().flat_map(|returning| returning.columns()).cloned());
        changes.into_iter().map(|change| change.depending_on(&read)).collect()
    }

    /// Plans a lowered query, with each new value converted to the type of its column.
    fn plan_lowered(
        &self,
        query: DataFusionStatement,
        layout: &Layout,
        snapshot: &Snapshot,
    ) -> Result<LogicalPlan> {
        let plan = self.plan_blocking(query)?;
        let mut columns = plan.schema().columns().into_iter().map(Expr::Column);
        let mut values: Vec<Expr> = columns.by_ref().take(2).collect();
        for (position, (name, value)) in
            layout.effects.iter().flat_map(Effect::columns).zip(columns.by_ref()).enumerate()
        {
            values.push(self.assign_to(value, snapshot, name)?.alias(format!("value {position}")));
        }
        LogicalPlanBuilder::from(plan)
            .project(values.into_iter().chain(columns))
            .and_then(LogicalPlanBuilder::build)
            .map_err(from_datafusion)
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
