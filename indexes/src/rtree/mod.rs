//! `rtree`: a packed R-tree of the geometries' bounding boxes.
//!
//! Boxes are stored as 32-bit floats, rounded outward. A NULL or empty geometry has no entry, because it satisfies no
//! spatial relation.

mod build;
mod layout;
mod search;

use arrow::datatypes::Field;
use fragmenta_filter::{Geometries, Query};
use fragmenta_format::{Result, SegmentVersions};

use crate::{
    Job, KeySource, Matches, MergeInput, Method, OptionSpec, SegmentFile, Written,
    unsupported_query,
};

const PAGE_SIZE: OptionSpec = OptionSpec::count("page_size", 1024).at_least(2);

#[derive(Debug)]
pub(crate) struct RTree;

impl Method for RTree {
    fn name(&self) -> &'static str {
        "rtree"
    }

    fn versions(&self) -> SegmentVersions {
        SegmentVersions::new(1, 1)
    }

    fn options(&self) -> &'static [OptionSpec] {
        &[PAGE_SIZE]
    }

    fn accepts(&self, key: &Field) -> bool {
        Geometries::fit(key)
    }

    fn serves(&self, query: &Query) -> bool {
        matches!(query, Query::Shape(_, true))
    }

    fn is_exact(&self) -> bool {
        false
    }

    fn can_merge(&self) -> bool {
        true
    }

    fn build(&self, keys: &dyn KeySource, job: Job<'_>) -> Result<Vec<Written>> {
        Ok(vec![build::build(keys, PAGE_SIZE.count_in(job.options)? as usize, job)?.into()])
    }

    fn search(&self, file: &SegmentFile<'_>, query: &Query) -> Result<Matches> {
        let Query::Shape(region, true) = query else { return Err(unsupported_query(self)) };
        search::search(file, region)
    }

    fn merge(&self, inputs: &[MergeInput<'_>], job: Job<'_>) -> Result<Vec<Written>> {
        Ok(vec![build::merge(inputs, PAGE_SIZE.count_in(job.options)? as usize, job)?.into()])
    }
}
