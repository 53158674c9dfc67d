//! `btree`: every (key, row) pair in key order, in pages of a fixed number of rows.
//!
//! The root has each page's first and last key, so a lookup reads the root and one page.

mod build;
mod search;

use fragmenta_filter::KeySet;
use fragmenta_format::{BlockWriter, FileRef, Options, Result, SegmentVersions};

use crate::method::KEY_VERSION;
use crate::{KeySource, Matches, MergeInput, Method, OptionSpec, SegmentFile};

const ZONE_SIZE: OptionSpec = OptionSpec::count("zone_size", 4096);
const BUILD_MODE: OptionSpec = OptionSpec::choice("build_mode", &["fragment"]);

#[derive(Debug)]
pub(crate) struct BTree;

impl Method for BTree {
    fn name(&self) -> &'static str {
        "btree"
    }

    fn versions(&self) -> SegmentVersions {
        SegmentVersions::new(1, KEY_VERSION)
    }

    fn options(&self) -> &'static [OptionSpec] {
        &[ZONE_SIZE, BUILD_MODE]
    }

    fn is_exact(&self) -> bool {
        true
    }

    fn build(&self, keys: &dyn KeySource, options: &Options, out: BlockWriter) -> Result<FileRef> {
        build::build(keys, ZONE_SIZE.count_in(options)? as usize, out)
    }

    fn search(&self, file: &SegmentFile<'_>, keys: &KeySet) -> Result<Matches> {
        search::search(file, keys).map(Matches::exactly)
    }

    fn merge(
        &self,
        inputs: &[MergeInput<'_>],
        options: &Options,
        out: BlockWriter,
    ) -> Result<FileRef> {
        self.build(&build::recover(inputs)?, options, out)
    }
}
