//! When small things are worth merging.

use std::ops::Range;

/// The runs of at least `fewest` neighbours in which none weighs more than the others together.
///
/// Merging such a run at least doubles what each row lies in, so a row is rewritten a logarithmic number
/// of times. Among descending weights that have no such run, each is over half of all that is left, so
/// their number is logarithmic too.
pub(crate) fn tiers(weights: &[u64], fewest: usize) -> Vec<Range<usize>> {
    let (mut found, mut open) = (Vec::new(), Vec::new());
    open.push(0..weights.len());
    while let Some(run) = open.pop() {
        let heaviest = run.clone().max_by_key(|at| weights[*at]).filter(|_| run.len() >= fewest);
        match heaviest {
            Some(at) if 2 * weights[at] <= weights[run.clone()].iter().sum() => found.push(run),
            Some(at) => open.extend([at + 1..run.end, run.start..at]),
            None => {}
        }
    }
    found
}
