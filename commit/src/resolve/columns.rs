//! Resolves the actions that add, drop, rename and retype columns.

use std::sync::Arc;

use arrow::datatypes::FieldRef;
use fragmenta_format::{
    Change, Error, Features, FieldId, Generator, IndexDefinition, Layer, Manifest, Result, Schema,
    StoredRule,
};

use super::draft::Draft;
use super::rows;

fn change(draft: &mut Draft<'_>, change: impl FnOnce(&mut Vec<(FieldId, FieldRef)>)) -> Result<()> {
    let schema = draft.manifest().schema();
    let mut columns = schema.columns().map(|(id, field)| (id, field.clone())).collect();
    change(&mut columns);
    draft.push(Change::SetSchema(schema.with_columns(columns)?))
}

pub(super) fn name_of(draft: &Draft<'_>, id: FieldId) -> Result<String> {
    draft
        .manifest()
        .schema()
        .by_id(id)
        .map(|field| field.name().clone())
        .ok_or_else(|| Error::conflict("the column was dropped"))
}

pub(super) fn add(draft: &mut Draft<'_>, added: &[(FieldId, FieldRef)]) -> Result<()> {
    for (id, field) in added {
        // A change that was prepared fragment by fragment adds the same columns once for each
        // fragment.
        if *id >= draft.before().counters().field
            && draft.manifest().schema().by_id(*id) == Some(field)
        {
            continue;
        }
        if !field.is_nullable() {
            return Err(Error::invalid(format!(
                "column '{}' must allow NULL, since the existing rows have no value for it",
                field.name()
            )));
        }
        if draft.counters().take_field()? != *id {
            return Err(Error::conflict("another column was added"));
        }
        change(draft, |columns| columns.push((*id, field.clone())))?;
        draft.note(format!("column '{}' added", field.name()));
    }
    Ok(())
}

pub(super) fn drop(draft: &mut Draft<'_>, id: FieldId) -> Result<()> {
    let name = name_of(draft, id)?;
    if draft.manifest().schema().partition().contains(&id) {
        return Err(Error::invalid(format!("column '{name}' is needed to partition the table")));
    }
    let definitions = draft.manifest().indexes().iter().map(|index| &index.definition);
    let keys = draft.manifest().schema().rules().constraints.iter();
    let keys =
        keys.filter(|key| matches!(key.rule, StoredRule::Key(..)) && key.fields().contains(&id));
    let keys = Vec::from_iter(keys.map(|key| &key.name));
    let mut needing = Vec::from_iter(keys.iter().map(|name| format!("constraint '{name}'")));
    needing.extend(
        definitions
            .filter(|index| index.fields().any(|field| field == id) && !keys.contains(&&index.name))
            .map(|index| format!("index '{}'", index.name)),
    );
    for column in
        draft.manifest().computed().iter().filter(|column| column.generator.inputs().contains(&id))
    {
        needing.push(format!("computed column '{}'", name_of(draft, column.field)?));
    }
    if !needing.is_empty() {
        return Err(Error::invalid(format!("column '{name}' is needed by {}", needing.join(", "))));
    }
    if draft.manifest().computed_by_id(id).is_some() {
        draft.push(Change::SetGenerator { field: id, generator: None })?;
    }
    draft.note(format!("column '{name}' dropped"));
    change(draft, |columns| columns.retain(|(other, _)| *other != id))
}

pub(super) fn rename(draft: &mut Draft<'_>, id: FieldId, name: &str) -> Result<()> {
    draft.note(format!("column '{}' renamed to '{name}'", name_of(draft, id)?));
    change(draft, |columns| {
        let renamed = columns.iter_mut().filter(|(other, _)| *other == id);
        renamed.for_each(|(_, field)| *field = Arc::new(field.as_ref().clone().with_name(name)));
    })
}

/// Fails with a conflict unless the draft has the definitions that a change of the type of `id` was
/// planned for, which are those of `read`.
pub(super) fn check_retypable(draft: &Draft<'_>, id: FieldId, read: &Manifest) -> Result<()> {
    let definitions = |table: &Manifest| {
        let indexes = table.indexes().iter().map(|index| index.definition.clone());
        let indexes = indexes.filter(|index| index.fields().any(|field| field == id));
        let computed =
            table.computed().iter().map(|column| (column.field, column.generator.clone()));
        (table.schema().clone(), Vec::from_iter(indexes), Vec::from_iter(computed))
    };
    match definitions(draft.manifest()) == definitions(read) {
        true => Ok(()),
        false => Err(Error::conflict("the table's columns, constraints or indexes were changed")),
    }
}

pub(super) fn retype(
    draft: &mut Draft<'_>,
    id: FieldId,
    schema: &Schema,
    indexes: &[Arc<IndexDefinition>],
    generators: &[(FieldId, Arc<Generator>)],
    layers: &[Arc<Layer>],
) -> Result<()> {
    let table = draft.manifest();
    let features = Features::widened_columns();
    let keeps_cells = layers.is_empty() && !table.fragments().live().is_empty();
    if keeps_cells && !features.reader.is_subset(&table.features().reader) {
        draft.push(Change::RequireFeatures(features))?;
    }
    draft.push(Change::SetSchema(schema.clone()))?;
    for definition in indexes {
        // The index keeps its id, which decides whose analyzer or metric a search uses.
        let index = draft.manifest().index(&definition.name)?.id;
        draft.push(Change::DropIndex(index))?;
        draft.push(Change::DefineIndex { index, definition: definition.clone() })?;
    }
    for (field, generator) in generators {
        draft.push(Change::SetGenerator { field: *field, generator: Some(generator.clone()) })?;
    }
    for layer in layers {
        if !layer.rows.set().is_disjoint(draft.manifest().fragments().live()) {
            rows::stack(draft, layer)?;
        }
    }
    // Any file that another writer has prepared may hold cells or keys of the old type.
    draft.reset();
    if let Some(column) = schema.by_id(id) {
        draft.note(format!("column '{}' changed to {}", column.name(), column.data_type()));
    }
    Ok(())
}
