//! Decides which rows of an update share a layer, and when a fragment's layers are folded into one.

use std::sync::Arc;

use fragmenta_coverage::RowSet;
use fragmenta_format::{Fragment, Layer};

/// The number of small layers at which a writer folds them, because every read of the fragment
/// opens each layer.
const MAX_SMALL_LAYERS: usize = 8;

/// A layer with fewer rows is small: it is always worth folding, and adjacent fragments may share
/// it.
const SMALL_LAYER_ROWS: u32 = 4096;
/// The maximum number of fragments that share one layer.
const SHARING_FRAGMENTS: usize = 64;

/// Groups the `located` rows of a write into layers. Returns each layer's rows and the number of
/// fragments that share it. Fragments share a layer while it is small, so that a scattered write
/// makes few files.
pub fn group_into_layers(mut located: &[(&Arc<Fragment>, RowSet)]) -> Vec<(RowSet, usize)> {
    let mut layers = Vec::new();
    while !located.is_empty() {
        let totals = located.iter().take(SHARING_FRAGMENTS).scan(0, |total, (_, rows)| {
            *total += rows.len();
            Some(*total)
        });
        let (sharing, later) = located
            .split_at(totals.take_while(|total| *total <= SMALL_LAYER_ROWS.into()).count().max(1));
        layers.push((sharing.iter().map(|(_, rows)| rows).collect(), sharing.len()));
        located = later;
    }
    layers
}

/// Returns the layers that a writer should fold into one before it adds another to `fragment`.
///
/// Large layers are folded only if they overlap. The tasks of a column refresh leave disjoint ones,
/// which are kept.
pub fn layers_to_fold(fragment: &Fragment) -> Vec<&Arc<Layer>> {
    if fragment.layers.len() <= MAX_SMALL_LAYERS {
        return Vec::new();
    }
    let is_small = |layer: &Layer| layer.rows.count() < SMALL_LAYER_ROWS;
    let partial: Vec<&Arc<Layer>> = fragment.layers[1..]
        .iter()
        .filter(|layer| is_small(layer) || !fragment.rows.set().is_subset(layer.rows.set()))
        .collect();
    let overlaps_large = |layer: &Arc<Layer>| {
        partial.iter().filter(|other| !is_small(other) && !Arc::ptr_eq(other, layer)).any(|other| {
            other.data.fields.iter().any(|field| layer.data.fields.contains(field))
                && !other.rows.set().is_disjoint(layer.rows.set())
        })
    };
    let foldable: Vec<&Arc<Layer>> =
        partial.iter().copied().filter(|layer| is_small(layer) || overlaps_large(layer)).collect();
    if foldable.len() < MAX_SMALL_LAYERS { Vec::new() } else { foldable }
}
