//! Resolves folds and compactions, which move cells to new files and change no value.

use std::sync::Arc;

use fragmenta_coverage::{FragmentId, RowList, RowSet};
use fragmenta_format::{Addressing, Change, DataFile, Error, Fragment, Layer, Result};

use super::draft::Draft;
use super::segments;

/// Replaces the `removed` layers of a fragment with `layer`, unless one of them is already gone.
///
/// The fold is also skipped if a concurrent layer lies below one of them, as when a transaction folds its
/// own layers. `layer` has every cell of its rows as they were read, so it would hide that layer's values.
pub(super) fn fold(
    draft: &mut Draft<'_>,
    fragment: FragmentId,
    removed: &[String],
    layer: &Arc<Layer>,
) -> Result<()> {
    let stack =
        draft.manifest().fragments().get(fragment).map_or(&[][..], |fragment| &fragment.layers);
    let names = || stack.iter().map(|layer| &layer.data.file.name);
    let mut hidden = names().rev().skip_while(|name| !removed.contains(name));
    let hides_unseen = hidden.any(|name| draft.concurrent.has_file(name));
    if !hides_unseen && removed.iter().all(|name| names().any(|other| other == name)) {
        draft.push(Change::RewriteLayers {
            fragment,
            removed: removed.to_vec(),
            added: Some(layer.clone()),
        })?;
    }
    Ok(())
}

/// Replaces `sources` with new fragments. Concurrent deletes and writes do not conflict: their
/// deleted rows and layers are carried over to the new fragments.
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

    // A source is missing either because all its rows were deleted, which is harmless, or because
    // another compaction replaced it. In the second case this compaction is skipped.
    let fragments = draft.manifest().fragments();
    let partition = &sources[0].partition;
    let current: Vec<(&Arc<Fragment>, Arc<Fragment>)> = sources
        .iter()
        .filter_map(|source| Some((source, fragments.get(source.id)?.clone())))
        .collect();
    let is_replacement = |other: &Arc<Fragment>| {
        let overlaps = other.partition == *partition
            && other.rows.first() <= copied.last()
            && copied.first() <= other.rows.last();
        overlaps && sources.iter().all(|source| source.id != other.id)
    };
    if current.is_empty() || (current.len() < sources.len() && fragments.iter().any(is_replacement))
    {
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
    segments::uncover_all(draft, &moved, |index| index.addressing == Addressing::Address)
}

/// Returns the layers of `now` that must be stacked on a compacted copy of `then`, each masked to
/// the fragment's own rows.
///
/// These are all the layers from the first new one up, including old ones. A fold can insert a new
/// layer with older values below a layer that the copy already contains, and that upper layer must
/// still win.
fn later_layers(then: &Fragment, now: &Fragment) -> Vec<Arc<Layer>> {
    let later = now
        .layers
        .iter()
        .skip_while(|layer| then.layers.iter().any(|old| old.data.file == layer.data.file));
    let mask = |layer: &Arc<Layer>| {
        let mut masked_layer = Layer::clone(layer);
        masked_layer.masked |= &(layer.rows.set() - now.rows.set());
        Arc::new(masked_layer)
    };
    later.map(mask).collect()
}
