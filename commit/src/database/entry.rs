//! Drafting an entry: each request is resolved against the head, and against the requests before it.

use std::collections::HashMap;
use std::sync::Arc;

use fragmenta_format::{
    Catalog, CatalogChange, CatalogEdit, CatalogTransaction, Edit, EditBody, Entity, Error,
    Features, Manifest, Result, Stamp, TableEdit, TableId, TransactionId, Version,
};

use super::DatabaseLog;
use super::listing::large_edit_name;
use super::request::{Outcome, Request, TableRequest};
use super::reservation::Sign;
use crate::files::{in_log, write_unsynced};
use crate::resolve::resolve;
use crate::{Committed, objects};

/// A longer edit goes into a file of its own, so that readers of other tables need not fetch it.
const INLINE_BYTES: usize = 16 << 10;

/// An entry for the position after `base`.
pub(super) struct EntryDraft<'a> {
    log: &'a DatabaseLog,
    base: &'a Catalog,
    /// The reservations that its requests must heed.
    signs: Vec<Sign>,
    pub(super) entry: CatalogEdit,
    /// The database with the requests so far.
    pub(super) catalog: Catalog,
    /// The tables that those requests change.
    pub(super) tables: HashMap<TableId, EditedTable>,
    /// The paths of the large edits that were written for it.
    pub(super) large_edits: Vec<String>,
}

#[derive(Default)]
pub(super) struct EditedTable {
    pub(super) manifest: Arc<Manifest>,
    edits: Vec<Edit>,
}

impl<'a> EntryDraft<'a> {
    pub(super) fn new(log: &'a DatabaseLog, base: &'a Catalog, signs: Vec<Sign>) -> Result<Self> {
        base.features().check_writer().map_err(|error| error.in_file(log.folder.prefix()))?;
        let stamp = Stamp {
            version: base.position().next(),
            transaction: TransactionId::new(log.environment.random()),
            timestamp: log.environment.now().max(base.stamp().timestamp),
        };
        let (mut entry, mut catalog) =
            (CatalogEdit::new(stamp, base.stamp().transaction), base.clone());
        if !base.features().has_one_log() {
            entry.changes.push(CatalogChange::RequireFeatures(Features::one_log()));
        }
        catalog.apply(&entry).map_err(Error::invalid)?;
        Ok(Self {
            log,
            base,
            signs,
            entry,
            catalog,
            tables: HashMap::new(),
            large_edits: Vec::new(),
        })
    }

    /// Adds `request`, or says why not. Unless it is added, the draft stays as it was.
    pub(super) fn add(&mut self, request: &mut Request) -> Result<Outcome> {
        if let Some(committed) = self.find_earlier_attempt(request)? {
            let confirmed = self.log.confirm(self.base.position());
            confirmed.map_err(|error| self.log.unknown(self.base.position(), &error))?;
            return Ok(Outcome::Settled(committed));
        }
        request.in_doubt.take_if(|position| *position <= self.base.position());
        let table = request.table.as_ref();
        let blocks = |sign: &&Sign| match (sign.table, table) {
            (None, _) => true,
            (Some(id), Some(table)) => {
                id == table.history.id && sign.blocks(table.transaction.priority)
            }
            (Some(_), None) => false,
        };
        if let Some(sign) = self.signs.iter().find(blocks) {
            return Ok(Outcome::Blocked(*sign));
        }

        let (mut changes, mut committed) = (Vec::new(), None);
        if let Some(table) = table {
            match self.resolve_table(table)? {
                Outcome::Added(resolved) => committed = resolved,
                Outcome::Settled(resolved) if !request.actions.is_empty() => committed = resolved,
                other => return Ok(other),
            }
        }
        if let Some(steps) = &request.steps {
            changes = steps(&self.catalog)?;
        }
        for action in &request.actions {
            changes.extend(objects::resolve(&self.catalog, action, &|id| self.manifest(id))?);
        }
        if let Some((table, Committed { manifest, edit: Some(edit), .. })) =
            table.zip(committed.as_ref())
        {
            let (history, id) = (&table.history, table.history.id);
            objects::check_columns(&self.catalog, &changes, &*self.manifest(id)?, manifest, id)?;
            if history.is_format_1(&self.catalog) {
                let last = history.fence()?;
                if last.version.next() != edit.stamp.version {
                    return Ok(Outcome::Deferred);
                }
                changes.insert(0, CatalogChange::SetVersion(id, last));
            }
            changes.push(CatalogChange::EditTable(Arc::new(self.store_edit(id, edit)?)));
        }

        self.push(CatalogTransaction { id: request.id, changes })?;
        if let Some((table, Committed { manifest, edit: Some(edit), .. })) =
            table.zip(committed.as_ref())
        {
            let edited = self.tables.entry(table.history.id).or_default();
            edited.manifest = manifest.clone();
            edited.edits.push(edit.clone());
        }
        Ok(Outcome::Added(committed))
    }

    fn push(&mut self, transaction: CatalogTransaction) -> Result<()> {
        let mut catalog = self.catalog.clone();
        catalog.extend(&transaction).map_err(Error::invalid)?;
        self.catalog = catalog;
        self.entry.transactions.push(transaction);
        Ok(())
    }

    /// Does what must come before the first write to a database of format 1, or to a backup.
    pub(super) fn prepare_database(&mut self) -> Result<()> {
        if !self.base.features().has_one_log() {
            self.fence_tables()?;
        }
        if self.base.backup_of().is_some() && self.catalog.backup_of().is_none() {
            let unfinished = self.log.files_ahead_of(self.base)?;
            // If another writer came first, the files may be that writer's, and this entry will lose its position.
            if !unfinished.is_empty() && self.log.head()?.stamp() == self.base.stamp() {
                self.log.store.delete_all(&unfinished)?;
            }
        }
        Ok(())
    }

    /// Fences all tables. One that is damaged is left until it is written.
    fn fence_tables(&mut self) -> Result<()> {
        let ids = self.base.tables().map(|(_, id)| *id);
        let ids = Vec::from_iter(ids.filter(|id| self.catalog.latest(*id).is_none()));
        let changes = self.log.folder.each(&ids, |id| match self.log.history(*id).fence() {
            Err(Error::Corrupt { .. } | Error::Unsupported { .. }) => Ok(None),
            last => Ok(Some(CatalogChange::SetVersion(*id, last?))),
        })?;
        let changes = Vec::from_iter(changes.into_iter().flatten());
        let id = self.entry.stamp.transaction;
        if changes.is_empty() { Ok(()) } else { self.push(CatalogTransaction { id, changes }) }
    }

    /// A table with the requests so far.
    fn manifest(&self, id: TableId) -> Result<Arc<Manifest>> {
        match self.tables.get(&id) {
            Some(edited) => Ok(edited.manifest.clone()),
            None => self.log.history(id).head(self.base),
        }
    }

    /// Looks for the request in the log, and on the way learns what others did to its table.
    fn find_earlier_attempt(&self, request: &mut Request) -> Result<Option<Option<Committed>>> {
        let Some(TableRequest { history, transaction, concurrent }) = &mut request.table else {
            return match request.in_doubt.map(|at| self.base.has_committed(request.id, at)) {
                Some(None) => Err(Error::conflict("the log was trimmed past it")),
                found => Ok((found == Some(Some(true))).then_some(None)),
            };
        };
        let latest = history.latest(self.base)?.version;
        if self.base.discarded().contains(&history.id)
            || (latest == Version::default() && concurrent.until() > latest)
        {
            return Err(gone(history.id));
        }
        if concurrent.until() > latest {
            let read = transaction.read;
            return Err(Error::invalid(format!(
                "the transaction read version {read}, which the table does not have"
            )));
        }
        let edits = history.edits(self.base, concurrent.until(), latest)?.ok_or_else(|| {
            Error::conflict(format!(
                "a vacuum has trimmed the log past version {}",
                transaction.read
            ))
        })?;
        for edit in edits {
            if edit.stamp.transaction == transaction.id {
                let (manifest, edit) = (history.head(self.base)?, Some(Edit::clone(&edit)));
                return Ok(Some(Some(Committed { manifest, edit, warnings: Vec::new() })));
            }
            concurrent.add(&edit);
        }
        Ok(None)
    }

    fn resolve_table(&self, request: &TableRequest) -> Result<Outcome> {
        let TableRequest { history, transaction, concurrent } = request;
        if self.catalog.dropped().contains_key(&history.id)
            || self.catalog.discarded().contains(&history.id)
        {
            return Err(gone(history.id));
        }
        let earlier = self.tables.get(&history.id).map_or(&[][..], |edited| &edited.edits);
        let is_repeated = earlier.iter().any(|edit| edit.stamp.transaction == transaction.id);
        let head = self.manifest(history.id)?;
        // A table of format 1 may have moved on since its edits were read.
        let has_moved = earlier.is_empty() && head.version() != concurrent.until();
        if is_repeated || has_moved {
            return Ok(Outcome::Deferred);
        }
        head.features().check_writer().map_err(|error| error.in_file(history.folder.prefix()))?;
        let mut concurrent = std::borrow::Cow::Borrowed(concurrent);
        earlier.iter().for_each(|edit| concurrent.to_mut().add(edit));
        let stamp = Stamp {
            version: head.version().next(),
            transaction: transaction.id,
            timestamp: self.entry.stamp.timestamp.max(head.stamp().timestamp),
        };
        let resolved = resolve(transaction, &concurrent, &head, stamp)?;
        if resolved.edit.is_none() {
            return Ok(Outcome::Settled(Some(resolved)));
        }
        let watch = transaction.watch.as_ref();
        match watch
            .map(|watch| concurrent.unchecked_rows(watch, &head))
            .filter(|rows| !rows.is_empty())
        {
            Some(_) if !earlier.is_empty() => Ok(Outcome::Deferred),
            Some(rows) => Ok(Outcome::Check(head, rows)),
            None => Ok(Outcome::Added(Some(resolved))),
        }
    }

    fn store_edit(&mut self, table: TableId, edit: &Edit) -> Result<TableEdit> {
        let bytes = edit.to_bytes();
        if bytes.len() <= INLINE_BYTES {
            return Ok(TableEdit::new(table, edit.stamp, EditBody::Inline(bytes.into())));
        }
        let name = large_edit_name(self.entry.stamp.version, self.log.environment.random());
        let path = in_log(&self.log.folder, &name);
        write_unsynced(&self.log.folder, &path, &bytes)
            .inspect_err(|_| drop(self.log.store.delete(&path)))?;
        self.large_edits.push(path);
        Ok(TableEdit::new(table, edit.stamp, EditBody::File(name)))
    }
}

fn gone(table: TableId) -> Error {
    Error::missing(Entity::Table, table)
}
