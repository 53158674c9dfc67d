//! Creating a table whose first rows are written by many processes.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use fragmenta_format::{Object, TableId};

use crate::create::{add_table, check_name_is_free};
use crate::handle::TableState;
use crate::{Database, Error, ObjectId, Result, Rows, StagedRows, Table, TableName, WriteOptions};

/// A new table that is not in the catalog yet. Any process can stage rows for it, and no reader
/// sees it until it is [published](Self::publish).
#[derive(Clone, Debug)]
pub struct DraftTable(Table);

impl Database {
    /// Starts a new table, which [`DraftTable::publish`] will register as `name`.
    pub fn draft_table(
        &self,
        name: impl Into<TableName>,
        schema: SchemaRef,
        options: &WriteOptions,
    ) -> Result<DraftTable> {
        self.check_no_transaction("a draft table")?;
        let name = name.into();
        check_name_is_free(&*self.head()?, &Object::Table(name.clone()), false)?;
        let rows = Rows::from(schema).for_new_table();
        let id = self.new_table(name.clone(), rows, options, |_, _| Ok(()))?.object_id();
        Ok(self.resume_draft(name, id))
    }

    /// Returns a handle to the draft with this `name` and [`id`](DraftTable::id), which another
    /// process may have started.
    pub fn resume_draft(&self, name: impl Into<TableName>, id: ObjectId) -> DraftTable {
        let mut state = TableState::new(&self.shared, name.into(), TableId::new(id.get()));
        state.is_draft = true;
        DraftTable(Table::new(self.clone(), Arc::new(state)))
    }
}

impl DraftTable {
    /// Returns the id to pass to [`Database::resume_draft`].
    pub fn id(&self) -> ObjectId {
        self.0.object_id()
    }

    /// Writes `rows` as [`Table::stage`] does.
    pub fn stage<'a>(
        &self,
        rows: impl Into<Rows<'a>>,
        options: &WriteOptions,
    ) -> Result<StagedRows> {
        self.0.stage(rows, options).map_err(|error| self.0.explain_failed_creation(error))
    }

    /// Appends the staged rows, and then registers the table under its name. Fails if the name has
    /// been taken since the draft was started.
    pub fn publish(self, staged: impl IntoIterator<Item = StagedRows>) -> Result<Table> {
        let Self(table) = self;
        let name = || table.database.shared.catalog.commit(vec![add_table(&table, None, false)]);
        table
            .append_staged(staged)
            .and_then(|_| name())
            .map_err(|error| table.explain_failed_creation(error))?;
        table.database.table(table.name())
    }

    /// Removes the draft's files. Fails if the draft was published.
    pub fn discard(self) -> Result<()> {
        let Self(table) = self;
        let catalog = table.database.head()?;
        if catalog.tables().any(|(_, id)| *id == table.id())
            || catalog.dropped().contains_key(&table.id())
        {
            return Err(Error::invalid(format!(
                "table '{}' was published, so it is no longer a draft",
                table.name()
            )));
        }
        table.database.remove_table(table.id())
    }
}
