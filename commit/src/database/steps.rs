//! Resolves the steps of one request, in order, into one edit for each table and the changes to the
//! catalog.

use std::borrow::Cow;
use std::sync::Arc;

use fragmenta_format::{
    Catalog, CatalogChange, CatalogTransaction, Entity, Error, Lineage, Manifest, ObjectId, Result,
    Stamp, TableId,
};

use super::request::{CatalogEffect, Request, Resolved, Step, TableRequest, Unchecked};
use crate::resolve::{ConcurrentChanges, DeleteCheck, Draft, Renumbering};
use crate::{Action, Transaction, objects};

/// A table of a request, after the earlier requests in the same entry.
pub(super) struct Head<'a> {
    pub(super) manifest: Arc<Manifest>,
    /// The changes between the request's read version and `manifest`.
    pub(super) concurrent: Cow<'a, ConcurrentChanges>,
}

/// Resolves `request` on `catalog`. `heads` has one item for each of its tables, and `manifest` looks up
/// any other table.
pub(super) fn resolve(
    request: &Request,
    catalog: &Catalog,
    heads: &[Head<'_>],
    manifest: &dyn Fn(TableId) -> Result<Arc<Manifest>>,
) -> Result<Resolved> {
    // All the tables get one time, so that time travel shows all of the commit or none of it.
    let times = heads.iter().map(|head| head.manifest.stamp().timestamp);
    let timestamp = times.fold(catalog.stamp().timestamp, Ord::max);
    let mut drafts = Vec::new();
    for (table, Head { manifest: head, concurrent }) in request.tables.iter().zip(heads) {
        if table.discards.as_ref().is_some_and(|read| concurrent.changes_rows(read, head)) {
            return Err(Error::conflict(
                "rows that the transaction drops or replaces were changed",
            ));
        }
        let stamp =
            Stamp { version: head.version().next(), transaction: request.id, timestamp, lead: 0 };
        let stamp = stamp.not_before(catalog.stamp().tick());
        drafts.push(Draft::new(head.clone(), stamp)?);
    }
    let mut resolver =
        Resolver { request, heads, manifest, catalog: Cow::Borrowed(catalog), drafts };
    let effects = request.steps.iter().map(|step| resolver.step(step)).collect::<Result<_>>()?;
    let finish = |mut draft: Draft<'_>| {
        request.operation.iter().for_each(|operation| draft.set_operation(operation));
        draft.finish()
    };
    Ok(Resolved { tables: resolver.drafts.into_iter().map(finish).collect(), effects })
}

/// Returns the concurrent rows that the watches of `request` cannot rule out without reading them.
pub(super) fn unchecked(request: &Request, heads: &[Head<'_>]) -> Result<Vec<Unchecked>> {
    let mut unchecked = Vec::new();
    for (table, Head { manifest: head, concurrent }) in heads.iter().enumerate() {
        let id = request.tables[table].history.id;
        for watch in request.steps.iter().filter_map(|step| step.transaction_on(id)?.watch.as_ref())
        {
            let rows = concurrent.unchecked_rows(watch, head);
            match watch.checker.clone() {
                _ if rows.is_empty() => {}
                Some(checker) if checker.rules_out(head, &rows) => {}
                Some(checker) => {
                    unchecked.push(Unchecked { table, head: head.clone(), rows, checker })
                }
                None => {
                    return Err(Error::conflict(
                        "rows were written in a column that the change had checked",
                    ));
                }
            }
        }
    }
    Ok(unchecked)
}

struct Resolver<'a> {
    request: &'a Request,
    heads: &'a [Head<'a>],
    manifest: &'a dyn Fn(TableId) -> Result<Arc<Manifest>>,
    /// The catalog after the steps so far, without their edits.
    catalog: Cow<'a, Catalog>,
    /// Each table after the steps so far.
    drafts: Vec<Draft<'a>>,
}

impl Resolver<'_> {
    fn step(&mut self, step: &Step) -> Result<CatalogEffect> {
        let mut edited = None;
        if let Some((id, transaction)) = &step.table {
            let position =
                self.position(*id).ok_or_else(|| Error::internal("a step has no table"))?;
            if self.catalog.dropped().contains_key(id) || self.catalog.discarded().contains(id) {
                return Err(Error::missing(Entity::Table, id));
            }
            edited = Some((*id, position, self.drafts[position].manifest().schema().clone()));
            self.edit(position, transaction, step)?;
        }
        let effect = self.change_catalog(step)?;
        if step.overlay_run.as_ref().is_some_and(|run| run.effect != effect) {
            return Err(Error::conflict(
                "a table or view that the transaction drops, renames or replaces was changed",
            ));
        }
        if let Some((id, position, before)) = edited {
            let after = self.drafts[position].manifest().schema();
            objects::check_columns(&self.catalog, &effect.changes, &before, after, id)?;
        }
        if !effect.changes.is_empty() {
            let transaction =
                CatalogTransaction { id: self.request.id, changes: effect.changes.clone() };
            self.catalog.to_mut().extend(&transaction).map_err(Error::invalid)?;
        }
        Ok(effect)
    }

    fn position(&self, id: TableId) -> Option<usize> {
        self.request.tables.iter().position(|table| table.history.id == id)
    }

    fn edit(&mut self, position: usize, transaction: &Transaction, step: &Step) -> Result<()> {
        let mut concurrent = Cow::Borrowed(&*self.heads[position].concurrent);
        let Some(run) = &step.overlay_run else {
            return self.drafts[position].apply(transaction, concurrent, DeleteCheck::ReadFields);
        };
        if let Some((unseen, provisional)) = run.unseen.as_ref().zip(transaction.provisional) {
            let actual = self.drafts[position].first_counters();
            concurrent.to_mut().include(unseen, Renumbering { provisional, actual });
        }
        let mut transaction = Cow::Borrowed(transaction);
        if transaction.actions.iter().any(|action| matches!(action, Action::Advance { .. })) {
            for action in &mut transaction.to_mut().actions {
                if let Action::Advance { from, to } = action {
                    from.iter_mut().chain([to]).for_each(|lineage| self.commit_lineage(lineage));
                }
            }
        }
        self.drafts[position].apply(&transaction, concurrent, DeleteCheck::AllFields)
    }

    /// Replaces the provisional versions in a view's `lineage`.
    ///
    /// Such a version matches a committed one only if it is the source's last in the overlay, and nobody
    /// else has changed the source. Any other is replaced by an entry that makes the next refresh a rebuild.
    fn commit_lineage(&self, lineage: &mut Lineage) {
        for (TableRequest { history, read, last_provisional, .. }, head) in
            self.request.tables.iter().zip(self.heads)
        {
            let source = ObjectId::from(history.id);
            match lineage.get(&source) {
                Some(version) if version <= read => {}
                Some(version)
                    if version == last_provisional && head.manifest.version() == *read =>
                {
                    lineage.insert(source, read.next());
                }
                Some(_) => {
                    lineage.remove(&source);
                    lineage.insert(ObjectId::UNCOMMITTED_SOURCE, Default::default());
                }
                None => {}
            }
        }
    }

    fn change_catalog(&self, step: &Step) -> Result<CatalogEffect> {
        let schema = |id: TableId| match self.position(id) {
            Some(position) => Ok(self.drafts[position].manifest().schema().clone()),
            None => Ok((self.manifest)(id)?.schema().clone()),
        };
        let mut effect = CatalogEffect::default();
        for action in &step.catalog {
            effect.changes.extend(objects::resolve(&self.catalog, action, &schema)?);
        }
        for change in &effect.changes {
            if let CatalogChange::DropTable(name) = change {
                effect.unnamed.push(self.catalog.table(name)?.1);
            }
        }
        Ok(effect)
    }
}
