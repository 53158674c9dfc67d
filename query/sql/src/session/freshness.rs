//! Refreshes the materialized views that a statement reads, in a session that has `view_freshness = 'current'`.

use std::ops::ControlFlow;
use std::sync::{Arc, PoisonError};

use datafusion::common::TableReference;
use datafusion::sql::sqlparser::ast::{TableFactor, VisitorMut};
use fragmenta::{Entity, Error, Result, TableName};
use fragmenta_format::{Definition, Object};
use fragmenta_provider::bridge::blocking;
use fragmenta_views::materialized::{self, RefreshOptions};

use super::{Connection, Session};
use crate::catalog::SqlPlanner;
use crate::planning::Names;
use crate::syntax::{Parsed, search_parameters, table_argument, table_reference, visit};
use crate::system;
use crate::temporary::TemporaryNames;

impl Session {
    /// Refreshes the stale views that `parsed` reads. A transaction that has taken its snapshot reads them as stored.
    pub(super) async fn refresh_views_in(&self, parsed: &mut Parsed) -> Result<()> {
        let Parsed::DataFusion(statement) = parsed else { return Ok(()) };
        if !self.connection.refreshes_views() {
            return Ok(());
        }
        let mut read = Relations(Vec::new());
        visit(statement, &mut read)?;
        if read.0.is_empty() {
            return Ok(());
        }
        let connection = self.connection.clone();
        let namespace = Names::of(self.context()).default_namespace;
        blocking(move || {
            let temporary = connection.temporary.database().map(system::relations).transpose()?;
            let temporary = TemporaryNames::among(temporary.unwrap_or_default().keys());
            let resolve =
                |name: &TableReference| temporary.resolve(name.schema(), name.table(), &namespace);
            connection.refresh_views(&Vec::from_iter(read.0.iter().map(resolve)))
        })
        .await
    }
}

impl Connection {
    pub(super) fn refreshes_views(&self) -> bool {
        self.reads_current_views
            && self.transaction.as_ref().is_none_or(|open| open.started().is_none())
    }

    /// Refreshes each stale materialized view that is one of `names`, or that one of them reads. It blocks.
    pub(super) fn refresh_views(&self, names: &[TableName]) -> Result<()> {
        let mut definitions = self.database.definitions()?;
        if let Some(temporary) = self.temporary.database() {
            let views = temporary.definitions()?;
            definitions.extend(views.iter().map(|view| Arc::new(self.temporary.completed(view))));
        }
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
        let sources =
            view.dependencies.iter().filter_map(|dependency| dependency.object.relation());
        sources.for_each(|source| add_views(source, definitions, views));
        views.push(view);
    }
}

/// Collects the tables and views whose latest rows a statement names.
struct Relations(Vec<TableReference>);

impl VisitorMut for Relations {
    type Break = Error;

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Error> {
        let TableFactor::Table { name, args, .. } = factor else {
            return ControlFlow::Continue(());
        };
        match args {
            None => self.0.extend(table_reference(name.clone())),
            Some(call) if search_parameters(&name.to_string().to_lowercase()).is_some() => {
                self.0.extend(table_argument(&call.args))
            }
            Some(_) => {}
        }
        ControlFlow::Continue(())
    }
}
