//! Uses the minimum and maximum key of some rows to rule them in or out.

use fragmenta_filter::KeySet;
use fragmenta_format::KeyBounds;

/// Longer bounds are rounded outward to this length.
const BOUND_BYTES: usize = 64;

/// Returns whether any row within `bounds` may have one of `keys`.
pub fn may_match(bounds: &KeyBounds, keys: &KeySet) -> bool {
    (bounds.has_null && keys.has_null())
        || bounds.range.as_ref().is_some_and(|(low, high)| keys.overlaps(low, high))
}

pub(crate) fn all_match(bounds: &KeyBounds, keys: &KeySet) -> bool {
    (!bounds.has_null || keys.has_null())
        && bounds.range.as_ref().is_none_or(|(low, high)| keys.encloses(low, high))
}

/// Returns bounds that enclose `low` and `high`, shortened to [`BOUND_BYTES`] where possible.
pub(crate) fn rounded(low: &[u8], high: &[u8]) -> (Vec<u8>, Vec<u8>) {
    let start = high.get(..BOUND_BYTES).filter(|_| high.len() > BOUND_BYTES);
    let high = match start.and_then(|start| start.iter().rposition(|byte| *byte < 0xFF)) {
        Some(last) => [&high[..last], &[high[last] + 1]].concat(),
        None => high.to_vec(),
    };
    (low[..low.len().min(BOUND_BYTES)].to_vec(), high)
}

pub(crate) fn widen(bounds: &mut KeyBounds, other: &KeyBounds) {
    bounds.has_null |= other.has_null;
    bounds.range = match (bounds.range.take(), other.range.clone()) {
        (Some((low, high)), Some((other_low, other_high))) => {
            Some((low.min(other_low), high.max(other_high)))
        }
        (one, other) => one.or(other),
    };
}
