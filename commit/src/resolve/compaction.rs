//! Resolving the actions that move cells and change none.

use std::sync::Arc;

use fragmenta_coverage::{FragmentId, RowList, RowSet};
use fragmenta_format::{Addressing, Change, DataFile, Error, Fragment, Layer, Result};

use super::draft::Draft;
use super::indexes;

pub(super) fn fold(
    draft: &mut Draft<'_>,
    fragment: FragmentId,
    removed: &[String],
    layer: &Arc<Layer>,
) -> Result<()> {
    let stack =
        draft.manifest().fragments().get(fragment).map_or(&[][..], |fragment| &fragment.layers);
    if removed.iter().all(|name| stack.iter().any(|layer| layer.data.file.name == *name)) {
        draft.push(Change::RewriteLayers {
            fragment,
            removed: removed.to_vec(),
            added: Some(layer.clone()),
        })?;
    }
    Ok(())
}

/// What happened to the sources since they were read, their deletions and later layers, goes on top of the new files.
pub(super) fn compact(
    draft: &mut Draft<'_>,
    sources: &[Arc<Fragment>],
    files: &[DataFile],
) -> Result<()> {
    let copied = RowList::new(Fragment::live_in(sources));
    let copied = copied.filter(|rows| {
        u64::from(rows.count()) == files.iter().map(|data| u64::from(data.rows)).sum::<u64>()
    });
    let copied = copied.ok_or_else(|| {
        Error::invalid("a compaction's files do not hold exactly its sources' rows")
    })?;

    // A source is gone if all its rows were deleted, which is harmless, or if another fragment has taken its place.
    let (fragments, partition) = (draft.manifest().fragments(), &sources[0].partition);
    let current: Vec<(&Arc<Fragment>, Arc<Fragment>)> = sources
        .iter()
        .filter_map(|source| Some((source, fragments.get(source.id)?.clone())))
        .collect();
    let is_rival = |other: &Arc<Fragment>| {
        let overlaps = other.partition == *partition
            && other.rows.first() <= copied.last()
            && copied.first() <= other.rows.last();
        overlaps && sources.iter().all(|source| source.id != other.id)
    };
    if current.is_empty() || (current.len() < sources.len() && fragments.iter().any(is_rival)) {
        return Ok(());
    }

    draft.push(Change::RemoveFragments(current.iter().map(|(_, now)| now.id).collect()))?;
    draft.tally(current.len() as u64, "fragment", "removed");
    let live = Fragment::live_in(current.iter().map(|(_, now)| now));
    let later: Vec<Arc<Layer>> =
        current.iter().flat_map(|(then, now)| later_layers(then, now)).collect();
    let mut start = 0;
    for data in files {
        let rows = RowList::new(copied.rows_at(std::iter::once(start..start + data.rows)));
        start += data.rows;
        let Some(rows) = rows.filter(|rows| !rows.set().is_disjoint(&live)) else { continue };
        let mut fragment = Fragment::new(
            draft.counters().take_fragment()?,
            partition.clone(),
            rows.clone(),
            data.clone(),
        );
        fragment.deleted = rows.set() - &live;
        fragment.layers.extend(
            later.iter().filter(|layer| !layer.effective_rows().is_disjoint(rows.set())).cloned(),
        );
        draft.push(Change::AddFragment(Arc::new(fragment)))?;
        draft.tally(1, "fragment", "added");
    }
    let moved: RowSet = sources.iter().map(|source| source.rows.set()).collect();
    indexes::uncover_all(draft, &moved, |index| index.addressing == Addressing::Address)
}

/// The layers of `now` that must lie over a copy of `then`, each masked to the fragment's own rows.
///
/// That is every layer from the first new one up. A fold can put a new layer, with older values,
/// below one that the copy already has, and that one must then win again.
fn later_layers(then: &Fragment, now: &Fragment) -> Vec<Arc<Layer>> {
    let later = now
        .layers
        .iter()
        .skip_while(|layer| then.layers.iter().any(|old| old.data.file == layer.data.file));
    let own = |layer: &Arc<Layer>| {
        let mut own = Layer::clone(layer);
        own.masked |= &(layer.rows.set() - now.rows.set());
        Arc::new(own)
    };
    later.map(own).collect()
}
