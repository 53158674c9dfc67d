//! Resolves the actions on computed columns, and keeps their coverage true when inputs change.

use std::collections::BTreeMap;
use std::sync::Arc;

use fragmenta_coverage::{RowId, RowSet};
use fragmenta_format::{Change, Error, FieldId, Generator, Layer, Result};

use super::columns::name_of;
use super::draft::Draft;
use super::{rows, segments};

pub(super) fn define(
    draft: &mut Draft<'_>,
    field: FieldId,
    generator: &Arc<Generator>,
) -> Result<()> {
    let name = name_of(draft, field)?;
    for input in generator.inputs() {
        let other = name_of(draft, *input)?;
        if *input == field {
            return Err(Error::invalid(format!(
                "column '{name}' cannot be computed from itself: that is a cycle"
            )));
        }
        if draft.manifest().with_inputs([*input]).contains(&field) {
            return Err(Error::invalid(format!(
                "column '{name}' cannot be computed from '{other}', which is computed from it: that is a cycle"
            )));
        }
    }
    draft.note(format!("column '{name}' defined"));
    draft.push(Change::SetGenerator { field, generator: Some(generator.clone()) })
}

/// Covers `rows`, whose cells were written while the column was an ordinary one.
pub(super) fn adopt(draft: &mut Draft<'_>, field: FieldId, rows: &RowSet) -> Result<()> {
    let (name, manifest) = (name_of(draft, field)?, draft.manifest());
    let column =
        manifest.computed_by_id(field).filter(|_| !draft.concurrent.rows.is_redefined(field));
    let column = column.ok_or_else(|| Error::conflict(format!("column '{name}' was redefined")))?;
    let (schema, rules) = (manifest.schema(), manifest.schema().rules());
    let obstacles = [
        (schema.partition().contains(&field), "partitions the table"),
        (schema.by_id(field).is_some_and(|column| !column.is_nullable()), "is NOT NULL"),
        (rules.defaults.contains_key(&field), "has a default"),
        (rules.max_lengths.contains_key(&field), "has a length"),
        (
            rules.constraints.iter().any(|constraint| constraint.fields().contains(&field)),
            "has a constraint",
        ),
    ];
    if let Some((_, obstacle)) = obstacles.iter().find(|(applies, _)| *applies) {
        return Err(Error::invalid(format!(
            "column '{name}' {obstacle}, so it cannot become a computed column"
        )));
    }
    let mut rows = rows & manifest.fragments().live();
    rows -=
        &draft.concurrent.rows.written(column.generator.inputs().iter().copied().chain([field]));
    draft.tally(rows.len(), "row", "adopted");
    draft.push(Change::CoverColumn { field, rows })
}

/// Stores computed values for the rows that are still live, whose inputs are unchanged, and that no
/// concurrent refresh has computed. The layer's other rows are masked.
pub(super) fn fill(
    draft: &mut Draft<'_>,
    field: FieldId,
    generator: &Arc<Generator>,
    layer: &Layer,
    unchanged: &RowSet,
) -> Result<()> {
    let name = name_of(draft, field)?;
    let stored = draft.manifest().computed_by_id(field).map(|column| column.generator.clone());
    let stored = stored.filter(|stored| stored.upgraded() == **generator).ok_or_else(|| {
        Error::conflict(format!("column '{name}' was redefined during its refresh"))
    })?;
    let mut current = layer.rows.set() & draft.manifest().fragments().live();
    current -= &draft.concurrent.rows.written(generator.inputs().iter().copied().chain([field]));
    if current.is_empty() {
        return Ok(());
    }
    // The stored expression has an older semantics version. Upgrading it clears the coverage of the
    // old values.
    if stored != *generator {
        draft.push(Change::SetGenerator { field, generator: Some(generator.clone()) })?;
    }
    let mut layer = layer.clone();
    layer.masked = layer.rows.set() - &current;
    rows::stack(draft, &Arc::new(layer))?;
    draft.tally(current.len(), "row", "computed");
    segments::uncover_key(draft, &current, field)?;
    uncover_readers(draft, &(&current - unchanged), field)?;
    draft.push(Change::CoverColumn { field, rows: current })
}

/// Covers the moved rows whose computed cells are still current. Their new ids are consecutive from
/// `first`.
pub(super) fn cover_moved(
    draft: &mut Draft<'_>,
    first: RowId,
    current: &BTreeMap<FieldId, Vec<u64>>,
) -> Result<()> {
    for (field, positions) in current {
        if !draft.concurrent.rows.is_redefined(*field) {
            let rows =
                positions.iter().map(|position| RowId::new(first.get() + position)).collect();
            draft.push(Change::CoverColumn { field: *field, rows })?;
        }
    }
    Ok(())
}

/// Records the current names of the inputs of each function that reads `input`, which is about to
/// be renamed. The function keeps receiving its inputs under those names.
pub(super) fn keep_parameters(draft: &mut Draft<'_>, input: FieldId) -> Result<()> {
    for column in draft.manifest().computed().to_vec() {
        let mut generator = Generator::clone(&column.generator);
        if let Generator::Function { inputs, parameters, .. } = &mut generator
            && parameters.is_empty()
            && inputs.contains(&input)
        {
            *parameters = inputs.iter().map(|id| name_of(draft, *id)).collect::<Result<_>>()?;
            let field = column.field;
            let rows = column.coverage.rows().clone();
            draft.push(Change::SetGenerator { field, generator: Some(Arc::new(generator)) })?;
            draft.push(Change::CoverColumn { field, rows })?;
        }
    }
    Ok(())
}

/// Takes `rows` out of the coverage of each column that is computed from `written`.
pub(super) fn uncover_readers(
    draft: &mut Draft<'_>,
    rows: &RowSet,
    written: FieldId,
) -> Result<()> {
    for column in draft.manifest().computed().to_vec() {
        if column.generator.inputs().contains(&written) && !column.coverage.rows().is_disjoint(rows)
        {
            draft.push(Change::UncoverColumn {
                field: column.field,
                rows: column.coverage.mask(rows),
            })?;
        }
    }
    Ok(())
}
