//! Searching an fm segment. All partitions advance together, so that each step reads its pages in one batch.

use std::ops::Range;

use fragmenta_format::Result;
use rayon::prelude::*;

use super::layout::{Page, Root, Step, Suffix, place_of};
use crate::{Ordinals, SegmentFile};

/// The maximum number of pages that a step holds in memory.
const PAGES_AT_ONCE: usize = 256;

/// The number of matches that one thread locates at a time.
const TASK_MATCHES: usize = 4096;

/// A scan tests about this many bytes in the time of one step back from a suffix.
const SCANNED_BYTES_PER_STEP: u64 = 64;

/// Returns the rows that contain `needle` if `outcome` is true, and otherwise those that lack it. NULL rows are never
/// returned.
pub(super) fn search(file: &SegmentFile<'_>, needle: &[u8], outcome: bool) -> Result<Ordinals> {
    let root = file.root::<Root>()?;
    let non_null = || -> Result<Ordinals> {
        let mut rows = Ordinals::default();
        rows.insert_span(0..root.rows);
        Ok(rows.without(&*file.page::<Ordinals>(root.nulls_block())?))
    };
    let found = match needle {
        [] => non_null()?,
        _ => locate(file, &root, &starting_with(file, &root, needle)?)?,
    };
    Ok(if outcome { found } else { non_null()?.without(&found) })
}

/// Returns whether `needle` occurs so often that finding the row of each occurrence takes longer than a scan.
pub(super) fn is_slower_than_scan(file: &SegmentFile<'_>, needle: &[u8]) -> Result<bool> {
    let root = file.root::<Root>()?;
    let bytes: u64 = root.lengths.iter().copied().map(u64::from).sum();
    let matches: u64 = match needle {
        [] => 0,
        _ => starting_with(file, &root, needle)?.iter().map(|range| range.end - range.start).sum(),
    };
    let steps = matches.saturating_mul(u64::from(root.sample_rate / 2 + 1));
    Ok(matches > TASK_MATCHES as u64 && steps > bytes / SCANNED_BYTES_PER_STEP)
}

/// Returns the suffixes that start with `needle`, as a range in each partition that has any.
fn starting_with(file: &SegmentFile<'_>, root: &Root, needle: &[u8]) -> Result<Vec<Range<Suffix>>> {
    let mut ranges = Vec::from_iter(root.partitions());
    for byte in needle.iter().rev() {
        if ranges.is_empty() {
            break;
        }
        let ends = Vec::from_iter(ranges.iter().flat_map(|range| [range.start, range.end - 1]));
        let mut moved = Vec::with_capacity(ends.len());
        visit(file, &ends, |page, block, offset| {
            let is_last = moved.len() % 2 == 1;
            page.prepend(block, offset + u32::from(is_last), *byte).map(|end| moved.push(end))
        })?;
        ranges = moved.as_chunks().0.iter().map(|[start, end]| *start..*end).collect();
        ranges.retain(|range| !range.is_empty());
    }
    Ok(ranges)
}

/// Returns the rows in which the suffixes in `ranges` start.
fn locate(file: &SegmentFile<'_>, root: &Root, ranges: &[Range<Suffix>]) -> Result<Ordinals> {
    // Reading both ends of each range shows that the ranges lie within the file, which bounds the work.
    let ends = Vec::from_iter(ranges.iter().flat_map(|range| [range.start, range.end - 1]));
    visit(file, &ends, |_, _, _| Some(()))?;

    let mut matches = ranges.iter().cloned().flatten();
    let mut tasks = std::iter::from_fn(|| {
        Some(Vec::from_iter(matches.by_ref().take(TASK_MATCHES))).filter(|task| !task.is_empty())
    });
    let mut found = Ordinals::default();
    while let batch = Vec::from_iter(tasks.by_ref().take(64))
        && !batch.is_empty()
    {
        let rows = batch.into_par_iter().map(|suffixes| walk_back(file, root, ranges, suffixes));
        let rows = rows.collect::<Result<Vec<Vec<u32>>>>()?;
        let rows = Ordinals::from_slices(&Vec::from_iter(rows.iter().map(Vec::as_slice)));
        found = Ordinals::union([&found, &rows]);
    }
    Ok(found)
}

/// Extends each of `suffixes` backwards until it is sampled, and returns the samples' rows. A suffix that reaches
/// another match in `ranges` is dropped, since that match is in the same row.
fn walk_back(
    file: &SegmentFile<'_>,
    root: &Root,
    ranges: &[Range<Suffix>],
    mut suffixes: Vec<Suffix>,
) -> Result<Vec<u32>> {
    let is_match = |suffix: &Suffix| {
        let range = ranges.get(ranges.partition_point(|range| range.end <= *suffix));
        range.is_some_and(|range| range.contains(suffix))
    };
    let mut rows = Vec::with_capacity(suffixes.len());
    for _ in 0..root.sample_rate {
        let mut longer = Vec::with_capacity(suffixes.len());
        visit(file, &suffixes, |page, block, offset| match page.step(block, offset)? {
            Step::Row(row) => (row < root.rows).then(|| rows.push(row)),
            Step::Longer(suffix) => {
                longer.extend((!is_match(&suffix)).then_some(suffix));
                Some(())
            }
        })?;
        if longer.is_empty() {
            return Ok(rows);
        }
        longer.sort_unstable();
        suffixes = longer;
    }
    Err(file.damaged("a suffix leads to no sample"))
}

/// Calls `each` with the page, the block and the offset of each of `suffixes`, which must ascend. `each` returns
/// `None` if the page is inconsistent.
fn visit(
    file: &SegmentFile<'_>,
    suffixes: &[Suffix],
    mut each: impl FnMut(&Page, u32, u32) -> Option<()>,
) -> Result<()> {
    let inconsistent = || file.damaged("its pages do not agree with each other");
    let block_of = |suffix: &Suffix| place_of(*suffix).0;
    if !suffixes.is_sorted_by_key(block_of) {
        return Err(inconsistent());
    }
    let groups = Vec::from_iter(suffixes.chunk_by(|a, b| block_of(a) == block_of(b)));
    for groups in groups.chunks(PAGES_AT_ONCE) {
        let blocks = Vec::from_iter(groups.iter().map(|group| block_of(&group[0])));
        for (page, group) in file.pages_in::<Page>(&blocks)?.iter().zip(groups) {
            let mut places = group.iter().copied().map(place_of);
            places
                .try_for_each(|(block, offset)| each(page, block, offset))
                .ok_or_else(inconsistent)?;
        }
    }
    Ok(())
}
