//! Turns the names that a statement writes into table names.

use datafusion::common::TableReference;
use datafusion::execution::SessionState;
use datafusion::prelude::SessionContext;
use datafusion::sql::sqlparser::ast::ObjectName;
use fragmenta::{Result, TableName};
use fragmenta_provider::from_parser;

use crate::resolver::Resolver;
use crate::syntax::table_reference;
use crate::temporary::TemporaryNames;

/// The prefix that [`mark_unqualified`] puts before the default namespace.
pub(crate) const UNQUALIFIED: &str = "(unqualified) ";

fn temporary_names(state: &SessionState) -> TemporaryNames {
    let resolver = state.config().get_extension::<Resolver>();
    resolver.map(|resolver| resolver.temporary_names()).unwrap_or_default()
}

/// Lets the catalog tell `t` from `db.t`, since only the first may mean a temporary table. DataFusion adds the default
/// namespace to a name before it asks the catalog, so this marks that namespace.
pub(super) fn mark_unqualified(mut state: SessionState) -> SessionState {
    if !temporary_names(&state).is_empty() {
        state.config_mut().options_mut().catalog.default_schema.insert_str(0, UNQUALIFIED);
    }
    state
}

/// Resolves table references against the session's temporary objects and its default namespace.
#[derive(Clone)]
pub(crate) struct Names {
    pub(crate) default_namespace: String,
    temporary: TemporaryNames,
}

impl Names {
    pub(crate) fn of(context: &SessionContext) -> Self {
        let state = context.state_ref();
        let state = state.read();
        let default_namespace = state.config_options().catalog.default_schema.clone();
        Self { default_namespace, temporary: temporary_names(&state) }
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
        self.temporary.resolve(table.schema(), table.table(), &self.default_namespace)
    }
}
