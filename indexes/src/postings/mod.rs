//! Postings: sorted keys, each with its rows. btree, bitmap, label_list and ngram all store postings.
//!
//! These methods differ in what their keys are and in how they divide them into pages. A build sorts as many rows as
//! fit the budget into a run, spills the run, and finally merges all runs as a stream. A merge of segments is that
//! last step alone.

mod directory;
mod groups;
mod merge;
mod page;
mod sets;
mod spill;
mod write;

use arrow::array::{Array, RecordBatch};
use fragmenta_format::Result;

pub(crate) use self::directory::Directory;
pub(crate) use self::groups::Groups;
pub(crate) use self::merge::merge;
pub(crate) use self::page::{Layout, SetsPage};
pub(crate) use self::sets::rows_with;
pub(crate) use self::spill::Spill;
use crate::source::PartLoader;
use crate::{Budget, KeySource, MergeInput, Ordinals};

/// A stream of chunks, sorted by key and then by row. A key may continue from one chunk into the next.
pub(crate) type Run<'a> = Box<dyn Iterator<Item = Result<Groups>> + Send + 'a>;

/// The minimum size of a chunk that is worth writing in parallel with merging the next one.
const OVERLAP_BYTES: usize = 512 << 10;

/// Calls `take` with each chunk of `run`, while another thread merges the next.
fn drain(mut run: Run<'_>, mut take: impl FnMut(&Groups) -> Result<()> + Send) -> Result<()> {
    let mut next = run.next();
    while let Some(groups) = next.transpose()? {
        let taken;
        (next, taken) = if groups.bytes() < OVERLAP_BYTES {
            (run.next(), take(&groups))
        } else {
            rayon::join(|| run.next(), || take(&groups))
        };
        taken?;
    }
    Ok(())
}

/// The sorted contents of a segment, ready to be written.
pub(crate) struct Sorted<'a> {
    pub(crate) run: Run<'a>,
    pub(crate) nulls: Ordinals,
    /// The total number of rows, including those without a key.
    pub(crate) rows: u32,
}

impl Sorted<'static> {
    /// Sorts `source`. `process` handles one part, as in [`PartLoader::next_round`], and `sort` turns one round's
    /// results into runs.
    pub(crate) fn of_source<T: Send>(
        source: &dyn KeySource,
        budget: Budget,
        process: impl Fn(u32, &RecordBatch) -> Result<(T, usize)> + Sync,
        sort: impl Fn(Vec<T>) -> Result<Vec<Groups>>,
    ) -> Result<Self> {
        let mut loader = PartLoader::new(source, budget)?;
        let spill = Spill::default();
        let mut runs = Vec::new();
        let mut nulls = Ordinals::default();
        while !loader.is_done() {
            let round = loader.next_round(|first, keys| {
                process(first, keys)
                    .map(|(result, bytes)| ((result, null_rows(first, keys)), bytes))
            });
            let (results, part_nulls): (Vec<T>, Vec<Ordinals>) = round?.into_iter().unzip();
            nulls = Ordinals::union(part_nulls.iter().chain([&nulls]));
            let whole = |groups: Groups| Box::new(std::iter::once(Ok(groups))) as Run<'static>;
            let run = merge_if_several(sort(results)?.into_iter().map(whole).collect(), budget);
            runs.push(if loader.is_done() { run } else { spill.write(run)? });
        }
        Ok(Self {
            run: merge_if_several(reduce_runs(runs, &spill, budget)?, budget),
            nulls,
            rows: loader.rows(),
        })
    }
}

impl<'a> Sorted<'a> {
    /// Merges the live entries of `inputs`, whose pages have `layout`.
    pub(crate) fn of_segments(
        inputs: &'a [MergeInput<'a>],
        layout: Layout,
        budget: Budget,
    ) -> Result<Self> {
        let mut runs = Vec::new();
        let mut nulls = Ordinals::default();
        for MergeInput { file, ordinals } in inputs {
            let pages = Directory::stream(file, layout, budget.buffer_bytes() / 16 / inputs.len())?;
            runs.push(Box::new(pages.map(|page| Ok(page?.renumbered(ordinals)))) as Run<'a>);
            let input_nulls: Ordinals =
                Directory::nulls(file)?.iter().filter_map(|old| ordinals.get(old)).collect();
            nulls = Ordinals::union([&nulls, &input_nulls]);
        }
        let run = merge(reduce_runs(runs, &Spill::default(), budget)?, budget);
        Ok(Self { run, nulls, rows: inputs.iter().map(|input| input.ordinals.count()).sum() })
    }
}

/// Merges some of `runs` to disk, until one page of each remaining run fits in memory.
fn reduce_runs<'a>(mut runs: Vec<Run<'a>>, spill: &Spill, budget: Budget) -> Result<Vec<Run<'a>>> {
    let max_runs = (budget.buffer_bytes() / 2 / page::PAGE_KEY_BYTES).max(4);
    while runs.len() > max_runs {
        let first = runs.drain(..max_runs.min(runs.len() - max_runs + 1)).collect();
        runs.push(spill.write(merge(first, budget))?);
    }
    Ok(runs)
}

fn merge_if_several(mut runs: Vec<Run<'_>>, budget: Budget) -> Run<'_> {
    if runs.len() == 1 { runs.remove(0) } else { merge(runs, budget) }
}

/// Returns the rows whose key is NULL. A composite key is never NULL, though its components may be.
fn null_rows(first: u32, keys: &RecordBatch) -> Ordinals {
    match keys.columns() {
        [only] if let Some(valid) = only.logical_nulls() => {
            (!valid.inner()).set_indices_u32().map(|row| first + row).collect()
        }
        _ => Ordinals::default(),
    }
}
