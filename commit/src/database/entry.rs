//! Drafts the next entry of the database's log from a group of requests.
//!
//! Each request is resolved against the head plus the requests that were added before it, so the
//! entry has the effect of committing them one after another.

use std::collections::HashMap;
use std::sync::Arc;

use fragmenta_format::{
    Catalog, CatalogChange, CatalogEdit, CatalogTransaction, Edit, EditBody, Entity, Error,
    Features, Manifest, Result, Stamp, TableEdit, TableId, TransactionId, Version,
};

use super::DatabaseLog;
use super::listing::large_edit_name;
use super::request::{Outcome, Request, TableRequest};
use super::reservation::Lease;
use crate::files::{in_log, write_unsynced};
use crate::resolve::resolve;
use crate::{Committed, objects};

/// The maximum size of an edit that is stored inside its entry. A larger edit gets a file of its
/// own, so that readers of other tables need not fetch it.
const INLINE_BYTES: usize = 16 << 10;

/// An entry for the position after `base`.
pub(super) struct EntryDraft<'a> {
    log: &'a DatabaseLog,
    base: &'a Catalog,
    /// The leases of the reservations that may block a request.
    leases: Vec<Lease>,
    pub(super) entry: CatalogEdit,
    /// The catalog after the requests that were added so far.
    pub(super) catalog: Catalog,
    /// The tables that those requests change.
    pub(super) tables: HashMap<TableId, EditedTable>,
    /// The paths of the files that were written for this entry's large edits.
    pub(super) large_edits: Vec<String>,
}

#[derive(Default)]
pub(super) struct EditedTable {
    pub(super) manifest: Arc<Manifest>,
    edits: Vec<Edit>,
}

impl<'a> EntryDraft<'a> {
    pub(super) fn new(log: &'a DatabaseLog, base: &'a Catalog, leases: Vec<Lease>) -> Result<Self> {
        base.features().check_writer().map_err(|error| error.in_file(log.folder.prefix()))?;
        let stamp = Stamp {
            version: base.position().next(),
            transaction: TransactionId::new(log.environment.random()),
            timestamp: log.environment.now().max(base.stamp().timestamp),
        };
        let mut entry = CatalogEdit::new(stamp, base.stamp().transaction);
        let mut catalog = base.clone();
        if !base.features().has_one_log() {
            entry.changes.push(CatalogChange::RequireFeatures(Features::one_log()));
        }
        catalog.apply(&entry).map_err(Error::internal)?;
        Ok(Self {
            log,
            base,
            leases,
            entry,
            catalog,
            tables: HashMap::new(),
            large_edits: Vec::new(),
        })
    }

    /// Resolves `request` and adds it to the entry, unless the outcome says otherwise. A request
    /// that is not added leaves the draft unchanged.
    pub(super) fn add(&mut self, request: &mut Request) -> Result<Outcome> {
        if let Some(committed) = self.find_earlier_attempt(request)? {
            let confirmed = self.log.confirm(self.base.position());
            confirmed.map_err(|error| self.log.unknown(self.base.position(), &error))?;
            return Ok(Outcome::Settled(committed));
        }
        request.in_doubt.take_if(|position| *position <= self.base.position());
        let table = request.table.as_ref();
        let blocks = |lease: &&Lease| match (lease.table, table) {
            (None, _) => true,
            (Some(id), Some(table)) => {
                id == table.history.id && lease.blocks(table.transaction.priority)
            }
            (Some(_), None) => false,
        };
        if let Some(lease) = self.leases.iter().find(blocks) {
            return Ok(Outcome::Blocked(*lease));
        }

        let mut changes = Vec::new();
        let mut committed = None;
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
            let history = &table.history;
            let id = table.history.id;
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

    /// Prepares a database of format 1, or a backup, for its first ordinary write.
    pub(super) fn prepare_database(&mut self) -> Result<()> {
        if !self.base.features().has_one_log() {
            self.fence_tables()?;
        }
        if self.base.backup_of().is_some() && self.catalog.backup_of().is_none() {
            let unfinished = self.log.files_ahead_of(self.base)?;
            // If another writer has committed, the files may belong to that writer. They are left
            // alone, and this entry will lose its position.
            if !unfinished.is_empty() && self.log.head()?.stamp() == self.base.stamp() {
                self.log.store.delete_all(&unfinished)?;
            }
        }
        Ok(())
    }

    /// Fences every table of format 1. A damaged table is skipped, and is fenced by its first
    /// write.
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

    /// Returns a table's manifest after the requests that were added so far.
    fn manifest(&self, id: TableId) -> Result<Arc<Manifest>> {
        match self.tables.get(&id) {
            Some(edited) => Ok(edited.manifest.clone()),
            None => self.log.history(id).head(self.base),
        }
    }

    /// Searches the log for an earlier attempt that committed the request, and returns `Some` if
    /// there is one. The inner value is `None` for a request that edits no table.
    ///
    /// The search also adds other writers' edits to the request's concurrent changes.
    fn find_earlier_attempt(&self, request: &mut Request) -> Result<Option<Option<Committed>>> {
        let Some(TableRequest { history, transaction, concurrent }) = &mut request.table else {
            return match request
                .in_doubt
                .map(|position| self.base.has_committed(request.id, position))
            {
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
                let manifest = history.head(self.base)?;
                let edit = Some(Edit::clone(&edit));
                return Ok(Some(Some(Committed { manifest, edit, warnings: Vec::new() })));
            }
            concurrent.add(&edit);
        }
        Ok(None)
    }

    /// Rebases a table's transaction over the committed edits and the earlier edits in this entry.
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
        // An older release may have committed to a table of format 1 since its edits were read.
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

    /// Encodes `edit` for the entry, and writes it to a separate file if it is large.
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
