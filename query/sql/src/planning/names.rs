//! Turns the names that a statement writes into table names.

use datafusion::common::TableReference;
use datafusion::prelude::SessionContext;
use datafusion::sql::sqlparser::ast::ObjectName;
use fragmenta::{Result, TableName};
use fragmenta_provider::from_parser;

use crate::syntax::table_reference;

/// Resolves table references against the session's default namespace.
#[derive(Clone)]
pub(crate) struct Names {
    pub(crate) default_namespace: String,
}

impl Names {
    pub(crate) fn of(context: &SessionContext) -> Self {
        let state = context.state_ref();
        Self { default_namespace: state.read().config_options().catalog.default_schema.clone() }
    }

    pub(crate) fn resolve_written(&self, name: &ObjectName) -> Result<TableName> {
        Ok(self.resolve(&table_reference(name.clone()).map_err(from_parser)?))
    }

    /// Resolves a name that is given as a string, such as a table function's argument.
    pub(crate) fn resolve_text(&self, name: &str) -> Result<TableName> {
        let table = TableReference::from(name);
        table.catalog().map_or(Ok(()), TableName::check_catalog).map(|()| self.resolve(&table))
    }

    pub(crate) fn resolve(&self, table: &TableReference) -> TableName {
        TableName::new(table.schema().unwrap_or(&self.default_namespace), table.table())
    }
}
