//! The tables that hold a materialized view's rows and its state.

use fragmenta_commit::Action;
use fragmenta_format::Entity;

use crate::{
    Database, Definition, Error, Lineage, Object, Pending, Result, Rows, Snapshot, Table,
    WriteOptions,
};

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
        self.check_free(&definition.object, replace)?;
        let table = self.unnamed_table(name, rows.into(), &WriteOptions::new(), Some(lineage))?;
        definition.id = table.object_id();
        if replace
            && self
                .shared
                .catalog
                .head()?
                .definition(&definition.object)
                .is_some_and(|old| old.object.entity() == Entity::MaterializedView)
        {
            table.inherit(&self.snapshot(table.name())?)?;
        }
        self.shared
            .catalog
            .add_table(table.name(), table.id(), Some(&definition), replace)
            .map(|()| table)
    }
}

impl Table {
    /// The read-only tables in which a materialized view keeps what its next refresh needs. They have no name
    /// that a user could give, and go when it does.
    pub fn companions(&self) -> Result<Vec<Self>> {
        let all = (0..).map(|number| self.database.table(self.name().companion(number)));
        all.take_while(|table| !matches!(table, Err(Error::NotFound { entity: Entity::Table, .. })))
            .collect()
    }

    /// Makes a new table the companion with this number. They are numbered from 0, without gaps.
    pub fn replace_companion<'a>(
        &self,
        number: usize,
        rows: impl Into<Rows<'a>>,
        lineage: &Lineage,
    ) -> Result<Self> {
        let table = self.database.unnamed_table(
            self.name().companion(number),
            rows.into(),
            &WriteOptions::new(),
            Some(lineage),
        )?;
        self.database
            .shared
            .catalog
            .add_companion(self.id(), table.name(), table.id())
            .map(|()| table)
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
