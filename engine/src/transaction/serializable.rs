//! Checks that what a serializable transaction read is still true when it commits.
//!
//! The transaction then behaves as if it had run alone at the moment of its commit. A read is still true
//! if no row that changed since passes its filter, either before or after the change. The filter is
//! evaluated on committed rows, so a row whose filtered cells the transaction has updated counts as passing.

use std::collections::BTreeSet;
use std::sync::Arc;

use fragmenta_commit::Footprint;
use fragmenta_coverage::RowSet;
use fragmenta_format::{Catalog, FieldId, RowChanges, TableId};

use crate::handle::{Read, ReadSet};
use crate::{Database, Error, Result, SearchMode, Snapshot};

/// Returns the tables that were read.
pub(super) fn tables(reads: &ReadSet) -> Vec<TableId> {
    Vec::from_iter(BTreeSet::from_iter(reads.scans.iter().map(|read| read.table)))
}

/// Fails with a conflict if one of `reads`, which held in `then`, may give another answer in `now`.
pub(super) fn validate(
    database: &Database,
    reads: &ReadSet,
    footprint: &Footprint,
    then: &Catalog,
    now: &Catalog,
) -> Result<()> {
    let id_in = |catalog: &Catalog, name| catalog.table(name).ok().map(|(_, id)| *id);
    if let Some(name) = reads.names.iter().find(|name| id_in(then, *name) != id_in(now, *name)) {
        return Err(Error::conflict(format!("table '{name}' was created, dropped or renamed")));
    }
    if then.definitions() != now.definitions() {
        return Err(Error::conflict("a view was created, dropped or replaced"));
    }
    for id in tables(reads).into_iter().filter(|id| then.latest(*id) != now.latest(*id)) {
        let name =
            now.name_of(id).ok_or_else(|| Error::conflict("a table that it read was dropped"))?;
        let table = database.table_in(now, name)?;
        let before = table.pin(table.state.log.head_in(then)?);
        let after = table.pin(table.state.log.head_in(now)?);
        let edits = table.state.log.edits(before.version(), after.version())?;
        let changes = edits.map(|edits| RowChanges::of(&edits));
        // A write that broke a constraint has read that constraint.
        let has_same_definition = before.schema() == after.schema()
            && before.manifest().schema().rules() == after.manifest().schema().rules();
        for read in reads.scans.iter().filter(|read| read.table == id) {
            let changed = changes.as_ref().filter(|_| has_same_definition);
            let changed = changed.and_then(|changes| changed_rows(read, changes, &before, &after));
            let affects = |rows: RowSet| -> Result<bool> {
                let filtered = before.manifest().with_inputs(filtered_fields(read));
                Ok(!rows.is_disjoint(&footprint.updated_rows(id, filtered))
                    || any_passes(read, &before, &rows)?
                    || any_passes(read, &after, &rows)?)
            };
            if changed.map_or(Ok(true), affects)? {
                return Err(Error::conflict(format!(
                    "rows that it read in table '{name}' were changed"
                )));
            }
        }
    }
    Ok(())
}

/// Returns the rows that were inserted, deleted, or updated in a column of `read`, or `None` if any row
/// may have been.
fn changed_rows(
    read: &Read,
    changes: &RowChanges,
    before: &Snapshot,
    after: &Snapshot,
) -> Option<RowSet> {
    let (before, after) = (before.manifest(), after.manifest());
    let (old, new) = (before.fragments().live(), after.fragments().live());
    let changed = &changes.updated_in(&read.fields, after, before)? | &(old - new);
    Some(match &read.within {
        // A provisional id may equal that of a row that someone else inserted, so only old rows count.
        Some(within) => &(&changed & within) & old,
        None => &changed | &(new - old),
    })
}

/// Returns the columns that the filter of `read` may depend on.
fn filtered_fields(read: &Read) -> Vec<FieldId> {
    match read.filter.as_ref().map(|filter| filter.bind(read.schema.arrow())) {
        None => Vec::new(),
        Some(Ok(condition)) => {
            let names = condition.columns().into_iter();
            names.filter_map(|name| Some(read.schema.field(&name).ok()?.0)).collect()
        }
        // The filter uses a hidden column.
        Some(Err(_)) => read.fields.clone(),
    }
}

/// Returns whether one of `rows` is live in `snapshot`, and may pass the filter of `read`.
fn any_passes(read: &Read, snapshot: &Snapshot, rows: &RowSet) -> Result<bool> {
    let rows = rows & snapshot.manifest().fragments().live();
    let Some(filter) = read.filter.as_ref().filter(|_| !rows.is_empty()) else {
        return Ok(!rows.is_empty());
    };
    // The transaction itself may have added or retyped a column, which the committed rows then lack.
    let type_in = |schema: &fragmenta_format::Schema, id| {
        schema.by_id(id).map(|field| field.data_type().clone())
    };
    if read
        .fields
        .iter()
        .any(|id| type_in(&read.schema, *id) != type_in(snapshot.manifest().schema(), *id))
    {
        return Ok(true);
    }
    let count = || {
        let named = read.schema.columns().map(|(id, field)| (id, field.name()));
        let reader =
            Arc::new(snapshot.reader.narrowed(Arc::new(snapshot.manifest().with_columns(named)?)));
        let scan = Snapshot { reader, ..snapshot.clone() }.scan().search_mode(SearchMode::Full);
        scan.without_indexes().within(rows).filter(filter.clone()).limit(1).count()
    };
    match count() {
        // The filter fails on one of the rows, so the read would not have given the same answer.
        Err(Error::InvalidInput { .. } | Error::NotFound { .. }) => Ok(true),
        count => Ok(count? > 0),
    }
}
