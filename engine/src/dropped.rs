//! Dropping, restoring and purging tables.

use std::sync::Arc;

use fragmenta_commit::CatalogAction;
use fragmenta_format::{Catalog, Object, SUBSOURCE_PROPERTIES, TableId};

use crate::handle::TableState;
use crate::{Database, Entity, Error, ObjectId, Result, Table, TableName, Timestamp};

/// A dropped table that [`Database::undrop_table`] can restore.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DroppedTable {
    /// The table's last name, or its id if the log no longer has the name.
    pub name: TableName,
    /// The table's id, which is also the name of its folder.
    pub id: ObjectId,
    /// When the table was dropped.
    pub dropped_at: Timestamp,
    /// The number of rows at the time of the drop, or `None` if the table's log is damaged. Such a
    /// table can still be restored and then repaired.
    pub rows: Option<u64>,
}

/// Returns the id, name and drop time of each dropped table in `catalog`, most recent first.
fn dropped_in(catalog: &Catalog) -> Vec<(TableId, TableName, Timestamp)> {
    let mut all = Vec::from_iter(catalog.dropped().iter().map(|(id, table)| {
        let by_id = || TableName::new(TableName::DEFAULT_NAMESPACE, id.to_string());
        (*id, table.name.clone().unwrap_or_else(by_id), table.at)
    }));
    all.sort_by_key(|(id, _, time)| {
        std::cmp::Reverse((*time, catalog.latest(*id).map(|last| last.timestamp)))
    });
    all
}

fn matches_name(id: TableId, name: &TableName, wanted: &TableName) -> bool {
    name.owner().is_alike(wanted) || wanted.table() == id.to_string()
}

impl Database {
    /// Drops a table, after which its handles return errors. Fails if a view depends on the table.
    ///
    /// Existing snapshots stay readable, and [`undrop_table`](Self::undrop_table) can restore the
    /// table, until [`maintenance`](Self::maintenance) removes its files. That happens after the
    /// table's `history.retention`, which is 7 days by default.
    pub fn drop_table(&self, name: impl Into<TableName>) -> Result<()> {
        self.drop_object(&Object::Table(name.into()), false)
    }

    /// Drops a table and deletes its files immediately. With `cascade`, the views that depend on it
    /// are purged too.
    ///
    /// If no table has this name, purges the dropped tables that had it.
    pub fn purge_table(&self, name: impl Into<TableName>, cascade: bool) -> Result<()> {
        self.check_no_transaction("a purge")?;
        let name = name.into();
        let catalog = self.head()?;
        let object = Object::Table(name.clone());
        let earlier =
            dropped_in(&catalog).into_iter().filter(|(id, had, _)| matches_name(*id, had, &name));
        let mut actions = Vec::from_iter(earlier.map(|(id, ..)| CatalogAction::Discard(id)));
        if actions.is_empty() || catalog.table(&name).is_ok() {
            actions = vec![CatalogAction::Drop { object, cascade, purge: true }];
        }
        self.using_reserve(|| self.shared.catalog.commit(actions.clone()))?;
        let catalog = self.head()?;
        let discarded = catalog.dropped().keys().filter(|id| catalog.discarded().contains(id));
        discarded.into_iter().try_for_each(|id| self.remove_table(*id))?;
        self.restore_reserve();
        self.shared.catalog.trim()
    }

    /// Returns the dropped tables that can be restored, most recent first.
    pub fn dropped_tables(&self) -> Result<Vec<DroppedTable>> {
        let catalog = self.head()?;
        let mut tables = Vec::new();
        for (id, name, dropped_at) in dropped_in(&catalog) {
            if catalog.discarded().contains(&id) || name.owner() != name {
                continue;
            }
            let head = self.readable_head(&catalog, id)?;
            if head.as_ref().is_none_or(|head| head.lineage().is_none()) {
                let rows = head.map(|head| head.fragments().live().len());
                tables.push(DroppedTable { name, id: id.into(), dropped_at, rows });
            }
        }
        Ok(tables)
    }

    /// Restores a dropped table with its history, tags and indexes. `name` is a table id, or a
    /// name, which selects the table that was most recently dropped under it.
    ///
    /// The table gets its old name back unless `new_name` is given. A subsource has missed changes, so it comes back as
    /// an ordinary table.
    pub fn undrop_table(
        &self,
        name: impl Into<TableName>,
        new_name: Option<TableName>,
    ) -> Result<Table> {
        let name = name.into();
        let dropped = self.dropped_tables()?;
        let id_of = |table: &DroppedTable| TableId::new(table.id.get());
        let Some(table) =
            dropped.iter().find(|table| matches_name(id_of(table), &table.name, &name))
        else {
            let known = dropped.iter().map(|table| table.name.to_string());
            return Err(Error::not_found(Entity::DroppedTable, &name.to_string(), known));
        };
        let new_name = new_name.unwrap_or_else(|| table.name.clone());
        let undrop = |database: &Self| {
            database
                .shared
                .catalog
                .commit(vec![CatalogAction::Undrop(id_of(table), new_name.clone())])
        };
        match self.readable_head(&*self.head()?, id_of(table))? {
            Some(head) if head.source().is_some() => {
                self.as_follower().atomically("undrop", |database| {
                    undrop(database)?;
                    database
                        .table(&new_name)?
                        .set_properties(&SUBSOURCE_PROPERTIES.map(|name| (name, None)))
                        .map(drop)
                })?
            }
            _ => undrop(self)?,
        }
        Ok(Table::new(
            self.clone(),
            Arc::new(TableState::new(&self.shared, new_name, id_of(table))),
        ))
    }
}
