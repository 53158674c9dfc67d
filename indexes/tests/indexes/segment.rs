//! Segments in memory.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arrow::array::{ArrayRef, RecordBatch};
use fragmenta_filter::{Condition, Predicate, Query};
use fragmenta_format::{BlockFile, BlockWriter, Folder, Options, Result, TableId};
use fragmenta_indexes::{Budget, Job, Matches, Method, SegmentFile, Written};
use fragmenta_store::MemoryStore;

pub(crate) struct Segment {
    pub method: &'static dyn Method,
    pub folder: Folder,
    pub file: BlockFile,
    pub written: Written,
}

impl Segment {
    pub(crate) fn write(
        method: &'static dyn Method,
        options: &Options,
        budget: Budget,
        write: impl FnOnce(Job<'_>) -> Result<Vec<Written>>,
    ) -> Vec<Self> {
        let (folder, files) =
            (Folder::table(Arc::new(MemoryStore::new()), TableId::new(1)), AtomicUsize::new(0));
        let create =
            || BlockWriter::create(&folder, files.fetch_add(1, Ordering::Relaxed).to_string());
        let open = |written: Written| Self {
            method,
            file: BlockFile::open(&folder, &written.file).unwrap(),
            folder: folder.clone(),
            written,
        };
        write(Job { options, budget, create: &create }).unwrap().into_iter().map(open).collect()
    }

    pub(crate) fn build(
        method: &'static dyn Method,
        keys: &RecordBatch,
        part_rows: usize,
        options: &Options,
        budget: Budget,
    ) -> Self {
        Self::write(method, options, budget, |job| method.build(&parts(keys, part_rows), job))
            .remove(0)
    }

    pub(crate) fn open(&self) -> SegmentFile<'_> {
        SegmentFile::new(&self.folder, &self.file, &())
    }

    pub(crate) fn search(&self, query: &Query) -> Matches {
        self.method.search(&self.open(), query).unwrap()
    }

    /// The rows that it does not rule out.
    pub(crate) fn possible(&self, predicate: Predicate, rows: &RecordBatch) -> BTreeSet<u32> {
        let found = self.search(&query(&predicate, rows).unwrap());
        found.sure.iter().chain(found.maybe.iter()).collect()
    }
}

pub(crate) fn parts(keys: &RecordBatch, rows: usize) -> Vec<RecordBatch> {
    (0..keys.num_rows())
        .step_by(rows)
        .map(|start| keys.slice(start, rows.min(keys.num_rows() - start)))
        .collect()
}

pub(crate) fn query(predicate: &Predicate, rows: &RecordBatch) -> Option<Query> {
    match predicate.bind(&rows.schema()).unwrap() {
        Condition::Leaf(leaf) => Some(leaf.query),
        _ => None,
    }
}

pub(crate) fn batch(values: ArrayRef) -> RecordBatch {
    RecordBatch::try_from_iter_with_nullable([("k", values, true)]).unwrap()
}

pub(crate) fn options(pairs: &[(&str, &str)]) -> Options {
    pairs.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect()
}
