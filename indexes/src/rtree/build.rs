//! Writes an rtree segment, from geometries or from other segments.
//!
//! Each round of entries that fits the budget is packed into leaves on its own, so nothing is spilled.

use arrow::array::RecordBatch;
use fragmenta_filter::Geometries;
use fragmenta_format::{BlockWriter, Error, FileRef, Result};
use rayon::prelude::*;

use super::layout::{Entry, Node, Root, encode, ordered};
use crate::codec::Encoder;
use crate::segment_file::Decode;
use crate::source::PartLoader;
use crate::{Job, KeySource, MergeInput};

/// The memory per entry. An entry exists twice while parts are concatenated or a vector grows.
const ENTRY_BYTES: usize = 2 * size_of::<Entry>();

/// The approximate number of entries in one parallel task.
const TASK_ENTRIES: usize = 8192;

pub(super) fn build(keys: &dyn KeySource, page_size: usize, job: Job<'_>) -> Result<FileRef> {
    let mut loader = PartLoader::new(keys, job.budget)?;
    let mut out = (job.create)()?;
    let mut leaves = Vec::new();
    while !loader.is_done() {
        let mut entries = loader.next_round(entries_of)?.concat();
        leaves.extend(pack(&mut entries, page_size, &mut out)?);
    }
    finish(leaves, page_size, out)
}

fn entries_of(first: u32, part: &RecordBatch) -> Result<(Vec<Entry>, usize)> {
    let field = part.schema_ref().field(0);
    let invalid =
        |error| Error::invalid(format!("cannot index column '{}': {error}", field.name()));
    let geometries = Geometries::new(field, part.column(0)).map_err(invalid)?;
    let mut entries = Vec::with_capacity(part.num_rows());
    for row in 0..part.num_rows() {
        if let Some(bounds) = geometries.bounds(row).map_err(invalid)? {
            entries.push(Entry::around(bounds, first + row as u32));
        }
    }
    Ok((entries, part.num_rows() * ENTRY_BYTES))
}

pub(super) fn merge(inputs: &[MergeInput<'_>], page_size: usize, job: Job<'_>) -> Result<FileRef> {
    let mut entries = Vec::new();
    let mut out = (job.create)()?;
    let mut leaves = Vec::new();
    for MergeInput { file, ordinals } in inputs {
        for leaf in
            file.stream(0..file.root::<Root>()?.leaves, job.budget.chunk_bytes(), Node::decode)
        {
            let renumbered =
                |entry: Entry| Some(Entry { target: ordinals.get(entry.target)?, ..entry });
            entries.extend(leaf?.0.into_iter().filter_map(renumbered));
            if entries.len() * ENTRY_BYTES > job.budget.buffer_bytes() {
                leaves.extend(pack(&mut entries, page_size, &mut out)?);
                entries.clear();
            }
        }
    }
    leaves.extend(pack(&mut entries, page_size, &mut out)?);
    finish(leaves, page_size, out)
}

fn finish(mut nodes: Vec<Entry>, page_size: usize, mut out: BlockWriter) -> Result<FileRef> {
    let mut root = Encoder::default();
    root.number(out.blocks());
    while nodes.len() > page_size {
        nodes = pack(&mut nodes, page_size, &mut out)?;
    }
    encode(&nodes, &mut root);
    out.finish(&root.finish())
}

/// Groups nearby `entries` into nodes and writes them. Returns an entry for each node.
fn pack(entries: &mut [Entry], page_size: usize, out: &mut BlockWriter) -> Result<Vec<Entry>> {
    arrange(entries, page_size);
    let mut nodes = Vec::new();
    for entries in entries.chunks((16 * TASK_ENTRIES).next_multiple_of(page_size)) {
        let page = |node: &[Entry]| {
            let mut page = Encoder::default();
            encode(node, &mut page);
            (page.finish(), Entry::over(node, 0))
        };
        let pages: Vec<(Vec<u8>, Entry)> = entries
            .par_chunks(page_size)
            .with_min_len(TASK_ENTRIES / page_size + 1)
            .map(page)
            .collect();
        for (page, node) in pages {
            nodes.push(Entry { target: out.blocks(), ..node });
            out.write(&page)?;
        }
    }
    Ok(nodes)
}

/// Orders `entries` by splitting them recursively at the median of their longer axis. Splitting by rank keeps nodes
/// tight despite clusters and outliers.
fn arrange(entries: &mut [Entry], page_size: usize) {
    if entries.len() <= page_size {
        return;
    }
    let sample: Vec<Entry> = entries.iter().step_by(entries.len().div_ceil(32)).copied().collect();
    let [x1, y1, x2, y2] = Entry::over(&sample, 0).bounds;
    let middle = entries.len().div_ceil(page_size) / 2 * page_size;
    let centre = |entry: &Entry, axis: usize| ordered(entry.bounds[axis] + entry.bounds[axis + 2]);
    match y2 - y1 > x2 - x1 {
        true => entries.select_nth_unstable_by_key(middle, |entry| centre(entry, 1)),
        false => entries.select_nth_unstable_by_key(middle, |entry| centre(entry, 0)),
    };
    let (low, high) = entries.split_at_mut(middle);
    if middle > TASK_ENTRIES {
        rayon::join(|| arrange(low, page_size), || arrange(high, page_size));
    } else {
        [low, high].into_iter().for_each(|half| arrange(half, page_size));
    }
}
