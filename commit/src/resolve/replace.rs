//! Resolves the replacement of a table's schema and rows, which keeps the table's history.

use fragmenta_coverage::RowSet;
use fragmenta_format::{Change, Error, FieldId, Properties, Result, Schema, counted};

use super::draft::Draft;
use super::rows;
use crate::NewFragment;

pub(super) fn replace(
    draft: &mut Draft<'_>,
    schema: &Schema,
    first_new_field: FieldId,
    files: &[NewFragment],
    replaced: Option<&RowSet>,
) -> Result<()> {
    let before = draft.before();
    if let Some(replaced) = replaced {
        let written = draft.concurrent.rows.written(before.schema().ids().iter().copied());
        if before.fragments().live() != replaced || !written.is_empty() {
            return Err(Error::conflict("the rows to be replaced have changed"));
        }
    }
    // A concurrent writer may have assigned one of the new field ids. That is harmless only if it
    // is the same column, as when two writers replace the table with the same schema.
    let is_taken = |(id, field): (FieldId, _)| {
        (first_new_field..before.counters().field).contains(&id)
            && before.schema().by_id(id) != Some(field)
    };
    if schema.columns().any(is_taken) {
        return Err(Error::conflict("another column was added"));
    }

    let mut changes =
        Vec::from_iter(before.indexes().iter().map(|index| Change::DropIndex(index.id)));
    changes.extend(
        before
            .computed()
            .iter()
            .map(|column| Change::SetGenerator { field: column.field, generator: None }),
    );
    changes.push(Change::RemoveFragments(
        before.fragments().iter().map(|fragment| fragment.id).collect(),
    ));
    // The history is kept, so the property that sets its retention is kept too.
    let unset = before.properties().keys().filter(|name| !Properties::is_retention(name));
    changes.extend(unset.map(|name| Change::SetProperty { name: name.clone(), value: None }));
    changes.into_iter().try_for_each(|change| draft.push(change))?;
    draft.reset();
    draft.note(format!("{} removed", counted(before.fragments().live().len(), "row")));
    rows::create_table(draft, schema)?;
    rows::append(draft, files)
}
