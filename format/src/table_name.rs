//! The names of tables and views.

use std::fmt;

use crate::{Error, Result};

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
    pub fn state_table(&self, number: usize) -> Self {
        Self::new(&self.namespace, format!("{}$state{number}", self.table))
    }

    /// The view that it is a state table of, or else itself.
    #[must_use]
    pub fn owner(&self) -> Self {
        Self::new(&self.namespace, self.table.split('$').next().unwrap_or_default())
    }

    pub(crate) fn folded(&self) -> Self {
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
