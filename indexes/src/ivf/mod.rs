//! `ivf_flat`, `ivf_sq` and `ivf_rq`: inverted-file vector indexes. Each vector is stored in the list of its nearest centre.
//!
//! A segment is a sequence of shards, each for a run of rows that fitted the memory budget. Each shard trains its own
//! centres, so drift in the data does no harm. Each also measures how many lists a search must read to find nearly
//! all true neighbours, so recall does not depend on a guessed setting.

mod build;
mod calibrate;
mod cluster;
mod distance;
mod layout;
mod page;
mod quantize;
mod rabitq;
mod search;
mod shortlist;
mod vectors;

use arrow::datatypes::Field;
use fragmenta_filter::Query;
use fragmenta_format::{Options, Result, SegmentVersions};

pub use self::distance::Probe;
pub(crate) use self::page::Form;
pub use self::search::nearest;
pub use self::shortlist::Shortlist;
pub use self::vectors::Vectors;
use crate::metric::METRIC;
use crate::{
    Job, KeySource, Matches, Method, Metric, OptionSpec, Ranking, SegmentFile, Written,
    unsupported_query,
};

const NUM_PARTITIONS: OptionSpec = OptionSpec::optional_count("num_partitions");
const NUM_BITS: OptionSpec = OptionSpec::count("num_bits", 3).at_most(rabitq::MAX_BITS);

#[derive(Debug)]
pub(crate) struct Ivf(pub(crate) Form);

impl Method for Ivf {
    fn name(&self) -> &'static str {
        ["ivf_flat", "ivf_sq", "ivf_rq"][self.0 as usize]
    }

    fn versions(&self) -> SegmentVersions {
        SegmentVersions::new(1, 1)
    }

    fn aliases(&self) -> &'static [&'static str] {
        [&["ivf-flat"], &["ivf-sq"], &["ivf-rq"]][self.0 as usize]
    }

    fn options(&self) -> &'static [OptionSpec] {
        if self.0 == Form::Rotated {
            &[METRIC, NUM_PARTITIONS, NUM_BITS]
        } else {
            &[METRIC, NUM_PARTITIONS]
        }
    }

    fn inherited(&self, earlier: &Options) -> Options {
        earlier.clone().into_iter().filter(|(name, _)| name == METRIC.name()).collect()
    }

    fn ranking(&self, options: &Options) -> Result<Option<Ranking>> {
        Ok(Some(Ranking::Vector(Metric::in_options(options)?)))
    }

    fn accepts(&self, key: &Field) -> bool {
        Vectors::fit(key.data_type())
    }

    fn serves(&self, _query: &Query) -> bool {
        false
    }

    fn is_exact(&self) -> bool {
        self.0 == Form::Floats
    }

    fn can_merge(&self) -> bool {
        false
    }

    fn build(&self, keys: &dyn KeySource, job: Job<'_>) -> Result<Vec<Written>> {
        let builder = build::Builder {
            metric: Metric::in_options(job.options)?,
            lists: NUM_PARTITIONS.optional_count_in(job.options)?,
            form: self.0,
            bits: NUM_BITS.count_in(job.options)?,
        };
        Ok(vec![builder.build(keys, job)?.into()])
    }

    fn search(&self, _file: &SegmentFile<'_>, _query: &Query) -> Result<Matches> {
        Err(unsupported_query(self))
    }
}
