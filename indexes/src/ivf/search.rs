//! Searching an ivf segment, nearest list first.

use fragmenta_format::{Error, Result};

use super::calibrate::NEIGHBOURS;
use super::layout::{Near, Root, Shard};
use super::page::Page;
use super::{Probe, Shortlist};
use crate::{Mask, SegmentFile, Top};

/// The minimum number of rows that a search examines for each wanted hit. The reach was calibrated for a small k, and
/// is too short for a large one.
const SEEN_PER_HIT: usize = 8;

/// Offers `top` the rows of `mask` that are near `probe`, scored by closeness. Quantized rows are also offered to
/// `shortlist`.
///
/// In each shard, the search reads `lists` lists, or by default the lists within the shard's calibrated reach. In
/// both cases it continues until it has seen enough rows of the mask to fill `top`.
pub fn nearest(
    file: &SegmentFile<'_>,
    probe: &Probe,
    lists: Option<usize>,
    mask: Mask<'_>,
    top: &mut Top<u32>,
    shortlist: &mut Shortlist,
) -> Result<()> {
    let root = file.root::<Root>()?;
    let wanted = shortlist.wanted();
    if !root.shards.is_empty() && root.dimension as usize != probe.dimension() {
        return Err(Error::invalid(format!(
            "the query vector has dimension {}, and the column's have dimension {}",
            probe.dimension(),
            root.dimension
        )));
    }
    let mut has_codes = false;
    for block in &root.shards {
        let shard = file.page::<Shard>(*block)?;
        let mut seen = 0;
        let mut rows_within_reach = 0;
        let k_factor = (wanted as f32 / NEIGHBOURS as f32).sqrt().max(1.0);
        for (read, Near { list, border }) in shard.lists_by_closeness(probe).enumerate() {
            let threshold = if has_codes {
                top.threshold().min(shortlist.threshold())
            } else {
                top.threshold()
            };
            let can_skip = match (lists, probe.radius(threshold)) {
                (Some(lists), _) => read >= lists,
                // Read further lists to make up for the rows that the mask removed from the lists within reach.
                (None, Some(radius)) if border > shard.reach * radius => {
                    seen >= rows_within_reach - rows_within_reach / 8
                        && seen / SEEN_PER_HIT >= wanted
                }
                (None, Some(_)) => {
                    rows_within_reach += shard.sizes[list] as usize;
                    false
                }
                (None, None) => {
                    seen as f32 >= shard.reach * k_factor && seen / SEEN_PER_HIT >= wanted
                }
            };
            if can_skip && seen >= top.capacity() {
                // Borders do not rise with the order of the lists, so a later list may be within reach.
                if lists.is_some() { break } else { continue }
            }
            for page in file.pages::<Page>(shard.blocks[list]..shard.blocks[list + 1])? {
                if page.dimension != probe.dimension() {
                    return Err(file.damaged("its pages differ in dimension"));
                }
                seen += page.count(mask);
                let threshold = top.threshold().min(shortlist.threshold());
                page.scan(probe, mask, threshold, |closeness, margin, row| {
                    top.offer(closeness, row);
                    if let Some(margin) = margin {
                        has_codes = true;
                        shortlist.offer(closeness, margin, row);
                    }
                    top.threshold().min(shortlist.threshold())
                });
            }
        }
    }
    Ok(())
}
