//! Searching a bloomfilter segment.

use fragmenta_format::Result;

use super::block::{block_of, hash, test};
use super::layout::{Page, Root};
use crate::{Ordinals, SegmentFile};

/// Returns the rows of every zone that may contain one of `keys`, or that contains a NULL if `wants_null`.
pub(super) fn search(file: &SegmentFile<'_>, keys: &[&[u8]], wants_null: bool) -> Result<Ordinals> {
    let root = file.root::<Root>()?;
    let mut probes: Vec<(usize, u64)> = keys
        .iter()
        .map(|key| hash(key))
        .map(|hash| (block_of(hash, root.blocks as usize), hash))
        .collect();
    probes.sort_unstable();

    let mut rows = Ordinals::default();
    let mut add = |zone: u32| rows.insert_span(root.rows_of(zone..zone.saturating_add(1)));
    for stripe in root.stripes() {
        let width = stripe.zones.len();
        let mut found = vec![false; stripe.zones.len()];
        for probes in probes.chunk_by(|a, b| a.0 / stripe.depth == b.0 / stripe.depth) {
            let page = file.page::<Page>(
                stripe.first_page.saturating_add((probes[0].0 / stripe.depth) as u32),
            )?;
            for (block, hash) in probes {
                let blocks = page.0.chunks_exact(width).nth(block % stripe.depth);
                test(blocks.ok_or_else(|| file.damaged("a page lacks blocks"))?, *hash, &mut found);
            }
        }
        stripe.zones.zip(found).filter(|(_, found)| *found).for_each(|(zone, _)| add(zone));
    }
    root.null_zones.iter().copied().filter(|_| wants_null).for_each(add);
    Ok(rows)
}
