//! `fm`: an FM index, which finds exactly the rows that contain a string of any length.
//!
//! A segment's rows are divided into partitions. A partition's text is its rows, each followed by a separator. The
//! index sorts the suffixes of that text, and stores the byte that precedes each: the Burrows-Wheeler transform. The
//! suffixes that start with a string are adjacent in that order, and counting bytes in the transform finds them. Some
//! suffixes are sampled, which means that their row is stored. Any other suffix is extended backwards until it is one
//! of those.

mod bits;
mod build;
mod layout;
mod search;
mod wavelet;

use arrow::datatypes::Field;
use fragmenta_filter::{Query, is_text};
use fragmenta_format::{Error, Options, Result, SegmentVersions};

use self::build::Settings;
use crate::{Job, KeySource, Matches, Method, OptionSpec, SegmentFile, Written, unsupported_query};

const PARTITION_SIZE: OptionSpec =
    OptionSpec::size("fm-index.partition-size", 16 << 20).at_most(1 << 30);
const PARTITION_ROWS: OptionSpec = OptionSpec::count("fm-index.partition-row-count", 100_000);
const SAMPLE_RATE: OptionSpec =
    OptionSpec::count("fm-index.sa-sample-rate", 32).at_most(layout::MAX_SAMPLE_RATE);

#[derive(Debug)]
pub(crate) struct Fm;

impl Method for Fm {
    fn name(&self) -> &'static str {
        "fm"
    }

    fn aliases(&self) -> &'static [&'static str] {
        &["fmindex"]
    }

    fn versions(&self) -> SegmentVersions {
        SegmentVersions::new(1, 1)
    }

    fn options(&self) -> &'static [OptionSpec] {
        &[PARTITION_SIZE, PARTITION_ROWS, SAMPLE_RATE]
    }

    fn check_given(&self, _given: &Options, resolved: &Options) -> Result<()> {
        settings(resolved).map(drop)
    }

    fn accepts(&self, key: &Field) -> bool {
        is_text(key.data_type())
    }

    fn serves(&self, query: &Query) -> bool {
        substring(query).is_some()
    }

    fn is_exact(&self) -> bool {
        true
    }

    fn can_merge(&self) -> bool {
        false
    }

    fn build(&self, keys: &dyn KeySource, job: Job<'_>) -> Result<Vec<Written>> {
        Ok(vec![build::build(keys, settings(job.options)?, job)?.into()])
    }

    fn search(&self, file: &SegmentFile<'_>, query: &Query) -> Result<Matches> {
        let (needle, outcome) = substring(query).ok_or_else(|| unsupported_query(self))?;
        Ok(Matches::exactly(search::search(file, needle, outcome)?))
    }

    fn is_slower_than_scan(&self, file: &SegmentFile<'_>, query: &Query) -> Result<bool> {
        let (needle, _) = substring(query).ok_or_else(|| unsupported_query(self))?;
        search::is_slower_than_scan(file, needle)
    }
}

/// Returns the string that `query` looks for, and whether a row passes by containing it or by lacking it.
fn substring(query: &Query) -> Option<(&[u8], bool)> {
    let Query::Text(pattern, outcome) = query else { return None };
    Some((pattern.needle()?, *outcome))
}

fn settings(options: &Options) -> Result<Settings> {
    let sample_rate = SAMPLE_RATE.count_in(options)?;
    if !sample_rate.is_power_of_two() {
        return Err(Error::invalid(format!(
            "option '{}' must be a power of two, not '{sample_rate}'",
            SAMPLE_RATE.name()
        )));
    }
    Ok(Settings {
        partition_bytes: PARTITION_SIZE.count_in(options)? as usize,
        partition_rows: PARTITION_ROWS.count_in(options)? as usize,
        sample_rate,
    })
}
