//! Keys in order, each with its rows: what btree, bitmap, label_list and ngram are made of.
//!
//! They differ in what their keys are and in how they page them. All are built as sorted runs, which
//! are spilled once the budget is spent, and merged as a stream.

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
pub(crate) use self::page::{Gapped, Layout};
pub(crate) use self::sets::rows_with;
pub(crate) use self::spill::Spill;
use crate::source::PartLoader;
use crate::{Budget, KeySource, MergeInput, Ordinals};

/// Groups in order of key and then of row. A key may go on from one to the next.
pub(crate) type Run<'a> = Box<dyn Iterator<Item = Result<Groups>> + Send + 'a>;

/// A chunk of fewer bytes is not worth waking another thread for.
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

/// All that goes into a segment.
pub(crate) struct Sorted<'a> {
    pub(crate) run: Run<'a>,
    pub(crate) nulls: Ordinals,
    /// How many rows there are, with those that have no key.
    pub(crate) rows: u32,
}

impl Sorted<'static> {
    /// Sorts a source. `digest` is as for [`Waves::next`], and `sort` makes runs of one wave's digests.
    pub(crate) fn of_source<T: Send>(
        source: &dyn KeySource,
        budget: Budget,
        digest: impl Fn(u32, &RecordBatch) -> Result<(T, usize)> + Sync,
        sort: impl Fn(Vec<T>) -> Result<Vec<Groups>>,
    ) -> Result<Self> {
        let (mut loader, spill) = (PartLoader::new(source, budget)?, Spill::default());
        let (mut runs, mut nulls) = (Vec::new(), Ordinals::default());
        while !loader.is_done() {
            let round = loader.next_round(|first, keys| {
                digest(first, keys)
                    .map(|(digested, bytes)| ((digested, null_rows(first, keys)), bytes))
            });
            let (digests, part_nulls): (Vec<T>, Vec<Ordinals>) = round?.into_iter().unzip();
            nulls = Ordinals::union(part_nulls.iter().chain([&nulls]));
            let whole = |groups: Groups| Box::new(std::iter::once(Ok(groups))) as Run<'static>;
            let run = join(sort(digests)?.into_iter().map(whole).collect(), budget);
            runs.push(if loader.is_done() { run } else { spill.keep(run)? });
        }
        Ok(Self {
            run: join(reduce_runs(runs, &spill, budget)?, budget),
            nulls,
            rows: loader.rows(),
        })
    }
}

impl<'a> Sorted<'a> {
    /// The live entries of some segments, which have this layout.
    pub(crate) fn of_segments(
        inputs: &'a [MergeInput<'a>],
        layout: Layout,
        budget: Budget,
    ) -> Result<Self> {
        let (mut runs, mut nulls) = (Vec::new(), Ordinals::default());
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

/// Merges some of `runs` ahead, until there is memory for a page of each.
fn reduce_runs<'a>(mut runs: Vec<Run<'a>>, spill: &Spill, budget: Budget) -> Result<Vec<Run<'a>>> {
    let max_runs = (budget.buffer_bytes() / 2 / page::PAGE_KEY_BYTES).max(4);
    while runs.len() > max_runs {
        let first = runs.drain(..max_runs.min(runs.len() - max_runs + 1)).collect();
        runs.push(spill.keep(merge(first, budget))?);
    }
    Ok(runs)
}

fn join(mut runs: Vec<Run<'_>>, budget: Budget) -> Run<'_> {
    if runs.len() == 1 { runs.remove(0) } else { merge(runs, budget) }
}

/// A tuple is never NULL, though its parts may be.
fn null_rows(first: u32, keys: &RecordBatch) -> Ordinals {
    match keys.columns() {
        [only] if let Some(valid) = only.logical_nulls() => {
            (!valid.inner()).set_indices_u32().map(|row| first + row).collect()
        }
        _ => Ordinals::default(),
    }
}
