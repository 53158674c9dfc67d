//! Resolves the actions that add, change and delete rows.

use std::collections::BTreeMap;
use std::sync::Arc;

use fragmenta_coverage::{FragmentSet, RowSet};
use fragmenta_format::{
    Change, Error, FieldId, Fragment, Layer, Manifest, Result, Schema, counted,
};

use super::draft::Draft;
use super::{ConcurrentChanges, computed, segments};
use crate::{Action, NewFragment};

/// Which concurrent updates of a row conflict with deleting it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum DeleteCheck {
    /// Only updates of the fields that the transaction declares to have read.
    ReadFields,
    /// Updates of any field that is not computed, because an earlier statement of the same transaction may have
    /// read it.
    AllFields,
}

/// Fails with a conflict if a row that `actions` delete or write was concurrently deleted, or changed in
/// a field that they read or write.
pub(super) fn check_untouched(
    actions: &[Action],
    read_fields: &[FieldId],
    delete_check: DeleteCheck,
    concurrent: &ConcurrentChanges,
    table: &Manifest,
) -> Result<()> {
    for action in actions {
        let mut fields = read_fields.to_vec();
        let rows = match action {
            Action::Delete(rows) => {
                let given =
                    table.schema().ids().iter().filter(|id| table.computed_by_id(**id).is_none());
                fields.extend(given.filter(|_| delete_check == DeleteCheck::AllFields));
                rows
            }
            Action::Write { layer, .. } => {
                fields.extend(&layer.data.fields);
                layer.rows.set()
            }
            Action::Move { rows, .. } => {
                check_moved_alone(actions, action, rows)?;
                fields.extend(table.schema().ids());
                rows
            }
            _ => continue,
        };
        if table.fragments().locate(rows).iter().map(|(_, live)| live.len()).sum::<u64>()
            < rows.len()
        {
            return Err(Error::conflict("one of its rows was deleted"));
        }
        if let Some(row) = (rows & &concurrent.rows.written(fields)).first() {
            return Err(Error::conflict(format!("row {row} was changed")));
        }
        if !rows.is_empty() && read_fields.iter().any(|field| concurrent.rows.is_redefined(*field))
        {
            return Err(Error::conflict("a computed column that the change read was redefined"));
        }
    }
    Ok(())
}

/// Fails if another of `actions` touches a moved row. The moved row is a copy, so it would miss that
/// action's change.
fn check_moved_alone(actions: &[Action], moving: &Action, moved: &RowSet) -> Result<()> {
    let touches = |other: &Action| match other {
        Action::Delete(rows) | Action::Move { rows, .. } => !rows.is_disjoint(moved),
        Action::Write { layer, .. } => !layer.rows.set().is_disjoint(moved),
        _ => false,
    };
    match actions.iter().any(|other| !std::ptr::eq(other, moving) && touches(other)) {
        true => Err(Error::invalid(
            "a row that changes its partition cannot be changed again in the same commit",
        )),
        false => Ok(()),
    }
}

pub(super) fn create_table(draft: &mut Draft<'_>, schema: &Schema) -> Result<()> {
    while schema.ids().iter().any(|id| *id >= draft.counters().field) {
        draft.counters().take_field()?;
    }
    draft.note(counted(schema.ids().len(), "column"));
    draft.push(Change::SetSchema(schema.clone()))
}

pub(super) fn append(draft: &mut Draft<'_>, files: &[NewFragment]) -> Result<()> {
    for NewFragment { partition, data } in files {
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
        let id = draft.counters().take_fragment()?;
        let rows = draft.counters().take_rows(data.rows)?;
        draft.push(Change::AddFragment(Arc::new(Fragment::new(
            id,
            partition.clone(),
            rows,
            data.clone(),
        ))))?;
    }
    if !files.is_empty() {
        let rows: u64 = files.iter().map(|new| u64::from(new.data.rows)).sum();
        draft.note(format!(
            "{} added in {}",
            counted(rows, "row"),
            counted(files.len(), "fragment")
        ));
    }
    Ok(())
}

/// Deletes rows, and removes the fragments that become empty. Coverages keep the deleted rows,
/// which is harmless because row ids are never reused.
pub(super) fn delete(draft: &mut Draft<'_>, rows: &RowSet) -> Result<()> {
    let located = draft.manifest().fragments().locate(rows);
    let total = located.iter().map(|(_, live)| live.len()).sum();
    let (emptied, partly_deleted): (Vec<_>, Vec<_>) =
        located.iter().partition(|(fragment, live)| live.len() == fragment.live_count());
    let emptied: FragmentSet = emptied.iter().map(|(fragment, _)| fragment.id).collect();
    let partly_deleted: RowSet = partly_deleted.iter().map(|(_, live)| live).collect();
    if !emptied.is_empty() {
        draft.push(Change::RemoveFragments(emptied))?;
    }
    if !partly_deleted.is_empty() {
        draft.push(Change::DeleteRows(partly_deleted))?;
    }
    draft.tally(total, "row", "deleted");
    Ok(())
}

pub(super) fn relocate(
    draft: &mut Draft<'_>,
    rows: &RowSet,
    fields: &[FieldId],
    files: &[NewFragment],
) -> Result<()> {
    segments::apply_update_policy(draft, rows, fields)?;
    delete(draft, rows)?;
    append(draft, files)
}

/// Writes a layer. Its rows leave the coverage of the indexes on its fields, and of the columns
/// that are computed from a cell whose value changes.
pub(super) fn write(
    draft: &mut Draft<'_>,
    layer: &Arc<Layer>,
    unchanged: &BTreeMap<FieldId, RowSet>,
) -> Result<()> {
    let rows = layer.effective_rows();
    stack(draft, layer)?;
    draft.tally(rows.len(), "row", "updated");
    for field in &layer.data.fields {
        computed::uncover_readers(
            draft,
            &(&*rows - unchanged.get(field).unwrap_or(&RowSet::new())),
            *field,
        )?;
    }
    segments::apply_update_policy(draft, &rows, &layer.data.fields)
}

/// Stacks `layer` on the fragments that hold its rows now, which a compaction may have changed.
pub(super) fn stack(draft: &mut Draft<'_>, layer: &Arc<Layer>) -> Result<()> {
    let schema = draft.manifest().schema().clone();
    let rows = layer.effective_rows();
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

    // Remove the layers that the new one hides completely, so that repeated writes to one cell do
    // not pile up.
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
    Ok(())
}
