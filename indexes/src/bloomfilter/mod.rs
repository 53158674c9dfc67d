//! `bloomfilter`: a split-block Bloom filter for each zone, which is a run of consecutive rows.
//!
//! A key tests the same block in every zone's filter. The filters of a stripe of zones are therefore interleaved
//! block by block, and a lookup reads one page for the whole stripe.

mod block;
mod build;
mod layout;
mod search;

use fragmenta_filter::{Keys, Query};
use fragmenta_format::{Result, SegmentVersions};

use crate::options::ADDRESSING;
use crate::{Job, KeySource, Matches, Method, OptionSpec, SegmentFile, Written, unsupported_query};

const NUMBER_OF_ITEMS: OptionSpec = OptionSpec::count("number_of_items", 8192);
const PROBABILITY: OptionSpec = OptionSpec::probability("probability", 0.00057);

#[derive(Debug)]
pub(crate) struct BloomFilter;

impl Method for BloomFilter {
    fn name(&self) -> &'static str {
        "bloomfilter"
    }

    fn versions(&self) -> SegmentVersions {
        SegmentVersions::new(1, Keys::VERSION)
    }

    fn options(&self) -> &'static [OptionSpec] {
        &[NUMBER_OF_ITEMS, PROBABILITY, ADDRESSING]
    }

    fn serves(&self, query: &Query) -> bool {
        matches!(query, Query::Keys(keys) if keys.points().is_some())
    }

    fn is_exact(&self) -> bool {
        false
    }

    fn can_merge(&self) -> bool {
        false
    }

    fn build(&self, keys: &dyn KeySource, job: Job<'_>) -> Result<Vec<Written>> {
        let items = NUMBER_OF_ITEMS.count_in(job.options)?;
        let probability = PROBABILITY.probability_in(job.options)?;
        Ok(vec![build::build(keys, items, probability, job)?.into()])
    }

    fn search(&self, file: &SegmentFile<'_>, query: &Query) -> Result<Matches> {
        let Query::Keys(keys) = query else { return Err(unsupported_query(self)) };
        let maybe = search::search(
            file,
            &keys.points().ok_or_else(|| unsupported_query(self))?,
            keys.has_null(),
        )?;
        Ok(Matches::candidates(maybe))
    }
}
