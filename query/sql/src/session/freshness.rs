//! Refreshes the materialized views that a statement reads, in a session that has `view_freshness = 'current'`.

use std::ops::ControlFlow;
use std::sync::{Arc, PoisonError};

use datafusion::sql::sqlparser::ast::{
    Expr, FunctionArg, FunctionArgExpr, TableFactor, VisitorMut,
};
use fragmenta::{Entity, Error, Result, TableName};
use fragmenta_format::{Definition, Object};
use fragmenta_provider::bridge::blocking;
use fragmenta_views::materialized::{self, RefreshOptions};

use super::{Connection, Session};
use crate::catalog::SqlPlanner;
use crate::output::{Output, texts};
use crate::planning::Names;
use crate::syntax::{Parsed, Role, SettingCommand, VIEW_FRESHNESS, search_parameters, visit};

impl Session {
    /// A transaction that has taken its snapshot reads views as they are stored.
    pub(super) async fn refresh_views_in(&self, parsed: &mut Parsed) -> Result<()> {
        let Parsed::DataFusion(statement) = parsed else { return Ok(()) };
        if !self.connection.refreshes_views() {
            return Ok(());
        }
        let mut read = Relations(Names::of(self.context()), Vec::new());
        visit(statement, &mut read)?;
        let connection = self.connection.clone();
        match read.1 {
            names if names.is_empty() => Ok(()),
            names => blocking(move || connection.refresh_views(&names)).await,
        }
    }

    pub(super) fn view_freshness(&mut self, command: SettingCommand) -> Result<Output> {
        let (current, default) =
            (&mut self.connection.reads_current_views, self.connection.shared.keeps_views);
        *current = match command {
            SettingCommand::Show => {
                let value = if *current { "current" } else { "stored" };
                return Output::of([("name", texts([VIEW_FRESHNESS])), ("value", texts([value]))]);
            }
            SettingCommand::Reset => default,
            SettingCommand::Set(value) if value.eq_ignore_ascii_case("current") => {
                if !default && self.connection.role == Role::Reader {
                    let message =
                        "a refresh is a write, and this server does not refresh views".to_owned();
                    return Err(Error::Forbidden { message });
                }
                true
            }
            SettingCommand::Set(value) if value.eq_ignore_ascii_case("stored") => false,
            SettingCommand::Set(value) => {
                return Err(Error::invalid(format!(
                    "{VIEW_FRESHNESS} must be 'current' or 'stored', not '{value}'"
                )));
            }
        };
        Ok(Output::default())
    }
}

impl Connection {
    pub(super) fn refreshes_views(&self) -> bool {
        self.reads_current_views
            && self.transaction.as_ref().is_none_or(|open| open.started().is_none())
    }

    /// Refreshes each stale materialized view that is one of `names`, or that one of them reads. It blocks.
    pub(super) fn refresh_views(&self, names: &[TableName]) -> Result<()> {
        let definitions = self.database.definitions()?;
        let mut views = Vec::new();
        names.iter().for_each(|name| add_views(name, &definitions, &mut views));
        for name in views.iter().filter(|view| view.object.entity() == Entity::MaterializedView) {
            let Some(name) = name.object.relation() else { continue };
            if self.database.snapshot(name)?.view_status()?.is_some_and(|view| view.is_stale()) {
                let _turn = self.shared.refreshing.lock().unwrap_or_else(PoisonError::into_inner);
                materialized::refresh(
                    &self.database,
                    &self.cache,
                    &SqlPlanner,
                    name,
                    RefreshOptions::default(),
                )?;
                self.shared.commits.send_replace(());
            }
        }
        Ok(())
    }
}

/// Adds the view `name` to `views`, after the views that it reads. A view that has its own schedule is left out.
fn add_views<'a>(
    name: &TableName,
    definitions: &'a [Arc<Definition>],
    views: &mut Vec<&'a Definition>,
) {
    let object = Object::View(name.clone());
    let Some(view) = definitions
        .iter()
        .find(|view| view.object.relation().is_some() && view.object.collides_with(&object))
    else {
        return;
    };
    if view.refresh_every.is_none() && views.iter().all(|added| added.id != view.id) {
        let sources = view.dependencies.iter().filter_map(|needed| needed.object.relation());
        sources.for_each(|source| add_views(source, definitions, views));
        views.push(view);
    }
}

/// Collects the tables and views whose latest rows a statement names.
struct Relations(Names, Vec<TableName>);

impl VisitorMut for Relations {
    type Break = Error;

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Error> {
        let TableFactor::Table { name, args, .. } = factor else {
            return ControlFlow::Continue(());
        };
        let name = match args.as_ref().and_then(|call| call.args.first()) {
            None => self.0.resolve_written(name).ok(),
            Some(
                FunctionArg::Unnamed(FunctionArgExpr::Expr(Expr::Value(table)))
                | FunctionArg::Named { arg: FunctionArgExpr::Expr(Expr::Value(table)), .. },
            ) if search_parameters(&name.to_string().to_lowercase()).is_some() => {
                table.value.clone().into_string().and_then(|table| self.0.resolve_text(&table).ok())
            }
            Some(_) => None,
        };
        self.1.extend(name);
        ControlFlow::Continue(())
    }
}
