//! Applies entries of the database's log to a [`Catalog`].

use std::sync::Arc;

use super::{Catalog, DroppedTable, MAX_REMEMBERED};
use crate::{
    CatalogChange, CatalogEdit, CatalogTransaction, FormatError, TableId, TableName, Version,
};

impl Catalog {
    /// Applies the log's next entry. After an error the catalog is partly changed, and must be
    /// discarded.
    pub fn apply(&mut self, entry: &CatalogEdit) -> Result<(), FormatError> {
        FormatError::ensure(
            entry.stamp.version == self.position().next(),
            "it is not the next entry of the log",
        )?;
        FormatError::ensure(
            entry.parent.is_none_or(|parent| parent == self.stamp.transaction),
            "it does not follow from the entry before it",
        )?;
        self.stamp = entry.stamp;
        entry.changes.iter().try_for_each(|change| self.apply_change(change))?;
        entry.transactions.iter().try_for_each(|transaction| self.extend(transaction))
    }

    /// Applies one more transaction of the current entry. A writer uses this while it builds the
    /// entry.
    pub fn extend(&mut self, transaction: &CatalogTransaction) -> Result<(), FormatError> {
        let CatalogTransaction { id, changes } = transaction;
        self.backup_of.take_if(|_| !changes.is_empty());
        changes.iter().try_for_each(|change| self.apply_change(change))?;
        if changes.iter().any(|change| {
            !matches!(change, CatalogChange::EditTable(_) | CatalogChange::SetSequence(..))
        }) {
            let remembered = Arc::make_mut(&mut self.remembered);
            remembered.push_back((self.stamp.version, *id));
            remembered.drain(..remembered.len().saturating_sub(MAX_REMEMBERED));
        }
        Ok(())
    }

    /// Drops the edits up to `position` from memory, after they have been copied to their tables'
    /// own logs.
    pub fn mark_copied(&mut self, position: Version) {
        self.recent.retain(|table, edits| {
            let copied = edits.partition_point(|(edit_position, _)| *edit_position <= position);
            if let Some((_, last)) = edits.drain(..copied).next_back() {
                Arc::make_mut(&mut self.copied).insert(*table, last.stamp);
            }
            !edits.is_empty()
        });
    }

    fn apply_change(&mut self, change: &CatalogChange) -> Result<(), FormatError> {
        match change {
            CatalogChange::RequireFeatures(features) => self.features.require(features)?,
            CatalogChange::AddTable(name, id) => {
                if self.dropped.contains_key(id) {
                    Arc::make_mut(&mut self.dropped).remove(id);
                }
                self.add(name.clone(), *id)?;
            }
            CatalogChange::DropTable(name) => {
                let removed = Arc::make_mut(&mut self.tables).remove(&name.folded());
                let (name, id) =
                    removed.ok_or_else(|| FormatError::malformed("it drops a missing table"))?;
                let dropped = DroppedTable { name: Some(name), at: self.stamp.timestamp };
                Arc::make_mut(&mut self.dropped).insert(id, dropped);
            }
            CatalogChange::DiscardTable(id) => {
                Arc::make_mut(&mut self.discarded).insert(*id);
            }
            CatalogChange::ForgetTable(id) => {
                Arc::make_mut(&mut self.dropped).remove(id);
                Arc::make_mut(&mut self.discarded).remove(id);
                Arc::make_mut(&mut self.copied).remove(id);
                Arc::make_mut(&mut self.sequences).retain(|(table, _), _| table != id);
                self.recent.remove(id);
            }
            CatalogChange::Define(definition) => {
                let is_free = self.definition(&definition.object).is_none();
                FormatError::ensure(is_free, "two definitions share a name")?;
                Arc::make_mut(&mut self.definitions).push(definition.clone());
            }
            CatalogChange::Undefine(id) => {
                Arc::make_mut(&mut self.definitions).retain(|definition| definition.id != *id);
                Arc::make_mut(&mut self.progress).remove(id);
            }
            CatalogChange::EditTable(edit) => {
                let next = self.latest(edit.table).unwrap_or_default().version.next();
                FormatError::ensure(
                    edit.stamp.version == next,
                    "it skips or repeats a table's version",
                )?;
                self.recent.entry(edit.table).or_default().push((self.stamp.version, edit.clone()));
            }
            CatalogChange::SetSequence(table, sequence, taken) => {
                Arc::make_mut(&mut self.sequences).insert((*table, *sequence), *taken);
            }
            CatalogChange::SetProgress(source, progress) => {
                let last = Arc::make_mut(&mut self.progress).insert(*source, progress.clone());
                FormatError::ensure(
                    last.is_none_or(|last| last.revision.checked_add(1) == Some(progress.revision)),
                    "it skips or repeats the progress of a source",
                )?;
            }
            CatalogChange::MarkBackup(source) => self.backup_of = Some(*source),
            CatalogChange::SetVersion(id, stamp) => {
                self.recent.remove(id);
                Arc::make_mut(&mut self.copied).insert(*id, *stamp);
            }
        }
        Ok(())
    }

    pub(crate) fn add(&mut self, name: TableName, id: TableId) -> Result<(), FormatError> {
        let taken = Arc::make_mut(&mut self.tables).insert(name.folded(), (name, id));
        FormatError::ensure(taken.is_none(), "two tables share a name")
    }
}
