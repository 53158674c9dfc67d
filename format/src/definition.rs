//! What the catalog holds beside tables: views, arrangements and clusters.

use std::collections::BTreeMap;
use std::fmt;

use crate::{Entity, FieldId, ObjectId, TableName, Version};

/// What some rows were derived from: each table's version and, at version 0, an id for each view's definition, for
/// each tag's position and for the version of SQL's meaning.
pub type Lineage = BTreeMap<ObjectId, Version>;

/// Something in a database, by kind and name. Tables and both kinds of view share their names.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Object {
    /// A table.
    Table(TableName),
    /// A stored query.
    View(TableName),
    /// A read-only table that holds a query's rows.
    MaterializedView(TableName),
    /// A table's or a view's rows in memory, ordered by a key. It has a name of its own within that table or view.
    Arrangement(TableName, String),
    /// A set of arrangements.
    Cluster(String),
}

impl Object {
    /// Its name, if it is a table or a view of either kind.
    pub fn relation(&self) -> Option<&TableName> {
        match self {
            Self::Table(name) | Self::View(name) | Self::MaterializedView(name) => Some(name),
            Self::Arrangement(..) | Self::Cluster(_) => None,
        }
    }

    /// Its own name, as text.
    pub fn name(&self) -> String {
        match self {
            Self::Table(name) | Self::View(name) | Self::MaterializedView(name) => name.to_string(),
            Self::Arrangement(_, name) | Self::Cluster(name) => name.clone(),
        }
    }

    /// Its kind, for an error.
    pub fn entity(&self) -> Entity {
        match self {
            Self::Table(_) => Entity::Table,
            Self::View(_) => Entity::View,
            Self::MaterializedView(_) => Entity::MaterializedView,
            Self::Arrangement(..) => Entity::Index,
            Self::Cluster(_) => Entity::Cluster,
        }
    }

    /// Whether the two have one name, so that a database cannot have both.
    pub fn collides_with(&self, other: &Self) -> bool {
        let is_alike = |a: &str, b: &str| a.to_lowercase() == b.to_lowercase();
        match (self, other) {
            (Self::Arrangement(a, name), Self::Arrangement(b, other)) => {
                a.is_alike(b) && is_alike(name, other)
            }
            (Self::Cluster(a), Self::Cluster(b)) => is_alike(a, b),
            _ => self.relation().zip(other.relation()).is_some_and(|(a, b)| a.is_alike(b)),
        }
    }

    /// Whether it is an arrangement of the table or view with this name.
    pub fn arranges(&self, name: &TableName) -> bool {
        matches!(self, Self::Arrangement(own, _) if own.is_alike(name))
    }
}

impl fmt::Display for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} '{}'", self.entity(), self.name())?;
        match self {
            Self::Arrangement(on, _) => write!(f, " on '{on}'"),
            _ => Ok(()),
        }
    }
}

/// A view of either kind, an arrangement or a cluster. The engine keeps it and what it needs, and reads none of its SQL.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Definition {
    /// A definition that replaces it has another. A materialized view's is that of its table.
    pub id: ObjectId,
    /// What it defines.
    pub object: Object,
    /// A view's query.
    pub query: String,
    /// The namespace of the names in that query that give none.
    pub namespace: String,
    /// The names of a view's columns, or of those of what an arrangement holds.
    pub columns: Vec<String>,
    /// An arrangement's keys, with `$1`, `$2` and so on for those columns.
    pub keys: Vec<String>,
    /// The [`SEMANTICS`](crate::SEMANTICS) of the release that stored it.
    pub semantics: u32,
    /// What cannot be dropped while it exists.
    pub dependencies: Vec<Dependency>,
}

impl Definition {
    /// A definition that says nothing yet. It gets its id when it is stored.
    pub fn new(object: Object) -> Self {
        Self {
            id: ObjectId::default(),
            object,
            query: String::new(),
            namespace: String::new(),
            columns: Vec::new(),
            keys: Vec::new(),
            semantics: 0,
            dependencies: Vec::new(),
        }
    }

    /// What another definition has if it needs this one.
    pub fn as_dependency(&self) -> Dependency {
        Dependency::new(self.object.clone(), self.id, Vec::new())
    }

    /// Its need of the object with this name, if it has one.
    pub fn dependency_on(&self, object: &Object) -> Option<&Dependency> {
        self.dependencies.iter().find(|dependency| dependency.object.collides_with(object))
    }
}

/// Something that a definition names, as it was then.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Dependency {
    /// The object.
    pub object: Object,
    /// Its id. A view may have been replaced since.
    pub id: ObjectId,
    /// A table's columns.
    pub columns: Vec<SeenColumn>,
}

impl Dependency {
    /// A need.
    pub fn new(object: Object, id: ObjectId, columns: Vec<SeenColumn>) -> Self {
        Self { object, id, columns }
    }
}

/// A column as a definition saw it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SeenColumn {
    /// Its id.
    pub field: FieldId,
    /// The name that the definition knows it by, whatever it is called now.
    pub name: String,
    /// Whether the definition reads it, so that it cannot be dropped.
    pub is_read: bool,
}
