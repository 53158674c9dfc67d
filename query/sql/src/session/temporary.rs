//! Runs the statements on temporary tables and views, and keeps stored views from reading those.

use std::sync::Arc;

use datafusion::prelude::SessionContext;
use fragmenta::{Database, Entity, Error, Result, TableName};
use fragmenta_format::{Definition, Object};
use fragmenta_provider::bridge::blocking;

use super::{Connection, Session};
use crate::output::Output;
use crate::planning::Names;
use crate::resolver::Resolver;
use crate::syntax::{Command, CreateView, IndexCommand, Parsed, ViewCommand, has_word};
use crate::system;
use crate::temporary::{Temporary, TemporaryNames, is_temporary};
use crate::transaction::Access;
use crate::views::define;

impl Connection {
    /// Returns the handle to the temporary database and the names in it, unless there is no such database.
    pub(super) async fn temporary(&self) -> Result<Option<(Access, TemporaryNames)>> {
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
    pub(super) async fn acts_on_temporary(
        &self,
        parsed: &Parsed,
        context: &SessionContext,
    ) -> Result<bool> {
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

    pub(super) async fn run_on_temporary(
        &self,
        parsed: Parsed,
        context: SessionContext,
    ) -> Result<Output> {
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

    pub(super) async fn check_reads_no_temporary(
        &self,
        view: &CreateView,
        context: &SessionContext,
    ) -> Result<()> {
        let (resolver, names, view) = (self.resolver.clone(), Names::of(context), view.clone());
        let view = blocking(move || definition(&resolver, &names, &view)).await?;
        let mut read =
            view.dependencies.iter().filter_map(|dependency| dependency.object.relation());
        match read.find(|name| is_temporary(name)) {
            Some(name) => Err(Error::invalid(format!(
                "a stored view cannot depend on '{}', which is temporary; use CREATE TEMPORARY VIEW",
                name.table()
            ))),
            None => Ok(()),
        }
    }
}

pub(super) fn new_view(parsed: &Parsed) -> Option<&CreateView> {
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

/// Plans the query of `view` against both databases, and returns its definition as a plain view. It blocks.
fn definition(resolver: &Resolver, names: &Names, view: &CreateView) -> Result<Definition> {
    let object = Object::View(names.resolve(&view.name));
    Ok(define::planned(resolver, object, &view.query, &names.default_namespace, &view.columns)?.0)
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
    let mut definition = definition(resolver, names, view)?;
    // Keep a temporary table from losing a column that the query may name.
    let query = view.query.to_lowercase();
    for column in definition.dependencies.iter_mut().flat_map(|dependency| &mut dependency.columns)
    {
        column.is_read = has_word(&query, &column.name.to_lowercase())
            || definition.columns.contains(&column.name);
    }
    match temporary.define(&resolver.snapshot().database, definition, view.replace) {
        Err(Error::AlreadyExists { .. }) if view.if_not_exists => Ok(Output::default()),
        defined => defined.map(|()| Output::default()),
    }
}
