//! `bitmap`: stores the set of rows for each distinct key.
//!
//! On disk, a set is the bit-packed gaps between its rows, which is compact when there are few distinct keys. In
//! memory it is a Roaring bitmap.

use fragmenta_filter::{Keys, Query};
use fragmenta_format::{Result, SegmentVersions};

use crate::postings::{Directory, Layout, Sorted, rows_with};
use crate::{
    Job, KeySource, Matches, MergeInput, Method, SegmentFile, Written, sort, unsupported_query,
};

#[derive(Debug)]
pub(crate) struct Bitmap;

impl Method for Bitmap {
    fn name(&self) -> &'static str {
        "bitmap"
    }

    fn versions(&self) -> SegmentVersions {
        SegmentVersions::new(1, Keys::VERSION)
    }

    fn is_exact(&self) -> bool {
        true
    }

    fn can_merge(&self) -> bool {
        true
    }

    fn build(&self, keys: &dyn KeySource, job: Job<'_>) -> Result<Vec<Written>> {
        Ok(vec![sort::by_key(keys, job.budget)?.write(Layout::Sets, job)?])
    }

    fn search(&self, file: &SegmentFile<'_>, query: &Query) -> Result<Matches> {
        let Query::Keys(keys) = query else { return Err(unsupported_query(self)) };
        rows_with(file, keys).map(Matches::exactly)
    }

    fn min_matches(&self, file: &SegmentFile<'_>, query: &Query) -> Result<u64> {
        let Query::Keys(keys) = query else { return Ok(0) };
        Ok(file.root::<Directory>()?.min_matches(keys))
    }

    fn merge(&self, inputs: &[MergeInput<'_>], job: Job<'_>) -> Result<Vec<Written>> {
        Ok(vec![Sorted::of_segments(inputs, Layout::Sets, job.budget)?.write(Layout::Sets, job)?])
    }
}
