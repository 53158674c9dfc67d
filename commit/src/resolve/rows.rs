//! Resolving the actions that add, change and delete rows.

use std::sync::Arc;

use fragmenta_coverage::{FragmentSet, RowSet};
use fragmenta_format::{
    Change, DataFile, Error, FieldId, Fragment, Layer, Manifest, Result, Schema,
};

use super::draft::{Draft, count};
use super::{Interim, indexes};
use crate::{Action, Transaction};

/// Fails if a row that the transaction deletes or writes is gone, or changed in a field that it read or writes.
pub(super) fn check_untouched(
    transaction: &Transaction,
    interim: &Interim,
    head: &Manifest,
) -> Result<()> {
    for action in &transaction.actions {
        let (rows, written): (&RowSet, &[FieldId]) = match action {
            Action::Delete(rows) => (rows, &[]),
            Action::Write(layer) => (layer.rows.set(), &layer.data.fields),
            _ => continue,
        };
        if head.fragments().locate(rows).iter().map(|(_, live)| live.len()).sum::<u64>()
            < rows.len()
        {
            return Err(Error::conflict("one of its rows was deleted"));
        }
        if let Some(row) = (rows
            & &interim.written(transaction.read_fields.iter().chain(written).copied()))
            .first()
        {
            return Err(Error::conflict(format!("row {row} was changed")));
        }
    }
    Ok(())
}

pub(super) fn create_table(draft: &mut Draft<'_>, schema: &Schema) -> Result<()> {
    while schema.ids().iter().any(|id| *id >= draft.counters().field) {
        draft.counters().take_field()?;
    }
    draft.note(count(schema.ids().len(), "column"));
    draft.push(Change::SetSchema(schema.clone()))
}

pub(super) fn append(draft: &mut Draft<'_>, files: &[DataFile]) -> Result<()> {
    for data in files {
        let lacked = draft
            .manifest()
            .schema()
            .columns()
            .find(|(id, field)| !field.is_nullable() && !data.fields.contains(id));
        if let Some((_, field)) = lacked {
            return Err(Error::conflict(format!(
                "the rows lack the column '{}', which cannot be NULL",
                field.name()
            )));
        }
        let (id, rows) =
            (draft.counters().take_fragment()?, draft.counters().take_rows(data.rows)?);
        draft.push(Change::AddFragment(Arc::new(Fragment::new(id, rows, data.clone()))))?;
    }
    if !files.is_empty() {
        let rows: u64 = files.iter().map(|data| u64::from(data.rows)).sum();
        draft.note(format!("{} added in {}", count(rows, "row"), count(files.len(), "fragment")));
    }
    Ok(())
}

pub(super) fn overwrite(
    draft: &mut Draft<'_>,
    files: &[DataFile],
    replaced: &RowSet,
) -> Result<()> {
    let (head, fragments) = (draft.head(), draft.manifest().fragments());
    if head.fragments().live() != replaced
        || !draft.interim.written(head.schema().ids().iter().copied()).is_empty()
    {
        return Err(Error::conflict("the rows to be overwritten have changed"));
    }
    draft.push(Change::RemoveFragments(fragments.iter().map(|fragment| fragment.id).collect()))?;
    for index in draft.manifest().indexes().to_vec() {
        let mut removals = index.segments.iter().map(|segment| Change::RemoveSegment {
            index: index.id,
            segment: segment.file.name.clone(),
        });
        removals.try_for_each(|removal| draft.push(removal))?;
    }
    draft.reset();
    draft.note(format!("{} removed", count(replaced.len(), "row")));
    append(draft, files)
}

/// Coverages keep deleted rows, since their ids never come back.
pub(super) fn delete(draft: &mut Draft<'_>, rows: &RowSet) -> Result<()> {
    let located = draft.manifest().fragments().locate(rows);
    let total = located.iter().map(|(_, own)| own.len()).sum();
    let (emptied, thinned): (Vec<_>, Vec<_>) =
        located.iter().partition(|(fragment, own)| own.len() == fragment.live_count());
    let emptied: FragmentSet = emptied.iter().map(|(fragment, _)| fragment.id).collect();
    let thinned: RowSet = thinned.iter().map(|(_, own)| own).collect();
    if !emptied.is_empty() {
        draft.push(Change::RemoveFragments(emptied))?;
    }
    if !thinned.is_empty() {
        draft.push(Change::DeleteRows(thinned))?;
    }
    draft.tally(total, "row", "deleted");
    Ok(())
}

/// The layer goes to whichever fragments hold its rows by now, and those leave the indexes on its fields.
pub(super) fn write(draft: &mut Draft<'_>, layer: &Arc<Layer>) -> Result<()> {
    let (schema, rows) = (draft.manifest().schema().clone(), layer.effective_rows());
    if layer.data.fields.iter().any(|field| schema.by_id(*field).is_none()) {
        return Err(Error::conflict("a column that it writes was dropped"));
    }
    let targets: Vec<Arc<Fragment>> = draft
        .manifest()
        .fragments()
        .locate(&rows)
        .into_iter()
        .map(|(fragment, _)| fragment.clone())
        .collect();
    draft.push(Change::AddLayer {
        fragments: targets.iter().map(|fragment| fragment.id).collect(),
        layer: layer.clone(),
    })?;

    // A layer none of whose cells can be seen any more goes, so rewriting one cell stacks nothing.
    for fragment in targets {
        let shows =
            |below: &Arc<Layer>| {
                below.data.fields.iter().any(|field| {
                    schema.by_id(*field).is_some() && !layer.data.fields.contains(field)
                }) || !(&*below.effective_rows() & &fragment.live()).is_subset(&rows)
            };
        let (shown, hidden): (Vec<&Arc<Layer>>, Vec<&Arc<Layer>>) =
            fragment.layers.iter().partition(|below| shows(below));
        let hidden = hidden
            .iter()
            .filter(|below| shown.iter().all(|other| other.data.file != below.data.file));
        let removed: Vec<String> = hidden.map(|below| below.data.file.name.clone()).collect();
        if !removed.is_empty() {
            draft.push(Change::RewriteLayers { fragment: fragment.id, removed, added: None })?;
        }
    }
    draft.tally(rows.len(), "row", "updated");
    indexes::uncover_all(draft, &rows, |index| {
        index.fields().any(|field| layer.data.fields.contains(&field))
    })
}
