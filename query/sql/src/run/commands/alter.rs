//! Runs `RENAME TO`, and an `ALTER TABLE` with several actions. All functions here block.

use datafusion::common::TableReference;
use fragmenta::{Database, Entity, Error, Result, TableName};
use fragmenta_format::Object;

use crate::output::Output;
use crate::run::Runner;
use crate::syntax::Command;
use crate::temporary::NAMESPACE as TEMPORARY;

impl Runner {
    /// Runs `actions` in order, as one commit. Each action sees the results of those before it.
    pub(super) fn alter_table(
        &self,
        name: &TableName,
        if_exists: bool,
        actions: &[Command],
    ) -> Result<Output> {
        if if_exists && !self.exists(name)? {
            return Ok(Output::default());
        }
        if let [action] = actions {
            return self.dispatch(action.clone());
        }
        self.database
            .table(name)?
            .atomically("alter_table", |table| self.dispatch_all(table.database(), actions))
    }

    /// Runs `commands` in order on `database`, and returns their warnings.
    pub(super) fn dispatch_all(&self, database: &Database, commands: &[Command]) -> Result<Output> {
        let runner = Self { database: database.clone(), ..self.clone() };
        let mut warnings = Vec::new();
        for command in commands {
            runner.resolver.restart(runner.database.clone(), &runner.cluster);
            warnings.extend_from_slice(runner.dispatch(command.clone())?.warnings());
        }
        Ok(Output::default().with_warnings(warnings))
    }

    /// Renames a table or a view. As in PostgreSQL, `ALTER TABLE` accepts any `kind`, and a new name without a namespace
    /// stays in the old one.
    pub(super) fn rename(
        &self,
        kind: Entity,
        from: &TableName,
        to: &TableReference,
        if_exists: bool,
    ) -> Result<Output> {
        if if_exists && !self.exists(from)? {
            return Ok(Output::default());
        }
        let view = match kind {
            Entity::View => Some(Object::View(from.clone())),
            Entity::MaterializedView => Some(Object::MaterializedView(from.clone())),
            _ => None,
        };
        if let Some(view) = view {
            self.resolver.snapshot().get(&view)?;
        }
        let to = TableName::new(to.schema().unwrap_or(from.namespace()), to.table());
        if (from.namespace() == TEMPORARY) != (to.namespace() == TEMPORARY) {
            return Err(Error::invalid("a rename cannot make an object temporary or permanent"));
        }
        self.database.rename(from, to).map(|()| Output::default())
    }

    /// Whether a table or a view has this name.
    fn exists(&self, name: &TableName) -> Result<bool> {
        match self.database.table(name) {
            _ if self.resolver.snapshot().view(name)?.is_some() => Ok(true),
            Err(Error::NotFound { entity: Entity::Table, .. }) => Ok(false),
            found => found.map(|_| true),
        }
    }
}
