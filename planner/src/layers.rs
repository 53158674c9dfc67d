//! Which rows a writer puts in one layer, and which layers it folds.

use std::sync::Arc;

use fragmenta_coverage::RowSet;
use fragmenta_format::{Fragment, Layer};

/// A writer folds a fragment's small layers rather than stack more than this many.
const MAX_SMALL_LAYERS: usize = 8;

/// A layer of fewer rows is always worth folding, and may be shared by neighbouring fragments.
const SMALL_LAYER_ROWS: u32 = 4096;
const SHARING_FRAGMENTS: usize = 64;

/// The rows of each layer that is to hold new cells for the `located` rows, and how many fragments share it.
/// They do while it is small, so that a scattered write makes few files.
pub fn group_into_layers(mut located: &[(&Arc<Fragment>, RowSet)]) -> Vec<(RowSet, usize)> {
    let mut layers = Vec::new();
    while !located.is_empty() {
        let totals = located.iter().take(SHARING_FRAGMENTS).scan(0, |total, (_, own)| {
            *total += own.len();
            Some(*total)
        });
        let (sharing, later) = located
            .split_at(totals.take_while(|total| *total <= SMALL_LAYER_ROWS.into()).count().max(1));
        layers.push((sharing.iter().map(|(_, own)| own).collect(), sharing.len()));
        located = later;
    }
    layers
}

/// The layers that a writer should fold into one before it adds another to `fragment`, if any.
///
/// Large layers that lie side by side, as the tasks of a column's refresh leave them, are no stack.
pub fn layers_to_fold(fragment: &Fragment) -> Vec<&Arc<Layer>> {
    if fragment.layers.len() <= MAX_SMALL_LAYERS {
        return Vec::new();
    }
    let is_tiny = |layer: &Layer| layer.rows.count() < SMALL_LAYER_ROWS;
    let partial: Vec<&Arc<Layer>> = fragment.layers[1..]
        .iter()
        .filter(|layer| is_tiny(layer) || !fragment.rows.set().is_subset(layer.rows.set()))
        .collect();
    let is_stacked = |layer: &Arc<Layer>| {
        partial.iter().filter(|other| !is_tiny(other) && !Arc::ptr_eq(other, layer)).any(|other| {
            other.data.fields.iter().any(|field| layer.data.fields.contains(field))
                && !other.rows.set().is_disjoint(layer.rows.set())
        })
    };
    let small: Vec<&Arc<Layer>> =
        partial.iter().copied().filter(|layer| is_tiny(layer) || is_stacked(layer)).collect();
    if small.len() < MAX_SMALL_LAYERS { Vec::new() } else { small }
}
