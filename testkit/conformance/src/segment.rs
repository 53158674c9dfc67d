//! Index segments in memory, for testing a method without a table.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arrow::array::RecordBatch;
use fragmenta_filter::Query;
use fragmenta_format::{BlockFile, BlockWriter, Folder, Options, Result, TableId};
use fragmenta_indexes::{Budget, Job, Matches, Method, SegmentFile, Written};
use fragmenta_store::MemoryStore;

/// A segment whose file is in memory.
#[non_exhaustive]
pub struct Segment<'a> {
    /// The method that wrote the segment.
    pub method: &'a dyn Method,
    /// The folder that holds the file. It counts the bytes that are read.
    pub folder: Folder,
    /// The open file.
    pub file: BlockFile,
    /// What the method reported about the segment.
    pub written: Written,
}

impl<'a> Segment<'a> {
    /// Builds segments of `keys`, which the method receives in parts of `part_rows` rows.
    ///
    /// # Panics
    /// If `part_rows` is 0.
    pub fn build(
        method: &'a dyn Method,
        keys: &RecordBatch,
        part_rows: usize,
        options: &Options,
        budget: Budget,
    ) -> Result<Vec<Self>> {
        let part = |start: usize| keys.slice(start, part_rows.min(keys.num_rows() - start));
        let parts: Vec<RecordBatch> = (0..keys.num_rows()).step_by(part_rows).map(part).collect();
        Self::write(method, options, budget, |job| method.build(&parts, job))
    }

    /// Runs a build or a merge, and opens the segments that it wrote.
    pub(crate) fn write(
        method: &'a dyn Method,
        options: &Options,
        budget: Budget,
        write: impl FnOnce(Job<'_>) -> Result<Vec<Written>>,
    ) -> Result<Vec<Self>> {
        let folder = Folder::table(Arc::new(MemoryStore::new()), TableId::new(1));
        let files = AtomicUsize::new(0);
        let create =
            || BlockWriter::create(&folder, files.fetch_add(1, Ordering::Relaxed).to_string());
        let open = |written: Written| {
            let file = BlockFile::open(&folder, &written.file)?;
            Ok(Self { method, folder: folder.clone(), file, written })
        };
        write(Job { options, budget, create: &create })?.into_iter().map(open).collect()
    }

    /// Returns the file as a method reads it, without a cache.
    pub fn open(&self) -> SegmentFile<'_> {
        SegmentFile::new(&self.folder, &self.file, &())
    }

    /// Searches the segment for a query that its method serves.
    pub fn search(&self, query: &Query) -> Result<Matches> {
        self.method.search(&self.open(), query)
    }
}
