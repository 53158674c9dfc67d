//! Size tiers: decides when small fragments or segments are worth merging.

use std::ops::Range;

/// Returns the tiers: runs of at least `fewest` adjacent items in which no item outweighs all the
/// others together.
///
/// Merging a tier at least doubles the size of the item that holds each row, so a row is rewritten
/// a logarithmic number of times. If descending weights have no tier, each is over half of the
/// remaining total, so the number of items is logarithmic too.
pub(crate) fn tiers(weights: &[u64], fewest: usize) -> Vec<Range<usize>> {
    let mut found = Vec::new();
    let mut pending = Vec::new();
    pending.push(0..weights.len());
    while let Some(run) = pending.pop() {
        let heaviest =
            run.clone().max_by_key(|position| weights[*position]).filter(|_| run.len() >= fewest);
        match heaviest {
            Some(position) if 2 * weights[position] <= weights[run.clone()].iter().sum() => {
                found.push(run)
            }
            Some(position) => pending.extend([position + 1..run.end, run.start..position]),
            None => {}
        }
    }
    found
}
