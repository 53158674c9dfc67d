//! `zonemap`: the minimum and maximum key of each zone, which is a run of consecutive rows.
//!
//! It is tiny and fast to build, but rules out many rows only if keys correlate with row order. Zones are stored in
//! pages, and the root summarizes each page as one large zone.

mod build;
mod layout;
mod search;

use fragmenta_filter::{Keys, Query};
use fragmenta_format::{Result, SegmentVersions};

use crate::options::ADDRESSING;
use crate::{Job, KeySource, Matches, Method, OptionSpec, SegmentFile, Written, unsupported_query};

const ROWS_PER_ZONE: OptionSpec = OptionSpec::count("rows_per_zone", 8192);

#[derive(Debug)]
pub(crate) struct ZoneMap;

impl Method for ZoneMap {
    fn name(&self) -> &'static str {
        "zonemap"
    }

    fn versions(&self) -> SegmentVersions {
        SegmentVersions::new(1, Keys::VERSION)
    }

    fn options(&self) -> &'static [OptionSpec] {
        &[ROWS_PER_ZONE, ADDRESSING]
    }

    fn is_exact(&self) -> bool {
        false
    }

    fn can_merge(&self) -> bool {
        false
    }

    fn build(&self, keys: &dyn KeySource, job: Job<'_>) -> Result<Vec<Written>> {
        Ok(vec![build::build(keys, ROWS_PER_ZONE.count_in(job.options)?, job)?.into()])
    }

    fn search(&self, file: &SegmentFile<'_>, query: &Query) -> Result<Matches> {
        let Query::Keys(keys) = query else { return Err(unsupported_query(self)) };
        search::search(file, keys)
    }
}
