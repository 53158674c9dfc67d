//! Resolving the actions that add rows.

use std::sync::Arc;

use fragmenta_format::{Change, DataFile, Error, Fragment, Result, Schema};

use super::draft::{Draft, count};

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
