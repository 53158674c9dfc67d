//! Repairs the database's log.

use std::collections::BTreeMap;
use std::sync::Arc;

use fragmenta_format::{
    Catalog, CatalogChange, CatalogEdit, CatalogTransaction, Change, Error, Features, ObjectId,
    Result, Stamp, TableId, TransactionId, Version, catch_damage,
};

use super::listing::receipt_path;
use super::put::Put;
use super::{DatabaseLog, stored_tables};
use crate::files::{CHECKPOINTS, ENTRIES, floor, put_shared};

/// The maximum number of missing entries that a repair accepts. A file at a position beyond that is
/// taken to be a stray, because a real log would have a checkpoint in between.
const MAX_LOST_ENTRIES: u64 = 100_000;

/// The damage that was found in a log, and what a repair would lose.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct LogDamage {
    /// One error for each damaged or missing file.
    pub errors: Vec<Error>,
    /// Descriptions of what cannot be recovered.
    pub losses: Vec<String>,
    /// Whether the damage was repaired.
    pub is_mended: bool,
}

/// The catalog that can be rebuilt from the readable entries.
#[derive(Default)]
struct Salvage {
    catalog: Catalog,
    /// The entries that were recovered from their receipts.
    restored: Vec<CatalogEdit>,
    losses: Vec<String>,
    /// For each table that lost edits, the last version that had to be left out.
    left_out: BTreeMap<TableId, Version>,
}

impl DatabaseLog {
    /// Finds the damage, and repairs it if `approves` returns true.
    ///
    /// Entries are restored from their receipts, and new checkpoints replace the old ones. An entry
    /// without a receipt is lost, and so are the later commits that depended on it.
    pub fn repair(
        self: &Arc<Self>,
        approves: impl FnOnce(&LogDamage) -> bool,
    ) -> Result<LogDamage> {
        let errors = self.verify()?;
        if errors.is_empty() {
            return Ok(LogDamage::default());
        }
        let Salvage { catalog, restored, losses, .. } = self.salvage()?;
        let mut damage = LogDamage { errors, losses, is_mended: false };
        if !approves(&damage) {
            return Ok(damage);
        }
        if damage.losses.is_empty() {
            for entry in restored {
                let path = ENTRIES.path(&self.folder, entry.stamp.version);
                self.store.delete(&path)?;
                put_shared(&self.folder, &path, &entry.to_bytes())?;
            }
        } else {
            self.restart_from(catalog)?;
        }
        damage.is_mended = true;
        self.trim().map(|()| damage)
    }

    fn salvage(&self) -> Result<Salvage> {
        let (listing, last) = self.extent()?;
        let checkpoints = CHECKPOINTS.list(&self.folder)?;
        let catalog = catch_damage(self.latest_checkpoint(&checkpoints, floor(&self.folder)?))?;
        let catalog = catalog.map_err(|damage| {
            Error::corrupt(
                "catalog",
                format!("{damage}, and no other checkpoint is left; restore a backup"),
            )
        })?;
        if last.get() - catalog.position().get() > listing.entries.len() as u64 + MAX_LOST_ENTRIES {
            let stray = ENTRIES.path(&self.folder, last);
            return Err(Error::corrupt(
                &stray,
                "it is too far from the other entries to be one of this log",
            ));
        }
        let mut salvage = Salvage { catalog, ..Salvage::default() };
        for position in (salvage.catalog.position().next().get()..=last.get()).map(Version::new) {
            let mut entry = catch_damage(self.entry(position))?.ok().flatten();
            for (_, id) in listing.receipts.iter().filter(|(listed, _)| *listed == position) {
                if entry.is_none() {
                    let receipt =
                        self.read_entry(&receipt_path(&self.folder, position, *id), position);
                    entry = catch_damage(receipt)?.ok().flatten();
                    salvage.restored.extend(entry.clone());
                }
            }
            let mut next = salvage.catalog.clone();
            match entry {
                Some(entry) if salvage.losses.is_empty() && next.apply(&entry).is_ok() => {
                    salvage.catalog = next
                }
                entry => self.apply_after_loss(&mut salvage, position, entry)?,
            }
        }
        if !salvage.losses.is_empty() {
            self.adopt_checkpoints(&mut salvage.catalog)?;
        }
        salvage
            .left_out
            .retain(|id, last| salvage.catalog.latest(*id).unwrap_or_default().version < *last);
        for (id, last) in &salvage.left_out {
            let first = salvage.catalog.latest(*id).unwrap_or_default().version.next();
            let name = salvage.catalog.name_of(*id).map_or(id.to_string(), ToString::to_string);
            salvage.losses.push(format!("{} of table '{name}'", first.up_to(*last)));
        }
        Ok(salvage)
    }

    /// Advances each table to its last checkpoint, if that belongs to a version whose entry is
    /// lost. Otherwise a new commit would reuse the checkpoint's version number.
    fn adopt_checkpoints(&self, catalog: &mut Catalog) -> Result<()> {
        let ids = stored_tables(catalog);
        let mut changes = Vec::new();
        for (id, latest) in ids.filter_map(|id| Some((*id, catalog.latest(*id)?))) {
            let history = self.history(id);
            if let Some(last) =
                CHECKPOINTS.list(&history.folder)?.pop().filter(|last| *last > latest.version)
            {
                let stored = catch_damage(history.read_checkpoint(last))?;
                changes
                    .extend(stored.map(|manifest| CatalogChange::SetVersion(id, manifest.stamp())));
            }
        }
        let id = TransactionId::new(self.environment.random());
        catalog.extend(&CatalogTransaction { id, changes }).map_err(Error::internal)
    }

    /// Advances past a lost entry, or past an entry that follows a loss. Transactions that still
    /// apply are kept, and the others are recorded as losses.
    fn apply_after_loss(
        &self,
        salvage: &mut Salvage,
        position: Version,
        entry: Option<CatalogEdit>,
    ) -> Result<()> {
        let before = salvage.catalog.stamp();
        let mut empty = CatalogEdit::new(Stamp { version: position, ..before }, before.transaction);
        empty.changes.push(CatalogChange::RequireFeatures(Features::one_log()));
        salvage.catalog.apply(&empty).map_err(Error::internal)?;
        let Some(CatalogEdit { stamp, changes, transactions, .. }) = entry else {
            salvage.losses.push(format!("the commits in entry {position} of the database's log"));
            return Ok(());
        };
        if salvage.losses.is_empty() {
            salvage
                .losses
                .push(format!("the commits that entry {position} of the database's log followed"));
        }
        for transaction in std::iter::once(CatalogTransaction { id: stamp.transaction, changes })
            .chain(transactions)
        {
            let mut next = salvage.catalog.clone();
            if next.extend(&transaction).is_ok()
                && transaction.changes.iter().all(|change| self.has_sources(&next, change))
            {
                salvage.catalog = next;
                continue;
            }
            for change in transaction.changes {
                match change {
                    CatalogChange::EditTable(edit) => {
                        salvage.left_out.insert(edit.table, edit.stamp.version);
                    }
                    CatalogChange::AddTable(name, _) => {
                        salvage.losses.push(format!("the creation of '{name}'"))
                    }
                    CatalogChange::Define(new) => {
                        salvage.losses.push(format!("the definition of {}", new.object))
                    }
                    _ => {}
                }
            }
        }
        Ok(())
    }

    /// Returns whether `catalog` has everything that `change` depends on: a definition's
    /// dependencies, a state table's view, or the source versions in a view's lineage.
    fn has_sources(&self, catalog: &Catalog, change: &CatalogChange) -> bool {
        match change {
            CatalogChange::Define(new) => {
                new.dependencies.iter().all(|dependency| catalog.find(&dependency.object).is_some())
            }
            CatalogChange::AddTable(name, _) => catalog.table(&name.owner()).is_ok(),
            CatalogChange::EditTable(edit) => {
                let has = |(id, version): (&ObjectId, &Version)| {
                    *version <= catalog.latest(TableId::new(id.get())).unwrap_or_default().version
                };
                let fits = |change: &Change| !matches!(change, Change::SetLineage(from) if !from.iter().all(has));
                self.history(edit.table)
                    .decode(edit)
                    .is_ok_and(|edit| edit.changes.iter().all(fits))
            }
            _ => true,
        }
    }

    /// Makes `catalog` the head. The new entry names itself as its predecessor, so no process can
    /// replay it on a cached catalog, and each loads the new checkpoint.
    fn restart_from(&self, mut catalog: Catalog) -> Result<()> {
        let before = catalog.stamp();
        let transaction = TransactionId::new(self.environment.random());
        let stamp = before.next(transaction, self.environment.now());
        catalog.apply(&CatalogEdit::new(stamp, before.transaction)).map_err(Error::internal)?;
        self.store.delete_all(&self.files_ahead_of(&catalog)?)?;
        match self.put(&CatalogEdit::new(stamp, transaction), &[]) {
            Put::Won(_) => self.checkpoint(&catalog),
            Put::Refused(error) | Put::Unknown(error) => Err(error),
            Put::Lost { .. } | Put::InDoubt => {
                Err(Error::conflict("a writer committed during the repair; run it again"))
            }
        }
    }
}
