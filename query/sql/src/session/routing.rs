//! Runs a statement on the database that holds its target: the stored one, or that of the temporary tables.
//!
//! A statement may read both databases, but it changes only one.

use std::sync::Arc;

use datafusion::prelude::SessionContext;
use datafusion::sql::parser::Statement as DataFusionStatement;
use datafusion::sql::sqlparser::ast;
use fragmenta::{Entity, Error, Result, SearchMode, TableName};
use fragmenta_provider::formula::CompilerAt;
use fragmenta_views::StatementSnapshot;

use super::Session;
use super::temporary::new_view;
use crate::clock;
use crate::output::Output;
use crate::planning::Names;
use crate::resolver::Client;
use crate::run::Runner;
use crate::syntax::{Command, Parsed, Shape, ViewCommand};
use crate::temporary::is_temporary;
use crate::transaction::Access;

impl Session {
    /// Runs a statement that the [`Runner`] knows. `context` plans it, unless its `shape` has a kept plan.
    pub(super) async fn route(
        &self,
        mut parsed: Parsed,
        shape: Option<Shape>,
        context: SessionContext,
    ) -> Result<Output> {
        let namespace = Names::of(&context).default_namespace;
        let is_qualified_as_temporary = parsed.targets().iter().any(|name| {
            is_temporary(&TableName::new(name.schema().unwrap_or(&namespace), name.table()))
        });
        if is_qualified_as_temporary {
            self.connection.temporary.create_database();
        }
        self.refresh_views_in(&mut parsed).await?;
        let has_temporary = self.begin_statement(&parsed).await?;
        if let Some(shape) = shape.filter(|_| !has_temporary)
            && let Some(output) = self.run_kept(shape).await?
        {
            return Ok(output);
        }
        if has_temporary {
            parsed.qualify_new_names(&namespace);
        }
        if has_temporary && self.acts_on_temporary(&parsed, &context).await? {
            return self.run_on_temporary(parsed, context).await;
        }
        let transaction = self.connection.transaction.as_ref();
        // The engine refuses only a commit, which a change that finds no rows never reaches.
        if transaction.is_some_and(|open| open.modes().is_read_only()) && parsed.writes_rows() {
            return Err(Error::invalid("the transaction is read-only"));
        }
        if self.resolver.temporary_names().is_empty() {
            return self.run_on_target(parsed, context).await;
        }
        if let Some(view) = new_view(&parsed) {
            self.check_reads_no_temporary(view, &context).await?;
        }
        match lists_relations(&parsed) {
            true => self.list_both(parsed, context).await,
            false => self.run_on_target(parsed, context).await,
        }
    }

    /// Gives the resolver the snapshots for `parsed`. Returns whether there is a temporary database.
    pub(super) async fn begin_statement(&self, parsed: &Parsed) -> Result<bool> {
        let started_at = self.connection.transaction.as_ref().map(|open| open.started_at);
        let now = started_at.unwrap_or_else(clock::now);
        let snapshot = |(mut database, cache): Access| {
            if !parsed.is_a_read() {
                // A write always reads in the full search mode, because the fast mode may leave out rows.
                database = database
                    .with_compiler(Arc::new(CompilerAt(now)))
                    .with_search_mode(SearchMode::Full);
            }
            let snapshot = StatementSnapshot::new(database, cache);
            started_at.inspect(|time| snapshot.set_now(*time));
            snapshot
        };
        let (stored, temporary) = match reads_only_settings(parsed) {
            true => (self.connection.outside_transaction(), None),
            false => (self.connection.stored().await?, self.connection.temporary().await?),
        };
        self.resolver.begin(snapshot(stored), &self.connection.cluster);
        let client = Client { role: self.connection.role, frames: self.connection.frames.clone() };
        self.resolver.set_session(
            client,
            self.context().state_ref().read().config_options().clone(),
            now,
        );
        let Some((access, names)) = temporary else { return Ok(false) };
        self.resolver.add_temporary(self.connection.temporary.clone(), snapshot(access), names);
        Ok(true)
    }

    /// Returns a runner for the database that the resolver has as the statement's target.
    pub(super) fn runner(&self, context: SessionContext) -> Runner {
        Runner {
            database: self.resolver.snapshot().database.clone(),
            cluster: self.connection.cluster.clone(),
            resolver: self.resolver.clone(),
            context,
        }
    }

    pub(super) async fn run_on_target(
        &self,
        parsed: Parsed,
        context: SessionContext,
    ) -> Result<Output> {
        let runner = self.runner(context);
        match parsed {
            Parsed::Ours(command) => runner.run_ours(command).await,
            Parsed::DataFusion(statement) => Box::pin(runner.run_planned(*statement)).await,
            _ => Err(Error::internal("a statement on the session reached a database")),
        }
    }

    /// Runs a listing on both databases, and returns the rows of both.
    async fn list_both(&self, parsed: Parsed, context: SessionContext) -> Result<Output> {
        let stored = self.run_on_target(parsed.clone(), context.clone()).await?;
        let Some(schema) = stored.schema() else { return Ok(stored) };
        let mut rows = stored.collect().await?;
        self.resolver.target_temporary();
        rows.extend(self.run_on_target(parsed, context).await?.collect().await?);
        Ok(Output::ready(schema, rows))
    }
}

/// Whether `parsed` sets or shows one of DataFusion's settings, for which a transaction needs no snapshot.
fn reads_only_settings(parsed: &Parsed) -> bool {
    parsed.is_setting()
        || matches!(parsed, Parsed::DataFusion(statement)
            if matches!(&**statement, DataFusionStatement::Statement(inner)
                if matches!(**inner, ast::Statement::ShowVariable { .. })))
}

fn lists_relations(parsed: &Parsed) -> bool {
    match parsed {
        Parsed::Ours(Command::View(command)) => {
            matches!(**command, ViewCommand::Show(Entity::View))
        }
        other => matches!(other, Parsed::Ours(Command::ShowTables { .. })),
    }
}
