//! What every index method does.

use std::fmt::Debug;

use arrow::datatypes::DataType;
use fragmenta_filter::{KeySet, KeyShape, Keys};
use fragmenta_format::{BlockWriter, Error, FileRef, Options, Result, SegmentVersions};

use crate::{Matches, OptionSpec, SegmentFile};

/// The version of the key encoding in `fragmenta-filter`.
pub(crate) const KEY_VERSION: u32 = 1;

/// The keys that a segment is built from, in parts that can be read in any order and in parallel.
/// The first row of the first part has ordinal 0.
pub trait KeySource: Sync {
    /// The number of rows in each part.
    fn lengths(&self) -> Vec<u32>;

    /// The keys of one part. An error here ends the build, which is also how one is cancelled.
    fn read(&self, part: usize) -> Result<Keys>;
}

impl KeySource for Vec<Keys> {
    fn lengths(&self) -> Vec<u32> {
        self.iter().map(|keys| keys.len() as u32).collect()
    }

    fn read(&self, part: usize) -> Result<Keys> {
        Ok(self[part].clone())
    }
}

/// A segment that goes into a merge.
pub struct MergeInput<'a> {
    /// Its file.
    pub file: SegmentFile<'a>,
    /// For each of its ordinals, the one in the merged segment, or `None` if the entry is dead.
    pub ordinals: Vec<Option<u32>>,
}

/// A kind of index. It has no state: all that it knows of a segment is in the segment's file.
pub trait Method: Debug + Sync {
    /// Its name.
    fn name(&self) -> &'static str;

    /// The versions that it writes, which are also the ones that it reads.
    fn versions(&self) -> SegmentVersions;

    /// Its options.
    fn options(&self) -> &'static [OptionSpec];

    /// Whether it can index keys of this type.
    fn accepts(&self, data_type: &DataType) -> bool {
        KeyShape::of(data_type).is_some()
    }

    /// Whether a search for these keys can rule out any row.
    fn serves(&self, _keys: &KeySet) -> bool {
        true
    }

    /// Whether its segments keep every key. Then it is sure of every match, and can [`merge`](Self::merge).
    fn is_exact(&self) -> bool;

    /// Writes a segment of at least one row. An option that `options` lacks has its default.
    fn build(&self, keys: &dyn KeySource, options: &Options, out: BlockWriter) -> Result<FileRef>;

    /// The rows whose keys are in `keys`.
    fn search(&self, file: &SegmentFile<'_>, keys: &KeySet) -> Result<Matches>;

    /// Writes one segment from the files of several. Between them, the inputs must give each new
    /// ordinal from 0 on exactly once.
    fn merge(
        &self,
        _inputs: &[MergeInput<'_>],
        _options: &Options,
        _out: BlockWriter,
    ) -> Result<FileRef> {
        Err(Error::unsupported(format!("merging {} segments without their keys", self.name())))
    }
}

/// Reads every part in parallel, and gives `digest` each one's first ordinal and keys.
pub(crate) fn digest_parts<T: Send>(
    source: &dyn KeySource,
    digest: impl Fn(u32, Keys) -> T + Sync,
) -> Result<Vec<T>> {
    use rayon::prelude::*;

    let mut end = 0u32;
    let mut parts = Vec::new();
    for length in source.lengths() {
        parts.push((end, length));
        end = end
            .checked_add(length)
            .ok_or_else(|| Error::invalid("a segment holds fewer than 2^32 rows"))?;
    }
    let read = |(part, (first, length)): (usize, (u32, u32))| match source.read(part)? {
        keys if keys.len() == length as usize => Ok(digest(first, keys)),
        keys => Err(Error::invalid(format!(
            "part {part} of the keys has {} rows, not {length}",
            keys.len()
        ))),
    };
    parts.into_par_iter().enumerate().with_max_len(1).map(read).collect()
}
