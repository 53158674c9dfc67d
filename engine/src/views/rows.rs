//! The tables that hold a materialized view's rows and its state.

use std::sync::Arc;

use fragmenta_commit::{Action, CatalogAction};
use fragmenta_format::{Definition, Entity, Lineage, Object};

use crate::create::{add_table, check_name_is_free};
use crate::{Database, Error, Pending, Result, Rows, Snapshot, Table, WriteOptions};

impl Database {
    /// Creates a materialized view with its first rows, which were derived from `lineage`.
    ///
    /// If it replaces another, it gets that one's properties, and each index whose key it has too. The indexes cover
    /// no row until they are refreshed.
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
                // This fails, and so keeps the files, if the view was published after all.
                self.remove_table(table.id()).unwrap_or_default();
                Err(error)
            }
        }
    }
}

impl Table {
    /// The read-only tables in which a materialized view keeps what its next refresh needs. They have no name
    /// that a user could give, and go when it does.
    pub fn state_tables(&self) -> Result<Vec<Self>> {
        let all = (0..).map(|number| self.database.table(self.name().state_table(number)));
        all.take_while(|table| !matches!(table, Err(Error::NotFound { entity: Entity::Table, .. })))
            .collect()
    }

    /// Makes a new table the state table with this number. They are numbered from 0, without gaps.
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
    /// What its rows were derived from, if it is a materialized view.
    pub fn lineage(&self) -> Option<&Lineage> {
        self.manifest().lineage()
    }

    /// Prepares to record that the rows now follow from `lineage`. Only a commit with this can change a
    /// materialized view's rows, and it conflicts if another has come first.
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
