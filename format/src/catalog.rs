//! The database's own state: which name means which table.

use std::collections::BTreeMap;
use std::fmt;

use crate::{Entity, Error, Features, Flaw, Result, Stamp, TableId, Timestamp};

/// A table's name within a namespace. Names keep their case, but no two differ only in it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TableName {
    namespace: String,
    table: String,
}

impl TableName {
    /// The namespace of a name that gives none.
    pub const DEFAULT_NAMESPACE: &str = "db";

    /// The name `namespace.table`. Either part may hold any character, a dot too.
    pub fn new(namespace: impl Into<String>, table: impl Into<String>) -> Self {
        Self { namespace: namespace.into(), table: table.into() }
    }

    /// The namespace.
    pub fn namespace(&self) -> &str {
        &self.namespace
    }

    /// The name within the namespace.
    pub fn table(&self) -> &str {
        &self.table
    }

    /// Fails if no table may be given this name.
    pub fn check(&self) -> Result<()> {
        if self.namespace.is_empty() || self.table.is_empty() {
            return Err(Error::invalid(format!(
                "'{self}' is no name for a table: a part of it is empty"
            )));
        }
        if self.table.contains('$') {
            return Err(Error::invalid(format!(
                "'{self}' is no name for a table: '$' marks system tables"
            )));
        }
        Ok(())
    }

    fn folded(&self) -> Self {
        Self::new(self.namespace.to_lowercase(), self.table.to_lowercase())
    }
}

/// Reads `table`, `namespace.table` or `catalog.namespace.table`. Any catalog means this one.
impl From<&str> for TableName {
    fn from(name: &str) -> Self {
        let mut parts = name.rsplit('.');
        let table = parts.next().unwrap_or_default();
        Self::new(parts.next().unwrap_or(Self::DEFAULT_NAMESPACE), table)
    }
}

impl From<&TableName> for TableName {
    fn from(name: &TableName) -> Self {
        name.clone()
    }
}

/// Leaves out the default namespace.
impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.namespace != Self::DEFAULT_NAMESPACE {
            write!(f, "{}.", self.namespace)?;
        }
        f.write_str(&self.table)
    }
}

/// One step of a [`CatalogEdit`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum CatalogChange {
    /// From now on, readers and writers must understand these features too.
    RequireFeatures(Features),
    /// A free name is given to a table.
    AddTable(TableName, TableId),
    /// A table loses its name. Its files stay, and the catalog remembers since when.
    DropTable(TableName),
    /// A dropped table's files are gone, and so is the memory of it.
    ForgetTable(TableId),
}

/// One version of the catalog, as the difference from the version before.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CatalogEdit {
    /// Which commit this is.
    pub stamp: Stamp,
    /// The steps, in order.
    pub changes: Vec<CatalogChange>,
}

impl CatalogEdit {
    /// An edit.
    pub fn new(stamp: Stamp, changes: Vec<CatalogChange>) -> Self {
        Self { stamp, changes }
    }
}

/// A database's tables at one version. The default is version 0, which has none.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Catalog {
    pub(crate) stamp: Stamp,
    pub(crate) features: Features,
    /// By the name in lower case.
    tables: BTreeMap<TableName, (TableName, TableId)>,
    pub(crate) dropped: BTreeMap<TableId, Timestamp>,
}

impl Catalog {
    /// The commit that made this version.
    pub fn stamp(&self) -> Stamp {
        self.stamp
    }

    /// What readers and writers must understand.
    pub fn features(&self) -> &Features {
        &self.features
    }

    /// The tables, by name.
    pub fn tables(&self) -> impl Iterator<Item = &(TableName, TableId)> {
        self.tables.values()
    }

    /// The table of this name, whatever its case, with the name as it was given.
    pub fn table(&self, name: &TableName) -> Result<&(TableName, TableId)> {
        let known = || self.tables().map(|(name, _)| name.to_string());
        self.tables
            .get(&name.folded())
            .ok_or_else(|| Error::not_found(Entity::Table, &name.to_string(), known()))
    }

    /// When each dropped table was dropped.
    pub fn dropped(&self) -> &BTreeMap<TableId, Timestamp> {
        &self.dropped
    }

    /// Becomes the next version. After an error, the catalog is half changed and must be dropped.
    pub fn apply(&mut self, edit: &CatalogEdit) -> Result<(), Flaw> {
        Flaw::unless(edit.stamp.version == self.stamp.version.next(), "it holds another version")?;
        self.stamp = edit.stamp;
        for change in &edit.changes {
            match change {
                CatalogChange::RequireFeatures(features) => self.features.require(features)?,
                CatalogChange::AddTable(name, id) => self.add(name.clone(), *id)?,
                CatalogChange::DropTable(name) => {
                    let (_, id) = self
                        .tables
                        .remove(&name.folded())
                        .ok_or_else(|| Flaw::malformed("it drops a missing table"))?;
                    self.dropped.insert(id, edit.stamp.timestamp);
                }
                CatalogChange::ForgetTable(id) => drop(self.dropped.remove(id)),
            }
        }
        Ok(())
    }

    pub(crate) fn add(&mut self, name: TableName, id: TableId) -> Result<(), Flaw> {
        Flaw::unless(
            self.tables.insert(name.folded(), (name, id)).is_none(),
            "two tables share a name",
        )
    }
}
