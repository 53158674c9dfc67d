//! Resolving the actions on computed columns.

use std::sync::Arc;

use fragmenta_coverage::RowSet;
use fragmenta_format::{Change, Error, FieldId, Layer, Recipe, Result};

use super::columns::name_of;
use super::draft::Draft;
use super::{indexes, rows};

pub(super) fn define(draft: &mut Draft<'_>, field: FieldId, recipe: &Arc<Recipe>) -> Result<()> {
    let name = name_of(draft, field)?;
    for input in recipe.inputs() {
        let other = name_of(draft, *input)?;
        if *input == field {
            return Err(Error::invalid(format!(
                "column '{name}' cannot be computed from itself: that is a cycle"
            )));
        }
        if draft.manifest().chain([*input]).iter().any(|column| column.field == field) {
            return Err(Error::invalid(format!(
                "column '{name}' cannot be computed from '{other}', which is computed from it: that is a cycle"
            )));
        }
    }
    draft.note(format!("column '{name}' defined"));
    draft.push(Change::SetRecipe { field, recipe: Some(recipe.clone()) })
}

/// The values count for the rows that are still live, have the same inputs, and were not computed by another.
pub(super) fn fill(
    draft: &mut Draft<'_>,
    field: FieldId,
    recipe: &Arc<Recipe>,
    layer: &Layer,
) -> Result<()> {
    let name = name_of(draft, field)?;
    if draft.manifest().computed_by_id(field).is_none_or(|column| column.recipe != *recipe) {
        return Err(Error::conflict(format!(
            "column '{name}' was defined anew during its refresh"
        )));
    }
    let mut current = layer.rows.set() & draft.manifest().fragments().live();
    current -= &draft.interim.written(recipe.inputs().iter().copied().chain([field]));
    if current.is_empty() {
        return Ok(());
    }
    let mut layer = layer.clone();
    layer.masked = layer.rows.set() - &current;
    rows::stack(draft, &Arc::new(layer))?;
    draft.tally(current.len(), "row", "computed");
    // No user set these cells, so the table's policy on updates has no say.
    indexes::uncover_all(draft, &current, |index| index.fields().any(|key| key == field))?;
    uncover_readers(draft, &current, &[field])?;
    draft.push(Change::CoverColumn { field, rows: current })
}

/// Takes `rows` out of the coverage of each column that is computed from one of `written`.
pub(super) fn uncover_readers(
    draft: &mut Draft<'_>,
    rows: &RowSet,
    written: &[FieldId],
) -> Result<()> {
    for column in draft.manifest().computed().to_vec() {
        if column.recipe.inputs().iter().any(|input| written.contains(input))
            && !column.coverage.rows().is_disjoint(rows)
        {
            draft.push(Change::UncoverColumn {
                field: column.field,
                rows: column.coverage.mask(rows),
            })?;
        }
    }
    Ok(())
}
