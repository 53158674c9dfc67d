//! Copies logs to a backup. Readers see the copies only once [`DatabaseLog::publish_backup`] has
//! committed them.

use std::collections::BTreeMap;
use std::sync::Arc;

use fragmenta_format::{
    Catalog, CatalogChange, Change, Edit, EditBatch, Error, FileRef, Floors, Manifest, OwnerId,
    Result, Stamp, TableId, Version,
};

use super::TableLog;
use crate::DatabaseLog;
use crate::files::raise_floor;

/// The maximum number of edits in one file of a backup's log, which bounds the file's size.
const BATCH_EDITS: usize = 256;

fn trimmed() -> Error {
    Error::conflict("a vacuum trimmed the log during the backup")
}

impl TableLog {
    /// Returns the files that `head` and its tags need. With `with_history`, it adds those of every
    /// retained version.
    pub fn files_of(
        &self,
        head: &Manifest,
        with_history: bool,
    ) -> Result<BTreeMap<String, FileRef>> {
        if with_history {
            return Ok(self.retention(head, head.floors())?.needed);
        }
        let named = |file: &FileRef| (file.name.clone(), file.clone());
        let mut files: BTreeMap<String, FileRef> = head.files().map(named).collect();
        for tagged in head.tags().values() {
            files.extend(self.rebuild(*tagged)?.files().map(named));
        }
        Ok(files)
    }

    /// Returns whether `commit` is in the history of `head`, the table's latest version. A commit
    /// that was trimmed from the log is assumed to be.
    pub fn descends_from(&self, head: &Manifest, commit: Stamp) -> Result<bool> {
        if commit.version >= head.version() {
            return Ok(commit == head.stamp());
        }
        let edits = self.edits(commit.version.previous(), commit.version)?;
        Ok(edits.is_none_or(|edits| edits.iter().all(|edit| edit.stamp == commit)))
    }

    /// Copies the edits and checkpoints that bring `target` from the version `stored` to `head`.
    /// Returns the number of edits that the target's log must keep.
    pub fn copy_to(
        &self,
        target: &Self,
        stored: Version,
        head: &Manifest,
        with_history: bool,
    ) -> Result<u64> {
        let floor = if with_history { self.floor()? } else { head.version() };
        if with_history && floor > head.floors().version.max(Version::new(1)) {
            return Err(trimmed());
        }
        let after = stored.max(floor.previous());
        let mut edits = self.edits(after, head.version())?.ok_or_else(trimmed)?;
        // Without history, each copied version raises the version floor to itself.
        let floor_at = |manifest: &Manifest| {
            Change::SetFloors(Floors { version: manifest.version(), ..manifest.floors() })
        };
        if !with_history {
            for edit in &mut edits {
                edit.changes.retain(|change| !matches!(change, Change::SetFloors(_)));
                edit.changes.push(floor_at(head));
            }
        }
        for batch in edits.chunks(BATCH_EDITS) {
            let bodies = batch.iter().map(|edit: &Edit| edit.to_bytes().into());
            target.history.write_batch(batch[0].stamp.version, &EditBatch(bodies.collect()))?;
        }

        if after > stored {
            for version in head.tags().values().filter(|tagged| **tagged < after).chain([&after]) {
                // The backup may already be at this version, so the checkpoint must match what it
                // holds.
                let mut copy = Manifest::clone(&*self.rebuild(*version)?);
                if !with_history {
                    copy.extend(&[floor_at(&copy)], copy.counters()).map_err(Error::internal)?;
                }
                target.history.write_checkpoint(&copy)?;
            }
            raise_floor(target.folder(), floor)?;
        }
        if with_history && edits.len() > 1 {
            target.history.write_checkpoint(head)?;
        }
        Ok(head.version().next().get() - floor.get())
    }
}

impl DatabaseLog {
    /// Atomically gives this database the names and definitions of `source`, and sets its tables to
    /// `versions`. It conflicts if this database is no longer at the position `seen`.
    ///
    /// A table that the source has dropped is dropped here too. If the source has also removed its
    /// files, it is discarded. Sources are paused, since their slots belong to the original.
    pub fn publish_backup(
        self: &Arc<Self>,
        seen: Version,
        source: Arc<Catalog>,
        source_id: OwnerId,
        versions: Vec<(TableId, Stamp)>,
    ) -> Result<()> {
        self.commit_derived(move |draft| {
            if draft.position() != seen.next() {
                return Err(Error::conflict("the backup was changed while it was being written"));
            }
            let mut changes = vec![CatalogChange::MarkBackup(source_id)];
            if source.features() != draft.features() {
                changes.push(CatalogChange::RequireFeatures(source.features().clone()));
            }
            changes
                .extend(versions.iter().map(|(id, stamp)| CatalogChange::SetVersion(*id, *stamp)));
            let lacks =
                |catalog: &Catalog, table: &(_, _)| catalog.table(&table.0).ok() != Some(table);
            let gone = Vec::from_iter(draft.tables().filter(|table| lacks(&source, table)));
            changes.extend(gone.iter().map(|(name, _)| CatalogChange::DropTable(name.clone())));
            let new = source.tables().filter(|table| lacks(draft, table));
            changes.extend(new.map(|(name, id)| CatalogChange::AddTable(name.clone(), *id)));
            for id in gone.iter().map(|(_, id)| id).chain(draft.dropped().keys()) {
                let is_kept = source.dropped().contains_key(id) && !source.discarded().contains(id);
                if !is_kept && source.name_of(*id).is_none() {
                    changes.push(CatalogChange::DiscardTable(*id));
                }
            }
            let counts = source.sequences().iter();
            let counts = counts.filter(|(ids, taken)| {
                source.name_of(ids.0).is_some() && draft.sequences().get(ids) != Some(taken)
            });
            changes.extend(
                counts.map(|((table, id), taken)| CatalogChange::SetSequence(*table, *id, *taken)),
            );
            // Defining a source again also lets its progress jump to any revision.
            if draft.definitions() != source.definitions() || !source.progress().is_empty() {
                changes
                    .extend(draft.definitions().iter().map(|old| CatalogChange::Undefine(old.id)));
                changes.extend(source.definitions().iter().cloned().map(CatalogChange::Define));
            }
            for (id, progress) in source.progress() {
                let mut paused = progress.clone();
                Arc::make_mut(&mut paused).is_paused = true;
                changes.push(CatalogChange::SetProgress(*id, paused));
            }
            Ok(changes)
        })
    }

    /// Forgets the discarded `tables` of a backup once their files are deleted. Unlike other
    /// commits, this one keeps the database marked as a backup.
    pub fn forget_in_backup(self: &Arc<Self>, tables: Vec<TableId>) -> Result<()> {
        self.commit_derived(move |catalog| {
            let forgotten = tables.iter().copied().map(CatalogChange::ForgetTable);
            Ok(forgotten.chain(catalog.backup_of().map(CatalogChange::MarkBackup)).collect())
        })
    }
}
