//! Runs a scan. The candidate rows are divided into chunks, which are read in parallel, one round at a time, and
//! returned in order.

mod share;
mod start;

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use arrow::datatypes::SchemaRef;
use fragmenta_coverage::{FragmentId, RowSet};
use fragmenta_format::layers::decoded_size;
use fragmenta_format::{Fragment, Manifest, Result, TableId};
use rayon::prelude::*;

use self::share::Share;
use crate::check::Check;
use crate::chunk::{CHUNK_BYTES, CHUNK_ROWS, Chunk};
use crate::columns::batch;
use crate::pages::Purpose;
use crate::selection::Selection;
use crate::{Files, ScanPlan, ScanStats, heap, ids_in};

/// A lookup of up to this many rows stays on the calling thread, which reads them faster than another thread could wake.
const FEW_ROWS: usize = 16;

/// A round holds two full chunks per thread, for at most `ROUND_THREADS` threads, or up to `ROUND_CHUNKS` small
/// chunks.
const ROUND_THREADS: usize = 16;
const ROUND_CHUNKS: usize = 512;

/// Small consecutive results are concatenated into batches of up to this many rows.
const SMALL_BATCH_ROWS: usize = 8192;

/// A chunk, and the filter that its rows must still pass.
type Job = (Chunk, Option<Arc<Check>>);

/// The result of a scan. Unless it is sorted, rows are read on demand, in bounded memory. The iterator ends after an
/// error.
pub struct Batches {
    plan: ScanPlan,
    files: Files,
    purpose: Purpose,
    /// The filter for chunks with rows that no index is sure of, and the remaining filter for all other chunks.
    checks: [Option<Arc<Check>>; 2],
    /// The candidates that no index is sure of, or `None` if no index was searched.
    unsure: Option<RowSet>,
    fragments: std::vec::IntoIter<(Arc<Fragment>, Option<RowSet>)>,
    jobs: VecDeque<Job>,
    ready: VecDeque<RecordBatch>,
    /// The maximum number of chunks in the next round. With a limit it starts at 1, because one chunk may be enough.
    round_chunks: usize,
    /// The number of rows that the limit still allows.
    wanted: usize,
    stats: ScanStats,
    source: Option<(TableId, Arc<Manifest>)>,
    share: Option<Share>,
}

impl ScanPlan {
    /// Returns the maximum size of a chunk.
    fn chunk_bytes(&self) -> u64 {
        CHUNK_BYTES.min(self.held_bytes / 4)
    }
}

impl Batches {
    /// Records the table that the rows come from, and its latest version at the time of the request.
    #[must_use]
    pub fn with_source(self, source: Option<(TableId, Arc<Manifest>)>) -> Self {
        Self { source, ..self }
    }

    /// Returns what [`with_source`](Self::with_source) recorded.
    pub fn source(&self) -> Option<&(TableId, Arc<Manifest>)> {
        self.source.as_ref()
    }

    /// Whether an index has narrowed the scan down to a few rows.
    pub fn is_lookup(&self) -> bool {
        self.purpose.uses_cache()
    }

    /// Returns the fragments that the scan has yet to start, each with its number of rows that no index has ruled out.
    pub fn candidates(&self) -> Vec<(FragmentId, u64)> {
        let count = |(fragment, rows): &(Arc<Fragment>, Option<RowSet>)| {
            (fragment.id, rows.as_ref().map_or_else(|| fragment.live_count(), RowSet::len))
        };
        self.fragments.as_slice().iter().map(count).collect()
    }

    /// The schema of the batches.
    pub fn schema(&self) -> &SchemaRef {
        &self.plan.schema
    }

    /// What the scan has cost so far.
    pub fn stats(&self) -> ScanStats {
        ScanStats {
            bytes_read: self.stats.bytes_read + self.files.folder().bytes_read(),
            ..self.stats
        }
    }

    /// Reads all remaining rows into one batch.
    pub fn into_batch(mut self) -> Result<RecordBatch> {
        self.rest()
    }

    pub(crate) fn rest(&mut self) -> Result<RecordBatch> {
        let schema = self.schema().clone();
        let mut batches = self.collect::<Result<Vec<RecordBatch>>>()?;
        Ok(if batches.len() == 1 { batches.remove(0) } else { concat_batches(&schema, &batches)? })
    }

    /// Reads all remaining rows, and returns their ids, which must be the first column.
    pub(crate) fn row_ids(&mut self) -> Result<RowSet> {
        self.try_fold(RowSet::new(), |mut rows, batch| {
            rows |= &ids_in(batch?.column(0)).collect();
            Ok(rows)
        })
    }

    fn next_job(&mut self) -> Option<Job> {
        while self.jobs.is_empty() {
            let (fragment, rows) = self.fragments.next()?;
            let mut bytes = self.plan.chunk_bytes();
            if self.share.is_some() {
                bytes = bytes.min(Share::chunk_bytes(&fragment));
            }
            let rows = rows.map_or_else(|| fragment.live(), std::borrow::Cow::Owned);
            for chunk in Chunk::cut_coalesced(bytes, &self.files, &fragment, &rows) {
                if self.share.as_mut().is_some_and(|share| !share.takes_next_chunk()) {
                    continue;
                }
                let is_sure = self
                    .unsure
                    .as_ref()
                    .is_some_and(|unsure| unsure.is_empty() || unsure.is_disjoint(&chunk.rows()));
                self.jobs.push_back((chunk, self.checks[usize::from(is_sure)].clone()));
            }
        }
        self.jobs.pop_front()
    }

    fn next_round(&mut self) -> Vec<Job> {
        let full_chunks = 2 * rayon::current_num_threads().min(ROUND_THREADS) as u64;
        let mut round = Vec::new();
        let mut rows = 0;
        let mut bytes = 0;
        let mut sure_rows = 0;
        while round.len() < self.round_chunks
            && rows < full_chunks * u64::from(CHUNK_ROWS)
            && bytes < self.plan.held_bytes.min(full_chunks * CHUNK_BYTES)
            && sure_rows < self.wanted
        {
            let Some((mut chunk, check)) = self.next_job() else { break };
            if check.is_none() {
                chunk.truncate(self.wanted - sure_rows);
                sure_rows += chunk.len();
            } else {
                self.stats.rows_checked += chunk.len() as u64;
            }
            rows += chunk.len() as u64;
            bytes += chunk.bytes();
            round.push((chunk, check));
        }
        self.stats.rows_read += rows;
        self.round_chunks = (self.round_chunks * 2).min(ROUND_CHUNKS);
        round
    }

    fn run_round(&mut self, mut round: &[Job]) -> Result<()> {
        // A lookup stays on this thread until it misses the cache, because cache hits finish before another thread
        // could wake.
        let mut batches = Vec::new();
        let is_few = round.iter().map(|(chunk, _)| chunk.len()).sum::<usize>() <= FEW_ROWS;
        let bytes_before = self.files.folder().bytes_read();
        if self.files.folder().store().is_remote() {
            batches =
                self.files.folder().each(std::mem::take(&mut round), |job| self.run_job(job))?;
        }
        while let [job, rest @ ..] = round
            && (rest.is_empty()
                || (self.is_lookup()
                    && (is_few || self.files.folder().bytes_read() == bytes_before)))
        {
            batches.push(self.run_job(job)?);
            round = rest;
        }
        if !round.is_empty() {
            batches.extend(
                round
                    .par_iter()
                    .with_max_len(1)
                    .map(|job| self.run_job(job))
                    .collect::<Result<Vec<_>>>()?,
            );
        }
        if self.purpose == Purpose::Scan && self.fragments.len() + self.jobs.len() > 0 {
            let bytes: usize =
                batches.iter().flatten().map(RecordBatch::get_array_memory_size).sum();
            heap::expect_reuse(bytes / rayon::current_num_threads().min(ROUND_THREADS));
        }

        self.enqueue_coalesced(batches.into_iter().flatten())
    }

    fn enqueue_coalesced(&mut self, batches: impl Iterator<Item = RecordBatch>) -> Result<()> {
        let mut small = Vec::new();
        let mut small_rows = 0;
        let mut small_bytes = 0;
        for mut batch in batches {
            if batch.num_rows() > self.wanted {
                batch = batch.slice(0, self.wanted);
            }
            self.wanted -= batch.num_rows();
            let bytes: u64 = batch.columns().iter().map(|column| decoded_size(column) as u64).sum();
            if small_rows + batch.num_rows() > SMALL_BATCH_ROWS
                || small_bytes + bytes > self.plan.chunk_bytes()
            {
                self.enqueue(std::mem::take(&mut small))?;
                (small_rows, small_bytes) = (0, 0);
            }
            small_rows += batch.num_rows();
            small_bytes += bytes;
            small.push(batch);
        }
        self.enqueue(small)
    }

    fn enqueue(&mut self, mut batches: Vec<RecordBatch>) -> Result<()> {
        let joined = if batches.len() == 1 {
            batches.remove(0)
        } else {
            concat_batches(self.schema(), &batches)?
        };
        match self.plan.batch_size.filter(|size| *size < joined.num_rows()) {
            Some(size) => {
                let starts = (0..joined.num_rows()).step_by(size.max(1));
                self.ready.extend(
                    starts.map(|start| {
                        joined.slice(start, size.max(1).min(joined.num_rows() - start))
                    }),
                );
            }
            None => self.ready.extend((joined.num_rows() > 0).then_some(joined)),
        }
        Ok(())
    }

    /// Reads the filter's columns for all of a chunk, and the others only for the rows that pass.
    fn run_job(&self, (chunk, check): &Job) -> Result<Option<RecordBatch>> {
        let mut rows = Selection::new(&self.files, chunk, self.purpose);
        if let Some(check) = check {
            check.apply(&mut rows, &self.plan.columns)?;
            rows.truncate(self.wanted, &self.plan.columns)?;
        }
        match rows.len() {
            0 => Ok(None),
            count => batch(self.schema(), rows.read(&self.plan.columns)?, count).map(Some),
        }
    }

    /// Reads the next round of chunks. Returns whether there was any chunk.
    fn advance(&mut self) -> Result<bool> {
        if self.share.is_some() {
            return self.run_share_round();
        }
        let round = self.next_round();
        if round.is_empty() { Ok(false) } else { self.run_round(&round).map(|()| true) }
    }
}

impl Iterator for Batches {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        while self.ready.is_empty() {
            match self.advance() {
                Ok(false) => return None,
                Ok(true) if self.share.is_some() && self.ready.is_empty() => {
                    return Some(Ok(RecordBatch::new_empty(self.schema().clone())));
                }
                Ok(true) => {}
                Err(error) => {
                    (self.fragments, self.jobs, self.ready) = Default::default();
                    return Some(Err(error));
                }
            }
        }
        self.ready.pop_front().map(Ok)
    }
}

impl std::fmt::Debug for Batches {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Batches({})", self.plan)
    }
}
