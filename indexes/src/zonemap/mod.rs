//! `zonemap`: the least and greatest key in each zone of neighbouring rows.
//!
//! It is tiny and quick to build, and rules out much only when keys follow the order of the rows.
//! Zones are paged, and the root sums up each page as one large zone.

mod build;
mod layout;
mod search;

use fragmenta_filter::KeySet;
use fragmenta_format::{BlockWriter, FileRef, Options, Result, SegmentVersions};

use crate::method::KEY_VERSION;
use crate::options::ADDRESSING;
use crate::{KeySource, Matches, Method, OptionSpec, SegmentFile};

const ROWS_PER_ZONE: OptionSpec = OptionSpec::count("rows_per_zone", 8192);

#[derive(Debug)]
pub(crate) struct ZoneMap;

impl Method for ZoneMap {
    fn name(&self) -> &'static str {
        "zonemap"
    }

    fn versions(&self) -> SegmentVersions {
        SegmentVersions::new(1, KEY_VERSION)
    }

    fn options(&self) -> &'static [OptionSpec] {
        &[ROWS_PER_ZONE, ADDRESSING]
    }

    fn is_exact(&self) -> bool {
        false
    }

    fn build(&self, keys: &dyn KeySource, options: &Options, out: BlockWriter) -> Result<FileRef> {
        build::build(keys, ROWS_PER_ZONE.count_in(options)?, out)
    }

    fn search(&self, file: &SegmentFile<'_>, keys: &KeySet) -> Result<Matches> {
        search::search(file, keys)
    }
}
