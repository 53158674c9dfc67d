//! Drafts the next entry of the database's log from a group of requests.
//!
//! Each request is resolved against the head plus the requests that were added before it, so the
//! entry has the effect of committing them one after another.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use fragmenta_format::{
    Catalog, CatalogChange, CatalogEdit, CatalogTransaction, Edit, EditBody, Entity, Error,
    Features, Manifest, Result, TableEdit, TableId, TransactionId, Version,
};

use super::DatabaseLog;
use super::listing::large_edit_name;
use super::request::{Outcome, Request, Resolved, TableRequest};
use super::reservation::Lease;
use super::steps::{self, Head};
use crate::Committed;
use crate::files::{in_log, write_unsynced};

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
        let stamp =
            base.stamp().next(TransactionId::new(log.environment.random()), log.environment.now());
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
        self.try_add(request).map_err(|error| request.explain(error))
    }

    fn try_add(&mut self, request: &mut Request) -> Result<Outcome> {
        if let Some(resolved) = self.find_earlier_attempt(request)? {
            let confirmed = self.log.confirm(self.base.position());
            confirmed.map_err(|error| self.log.unknown(self.base.position(), &error))?;
            return Ok(Outcome::Settled(resolved));
        }
        request.in_doubt.take_if(|position| *position <= self.base.position());
        let blocks = |lease: &&Lease| {
            let is_edited = |id| request.tables.iter().any(|table| table.history.id == id);
            lease.table.is_none_or(|id| is_edited(id) && lease.blocks(request.priority))
        };
        if let Some(lease) = self.leases.iter().find(blocks) {
            return Ok(Outcome::Blocked(*lease));
        }
        let heads = request.tables.iter().map(|table| self.head(table, request.id));
        let Some(heads) = heads.collect::<Result<Option<Vec<Head<'_>>>>>()? else {
            return Ok(Outcome::Deferred);
        };
        let resolved = steps::resolve(request, &self.catalog, &heads, &|id| self.manifest(id))?;
        let has_edit = resolved.tables.iter().any(|table| table.edit.is_some());
        let is_only_for_tables = request.steps.iter().all(|step| step.catalog.is_empty());
        if !has_edit && is_only_for_tables && !request.tables.is_empty() {
            return Ok(Outcome::Settled(resolved));
        }
        match self.work_for_writer(request, &heads)? {
            Some(outcome) => Ok(outcome),
            None => self.add_resolved(request, resolved),
        }
    }

    /// Returns what the writer must check before `request` can be added, if anything. A writer can check
    /// only committed versions, so the request is deferred if it depends on an earlier one in this entry.
    fn work_for_writer(&self, request: &Request, heads: &[Head<'_>]) -> Result<Option<Outcome>> {
        let unchecked = steps::unchecked(request, heads)?;
        let is_uncommitted =
            |table: usize| self.tables.contains_key(&request.tables[table].history.id);
        Ok(match &request.reads {
            _ if unchecked.iter().any(|rows| is_uncommitted(rows.table)) => Some(Outcome::Deferred),
            _ if !unchecked.is_empty() => Some(Outcome::Check(unchecked)),
            Some(reads) if !reads.hold_in(self.base) => {
                Some(Outcome::Validate(Arc::new(self.base.clone())))
            }
            Some(reads) if !reads.hold_in(&self.catalog) => Some(Outcome::Deferred),
            _ => None,
        })
    }

    fn add_resolved(&mut self, request: &Request, resolved: Resolved) -> Result<Outcome> {
        let edits = request.tables.iter().zip(&resolved.tables);
        let edits = edits
            .filter_map(|(table, new)| Some((&table.history, &new.manifest, new.edit.as_ref()?)));
        let mut changes = Vec::new();
        for (history, _, edit) in
            edits.clone().filter(|(history, ..)| history.is_format_1(&self.catalog))
        {
            let last = history.fence()?;
            if last.version.next() != edit.stamp.version {
                return Ok(Outcome::Deferred);
            }
            changes.push(CatalogChange::SetVersion(history.id, last));
        }
        if let Some(derive) = &request.derive {
            changes.extend(derive(&self.catalog)?);
        }
        changes.extend(resolved.effects.iter().flat_map(|effect| effect.changes.clone()));
        for (history, _, edit) in edits.clone() {
            changes.push(CatalogChange::EditTable(Arc::new(self.store_edit(history.id, edit)?)));
        }
        self.push(CatalogTransaction { id: request.id, changes })?;
        for (history, manifest, edit) in edits {
            let edited = self.tables.entry(history.id).or_default();
            edited.manifest = manifest.clone();
            edited.edits.push(edit.clone());
        }
        Ok(Outcome::Added(resolved))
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

    /// Searches the log for an earlier attempt that committed the request, and returns its result if there
    /// is one.
    ///
    /// The search also adds other writers' edits to the request's concurrent changes.
    fn find_earlier_attempt(&self, request: &mut Request) -> Result<Option<Resolved>> {
        let edits = request.tables.iter_mut().map(|table| self.find_own_edit(table, request.id));
        let edits = edits.collect::<Result<Vec<Option<Edit>>>>()?;
        let may_have_no_edit =
            request.tables.is_empty() || request.steps.iter().any(|step| !step.catalog.is_empty());
        let is_committed = match request.in_doubt {
            _ if edits.iter().any(Option::is_some) => true,
            Some(position) if may_have_no_edit => {
                let found = self.base.has_committed(request.id, position);
                found.ok_or_else(|| {
                    Error::conflict("the log was trimmed past the position of the commit")
                })?
            }
            _ => false,
        };
        if !is_committed {
            return Ok(None);
        }
        let tables = request.tables.iter().zip(edits).map(|(table, edit)| {
            Ok(Committed { manifest: table.history.head(self.base)?, edit, warnings: Vec::new() })
        });
        Ok(Some(Resolved { tables: tables.collect::<Result<_>>()?, effects: Vec::new() }))
    }

    fn find_own_edit(&self, table: &mut TableRequest, id: TransactionId) -> Result<Option<Edit>> {
        let TableRequest { history, read, concurrent, .. } = table;
        let latest = history.latest(self.base)?.version;
        if self.base.discarded().contains(&history.id)
            || (latest == Version::default() && concurrent.until() > latest)
        {
            return Err(Error::missing(Entity::Table, history.id));
        }
        if concurrent.until() > latest {
            return Err(Error::invalid(format!(
                "the transaction read version {read}, which the table does not have"
            )));
        }
        history.catch_up(self.base, concurrent, id)
    }

    /// Returns a table as the earlier requests in this entry leave it, or `None` if the request `id` must
    /// wait for a later entry.
    fn head<'r>(&self, table: &'r TableRequest, id: TransactionId) -> Result<Option<Head<'r>>> {
        let TableRequest { history, concurrent, .. } = table;
        let earlier = self.tables.get(&history.id).map_or(&[][..], |edited| &edited.edits);
        let is_repeated = earlier.iter().any(|edit| edit.stamp.transaction == id);
        let manifest = self.manifest(history.id)?;
        // An older release may have committed to a table of format 1 since its edits were read.
        let has_moved = earlier.is_empty() && manifest.version() != concurrent.until();
        if is_repeated || has_moved {
            return Ok(None);
        }
        manifest
            .features()
            .check_writer()
            .map_err(|error| error.in_file(history.folder.prefix()))?;
        let mut concurrent = Cow::Borrowed(concurrent);
        earlier.iter().for_each(|edit| concurrent.to_mut().add(edit));
        Ok(Some(Head { manifest, concurrent }))
    }

    /// Encodes `edit` for the entry, and writes it to a separate file if it is large.
    fn store_edit(&mut self, table: TableId, edit: &Edit) -> Result<TableEdit> {
        let bytes = edit.to_bytes();
        if bytes.len() <= INLINE_BYTES || self.log.overlay.is_some() {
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
