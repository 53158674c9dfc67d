//! Runs a statement on the database that holds its target: the stored one, or that of the temporary tables.
//!
//! A statement may read both databases, but it changes only one.

use std::sync::Arc;

use datafusion::prelude::SessionContext;
use datafusion::sql::parser::Statement as DataFusionStatement;
use datafusion::sql::sqlparser::ast;
use fragmenta::{Database, Entity, Error, Result, SearchMode, TableName};
use fragmenta_format::{Definition, Object, SEMANTICS};
use fragmenta_provider::bridge::blocking;
use fragmenta_provider::formula::StatementCompiler;
use fragmenta_views::StatementSnapshot;

use super::{Connection, Session};
use crate::catalog::plan;
use crate::kept::Shape;
use crate::output::Output;
use crate::planning::Names;
use crate::resolver::{Client, Purpose, Resolver};
use crate::run::Runner;
use crate::syntax::{Command, CreateView, IndexCommand, Parsed, ViewCommand, has_word};
use crate::system;
use crate::temporary::{Temporary, TemporaryNames, is_temporary};
use crate::transaction::Access;

impl Connection {
    /// Returns the handle to the temporary database and the names in it, unless there is no such database.
    async fn temporary(&self) -> Result<Option<(Access, TemporaryNames)>> {
        let Some(database) = self.temporary.database().cloned() else { return Ok(None) };
        let connection = self.clone();
        blocking(move || {
            let access = connection.configured(match &connection.transaction {
                Some(transaction) => transaction.temporary(&database)?,
                None => (database, connection.temporary.cache.clone()),
            });
            let names = TemporaryNames::among(system::relations(&access.0)?.keys());
            Ok(Some((access, names)))
        })
        .await
    }
}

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
        // A write always reads in the full search mode, because the fast mode may leave out rows.
        let snapshot = |(database, cache): Access| match parsed.is_a_read() {
            true => StatementSnapshot::new(database, cache),
            false => {
                let database = database.with_compiler(Arc::<StatementCompiler>::default());
                StatementSnapshot::new(database.with_search_mode(SearchMode::Full), cache)
            }
        };
        let (stored, temporary) = match reads_only_settings(parsed) {
            true => (self.connection.outside_transaction(), None),
            false => (self.connection.stored().await?, self.connection.temporary().await?),
        };
        self.resolver.begin_with(snapshot(stored), &self.connection.cluster);
        self.resolver
            .set_session_settings(self.context().state_ref().read().config_options().clone());
        self.resolver.set_client(Client {
            role: self.connection.role,
            frames: self.connection.frames.clone(),
        });
        let Some((access, names)) = temporary else { return Ok(false) };
        self.resolver.add_temporary(self.connection.temporary.clone(), snapshot(access), names);
        Ok(true)
    }

    async fn acts_on_temporary(&self, parsed: &Parsed, context: &SessionContext) -> Result<bool> {
        if let Parsed::Ours(Command::DropAnyIndex { name, .. }) = parsed {
            let (resolver, name) = (self.resolver.clone(), name.clone());
            return blocking(move || has_index(&resolver.temporary_snapshot().database, &name))
                .await;
        }
        let names = Names::of(context);
        let (temporary, stored): (Vec<TableName>, Vec<TableName>) =
            parsed.targets().iter().map(|name| names.resolve(name)).partition(is_temporary);
        match (temporary.first(), stored.first()) {
            (Some(temporary), Some(stored)) => Err(Error::invalid(format!(
                "one statement cannot change both the temporary '{}' and the stored '{stored}'",
                temporary.table()
            ))),
            (temporary, _) => Ok(temporary.is_some()),
        }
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

    async fn run_on_target(&self, parsed: Parsed, context: SessionContext) -> Result<Output> {
        let runner = self.runner(context);
        match parsed {
            Parsed::Ours(command) => runner.run_ours(command).await,
            Parsed::DataFusion(statement) => runner.run_planned(*statement).await,
            _ => Err(Error::internal("a statement on the session reached a database")),
        }
    }

    async fn run_on_temporary(&self, parsed: Parsed, context: SessionContext) -> Result<Output> {
        self.resolver.target_temporary();
        let (resolver, names) = (self.resolver.clone(), Names::of(&context));
        let temporary = self.connection.temporary.clone();
        if let Some(view) = new_view(&parsed).cloned() {
            return blocking(move || create_view(&temporary, &resolver, &names, &view)).await;
        }
        if let Parsed::Ours(Command::Index(on, IndexCommand::Create(_))) = &parsed {
            let on = names.resolve(on);
            if blocking(move || Ok(resolver.snapshot().view(&on)?.is_some())).await? {
                return Err(Error::unsupported("an index on a temporary view"));
            }
        }
        let may_drop = matches!(parsed, Parsed::Ours(_)) && !self.is_in_transaction();
        let output = self.run_on_target(parsed, context).await?;
        if !may_drop {
            return Ok(output);
        }
        blocking(move || {
            temporary.purge_dropped();
            Ok(output)
        })
        .await
    }

    async fn check_reads_no_temporary(
        &self,
        view: &CreateView,
        context: &SessionContext,
    ) -> Result<()> {
        let (resolver, names, view) = (self.resolver.clone(), Names::of(context), view.clone());
        let view = blocking(move || {
            definition(&resolver, &names, names.resolve(&view.name), &view.query, &view.columns)
        })
        .await?;
        let mut read = view.dependencies.iter().filter_map(|needed| needed.object.relation());
        match read.find(|name| is_temporary(name)) {
            Some(name) => Err(Error::invalid(format!(
                "a stored view cannot depend on '{}', which is temporary; use CREATE TEMPORARY VIEW",
                name.table()
            ))),
            None => Ok(()),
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

fn new_view(parsed: &Parsed) -> Option<&CreateView> {
    match parsed {
        Parsed::Ours(Command::View(command)) if let ViewCommand::Create(view) = &**command => {
            Some(view)
        }
        _ => None,
    }
}

/// Whether a table of `database` has an index or an arrangement called `name`. It blocks.
fn has_index(database: &Database, name: &str) -> Result<bool> {
    let definitions = database.definitions()?;
    let arrangements = definitions.iter().filter(|other| other.object.entity() == Entity::Index);
    let mut names = Vec::from_iter(arrangements.map(|other| other.object.name()));
    for table in database.table_names()? {
        names.extend(database.table(table)?.indexes()?.into_iter().map(|index| index.name));
    }
    Ok(names.iter().any(|other| other.to_lowercase() == name.to_lowercase()))
}

/// Plans a `query` against both databases, and returns its definition as the plain view `name`. It blocks.
pub(super) fn definition(
    resolver: &Resolver,
    names: &Names,
    name: TableName,
    query: &str,
    columns: &[String],
) -> Result<Definition> {
    let mut definition = Definition::new(Object::View(name));
    (definition.query, definition.columns) = (query.to_owned(), columns.to_vec());
    (definition.namespace, definition.semantics) = (names.default_namespace.clone(), SEMANTICS);
    let resolver = resolver.with_purpose(Purpose::Names);
    let (plan, _) = plan(&resolver, &definition)?;
    definition.columns = plan.schema().fields().iter().map(|field| field.name().clone()).collect();
    definition.dependencies = resolver.dependencies();
    Ok(definition)
}

/// Creates a temporary view. It blocks.
fn create_view(
    temporary: &Arc<Temporary>,
    resolver: &Resolver,
    names: &Names,
    view: &CreateView,
) -> Result<Output> {
    if view.is_materialized {
        return Err(Error::invalid("only a table or a plain view can be temporary"));
    }
    let mut definition =
        definition(resolver, names, names.resolve(&view.name), &view.query, &view.columns)?;
    // Keep a temporary table from losing a column that the query may name.
    let query = view.query.to_lowercase();
    for column in definition.dependencies.iter_mut().flat_map(|needed| &mut needed.columns) {
        column.is_read = has_word(&query, &column.name.to_lowercase())
            || definition.columns.contains(&column.name);
    }
    match temporary.define(&resolver.snapshot().database, definition, view.replace) {
        Err(Error::AlreadyExists { .. }) if view.if_not_exists => Ok(Output::default()),
        defined => defined.map(|()| Output::default()),
    }
}
