//! The database's own state: which name means which table, and what is defined over them.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use crate::{
    Definition, Error, Features, Flaw, Object, ObjectId, Result, Stamp, TableId, Timestamp,
};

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

    /// Reads `table`, `namespace.table` or `catalog.namespace.table`, and fails on another database's catalog.
    pub fn parse(name: &str) -> Result<Self> {
        name.rsplitn(3, '.').nth(2).map_or(Ok(()), Self::check_catalog).map(|()| name.into())
    }

    /// Fails unless `catalog` is one of the names that mean this database.
    pub fn check_catalog(catalog: &str) -> Result<()> {
        let known = ["fragmenta", "lance", "paimon", "spark_catalog", "materialize"];
        match known.iter().any(|name| name.eq_ignore_ascii_case(catalog)) {
            true => Ok(()),
            false => Err(Error::invalid(format!(
                "catalog '{catalog}' does not exist; this database is the catalog 'fragmenta'"
            ))),
        }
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

    /// Whether the two differ at most in case.
    pub fn is_alike(&self, other: &Self) -> bool {
        self.folded() == other.folded()
    }

    /// The name of a table in which the materialized view of this name keeps some state.
    #[must_use]
    pub fn companion(&self, number: usize) -> Self {
        Self::new(&self.namespace, format!("{}$state{number}", self.table))
    }

    /// The view that it is a companion of, or else itself.
    #[must_use]
    pub fn owner(&self) -> Self {
        Self::new(&self.namespace, self.table.split('$').next().unwrap_or_default())
    }

    fn folded(&self) -> Self {
        Self::new(self.namespace.to_lowercase(), self.table.to_lowercase())
    }
}

/// Reads a name as [`TableName::parse`] does. Another database's catalog stays part of the namespace,
/// so that `backup.db.t` never means `t`.
impl From<&str> for TableName {
    fn from(name: &str) -> Self {
        let (namespace, table) = name.rsplit_once('.').unwrap_or((Self::DEFAULT_NAMESPACE, name));
        match namespace.rsplit_once('.') {
            Some((catalog, inner)) if Self::check_catalog(catalog).is_ok() => {
                Self::new(inner, table)
            }
            _ => Self::new(namespace, table),
        }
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
    /// A view, an arrangement or a cluster is stored. A materialized view's table is added by a step of its own.
    Define(Arc<Definition>),
    /// One goes.
    Undefine(ObjectId),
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
    pub(crate) definitions: Vec<Arc<Definition>>,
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
        self.tables.get(&name.folded()).ok_or_else(|| self.lacks(&Object::Table(name.clone())))
    }

    /// The views, arrangements and clusters, oldest first.
    pub fn definitions(&self) -> &[Arc<Definition>] {
        &self.definitions
    }

    /// The definition that has the name of `object`, of whatever kind.
    pub fn definition(&self, object: &Object) -> Option<&Arc<Definition>> {
        self.definitions.iter().find(|definition| definition.object.collides_with(object))
    }

    /// What has the name of `object`, of whatever kind.
    pub fn find(&self, object: &Object) -> Option<(Object, ObjectId)> {
        let table = || {
            self.tables
                .get(&object.relation()?.folded())
                .map(|(name, id)| (Object::Table(name.clone()), (*id).into()))
        };
        self.definition(object).map(|found| (found.object.clone(), found.id)).or_else(table)
    }

    /// What has the name and the kind of `object`.
    pub fn object(&self, object: &Object) -> Result<(Object, ObjectId)> {
        self.find(object)
            .filter(|(found, _)| found.entity() == object.entity())
            .ok_or_else(|| self.lacks(object))
    }

    fn lacks(&self, object: &Object) -> Error {
        if let Some((found, _)) = self.find(object) {
            return Error::invalid(format!(
                "'{}' is a {}, not a {}",
                found.name(),
                found.entity(),
                object.entity()
            ));
        }
        let tables = self
            .tables()
            .filter(|(name, _)| name.owner() == *name)
            .map(|(name, _)| Object::Table(name.clone()));
        let all = tables.chain(self.definitions.iter().map(|definition| definition.object.clone()));
        let alike = all.filter(|other| {
            other.entity() == object.entity() || other.relation().and(object.relation()).is_some()
        });
        Error::not_found(object.entity(), &object.name(), alike.map(|other| other.name()))
    }

    /// All that needs `object`, directly or not.
    pub fn dependants(&self, object: &Object) -> Vec<&Arc<Definition>> {
        let (mut found, mut pending): (Vec<&Arc<Definition>>, _) = (Vec::new(), vec![object]);
        while let Some(needed) = pending.pop() {
            for definition in
                self.definitions.iter().filter(|definition| definition.need_of(needed).is_some())
            {
                if found.iter().all(|other| other.id != definition.id) {
                    found.push(definition);
                    pending.push(&definition.object);
                }
            }
        }
        found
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
                CatalogChange::Define(definition) => {
                    Flaw::unless(
                        self.definition(&definition.object).is_none(),
                        "two definitions share a name",
                    )?;
                    self.definitions.push(definition.clone());
                }
                CatalogChange::Undefine(id) => {
                    self.definitions.retain(|definition| definition.id != *id)
                }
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
