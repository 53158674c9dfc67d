//! The catalog's definitions of views and other objects, and their dependencies.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use arrow::datatypes::DataType;

use crate::features::{NAMESPACES, RENAMED_SOURCES, SOURCES};
use crate::{Entity, Features, FieldId, ObjectId, TableName, Version};

/// The sources from which a view's rows were derived.
///
/// Each source table maps to the version that was read. Sources that have no version are recorded
/// as an id with version 0: each view's definition, each tag's position, and the SQL semantics.
pub type Lineage = BTreeMap<ObjectId, Version>;

/// An object in a database, identified by kind and name. Tables, views and materialized views share
/// one set of names.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Object {
    /// A table.
    Table(TableName),
    /// A stored query.
    View(TableName),
    /// A read-only table that holds a query's rows.
    MaterializedView(TableName),
    /// An in-memory copy of a table's or view's rows, ordered by a key. Its name is unique within
    /// that table or view.
    Arrangement(TableName, String),
    /// A set of arrangements.
    Cluster(String),
    /// A namespace that was created explicitly, and so exists even while it is empty.
    Namespace(String),
    /// The address of an upstream database, and how to log in to it.
    Connection(String),
    /// An upstream database whose tables are followed.
    Source(String),
}

impl Object {
    /// The object's name if it is a table, a view or a materialized view.
    pub fn relation(&self) -> Option<&TableName> {
        match self {
            Self::Table(name) | Self::View(name) | Self::MaterializedView(name) => Some(name),
            _ => None,
        }
    }

    /// The object's name as text. An arrangement's name does not include its table.
    pub fn name(&self) -> String {
        match self {
            Self::Table(name) | Self::View(name) | Self::MaterializedView(name) => name.to_string(),
            Self::Arrangement(_, name)
            | Self::Cluster(name)
            | Self::Namespace(name)
            | Self::Connection(name)
            | Self::Source(name) => name.clone(),
        }
    }

    /// The object's kind, for error messages.
    pub fn entity(&self) -> Entity {
        match self {
            Self::Table(_) => Entity::Table,
            Self::View(_) => Entity::View,
            Self::MaterializedView(_) => Entity::MaterializedView,
            Self::Arrangement(..) => Entity::Index,
            Self::Cluster(_) => Entity::Cluster,
            Self::Namespace(_) => Entity::Namespace,
            Self::Connection(_) => Entity::Connection,
            Self::Source(_) => Entity::Source,
        }
    }

    /// Whether the two objects have the same name, ignoring case, so that a database cannot hold
    /// both.
    pub fn collides_with(&self, other: &Self) -> bool {
        let is_alike = |a: &str, b: &str| a.to_lowercase() == b.to_lowercase();
        match (self, other) {
            (Self::Arrangement(a, name), Self::Arrangement(b, other)) => {
                a.is_alike(b) && is_alike(name, other)
            }
            (Self::Cluster(a), Self::Cluster(b))
            | (Self::Namespace(a), Self::Namespace(b))
            | (Self::Connection(a), Self::Connection(b))
            | (Self::Source(a), Self::Source(b)) => is_alike(a, b),
            _ => self.relation().zip(other.relation()).is_some_and(|(a, b)| a.is_alike(b)),
        }
    }

    /// Whether this object is an arrangement of the table or view `name`.
    pub fn arranges(&self, name: &TableName) -> bool {
        matches!(self, Self::Arrangement(table, _) if table.is_alike(name))
    }

    fn rename(&mut self, from: &TableName, to: &TableName) {
        if let Self::Table(name)
        | Self::View(name)
        | Self::MaterializedView(name)
        | Self::Arrangement(name, _) = self
            && name.is_alike(from)
        {
            name.clone_from(to);
        }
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

/// The definition of any object but a table. The engine stores it and enforces its dependencies, but never parses
/// its SQL.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Definition {
    /// The id, which changes when the definition is replaced. A materialized view has the id of its
    /// table.
    pub id: ObjectId,
    /// The object that is defined.
    pub object: Object,
    /// A view's query, as it was written. [`current_name`](Self::current_name) resolves its names.
    pub query: String,
    /// The default namespace for unqualified names in `query`.
    pub namespace: String,
    /// The column names of a view, or of the rows that an arrangement holds.
    pub columns: Vec<String>,
    /// An arrangement's key expressions, in which `$1`, `$2` and so on refer to `columns`.
    pub keys: Vec<String>,
    /// The [`SEMANTICS`](crate::SEMANTICS) of the release that stored the definition.
    pub semantics: u32,
    /// The objects that cannot be dropped while this definition exists.
    pub dependencies: Vec<Dependency>,
    /// The least time between two refreshes of a materialized view by maintenance. With `None`, maintenance refreshes
    /// the view after every change.
    pub refresh_every: Option<Duration>,
    /// The memory that a cluster's arrangements may take, in bytes.
    pub memory_bytes: Option<u64>,
    /// For each earlier definition of this view, by id, its number of columns. `CREATE OR REPLACE` may add columns,
    /// and a dependant keeps seeing only those of the definition that it was created on.
    pub earlier_widths: BTreeMap<ObjectId, u32>,
    /// How long a vacuum keeps the old versions of the tables that an arrangement reads.
    pub retains: Option<Duration>,
    /// The options of a connection or a source. They never hold a password.
    pub options: BTreeMap<String, String>,
}

impl Definition {
    /// Creates an empty definition of `object`. The id is assigned when the definition is stored.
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
            refresh_every: None,
            memory_bytes: None,
            earlier_widths: BTreeMap::new(),
            retains: None,
            options: BTreeMap::new(),
        }
    }

    /// Returns the features that a catalog with this definition requires, if there are any.
    pub fn features(&self) -> Option<Features> {
        let feature = match self.object {
            Object::Namespace(_) => NAMESPACES,
            Object::Connection(_) | Object::Source(_) => SOURCES,
            _ if self.dependencies.iter().any(|source| source.written.is_some()) => RENAMED_SOURCES,
            _ => return None,
        };
        Some(Features { reader: [feature.to_owned()].into(), ..Features::default() })
    }

    /// Returns the current name of the table or view that the definition's query calls `written`.
    pub fn current_name(&self, written: &TableName) -> TableName {
        let mut sources = self.dependencies.iter();
        let renamed =
            sources.find(|source| source.written_name().is_some_and(|name| name.is_alike(written)));
        renamed.and_then(|source| source.object.relation()).unwrap_or(written).clone()
    }

    /// Returns this definition with the table or view `from` renamed to `to`.
    #[must_use]
    pub fn after_rename(&self, from: &TableName, to: &TableName) -> Self {
        let mut renamed = self.clone();
        renamed.object.rename(from, to);
        for source in &mut renamed.dependencies {
            if let Some(name) = source.object.relation().filter(|name| name.is_alike(from)) {
                let written = source.written.take().unwrap_or_else(|| name.clone());
                source.written = Some(written).filter(|written| !written.is_alike(to));
            }
            source.object.rename(from, to);
        }
        renamed
    }

    /// Returns the entry that another definition records when it depends on this one.
    pub fn as_dependency(&self) -> Dependency {
        Dependency::new(self.object.clone(), self.id, Vec::new())
    }

    /// Returns this definition's direct dependency on the object with the name of `object`, if any.
    pub fn dependency_on(&self, object: &Object) -> Option<&Dependency> {
        self.dependencies.iter().find(|dependency| dependency.object.collides_with(object))
    }
}

/// An object that a definition refers to, as it was when the definition was stored.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Dependency {
    /// The object, under the name that it has now.
    pub object: Object,
    /// The object's id at that time. A view may have been replaced since.
    pub id: ObjectId,
    /// The object's columns at that time, if it is a table.
    pub columns: Vec<SeenColumn>,
    pub(crate) written: Option<TableName>,
}

impl Dependency {
    /// Creates a dependency.
    pub fn new(object: Object, id: ObjectId, columns: Vec<SeenColumn>) -> Self {
        Self { object, id, columns, written: None }
    }

    /// Returns the name that the definition's query uses, if the object has been renamed since.
    pub fn written_name(&self) -> Option<&TableName> {
        self.written.as_ref()
    }
}

/// A table's column, as it was when a definition that depends on the table was stored.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SeenColumn {
    /// The column's id.
    pub field: FieldId,
    /// The name that the definition uses, even if the column has been renamed since.
    pub name: String,
    /// Whether the definition reads the column, in which case the column cannot be dropped.
    pub is_read: bool,
    /// The column's type if the definition reads the column, in which case the type cannot change. Definitions of
    /// format 1 lack it.
    pub data_type: Option<DataType>,
}
