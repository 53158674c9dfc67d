//! `ivf_flat` and `ivf_sq`: inverted-file vector indexes. Each vector is stored in the list of its nearest centre.
//!
//! A segment is a sequence of shards, each for a run of rows that fitted the memory budget. Each shard trains its own
//! centres, so drift in the data does no harm. Each also measures how many lists a search must read to find nearly
//! all true neighbours, so recall does not depend on a guessed setting.

mod build;
mod calibrate;
mod cluster;
mod distance;
mod layout;
mod quantize;
mod search;
mod shortlist;
mod vectors;

use arrow::datatypes::Field;
use fragmenta_filter::Query;
use fragmenta_format::{Options, Result, SegmentVersions};

pub use self::distance::Probe;
pub use self::search::nearest;
pub use self::shortlist::Shortlist;
pub use self::vectors::Vectors;
use crate::metric::METRIC;
use crate::{
    Job, KeySource, Matches, Method, Metric, OptionSpec, Ranking, SegmentFile, Written,
    unsupported_query,
};

const NUM_PARTITIONS: OptionSpec = OptionSpec::optional_count("num_partitions");

#[derive(Debug)]
pub(crate) struct Ivf {
    /// Whether each component of a vector is quantized to one byte.
    pub(crate) is_quantized: bool,
}

impl Method for Ivf {
    fn name(&self) -> &'static str {
        if self.is_quantized { "ivf_sq" } else { "ivf_flat" }
    }

    fn versions(&self) -> SegmentVersions {
        SegmentVersions::new(1, 1)
    }

    fn aliases(&self) -> &'static [&'static str] {
        if self.is_quantized { &["ivf-sq"] } else { &["ivf-flat"] }
    }

    fn options(&self) -> &'static [OptionSpec] {
        &[METRIC, NUM_PARTITIONS]
    }

    fn inherited(&self, earlier: &Options) -> Options {
        earlier.clone().into_iter().filter(|(name, _)| name == METRIC.name()).collect()
    }

    fn ranking(&self, options: &Options) -> Result<Option<Ranking>> {
        Ok(Some(Ranking::Vector(Metric::ALL[METRIC.choice_in(options)?])))
    }

    fn accepts(&self, key: &Field) -> bool {
        Vectors::fit(key.data_type())
    }

    fn serves(&self, _query: &Query) -> bool {
        false
    }

    fn is_exact(&self) -> bool {
        !self.is_quantized
    }

    fn can_merge(&self) -> bool {
        false
    }

    fn build(&self, keys: &dyn KeySource, job: Job<'_>) -> Result<Vec<Written>> {
        let metric = Metric::ALL[METRIC.choice_in(job.options)?];
        let lists = NUM_PARTITIONS.optional_count_in(job.options)?;
        Ok(vec![
            build::Builder { metric, lists, is_quantized: self.is_quantized }
                .build(keys, job)?
                .into(),
        ])
    }

    fn search(&self, _file: &SegmentFile<'_>, _query: &Query) -> Result<Matches> {
        Err(unsupported_query(self))
    }
}
