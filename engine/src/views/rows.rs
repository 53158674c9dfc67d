//! The tables that hold a materialized view's rows and its state.

use std::sync::Arc;

use fragmenta_commit::{Action, CatalogAction};
use fragmenta_format::{Definition, Entity, Lineage, Object};

use crate::create::{add_table, check_name_is_free};
use crate::{Database, Error, Pending, Result, Rows, Snapshot, Table, WriteOptions};

impl Database {
    /// Creates a materialized view with its first `rows`, which were computed from the source
    /// versions in `lineage`.
    ///
    /// A view that replaces another inherits its properties, and each index whose key still exists.
    /// Those indexes cover no rows until they are refreshed.
    pub fn materialize<'a>(
        &self,
        mut definition: Definition,
        rows: impl Into<Rows<'a>>,
        lineage: &Lineage,
        replace: bool,
    ) -> Result<Table> {
        let Object::MaterializedView(name) = definition.object.clone() else {
            return Err(Error::invalid(format!("{} has no rows of its own", definition.object)));
        };
        let catalog = self.head()?;
        check_name_is_free(&catalog, &definition.object, replace)?;
        let rows = rows.into();
        let options = WriteOptions::new();
        let mut publish = |table: &Table| {
            definition.id = table.object_id();
            add_table(table, Some(Arc::new(definition.clone())), replace)
        };
        if catalog.table(&name).is_err() {
            return self
                .new_table(name, rows, &options, Some(lineage), |table| Some(publish(table)));
        }
        let table = self.new_table(name, rows, &options, Some(lineage), |_| None)?;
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
    /// Returns the state tables of a materialized view, which hold what its next incremental
    /// refresh needs. Users cannot name or write them, and they are dropped with the view.
    pub fn state_tables(&self) -> Result<Vec<Self>> {
        let all = (0..).map(|number| self.database.table(self.name().state_table(number)));
        all.take_while(|table| !matches!(table, Err(Error::NotFound { entity: Entity::Table, .. })))
            .collect()
    }

    /// Creates or replaces the view's state table with this `number`. State tables are numbered
    /// from 0, without gaps.
    pub fn replace_state_table<'a>(
        &self,
        number: usize,
        rows: impl Into<Rows<'a>>,
        lineage: &Lineage,
    ) -> Result<Self> {
        let name = self.name().state_table(number);
        let owner = self.id();
        self.database.new_table(name, rows.into(), &WriteOptions::new(), Some(lineage), |table| {
            Some(CatalogAction::AddStateTable { owner, name: table.name().clone(), id: table.id() })
        })
    }
}

impl Snapshot {
    /// Returns the source versions that the rows were computed from, or `None` if this is neither a materialized view nor a state table.
    pub fn lineage(&self) -> Option<&Lineage> {
        self.manifest().lineage()
    }

    /// Prepares to record that the view's rows now reflect the source versions in `lineage`.
    ///
    /// Every commit that changes a materialized view's rows must include this change. It conflicts
    /// if another refresh has committed first.
    pub fn prepare_advance(&self, lineage: &Lineage) -> Result<Pending> {
        let from = self.lineage().ok_or_else(|| {
            Error::invalid(format!("'{}' is not a materialized view", self.table.name()))
        })?;
        Ok(Pending::new(
            self,
            vec![Action::Advance { from: Some(from.clone()), to: lineage.clone() }],
        ))
    }
}
