//! Searching an rtree segment, a level at a time.

use fragmenta_filter::{Bounds, Region};
use fragmenta_format::Result;

use super::layout::{Entry, Node, Root};
use crate::{Matches, Ordinals, SegmentFile};

pub(super) fn search(file: &SegmentFile<'_>, region: &Region) -> Result<Matches> {
    let Some(window) = region.window() else { return Ok(Matches::default()) };
    let [left, bottom, right, top] = Entry::around(window, 0).bounds;
    let touches = |Entry { bounds: [x1, y1, x2, y2], .. }: &&Entry| {
        (left <= *x2) & (*x1 <= right) & (bottom <= *y2) & (*y1 <= top)
    };

    let root = file.root::<Root>()?;
    let mut level: Vec<u32> = root.top.0.iter().filter(touches).map(|entry| entry.target).collect();
    let core = region.core();
    let mut sure = Vec::new();
    let mut maybe = Vec::new();
    while !level.is_empty() {
        let mut blocks = std::mem::take(&mut level);
        blocks.sort_unstable();
        blocks.dedup();
        for run in blocks.chunk_by(|a, b| b - a == 1) {
            for (block, node) in
                run.iter().zip(file.pages::<Node>(run[0]..run[run.len() - 1].saturating_add(1))?)
            {
                for entry in node.0.iter().filter(touches) {
                    match *block < root.leaves {
                        true if core.is_some_and(|core| is_inside(entry, core)) => {
                            sure.push(entry.target)
                        }
                        true => maybe.push(entry.target),
                        false if entry.target < *block => level.push(entry.target),
                        false => return Err(file.damaged("a node comes before its child")),
                    }
                }
            }
        }
    }
    Ok(Matches { sure: Ordinals::from_slices(&[&sure]), maybe: Ordinals::from_slices(&[&maybe]) })
}

fn is_inside(entry: &Entry, [left, bottom, right, top]: Bounds) -> bool {
    let [x1, y1, x2, y2] = entry.bounds.map(f64::from);
    left < x1 && x2 < right && bottom < y1 && y2 < top
}
