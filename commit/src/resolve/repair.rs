//! Resolves a repair that gives up damaged files.

use std::sync::Arc;

use fragmenta_format::{Change, Layer, Result, counted};

use super::draft::Draft;
use super::{computed, rows, segments};

pub(super) fn abandon(
    draft: &mut Draft<'_>,
    files: &[String],
    cleared: &[Arc<Layer>],
) -> Result<()> {
    for index in draft.manifest().indexes().to_vec() {
        for name in index
            .segments
            .iter()
            .map(|segment| &segment.file.name)
            .filter(|name| files.contains(name))
        {
            draft.push(Change::RemoveSegment { index: index.id, segment: name.clone() })?;
        }
    }
    for layer in cleared {
        rows::stack(draft, layer)?;
        let rows = layer.rows.set();
        for &field in &layer.data.fields {
            segments::uncover_key(draft, rows, field)?;
            computed::uncover_readers(draft, rows, field)?;
            draft.push(Change::UncoverColumn { field, rows: rows.clone() })?;
        }
    }
    if !files.is_empty() {
        draft.note(format!("{} given up", counted(files.len(), "damaged file")));
    }
    files.iter().try_for_each(|name| draft.push(Change::MarkLost(name.clone())))
}
