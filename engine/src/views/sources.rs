//! Reads a table as the source of a view: with the columns that the view's definition saw, and as
//! the difference between two versions.

use std::sync::Arc;

use fragmenta_coverage::RowSet;
use fragmenta_format::{
    Change, Dependency, Edit, FieldId, Manifest, Object, RowChanges, SeenColumn, TransactionId,
};

use crate::{Error, Result, Scan, SearchMode, Snapshot, Table, Version};

/// The rows that may differ between two versions. An updated row is in both scans.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Difference {
    /// The rows as they are in the other version, under this version's column names.
    pub before: Scan,
    /// The rows as they are in this version.
    pub after: Scan,
    /// The number of distinct rows in the two scans.
    pub rows: u64,
    /// The ids of the rows in `before`, and of those in `after`.
    pub row_ids: [RowSet; 2],
    /// The [`commit_id`](Snapshot::commit_id) of the other version.
    pub other_commit: Option<TransactionId>,
}

impl Snapshot {
    /// Returns a definition's dependency on this table. `is_read` tells, by name, which columns the
    /// definition reads.
    pub fn as_dependency(&self, is_read: impl Fn(&str) -> bool) -> Dependency {
        let name = self.table.name().clone();
        let seen = self.manifest().schema().columns().map(|(field, column)| SeenColumn {
            field,
            name: column.name().clone(),
            is_read: is_read(column.name()),
            data_type: is_read(column.name()).then(|| column.data_type().clone()),
        });
        let object = if self.lineage().is_some() {
            Object::MaterializedView(name)
        } else {
            Object::Table(name)
        };
        Dependency::new(object, self.table.object_id(), seen.collect())
    }

    /// Returns this snapshot with the columns that a definition saw: under their names at that
    /// time, and without those added since.
    pub fn seen_as(&self, dependency: &Dependency) -> Result<Self> {
        let schema = self.manifest().schema();
        if let Some(lost) = dependency
            .columns
            .iter()
            .find(|column| column.is_read && schema.by_id(column.field).is_none())
        {
            return Err(Error::invalid(format!(
                "table '{}' no longer has the column '{}'",
                self.table.name(),
                lost.name
            )));
        }
        let seen = dependency.columns.iter().map(|column| (column.field, &column.name));
        if seen.clone().eq(schema.columns().map(|(id, field)| (id, field.name()))) {
            return Ok(self.clone());
        }
        let reader = self.reader.narrowed(Arc::new(self.manifest().with_columns(seen)?));
        Ok(Self { reader: Arc::new(reader), ..self.clone() })
    }

    /// Returns the current name of a column that a definition saw, or `None` if it was dropped.
    pub fn name_of(&self, column: &SeenColumn) -> Option<&str> {
        Some(self.manifest().schema().by_id(column.field)?.name())
    }

    /// Returns this snapshot with `mode` as the search mode of every read.
    #[must_use]
    pub fn with_search_mode(&self, mode: SearchMode) -> Self {
        let table =
            Table::new(self.table.database.with_search_mode(mode), self.table.state.clone());
        Self { table, ..self.clone() }
    }

    /// Returns whether a column that is `NOT NULL` in this version allows NULL in version `other`.
    pub fn has_stricter_nulls_than(&self, other: Version) -> Result<bool> {
        let columns = self.manifest().schema().columns();
        let required: Vec<FieldId> =
            columns.filter(|(_, column)| !column.is_nullable()).map(|(id, _)| id).collect();
        if required.is_empty() || other == self.version() {
            return Ok(false);
        }
        let then = self.table.monitor().watch(|| self.table.state.log.at(other))?;
        Ok(required.iter().filter_map(|id| then.schema().by_id(*id)).any(|old| old.is_nullable()))
    }

    /// Returns the rows that were inserted, deleted, or written in one of `columns` between this
    /// version and `other`, which may be earlier or later. It reads only the log.
    pub fn difference(&self, other: Version, columns: &[impl AsRef<str>]) -> Result<Difference> {
        self.check_followed()?;
        let fields = columns
            .iter()
            .map(|name| Ok(self.manifest().schema().field(name.as_ref())?.0))
            .collect::<Result<Vec<FieldId>>>()?;
        let mut dependency = self.as_dependency(|_| false);
        dependency
            .columns
            .iter_mut()
            .for_each(|column| column.is_read = fields.contains(&column.field));
        let then = if other == self.version() {
            self.clone()
        } else {
            self.table.snapshot_at(other)?.seen_as(&dependency)?
        };

        let edits =
            self.table.state.log.edits(other.min(self.version()), other.max(self.version()))?;
        let updated = edits.as_ref().and_then(|edits| {
            RowChanges::of(edits).updated_in(&fields, self.reader.whole(), then.reader.whole())
        });
        let versions: [&Manifest; 2] = [then.manifest(), self.manifest()];
        let [before, after] = match edits.zip(updated) {
            Some((edits, updated)) => {
                let touched = &added_or_removed(&edits, versions) | &updated;
                let [before, after] = versions.map(|table| live_among(table, &touched));
                let unchanged = &(&before & &after) - &updated;
                [&before - &unchanged, &after - &unchanged]
            }
            None => versions.map(|table| table.fragments().live().clone()),
        };
        let scan = |table: &Self, rows: RowSet| {
            table.scan().search_mode(SearchMode::Full).without_indexes().uncached().within(rows)
        };
        Ok(Difference {
            rows: (&before | &after).len(),
            row_ids: [before.clone(), after.clone()],
            other_commit: then.commit_id(),
            before: scan(&then, before),
            after: scan(self, after),
        })
    }

    /// Returns the id of the commit that made this version. Inside a transaction, the transaction's own versions have
    /// none yet.
    pub fn commit_id(&self) -> Option<TransactionId> {
        let is_committed = self.table.last_committed(self.version()) == self.version();
        is_committed.then(|| self.manifest().stamp().transaction)
    }
}

/// Returns every row that is live in only one of the `versions` which `edits` lie between, and perhaps others.
fn added_or_removed(edits: &[Edit], versions: [&Manifest; 2]) -> RowSet {
    let mut rows = RowSet::new();
    for change in edits.iter().flat_map(|edit| &edit.changes) {
        match change {
            Change::DeleteRows(deleted) => rows |= deleted,
            Change::AddFragment(fragment) => rows |= fragment.rows.set(),
            Change::RemoveFragments(ids) => {
                let removed =
                    ids.iter().flat_map(|id| versions.map(|table| table.fragments().get(id)));
                removed.flatten().for_each(|fragment| rows |= fragment.rows.set());
            }
            _ => {}
        }
    }
    rows
}

fn live_among(table: &Manifest, rows: &RowSet) -> RowSet {
    table.fragments().locate(rows).iter().map(|(_, live)| live).collect()
}
