//! `btree`: every (key, row) pair in key order, in pages of a fixed number of rows.
//!
//! The root holds the first and last key of each page, so a lookup reads the root and one page.

mod ranges;
mod search;

use fragmenta_filter::{KeySet, Keys, Query};
use fragmenta_format::{Options, Result, SegmentVersions};

use crate::postings::{Directory, Layout, Sorted};
use crate::{
    Job, KeySource, Matches, MergeInput, Method, OptionSpec, SegmentFile, Written, sort,
    unsupported_query,
};

const ZONE_SIZE: OptionSpec = OptionSpec::count("zone_size", 4096);
const BUILD_MODE: OptionSpec = OptionSpec::choice("build_mode", &["fragment", "range"]);
const ROWS_PER_RANGE: OptionSpec =
    OptionSpec::count("rows_per_range", 1_000_000).requiring("build_mode", "range");

/// Returns the number of rows per segment if `options` ask for a range build, which sorts all rows and then splits
/// them into segments by key.
pub fn rows_per_range(options: &Options) -> Option<u32> {
    ROWS_PER_RANGE.count_in(options).ok().filter(|_| ROWS_PER_RANGE.applies(options))
}

#[derive(Debug)]
pub(crate) struct BTree;

fn write(sorted: Sorted<'_>, job: Job<'_>) -> Result<Vec<Written>> {
    let layout = Layout::Rows(ZONE_SIZE.count_in(job.options)? as usize);
    match rows_per_range(job.options) {
        Some(rows) if rows < sorted.rows => ranges::write(sorted, rows as usize, layout, job),
        _ => Ok(vec![sorted.write(layout, job)?]),
    }
}

impl Method for BTree {
    fn name(&self) -> &'static str {
        "btree"
    }

    fn versions(&self) -> SegmentVersions {
        SegmentVersions::new(1, Keys::VERSION)
    }

    fn options(&self) -> &'static [OptionSpec] {
        &[ZONE_SIZE, BUILD_MODE, ROWS_PER_RANGE]
    }

    fn is_sorted(&self) -> bool {
        true
    }

    fn is_exact(&self) -> bool {
        true
    }

    fn can_merge(&self) -> bool {
        true
    }

    fn build(&self, keys: &dyn KeySource, job: Job<'_>) -> Result<Vec<Written>> {
        write(sort::by_key(keys, job.budget)?, job)
    }

    fn search(&self, file: &SegmentFile<'_>, query: &Query) -> Result<Matches> {
        let Query::Keys(keys) = query else { return Err(unsupported_query(self)) };
        search::search(file, keys).map(Matches::exactly)
    }

    fn min_matches(&self, file: &SegmentFile<'_>, query: &Query) -> Result<u64> {
        let Query::Keys(keys) = query else { return Ok(0) };
        Ok(file.root::<Directory>()?.min_matches(keys))
    }

    fn first_keys(
        &self,
        file: &SegmentFile<'_>,
        keys: &KeySet,
        is_lowest: bool,
        rows: u64,
    ) -> Result<Vec<(Vec<u8>, u64)>> {
        search::first_keys(file, keys, is_lowest, rows)
    }

    fn merge(&self, inputs: &[MergeInput<'_>], job: Job<'_>) -> Result<Vec<Written>> {
        write(Sorted::of_segments(inputs, Layout::Rows(0), job.budget)?, job)
    }
}
