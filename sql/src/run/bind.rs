//! Points a statement at tables that plain names cannot give.

use std::ops::ControlFlow;
use std::sync::Arc;

use datafusion::sql::parser::Statement as DataFusionStatement;
use datafusion::sql::sqlparser::ast::{Ident, ObjectName, Statement, TableObject, VisitorMut};
use fragmenta::{Error, Result, Snapshot, Table};

use super::Names;
use crate::bridge::from_parser;
use crate::catalog::Catalog;
use crate::provider::Provider;
use crate::syntax::{table_reference, visit};

/// Its calls block.
pub(super) struct Binder {
    catalog: Catalog,
    names: Names,
}

impl Binder {
    pub(super) fn new(catalog: Catalog, names: Names) -> Self {
        Self { catalog, names }
    }

    pub(super) fn bind(
        mut self,
        mut statement: DataFusionStatement,
    ) -> Result<DataFusionStatement> {
        visit(&mut statement, &mut self).map(|()| statement)
    }

    fn pin(&self, name: &ObjectName) -> Result<(Table, Snapshot)> {
        self.catalog.pin(&self.names.resolve(&table_reference(name.clone()).map_err(from_parser)?))
    }

    fn bind_insert_target(&self, name: &mut ObjectName) -> Result<()> {
        let (table, snapshot) = self.pin(name)?;
        let label = table.name().table().to_owned();
        let bound =
            self.catalog.bind(&label, Arc::new(Provider::new(table, snapshot).for_insert()));
        *name = ObjectName::from(vec![Ident::with_quote('"', bound)]);
        Ok(())
    }
}

impl VisitorMut for Binder {
    type Break = Error;

    fn post_visit_statement(&mut self, statement: &mut Statement) -> ControlFlow<Error> {
        match statement {
            Statement::Insert(insert) => match &mut insert.table {
                TableObject::TableName(name) => flow(self.bind_insert_target(name)),
                _ => ControlFlow::Continue(()),
            },
            _ => ControlFlow::Continue(()),
        }
    }
}

fn flow(outcome: Result<()>) -> ControlFlow<Error> {
    outcome.map_or_else(ControlFlow::Break, ControlFlow::Continue)
}
