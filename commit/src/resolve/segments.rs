//! Resolves the actions on index segments, and keeps each segment's coverage true.
//!
//! A segment may cover a row only if it holds the row's current key and the row is in the index's
//! scope. No two segments of an index cover the same row.

use std::sync::Arc;

use fragmenta_coverage::{Coverage, FragmentId, RowSet};
use fragmenta_format::{
    Addressing, Change, Error, FieldId, FileKind, FileRef, Index, IndexDefinition, IndexId,
    Manifest, Result, Scope, Segment, UpdateAction, Warning, counted,
};

use super::draft::Draft;
use crate::BuiltSegments;

/// Adds segments without the rows that were deleted, had their key written, or left the scope
/// during the build.
pub(super) fn add(
    draft: &mut Draft<'_>,
    id: IndexId,
    name: &str,
    segments: &[BuiltSegments],
) -> Result<()> {
    let definition = existing(draft.manifest(), id, name)?.definition.clone();
    let mut unwanted = draft.concurrent.rows.written(definition.fields());
    if definition.scope != Scope::ALL {
        unwanted |= &draft
            .manifest()
            .fragments()
            .live_where(|partition| !definition.scope.contains(partition));
    }
    let mut retired = Vec::new();
    let mut sources = 0;
    let mut added = 0;
    let mut covered = 0;
    for built in segments {
        let mut rows = surviving(draft.manifest(), definition.addressing, built, &mut retired);
        sources += built.sources.len();
        rows -= &unwanted;
        for segment in &built.segments {
            let rows = cover(draft, id, name, segment, &rows & segment.built.set())?;
            added += u64::from(rows > 0);
            covered += rows;
        }
    }
    if !retired.is_empty() {
        let is_total = retired.len() == sources;
        retired.dedup();
        let warning = Warning::RetiredFragments { index: name.to_owned(), fragments: retired };
        if is_total {
            return Err(Error::conflict(format!("{warning}; nothing is left to commit")));
        }
        draft.warn(warning);
    }
    if added > 0 {
        draft.note(format!(
            "index '{name}' gains {} in {}",
            counted(covered, "row"),
            counted(added, "segment")
        ));
    }
    Ok(())
}

/// Finds an index by id and not by name, so that a build conflicts if its index was replaced.
pub(super) fn existing<'a>(
    manifest: &'a Manifest,
    id: IndexId,
    name: &str,
) -> Result<&'a Arc<Index>> {
    manifest.index_by_id(id).ok_or_else(|| {
        Error::conflict(format!("index '{name}' was dropped or replaced during its build"))
    })
}

/// Returns the rows of `built` that are live and that its segments can still address. Source
/// fragments without such rows are added to `retired`.
fn surviving(
    manifest: &Manifest,
    addressing: Addressing,
    built: &BuiltSegments,
    retired: &mut Vec<FragmentId>,
) -> RowSet {
    let mut rows = RowSet::new();
    for (id, source_rows) in &built.sources {
        let live = match manifest.fragments().get(*id) {
            Some(fragment) => source_rows - &fragment.deleted,
            None if addressing == Addressing::RowId => source_rows & manifest.fragments().live(),
            None => RowSet::new(),
        };
        if live.is_empty() {
            retired.push(*id);
        }
        rows |= &live;
    }
    rows
}

/// Adds `segment` for those of `rows` that no compatible segment covers, and returns their number.
fn cover(
    draft: &mut Draft<'_>,
    id: IndexId,
    name: &str,
    segment: &Segment,
    mut rows: RowSet,
) -> Result<u64> {
    let others = existing(draft.manifest(), id, name)?.segments.clone();
    // An external segment with another or an unknown owner may belong to a copy of this database.
    // It counts as unreadable, unless it was committed during this build.
    let may_be_foreign = |other: &FileRef| {
        let owner = FileKind::owner_in(&other.name);
        other.base.is_some()
            && (owner.is_none() || owner != FileKind::owner_in(&segment.file.name))
            && !draft.concurrent.has_file(&other.name)
    };
    let (compatible, incompatible): (Vec<_>, Vec<_>) = others
        .iter()
        .partition(|other| other.versions == segment.versions && !may_be_foreign(&other.file));
    compatible.iter().for_each(|other| rows -= other.coverage.rows());
    // The builder could not read these segments and treated their rows as uncovered, so the new
    // segment takes those rows over.
    for other in incompatible {
        let deleted = other.coverage.rows() - draft.manifest().fragments().live();
        uncover(draft, id, other, &(&rows | &deleted))?;
    }
    let covered = rows.len();
    if covered > 0 {
        let mut segment = segment.clone();
        // A coverage that stays whole shares its memory with the segment's list of rows.
        if *segment.coverage.rows() != rows {
            segment.coverage = Coverage::new(rows);
        }
        draft.push(Change::AddSegment { index: id, segment: Arc::new(segment) })?;
    }
    Ok(covered)
}

/// Replaces `inputs` with the merged segments. These cover what the inputs cover now, which may be
/// less than when the merge read them.
pub(super) fn merge(
    draft: &mut Draft<'_>,
    id: IndexId,
    name: &str,
    inputs: &[String],
    merged: &[Segment],
) -> Result<()> {
    let index = existing(draft.manifest(), id, name)?.clone();
    let present: Vec<&Arc<Segment>> =
        index.segments.iter().filter(|segment| inputs.contains(&segment.file.name)).collect();
    for segment in &present {
        draft.push(Change::RemoveSegment { index: id, segment: segment.file.name.clone() })?;
    }
    draft.note(format!("{} of index '{name}' merged", counted(present.len(), "segment")));
    let covered: Coverage = present.iter().map(|segment| &segment.coverage).collect();
    merged.iter().try_for_each(|merged| {
        cover(draft, id, name, merged, covered.mask(merged.built.set())).map(|_| ())
    })
}

/// Applies the table's update policy to the indexes on `fields`, which a user sets in `rows`.
pub(super) fn apply_update_policy(
    draft: &mut Draft<'_>,
    rows: &RowSet,
    fields: &[FieldId],
) -> Result<()> {
    let manifest = draft.manifest();
    let before = draft.before();
    let is_affected = |index: &IndexDefinition| index.fields().any(|field| fields.contains(&field));
    let touched = || before.fragments().partitions_of(rows);
    match manifest.engine_properties().update_action() {
        UpdateAction::Uncover => uncover_all(draft, rows, is_affected),
        UpdateAction::UncoverPartitions => {
            let touched = touched();
            uncover_all(
                draft,
                &before.fragments().live_where(|partition| touched.contains(partition)),
                is_affected,
            )
        }
        UpdateAction::Refuse => {
            let mut definitions = manifest.indexes().iter().map(|index| &index.definition);
            let guarding = definitions.find(|index| {
                is_affected(index)
                    && touched().iter().any(|partition| index.scope.contains(partition))
            });
            guarding.map_or(Ok(()), |index| {
                Err(Error::invalid(format!(
                    "the update sets a key of index '{}', and 'global-index.column-update-action' is 'THROW_ERROR'",
                    index.name
                )))
            })
        }
    }
}

/// Removes `rows` from the coverage of the indexes on `field`, whose cells the engine has written. The table's update
/// policy does not apply, since it is only for cells that a user sets.
pub(super) fn uncover_key(draft: &mut Draft<'_>, rows: &RowSet, field: FieldId) -> Result<()> {
    uncover_all(draft, rows, |index| index.fields().any(|key| key == field))
}

/// Removes `rows` from the coverage of every index for which `is_affected` is true.
pub(super) fn uncover_all(
    draft: &mut Draft<'_>,
    rows: &RowSet,
    is_affected: impl Fn(&IndexDefinition) -> bool,
) -> Result<()> {
    let affected: Vec<Arc<Index>> = draft
        .manifest()
        .indexes()
        .iter()
        .filter(|index| is_affected(&index.definition))
        .cloned()
        .collect();
    affected.iter().try_for_each(|index| {
        index.segments.iter().try_for_each(|segment| uncover(draft, index.id, segment, rows))
    })
}

/// Removes `rows` from a segment's coverage, and removes the segment if it then covers nothing.
pub(super) fn uncover(
    draft: &mut Draft<'_>,
    index: IndexId,
    segment: &Segment,
    rows: &RowSet,
) -> Result<()> {
    let rows = segment.coverage.mask(rows);
    let name = segment.file.name.clone();
    match rows.len() {
        0 => Ok(()),
        all if all == segment.coverage.rows().len() => {
            draft.push(Change::RemoveSegment { index, segment: name })
        }
        _ => draft.push(Change::Uncover { index, segment: name, rows }),
    }
}
