//! Resolves the actions that add, drop and rename columns. They change only the schema.

use std::sync::Arc;

use arrow::datatypes::FieldRef;
use fragmenta_format::{Change, Error, FieldId, Result};

use super::draft::Draft;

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
                "column '{}' must allow NULL, which the rows so far will have",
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
    let mut needing: Vec<String> = definitions
        .filter(|index| index.fields().any(|field| field == id))
        .map(|index| format!("index '{}'", index.name))
        .collect();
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
