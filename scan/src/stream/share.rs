//! Divides a scan among threads that the caller provides, such as the partitions of a query.

use std::collections::VecDeque;

use arrow::array::RecordBatch;
use fragmenta_format::{Fragment, Result};

use super::{Batches, SMALL_BATCH_ROWS};
use crate::chunk::{MIN_ROW_BYTES, row_bytes};
use crate::{ScanStats, heap};

/// A share reads chunks of at most this many rows, which fit in a processor's cache, and at most `SHARE_ROUND_CHUNKS`
/// chunks for each batch.
const SHARE_CHUNK_ROWS: u64 = 16 << 10;
const SHARE_ROUND_CHUNKS: usize = 16;

/// The part of a scan that one of several threads reads: every `count`th chunk.
#[derive(Clone, Copy)]
pub(super) struct Share {
    count: usize,
    /// The number of chunks that other shares read before this share's next chunk.
    others_ahead: usize,
}

impl Share {
    /// Returns the maximum size of a share's chunks in `fragment`.
    pub(super) fn chunk_bytes(fragment: &Fragment) -> u64 {
        SHARE_CHUNK_ROWS * row_bytes(fragment).max(MIN_ROW_BYTES)
    }

    /// Advances by one chunk of the scan, and returns whether this share reads it.
    pub(super) fn takes_next_chunk(&mut self) -> bool {
        let is_taken = self.others_ahead == 0;
        self.others_ahead = if is_taken { self.count - 1 } else { self.others_ahead - 1 };
        is_taken
    }
}

impl Batches {
    /// Returns one of `count` scans that together return the rows of this one, which must have no limit and must not have
    /// been read from.
    ///
    /// A share reads on the calling thread alone. So that each call is short, it may return an empty batch.
    #[must_use]
    pub fn share(&self, index: usize, count: usize) -> Self {
        let is_first = index == 0;
        Self {
            plan: self.plan.clone(),
            files: self.files.metered(),
            checks: self.checks.clone(),
            unsure: self.unsure.clone(),
            fragments: self.fragments.clone(),
            jobs: VecDeque::new(),
            ready: if is_first { self.ready.clone() } else { VecDeque::new() },
            stats: if is_first { self.stats() } else { ScanStats::default() },
            source: None,
            share: Some(Share { count, others_ahead: index }),
            ..*self
        }
    }

    /// Reads chunks of a share until they fill a batch. Returns whether there was any chunk.
    pub(super) fn run_share_round(&mut self) -> Result<bool> {
        let (mut batches, mut rows, mut bytes) = (Vec::new(), 0, 0);
        while rows < SMALL_BATCH_ROWS / 2
            && bytes < self.plan.chunk_bytes() as usize / 2
            && batches.len() < SHARE_ROUND_CHUNKS
            && let Some(job) = self.next_job()
        {
            self.stats.rows_read += job.0.len() as u64;
            self.stats.rows_checked += job.1.as_ref().map_or(0, |_| job.0.len() as u64);
            let batch = self.run_job(&job)?;
            rows += batch.as_ref().map_or(0, RecordBatch::num_rows);
            bytes += batch.as_ref().map_or(0, RecordBatch::get_array_memory_size);
            batches.push(batch);
        }
        heap::expect_reuse(SHARE_ROUND_CHUNKS * bytes);
        let has_run = !batches.is_empty();
        self.enqueue_coalesced(batches.into_iter().flatten()).map(|()| has_run)
    }
}
