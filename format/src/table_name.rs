//! The names of tables and views.

use std::fmt;

use crate::{Error, Result};

/// A table's name within a namespace. Names keep their case, but no two tables may differ only in
/// case.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TableName {
    namespace: String,
    table: String,
}

impl TableName {
    /// The namespace of an unqualified name.
    pub const DEFAULT_NAMESPACE: &str = "db";

    /// Creates the name `namespace.table`. Either part may contain any character, including a dot.
    pub fn new(namespace: impl Into<String>, table: impl Into<String>) -> Self {
        Self { namespace: namespace.into(), table: table.into() }
    }

    /// Parses `table`, `namespace.table` or `catalog.namespace.table`. Fails if the catalog is not
    /// this database.
    pub fn parse(name: &str) -> Result<Self> {
        name.rsplitn(3, '.').nth(2).map_or(Ok(()), Self::check_catalog).map(|()| name.into())
    }

    /// Fails unless `catalog` is one of the accepted names for this database.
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

    /// Fails if this name is not allowed for a user's table.
    pub fn check(&self) -> Result<()> {
        if self.namespace.is_empty() || self.table.is_empty() {
            return Err(Error::invalid(format!(
                "'{self}' is not a valid table name: a part of it is empty"
            )));
        }
        if self.table.contains('$') {
            return Err(Error::invalid(format!(
                "'{self}' is not a valid table name: '$' is reserved for system tables"
            )));
        }
        Ok(())
    }

    /// Whether the two names are equal, ignoring case.
    pub fn is_alike(&self, other: &Self) -> bool {
        self.folded() == other.folded()
    }

    /// Format 1 kept a materialized view's state in tables named `<view>$state<n>`. For such a name, returns the
    /// view's. Any other name is returned unchanged.
    #[must_use]
    pub fn owner(&self) -> Self {
        Self::new(&self.namespace, self.table.split('$').next().unwrap_or_default())
    }

    pub(crate) fn folded(&self) -> Self {
        Self::new(self.namespace.to_lowercase(), self.table.to_lowercase())
    }
}

/// Parses a name like [`TableName::parse`], but never fails. An unknown catalog stays part of the
/// namespace, so that `backup.db.t` never refers to `t`.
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

/// Omits the default namespace.
impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.namespace != Self::DEFAULT_NAMESPACE {
            write!(f, "{}.", self.namespace)?;
        }
        f.write_str(&self.table)
    }
}
