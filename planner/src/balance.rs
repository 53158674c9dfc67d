//! Splits weighted work into even, contiguous parts.

use std::ops::Range;

/// Splits `weights` into `parts` non-empty ranges, minimizing the weight of the heaviest range.
/// There are never more ranges than weights.
pub fn balance(weights: &[u64], parts: usize) -> Vec<Range<usize>> {
    let parts = parts.max(1).min(weights.len());
    let mut low = weights.iter().copied().max().unwrap_or(0);
    let mut high = weights.iter().sum::<u64>();
    while low < high {
        let limit = low.midpoint(high);
        if fill(weights, limit, 0).len() <= parts { high = limit } else { low = limit + 1 }
    }
    fill(weights, low, parts)
}

/// Fills each run up to `limit`, but leaves enough weights to make `at_least` runs.
fn fill(weights: &[u64], limit: u64, at_least: usize) -> Vec<Range<usize>> {
    let mut runs: Vec<Range<usize>> = Vec::new();
    let mut load = 0;
    for (position, weight) in weights.iter().enumerate() {
        let can_spare = runs.len() + weights.len() - position > at_least;
        match runs.last_mut() {
            Some(run) if can_spare && load + weight <= limit => {
                (run.end, load) = (position + 1, load + weight)
            }
            _ => {
                runs.push(position..position + 1);
                load = *weight;
            }
        }
    }
    runs
}
