//! A hash index, as an example of an index method outside Fragmenta. It answers `=` and `IN`.
//!
//! A segment is a fixed number of buckets, one in each block of its file. A bucket holds the keys that hash to it,
//! each with its rows, so a lookup reads one block. NULL is not indexed.

mod layout;

use fragmenta_filter::{Keys, Query};
use fragmenta_format::{Result, SegmentVersions};
use fragmenta_indexes::{
    Job, KeySource, Matches, MergeInput, Method, OptionSpec, SegmentFile, Written, keys_of,
    unsupported_query,
};

use crate::layout::{Bucket, Root, Writer};

const KEYS_PER_BUCKET: OptionSpec = OptionSpec::count("keys_per_bucket", 256);

/// The method `hash`. Pass it to [`fragmenta_indexes::register`].
#[derive(Debug)]
pub struct HashIndex;

/// Returns the keys that `query` looks up, or `None` if it asks for a range, a pattern or NULL.
fn lookup_keys(query: &Query) -> Option<Vec<&[u8]>> {
    match query {
        Query::Keys(keys) if !keys.has_null() => keys.points(),
        _ => None,
    }
}

impl Method for HashIndex {
    fn name(&self) -> &'static str {
        "hash"
    }

    fn versions(&self) -> SegmentVersions {
        SegmentVersions::new(1, Keys::VERSION)
    }

    fn options(&self) -> &'static [OptionSpec] {
        &[KEYS_PER_BUCKET]
    }

    fn serves(&self, query: &Query) -> bool {
        lookup_keys(query).is_some()
    }

    fn is_exact(&self) -> bool {
        true
    }

    fn can_merge(&self) -> bool {
        true
    }

    fn build(&self, source: &dyn KeySource, job: Job<'_>) -> Result<Vec<Written>> {
        let mut writer = Writer::new(job);
        let mut ordinal = 0;
        for part in 0..source.lengths().len() {
            let keys = keys_of(&source.read(part)?)?;
            for row in 0..keys.len() {
                if let Some(key) = keys.get(row) {
                    writer.add(key, ordinal)?;
                }
                ordinal += 1;
            }
        }
        writer.finish(KEYS_PER_BUCKET.count_in(job.options)?)
    }

    fn search(&self, file: &SegmentFile<'_>, query: &Query) -> Result<Matches> {
        let root = file.root::<Root>()?;
        let mut rows = Vec::new();
        for key in lookup_keys(query).ok_or_else(|| unsupported_query(self))? {
            let bucket = file.page::<Bucket>(root.bucket_of(key))?;
            rows.extend(bucket.0.get(key).into_iter().flatten().copied());
        }
        Ok(Matches::exactly(rows.into_iter().collect()))
    }

    fn merge(&self, inputs: &[MergeInput<'_>], job: Job<'_>) -> Result<Vec<Written>> {
        let mut writer = Writer::new(job);
        for MergeInput { file, ordinals } in inputs {
            for block in 0..file.root::<Root>()?.buckets {
                for (key, rows) in &file.page::<Bucket>(block)?.0 {
                    for ordinal in rows.iter().filter_map(|old| ordinals.get(*old)) {
                        writer.add(key.clone(), ordinal)?;
                    }
                }
            }
        }
        writer.finish(KEYS_PER_BUCKET.count_in(job.options)?)
    }
}
