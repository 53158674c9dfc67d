//! The table that holds a materialized view's rows.

use std::sync::Arc;

use fragmenta_commit::{Action, CatalogAction};
use fragmenta_format::{Catalog, Definition, Lineage, Object, ViewState};

use super::StateFiles;
use crate::create::{add_table, check_name_is_free};
use crate::{
    Database, Error, Pending, Result, RowId, Rows, Snapshot, Table, Version, WriteOptions,
};

impl Database {
    /// Creates a materialized view with its first `rows`, which get the ids 0, 1, 2 and so on, and were computed from
    /// the source versions in `lineage`. Once the rows are written, `state` writes the view's state.
    ///
    /// A view that replaces another inherits its properties, and each computed column and index whose inputs still
    /// exist. Those cover no rows until they are refreshed.
    pub fn materialize<'a>(
        &self,
        mut definition: Definition,
        rows: impl Into<Rows<'a>>,
        lineage: &Lineage,
        state: impl FnOnce(&StateFiles) -> Result<ViewState>,
        replace: bool,
    ) -> Result<Table> {
        let Object::MaterializedView(name) = definition.object.clone() else {
            return Err(Error::invalid(format!("{} has no rows of its own", definition.object)));
        };
        let catalog = self.head()?;
        check_name_is_free(&catalog, &definition.object, replace)?;
        let mut publish = |table: &Table| {
            definition.id = table.object_id();
            add_table(table, Some(Arc::new(definition.clone())), replace)
        };
        let is_new = catalog.table(&name).is_err();
        let table =
            self.new_table(name, rows.into(), &WriteOptions::new(), |table, transaction| {
                let state = Arc::new(state(&StateFiles::new(table, Version::default()))?);
                transaction.actions.push(Action::Advance { from: None, to: lineage.clone() });
                transaction.actions.push(Action::SetViewState { from: None, to: state });
                transaction.catalog.extend(is_new.then(|| publish(table)));
                Ok(())
            })?;
        if is_new {
            return Ok(table);
        }
        let old = self.snapshot(table.name());
        match old.and_then(|old| table.inherit(&old, publish(&table))) {
            Ok(()) => Ok(table),
            Err(error) => {
                // If the view was published after all, this call fails and its files are kept.
                self.remove_table(table.id()).unwrap_or_default();
                Err(error)
            }
        }
    }
}

impl Table {
    /// Drops the tables in which format 1 kept this materialized view's state, if any are left. No refresh reads them.
    pub fn drop_state_tables(&self) -> Result<()> {
        let log = &self.database.shared.catalog;
        if self.state_tables(&log.last_seen().unwrap_or_default())?.is_empty() {
            return Ok(());
        }
        log.commit(vec![CatalogAction::DropStateTables(self.name().clone())])
    }

    pub(crate) fn state_tables(&self, catalog: &Catalog) -> Result<Vec<Self>> {
        let names = catalog.tables().map(|(name, _)| name);
        let names = names.filter(|name| name.table().contains('$') && name.owner() == *self.name());
        names.map(|name| self.database.table_in(catalog, name)).collect()
    }
}

impl Snapshot {
    /// Returns the source versions that the rows were computed from, or `None` if this is not a materialized view.
    pub fn lineage(&self) -> Option<&Lineage> {
        self.manifest().lineage()
    }

    /// Returns a materialized view's state, which belongs to its [`lineage`](Self::lineage).
    pub fn view_state(&self) -> Option<&ViewState> {
        self.manifest().view_state().map(AsRef::as_ref)
    }

    /// Returns the id of the next row that a refresh appends to this version of a materialized view. Later rows
    /// get the ids after it.
    pub fn next_row_id(&self) -> RowId {
        self.manifest().counters().row
    }

    /// Prepares to record that the view's rows now reflect the source versions in `lineage`, and that it has `state`.
    ///
    /// Every commit that changes a materialized view's rows must include this change. It conflicts
    /// if another refresh has committed first.
    pub fn prepare_advance(&self, lineage: &Lineage, state: ViewState) -> Result<Pending> {
        let from = self.lineage().ok_or_else(|| {
            Error::invalid(format!("'{}' is not a materialized view", self.table.name()))
        })?;
        let actions = vec![
            Action::Advance { from: Some(from.clone()), to: lineage.clone() },
            Action::SetViewState {
                from: self.manifest().view_state().cloned(),
                to: Arc::new(state),
            },
        ];
        Ok(Pending::new(self, actions))
    }
}
