//! Runs parsed statements.
//!
//! Our own statements call the engine on a blocking thread. Other statements are bound, planned by DataFusion, and run
//! under the memory limit.

mod columns;
mod commands;
mod computed;
mod copy;
mod definition;
mod explain_view;
mod indexes;
mod insert;
mod maintenance;
mod modify;
mod options;
mod procedures;
mod sources;
mod tables;
mod views;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::TreeNode;
use datafusion::execution::{SendableRecordBatchStream, SessionState};
use datafusion::logical_expr::{DdlStatement, LogicalPlan};
use datafusion::prelude::SessionContext;
use datafusion::sql::parser::Statement as DataFusionStatement;
use datafusion::sql::sqlparser::ast::Statement;
use fragmenta::{Database, Error, Result, Warning};
use fragmenta_provider::bridge::{blocking, cancellable, planning};
use fragmenta_provider::{Query, from_datafusion, warnings_of};

use crate::clock;
use crate::depth::needs_large_stack;
use crate::output::Output;
use crate::planning::{Binder, Names, plan_query};
use crate::resolver::Resolver;
use crate::runtime::{on_large_stack, rows_on_large_stack};

/// The maximum number of attempts for a statement that writes new rows and keeps conflicting.
const MAX_ATTEMPTS: usize = 10;

/// The parts of a session that running one statement needs.
#[derive(Clone)]
pub(crate) struct Runner {
    pub(crate) database: Database,
    pub(crate) cluster: String,
    pub(crate) resolver: Resolver,
    pub(crate) context: SessionContext,
}

impl Runner {
    /// Runs `work` on a thread that may block, and cancels it if this future is dropped.
    async fn on_blocking_thread(
        &self,
        work: impl FnOnce(&Self) -> Result<Output> + Send + 'static,
    ) -> Result<Output> {
        let runner = self.clone();
        cancellable(self.database.monitor(), move |monitor| {
            work(&Self { database: runner.database.with_monitor(monitor), ..runner })
        })
        .await
    }

    /// Runs a statement that writes new rows, and retries it after a conflict, such as a vacuum that deleted its files.
    async fn retrying_conflicts<F: Future<Output = Result<Output>>>(
        &self,
        run: impl Fn() -> F,
    ) -> Result<Output> {
        for _ in 1..MAX_ATTEMPTS {
            match run().await {
                Err(Error::Conflict { .. }) => {
                    self.resolver.restart(self.database.clone(), &self.cluster)
                }
                outcome => return outcome,
            }
        }
        run().await
    }

    pub(crate) async fn run_planned(&self, statement: DataFusionStatement) -> Result<Output> {
        match &statement {
            DataFusionStatement::Statement(inner)
                if matches!(**inner, Statement::Insert(_) | Statement::CreateTable(_)) =>
            {
                let in_order = writes_sorted_rows(inner).then(|| self.keeping_order());
                let runner = in_order.as_ref().unwrap_or(self);
                self.retrying_conflicts(|| Box::pin(runner.run_once(statement.clone()))).await
            }
            _ => Box::pin(self.run_once(statement)).await,
        }
    }

    async fn run_once(&self, statement: DataFusionStatement) -> Result<Output> {
        if copy::is_copy(&statement) {
            return Box::pin(self.copy(statement)).await;
        }
        if let DataFusionStatement::Statement(inner) = &statement
            && modify::runs_in_steps(inner)
        {
            let inner = inner.clone();
            return self.on_blocking_thread(move |runner| runner.modify(&inner)).await;
        }
        if let DataFusionStatement::Statement(inner) = &statement
            && let Statement::CreateTable(table) = &**inner
            && table.or_replace
        {
            let table = table.clone();
            return self.on_blocking_thread(move |runner| runner.replace_table(&table)).await;
        }
        if let DataFusionStatement::Explain(explain) = &statement
            && let DataFusionStatement::Statement(inner) = explain.statement.as_ref()
            && matches!(**inner, Statement::Update(_) | Statement::Delete(_) | Statement::Merge(_))
        {
            let explain = explain.clone();
            let inner = inner.clone();
            return self
                .on_blocking_thread(move |runner| runner.explain_change(explain, &inner))
                .await;
        }
        let binder = self.binder();
        let statement = blocking(move || binder.bind(statement)).await?;
        if let DataFusionStatement::Statement(inner) = &statement
            && let Statement::CreateTable(table) = &**inner
        {
            return Box::pin(self.create_table(table.clone())).await;
        }
        match self.plan(statement).await? {
            LogicalPlan::Ddl(DdlStatement::CreateMemoryTable(select_into)) => {
                self.select_into(select_into).await
            }
            LogicalPlan::Ddl(other) => {
                Err(Error::unsupported(format!("the statement {}", other.name())))
            }
            setting @ LogicalPlan::Statement(_) => Output::streaming(self.start(setting).await?.0)
                .collect()
                .await
                .map(|_| Output::default()),
            write @ (LogicalPlan::Dml(_) | LogicalPlan::Analyze(_)) => {
                let changes_rows = write
                    .exists(|node| Ok(matches!(node, LogicalPlan::Dml(_))))
                    .map_err(from_datafusion)?;
                let (rows, warnings) = if changes_rows {
                    self.start_change(write).await?
                } else {
                    self.start(write).await?
                };
                Ok(Output::ready(rows.schema(), Output::streaming(rows).collect().await?)
                    .with_warnings(warnings))
            }
            query => self.start(query).await.map(|started| self.output_of_query(started)),
        }
    }

    /// Runs a query whose plan is already optimized.
    pub(crate) async fn run_optimized(&self, plan: LogicalPlan) -> Result<Output> {
        let started = self.start_query(self.context.state(), plan, true, |_| Ok(())).await?;
        Ok(self.output_of_query(started))
    }

    fn output_of_query(
        &self,
        (rows, warnings): (SendableRecordBatchStream, Vec<Warning>),
    ) -> Output {
        Output::streaming(rows)
            .with_warnings(warnings)
            .with_sources(self.resolver.snapshot().pinned())
    }

    async fn plan(&self, statement: DataFusionStatement) -> Result<LogicalPlan> {
        match statement {
            DataFusionStatement::Statement(inner) => match *inner {
                Statement::Insert(insert) => self.plan_insert(insert, true).await,
                other => self.plan_query(DataFusionStatement::Statement(Box::new(other))).await,
            },
            DataFusionStatement::Explain(ref explain)
                if let DataFusionStatement::Statement(inner) = &*explain.statement
                    && let Statement::Insert(insert) = &**inner =>
            {
                self.plan_explained_insert(explain.clone(), insert.clone()).await
            }
            other => self.plan_query(other).await,
        }
    }

    /// Has DataFusion plan a statement that is already bound.
    async fn plan_query(&self, statement: DataFusionStatement) -> Result<LogicalPlan> {
        plan_query(self.context.state(), &self.resolver, self.database.monitor(), statement).await
    }

    /// Starts `plan`. Returns its rows, and warnings about what its reads will leave out.
    async fn start(&self, plan: LogicalPlan) -> Result<(SendableRecordBatchStream, Vec<Warning>)> {
        self.start_if(plan, |_| Ok(())).await
    }

    /// Like [`start`](Self::start), for rows that a write acts on. Fails if the plan would read stale cells.
    async fn start_change(
        &self,
        plan: LogicalPlan,
    ) -> Result<(SendableRecordBatchStream, Vec<Warning>)> {
        self.start_if(plan, Warning::refuse_stale).await
    }

    async fn start_if(
        &self,
        plan: LogicalPlan,
        check: fn(&[Warning]) -> Result<()>,
    ) -> Result<(SendableRecordBatchStream, Vec<Warning>)> {
        let frame = self.context.execute_logical_plan(plan).await.map_err(from_datafusion)?;
        let (state, plan) = frame.into_parts();
        self.start_query(state, plan, false, check).await
    }

    /// Optimizes `plan` unless it `is_optimized`, and starts it. `check` may refuse its warnings.
    async fn start_query(
        &self,
        mut state: SessionState,
        plan: LogicalPlan,
        is_optimized: bool,
        check: fn(&[Warning]) -> Result<()>,
    ) -> Result<(SendableRecordBatchStream, Vec<Warning>)> {
        clock::start(&mut state);
        let is_large = needs_large_stack(&plan);
        let (database, resolver) = (self.database.clone(), self.resolver.clone());
        let start = async move {
            let monitor = database.monitor().clone();
            let query = async move {
                let plan = if is_optimized { plan } else { state.optimize(&plan)? };
                Ok(Query::new(state, plan, &database).await)
            };
            let query = planning(&monitor, is_large && !is_optimized, Box::pin(query)).await??;
            let scans = query.plan().clone();
            let mut warnings = blocking(move || warnings_of(scans.as_ref())).await?;
            warnings.extend(resolver.warnings());
            check(&warnings)?;
            Ok((query.rows()?, warnings))
        };
        if !is_large {
            return start.await;
        }
        let (rows, warnings) = on_large_stack(start).await?;
        Ok((rows_on_large_stack(rows), warnings))
    }

    /// Returns a runner for the same statement that plans under changed settings.
    fn with_options(&self, change: impl FnOnce(&mut ConfigOptions)) -> Self {
        let mut state = self.context.state();
        change(state.config_mut().options_mut());
        Self { context: SessionContext::new_with_state(state), ..self.clone() }
    }

    /// Returns a runner whose plans do not spread batches over threads, which would change their order.
    fn keeping_order(&self) -> Self {
        self.with_options(|options| options.optimizer.enable_round_robin_repartition = false)
    }

    fn binder(&self) -> Binder {
        Binder::new(self.resolver.clone(), self.context.clone())
    }

    fn names(&self) -> Names {
        Names::of(&self.context)
    }
}

/// Whether `statement` writes the rows of a query with `ORDER BY`. They must be stored and numbered in that order.
fn writes_sorted_rows(statement: &Statement) -> bool {
    let query = match statement {
        Statement::Insert(insert) => &insert.source,
        Statement::CreateTable(table) => &table.query,
        _ => return false,
    };
    query.as_ref().is_some_and(|query| query.order_by.is_some())
}
