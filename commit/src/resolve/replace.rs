//! Resolves the actions that replace a table's contents and keep its history: overwrites, replacements and restores.

use std::collections::HashMap;
use std::sync::Arc;

use fragmenta_coverage::{FragmentId, RowSet};
use fragmenta_format::{
    Change, Error, FieldId, Fragment, Manifest, Properties, Result, Schema, counted,
};

use super::draft::Draft;
use super::rows;
use crate::NewFragment;

pub(super) fn overwrite(
    draft: &mut Draft<'_>,
    files: &[NewFragment],
    replaced: &RowSet,
) -> Result<()> {
    check_unchanged(draft, replaced, "overwritten")?;
    draft.push(remove_fragments(draft.manifest()))?;
    for index in draft.manifest().indexes().to_vec() {
        for segment in &index.segments {
            draft.push(Change::RemoveSegment {
                index: index.id,
                segment: segment.file.name.clone(),
            })?;
        }
    }
    draft.reset();
    draft.note(format!("{} removed", counted(replaced.len(), "row")));
    rows::append(draft, files)
}

pub(super) fn replace(
    draft: &mut Draft<'_>,
    schema: &Schema,
    first_new_field: FieldId,
    files: &[NewFragment],
    replaced: Option<&RowSet>,
) -> Result<()> {
    let before = draft.before();
    replaced.map_or(Ok(()), |replaced| check_unchanged(draft, replaced, "replaced"))?;
    // A concurrent writer may have assigned one of the new field ids. That is harmless only if it
    // is the same column, as when two writers replace the table with the same schema.
    let is_taken = |(id, field): (FieldId, _)| {
        (first_new_field..before.counters().field).contains(&id)
            && before.schema().by_id(id) != Some(field)
    };
    if schema.columns().any(is_taken) {
        return Err(Error::conflict("another column was added"));
    }

    let mut changes = drop_derived(&before);
    changes.push(remove_fragments(&before));
    // The history is kept, so the property that sets its retention is kept too.
    let unset = before.properties().keys().filter(|name| !Properties::is_retention(name));
    changes.extend(unset.map(|name| Change::SetProperty { name: name.clone(), value: None }));
    changes.into_iter().try_for_each(|change| draft.push(change))?;
    draft.reset();
    draft.note(format!("{} removed", counted(before.fragments().live().len(), "row")));
    rows::create_table(draft, schema)?;
    rows::append(draft, files)
}

/// Restores the schema, fragments, indexes and computed columns of `target`. The head keeps its
/// counters, floors, tags, properties and locations.
pub(super) fn restore(draft: &mut Draft<'_>, target: &Manifest) -> Result<()> {
    draft.before().check_retained(target.version())?;
    let now = draft.manifest().clone();
    let mut layers = target.fragments().iter().flat_map(|fragment| &fragment.layers);
    if let Some(layer) = layers.find(|layer| now.has_lost(&layer.data.file)) {
        let version = target.version();
        let file = &layer.data.file.name;
        return Err(Error::invalid(format!(
            "version {version} cannot be restored, since a repair gave up its file {file}"
        )));
    }
    let by_id = |manifest: &Manifest| -> HashMap<FragmentId, Arc<Fragment>> {
        manifest.fragments().iter().map(|f| (f.id, f.clone())).collect()
    };
    let current = by_id(&now);
    let restored = by_id(target);

    let mut changes = drop_derived(&now);
    changes.push(Change::SetSchema(target.schema().clone()));
    for column in target.computed() {
        changes.push(Change::SetGenerator {
            field: column.field,
            generator: Some(column.generator.clone()),
        });
        changes.push(Change::CoverColumn {
            field: column.field,
            rows: column.coverage.rows().clone(),
        });
    }
    changes.push(Change::RemoveFragments(
        current.values().filter(|f| restored.get(&f.id) != Some(f)).map(|f| f.id).collect(),
    ));
    changes.extend(
        target
            .fragments()
            .iter()
            .filter(|f| current.get(&f.id) != Some(f))
            .cloned()
            .map(Change::AddFragment),
    );
    for index in target.indexes() {
        changes.push(Change::DefineIndex { index: index.id, definition: index.definition.clone() });
        changes.extend(
            index
                .segments
                .iter()
                .filter(|segment| !now.has_lost(&segment.file))
                .map(|segment| Change::AddSegment { index: index.id, segment: segment.clone() }),
        );
    }
    draft.reset();
    draft.note(format!("version {} restored", target.version()));
    changes.into_iter().try_for_each(|change| draft.push(change))
}

/// Fails with a conflict if a row was inserted, deleted or updated since the live rows were `read`.
fn check_unchanged(draft: &Draft<'_>, read: &RowSet, verb: &str) -> Result<()> {
    let before = draft.before();
    let written = draft.concurrent.rows.written(before.schema().ids().iter().copied());
    match before.fragments().live() == read && written.is_empty() {
        true => Ok(()),
        false => Err(Error::conflict(format!("the rows to be {verb} have changed"))),
    }
}

/// Returns the changes that drop every index and generator of `table`.
fn drop_derived(table: &Manifest) -> Vec<Change> {
    let indexes = table.indexes().iter().map(|index| Change::DropIndex(index.id));
    let fields = table.computed().iter().map(|column| column.field);
    indexes.chain(fields.map(|field| Change::SetGenerator { field, generator: None })).collect()
}

fn remove_fragments(table: &Manifest) -> Change {
    Change::RemoveFragments(table.fragments().iter().map(|fragment| fragment.id).collect())
}
