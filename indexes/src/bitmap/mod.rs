//! `bitmap`: for each distinct key, the set of its rows.
//!
//! A set is stored as packed gaps, which takes few bits when keys are few, and is a Roaring bitmap
//! once in memory. A frequent key has a page to itself, so no lookup pays for its neighbours.

mod build;
mod search;

use fragmenta_filter::KeySet;
use fragmenta_format::{BlockWriter, FileRef, Options, Result, SegmentVersions};

use crate::method::KEY_VERSION;
use crate::{KeySource, Matches, MergeInput, Method, OptionSpec, SegmentFile};

#[derive(Debug)]
pub(crate) struct Bitmap;

impl Method for Bitmap {
    fn name(&self) -> &'static str {
        "bitmap"
    }

    fn versions(&self) -> SegmentVersions {
        SegmentVersions::new(1, KEY_VERSION)
    }

    fn options(&self) -> &'static [OptionSpec] {
        &[]
    }

    fn is_exact(&self) -> bool {
        true
    }

    fn build(&self, keys: &dyn KeySource, _options: &Options, out: BlockWriter) -> Result<FileRef> {
        build::build(keys, out)
    }

    fn search(&self, file: &SegmentFile<'_>, keys: &KeySet) -> Result<Matches> {
        search::search(file, keys).map(Matches::exactly)
    }

    fn merge(
        &self,
        inputs: &[MergeInput<'_>],
        _options: &Options,
        out: BlockWriter,
    ) -> Result<FileRef> {
        build::build(&build::recover(inputs)?, out)
    }
}
