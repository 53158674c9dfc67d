//! Calling an index method to write segments, for both builds and merges.

use std::io;

use fragmenta_coverage::RowList;
use fragmenta_format::{BlockWriter, Folder, IndexDefinition, Schema, Segment};
use fragmenta_indexes::{Budget, Job, Method, Written};
use fragmenta_scan::KeyReader;
use fragmenta_store::StoreError;

use crate::{Result, Table, Version};

/// Runs `work` on at most `max_threads` of rayon's threads.
pub(super) fn on_threads<T: Send>(
    max_threads: Option<u64>,
    work: impl FnOnce() -> Result<T> + Send,
) -> Result<T> {
    match max_threads.filter(|max_threads| *max_threads < rayon::current_num_threads() as u64) {
        None => work(),
        Some(max_threads) => {
            let pool = rayon::ThreadPoolBuilder::new().num_threads(max_threads as usize).build();
            let failed = |cause| StoreError::Io {
                path: "a thread".to_owned(),
                source: io::Error::other(cause),
            };
            pool.map_err(failed)?.install(work)
        }
    }
}

impl Table {
    /// Returns a reader for the keys of the index `definition`. It evaluates keys that are formulas.
    pub(crate) fn key_reader(
        &self,
        schema: &Schema,
        definition: &IndexDefinition,
        budget: Budget,
    ) -> Result<KeyReader> {
        KeyReader::new(
            &self.files,
            schema,
            definition,
            self.database.settings.compiler.as_deref(),
            budget,
        )
    }

    /// Calls `write` with the index's method, and returns a segment for each file that it wrote.
    /// `read` is the version that the writer has read.
    ///
    /// A method knows nothing of row ids. It numbers its keys 0, 1, 2 and so on, and these ordinals
    /// are positions in `rows`. Each segment stores the row ids of its ordinals, and initially
    /// covers all of them.
    pub(super) fn write_segments(
        &self,
        folder: &Folder,
        read: Version,
        definition: &IndexDefinition,
        rows: &RowList,
        budget: Budget,
        write: impl FnOnce(&dyn Method, Job<'_>) -> Result<Vec<Written>>,
    ) -> Result<Vec<Segment>> {
        let method = fragmenta_indexes::method(&definition.method)?;
        let create = || {
            self.monitor().check()?;
            BlockWriter::create(folder, self.new_segment_name(folder, read)?)
        };
        let segment = |Written { file, rows: ordinals, bounds, .. }: Written| {
            let built = ordinals.map_or(Some(rows.clone()), |ordinals| {
                RowList::new(rows.rows_at(ordinals.spans()))
            })?;
            let mut segment = Segment::new(
                file,
                built,
                definition.options.clone(),
                definition.versions(method.versions()),
            );
            segment.bounds = bounds;
            Some(segment)
        };
        let written = write(method, Job { options: &definition.options, budget, create: &create })?;
        Ok(written.into_iter().filter_map(segment).collect())
    }
}
