//! Creating and renaming a table, and replacing an existing table's columns and rows.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use fragmenta_commit::{Action, CatalogAction, NewFragment, Transaction};
use fragmenta_format::{Catalog, Counters, Definition, Object, Schema, TableId};

use crate::handle::TableState;
use crate::{
    Database, Error, Result, Rows, Snapshot, StagedRows, Table, TableName, Version, WriteOptions,
};

impl Database {
    /// Creates a table from a schema or from its first rows, as version 1. A column of Arrow's
    /// `Null` type is created as text.
    pub fn create_table<'a>(
        &self,
        name: impl Into<TableName>,
        rows: impl Into<Rows<'a>>,
    ) -> Result<Table> {
        self.create_table_with(name, rows, &WriteOptions::new())
    }

    /// Like [`create_table`](Self::create_table), with options.
    pub fn create_table_with<'a>(
        &self,
        name: impl Into<TableName>,
        rows: impl Into<Rows<'a>>,
        options: &WriteOptions,
    ) -> Result<Table> {
        self.create(name.into(), rows.into(), options, false)
    }

    /// Creates a table, or replaces the columns and rows of an existing table in a new version.
    ///
    /// The table keeps its history, its tags and its retention property. Its indexes, computed
    /// columns and other properties are dropped. The call fails if a view reads the table. If
    /// `rows` were [read from](Rows::read_from) the table, the call conflicts with any change since
    /// that read.
    pub fn replace_table<'a>(
        &self,
        name: impl Into<TableName>,
        rows: impl Into<Rows<'a>>,
        options: &WriteOptions,
    ) -> Result<Table> {
        self.create(name.into(), rows.into(), options, true)
    }

    /// Renames a table, a view or a materialized view, possibly into another namespace.
    ///
    /// It keeps its history, indexes and constraints, and the views that read it follow it. Handles that were
    /// opened under the old name return errors. To swap two names, rename three times in one
    /// [transaction](Self::transaction).
    pub fn rename(&self, from: impl Into<TableName>, to: impl Into<TableName>) -> Result<()> {
        let (from, to) = (from.into(), to.into());
        [&from, &to].into_iter().for_each(|name| self.record_lookup(name));
        let rename = vec![CatalogAction::Rename { from, to }];
        self.monitor().watch(|| self.shared.catalog.commit(rename))
    }

    fn create(
        &self,
        name: TableName,
        rows: Rows<'_>,
        options: &WriteOptions,
        replace: bool,
    ) -> Result<Table> {
        let catalog = self.head()?;
        let rows = rows.for_new_table();
        check_name_is_free(&catalog, &Object::Table(name.clone()), replace)?;
        let Ok(table) = self.table_in(&catalog, &name) else {
            let publish = |new: &Table, transaction: &mut Transaction| {
                transaction.catalog.push(add_table(new, None, replace));
                Ok(())
            };
            return rows
                .write_with_retries(|rows| self.new_table(name.clone(), rows, options, publish));
        };
        table.with_cleanup(|table| match table.source_of(&rows) {
            Some(read) => table.pin(read).replace(rows, options, true),
            None => table.snapshot_in(&catalog)?.replace(rows, options, false),
        })?;
        Ok(table)
    }

    /// Writes a new table and commits its first version. `complete` may add to that commit once the
    /// rows are written. The table stays unnamed unless it adds the action that names it.
    pub(crate) fn new_table(
        &self,
        name: TableName,
        rows: Rows<'_>,
        options: &WriteOptions,
        complete: impl FnOnce(&Table, &mut Transaction) -> Result<()>,
    ) -> Result<Table> {
        let schema = options.partition(Schema::new(rows.schema(), &mut Counters::default())?)?;
        let id = TableId::new(self.shared.environment.random());
        let table = Table::new(self.clone(), Arc::new(TableState::new(&self.shared, name, id)));
        let created = table.with_cleanup(|table| {
            let files = table.write_fragments(Version::default(), &schema, rows, options)?;
            let actions = [
                vec![Action::CreateTable(schema)],
                options.actions_with_properties(Action::Append(files))?,
            ]
            .concat();
            let mut transaction = table.transaction(Version::default(), "create_table", actions);
            complete(table, &mut transaction)?;
            table.commit_transaction(&transaction)
        });
        match created {
            Ok(_) => Ok(table),
            Err(unknown @ Error::UnknownOutcome { .. }) => Err(unknown),
            Err(error) => {
                // Ignore a failed cleanup, which would hide `error`. Maintenance removes a folder
                // that is left.
                table.folder().store().delete_folder(table.folder().prefix()).unwrap_or_default();
                Err(table.explain_failed_creation(error))
            }
        }
    }
}

impl Snapshot {
    /// Writes some of the rows that will replace the table's, without committing them. Every process must give the
    /// same columns and options, on the same version.
    pub fn stage_replacement<'a>(
        &self,
        rows: impl Into<Rows<'a>>,
        options: &WriteOptions,
    ) -> Result<Vec<StagedRows>> {
        let rows = rows.into().for_new_table();
        self.stage_with(&self.replacement_schema(&rows, options)?, rows, options)
    }

    /// Replaces the table as [`Database::replace_table`] does, with the results of
    /// [`stage_replacement`](Self::stage_replacement). It conflicts with any change of rows since this version.
    pub fn commit_replacement(
        &self,
        columns: SchemaRef,
        staged: impl IntoIterator<Item = StagedRows>,
        options: &WriteOptions,
    ) -> Result<()> {
        let schema = self.replacement_schema(&Rows::from(columns).for_new_table(), options)?;
        let (mut files, mut seen) = (Vec::new(), HashSet::new());
        for part in staged.into_iter().filter(|part| seen.insert(part.origin.transaction)) {
            self.table.check_origin(&part.origin)?;
            if part.origin.version != self.version()
                || part.files.iter().any(|(_, data)| data.fields != schema.ids())
            {
                return Err(Error::invalid("the rows were staged for another replacement"));
            }
            files.extend(part.files.into_iter().map(|(part, data)| NewFragment::new(part, data)));
        }
        self.replace_with(schema, files, options, true)
    }

    /// Commits new columns and rows. If `is_source`, the rows were derived from this version, and
    /// any later change is a conflict.
    fn replace(&self, rows: Rows<'_>, options: &WriteOptions, is_source: bool) -> Result<()> {
        let schema = self.replacement_schema(&rows, options)?;
        let files = self.table.write_fragments(self.version(), &schema, rows, options)?;
        self.replace_with(schema, files, options, is_source)
    }

    /// Returns the schema that the table has once `rows` have replaced this version.
    fn replacement_schema(&self, rows: &Rows<'_>, options: &WriteOptions) -> Result<Schema> {
        let old = self.manifest();
        let mut counters = old.counters();
        let new = Schema::new(rows.schema(), &mut Counters::default())?;
        // An unchanged column keeps its id, so that the change feed can report its old values.
        let columns = new.columns().map(|(_, field)| {
            let same = old.schema().field(field.name()).ok().filter(|(_, before)| *before == field);
            Ok((same.map_or_else(|| counters.take_field(), |(id, _)| Ok(id))?, field.clone()))
        });
        options.partition(new.with_columns(columns.collect::<Result<_>>()?)?)
    }

    fn replace_with(
        &self,
        schema: Schema,
        files: Vec<NewFragment>,
        options: &WriteOptions,
        is_source: bool,
    ) -> Result<()> {
        let (table, old) = (&self.table, self.manifest());
        let replace = Action::Replace {
            files,
            schema,
            first_new_field: old.counters().field,
            replaced: is_source.then(|| old.fragments().live().clone()),
        };
        let mut transaction = table.transaction(
            self.version(),
            "replace_table",
            options.actions_with_properties(replace)?,
        );
        transaction.catalog.push(CatalogAction::Detach(table.id()));
        table.commit_transaction(&transaction).map(drop)
    }
}

/// Returns the catalog action that registers `table` under its name.
pub(crate) fn add_table(
    table: &Table,
    definition: Option<Arc<Definition>>,
    replace: bool,
) -> CatalogAction {
    CatalogAction::AddTable { name: table.name().clone(), id: table.id(), definition, replace }
}

/// Fails if the name of `object` is invalid or taken. The commit checks this too, but only after
/// all rows are written.
pub(crate) fn check_name_is_free(catalog: &Catalog, object: &Object, replace: bool) -> Result<()> {
    object.relation().map_or(Ok(()), TableName::check)?;
    match catalog.find(object).filter(|(taken, _)| !replace || taken.entity() != object.entity()) {
        Some((taken, _)) => {
            Err(Error::AlreadyExists { entity: taken.entity(), name: taken.name() })
        }
        None => Ok(()),
    }
}
