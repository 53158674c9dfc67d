//! Searching an ivf segment, nearest list first.

use fragmenta_format::{Error, Result};

use super::Probe;
use super::calibrate::NEIGHBOURS;
use super::layout::{Page, Root, Shard};
use crate::top::allows;
use crate::{Mask, SegmentFile, Top};

/// Offers `top` the rows of `mask` that are near `probe`, by their closeness.
///
/// In each shard it reads so many `lists`, or else as many as the shard has measured that it must.
/// Only rows of the mask count toward that, and it goes on until it has seen enough to fill `top`.
pub fn nearest(
    file: &SegmentFile<'_>,
    probe: &Probe,
    lists: Option<usize>,
    mask: Mask<'_>,
    wanted: usize,
    top: &mut Top<u32>,
) -> Result<()> {
    let root = file.root::<Root>()?;
    if !root.shards.is_empty() && root.dimension as usize != probe.dimension() {
        return Err(Error::invalid(format!(
            "the query vector has dimension {}, and the column's have dimension {}",
            probe.dimension(),
            root.dimension
        )));
    }
    for block in &root.shards {
        let shard = file.page::<Shard>(*block)?;
        let measured =
            f64::from(shard.rows_to_see) * (wanted as f64 / NEIGHBOURS as f64).sqrt().max(1.0);
        let enough = match lists {
            Some(_) => top.most(),
            None => (measured as usize).max(top.most().saturating_mul(4)),
        };
        let mut seen = 0;
        for (read, list) in shard.lists_by_closeness(probe).enumerate() {
            if seen >= enough && lists.is_none_or(|lists| read >= lists) {
                break;
            }
            for page in file.pages::<Page>(shard.blocks[list]..shard.blocks[list + 1])? {
                if page.dimension != probe.dimension() {
                    return Err(file.damaged("its pages differ in dimension"));
                }
                page.scan(
                    probe,
                    |row| allows(mask, row),
                    |closeness, row| {
                        seen += 1;
                        top.offer(closeness, row);
                    },
                );
            }
        }
    }
    Ok(())
}
