//! Runs a scan. The candidate rows are divided into chunks, which are read in parallel, one round at a time, and
//! returned in order.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::{BooleanArray, RecordBatch};
use arrow::compute::{concat_batches, filter};
use arrow::datatypes::SchemaRef;
use fragmenta_coverage::RowSet;
use fragmenta_filter::Condition;
use fragmenta_format::layers::decoded_size;
use fragmenta_format::{Fragment, Manifest, Result, TableId};
use rayon::prelude::*;

use crate::check::{Check, Tested};
use crate::chunk::{CHUNK_BYTES, CHUNK_ROWS, Chunk};
use crate::columns::batch;
use crate::pages::Purpose;
use crate::search::{Candidates, Searcher};
use crate::{Column, Files, ScanPlan, ScanStats, heap};

/// A scan of at most this many candidates is a lookup, and its pages go through the cache.
const LOOKUP_ROWS: u64 = 64 << 10;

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
    unsure: Option<RowSet>,
    fragments: std::vec::IntoIter<(Arc<Fragment>, Option<RowSet>)>,
    jobs: VecDeque<Job>,
    ready: VecDeque<RecordBatch>,
    /// The maximum number of chunks in the next round. With a limit it starts at 1, because one chunk may be enough.
    round_chunks: usize,
    wanted: usize,
    stats: ScanStats,
    source: Option<(TableId, Arc<Manifest>)>,
}

impl ScanPlan {
    /// Limits the memory for the rows that are read at one time to about `bytes`. Batches become smaller if
    /// necessary.
    #[must_use]
    pub fn holding(self, bytes: u64) -> Self {
        Self { held_bytes: bytes, ..self }
    }

    fn chunk_bytes(&self) -> u64 {
        CHUNK_BYTES.min(self.held_bytes / 4)
    }

    /// Searches the indexes, and starts the scan.
    pub fn run(self) -> Result<Batches> {
        if !self.order.is_empty() {
            return self.run_ordered();
        }
        let files = self.reader.files.metered();
        let manifest = &self.reader.manifest;
        let path = self.path.as_ref();
        let live = manifest.fragments().live();
        let only_counts = self.columns.is_empty() && path.is_none_or(|path| path.rest.is_none());
        let searcher = Searcher { files: &files, scannable: (!only_counts).then_some(live) };
        let found = self.search().map(|search| searcher.run(search)).transpose()?;

        let narrow = |rows: RowSet| self.within.iter().fold(rows, |rows, within| &rows & within);
        let (candidates, unsure, counted) = match found {
            Some(Candidates { possible, sure }) => {
                let unsure = &possible - &sure;
                match only_counts {
                    true => {
                        (Some(narrow(unsure.clone())), Some(unsure), narrow(&sure & live).len())
                    }
                    false => (Some(narrow(possible)), Some(unsure), 0),
                }
            }
            None => (self.within.clone(), None, 0),
        };
        let fragments: Vec<(Arc<Fragment>, Option<RowSet>)> = match &candidates {
            Some(rows) => self
                .reader
                .sources(rows)
                .into_iter()
                .map(|(fragment, rows)| (fragment, Some(rows)))
                .collect(),
            None => manifest.fragments().iter().map(|fragment| (fragment.clone(), None)).collect(),
        };
        let check =
            |condition: &Condition| Check::new(&self.reader, condition.clone()).map(Arc::new);
        let whole = path
            .filter(|_| unsure.as_ref().is_none_or(|rows| !rows.is_empty()))
            .map(|path| check(&path.condition));
        let rest = path.filter(|_| unsure.is_some()).and_then(|path| path.rest.as_ref()).map(check);
        let mut batches = Batches {
            files,
            purpose: if candidates.is_some_and(|rows| rows.len() <= LOOKUP_ROWS) {
                Purpose::Lookup
            } else {
                Purpose::Scan
            },
            checks: [whole.transpose()?, rest.transpose()?],
            unsure,
            fragments: fragments.into_iter(),
            jobs: VecDeque::new(),
            ready: VecDeque::new(),
            round_chunks: if self.limit.is_some() { 1 } else { ROUND_CHUNKS },
            wanted: self.limit.map_or(usize::MAX, |limit| limit.try_into().unwrap_or(usize::MAX)),
            stats: ScanStats::default(),
            source: None,
            plan: self,
        };
        batches.enqueue_counted(counted)?;
        Ok(batches)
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

    /// Wraps the rows of a finished scan, and what finding them cost.
    pub(crate) fn of(plan: ScanPlan, rows: RecordBatch, stats: ScanStats) -> Result<Self> {
        let mut batches =
            ScanPlan { path: None, order: Vec::new(), ..plan }.within(Some(RowSet::new())).run()?;
        batches.stats = stats;
        batches.enqueue(vec![rows]).map(|()| batches)
    }

    /// Queues `rows` rows without columns. A count needs no fragment for the rows that an index is sure of.
    fn enqueue_counted(&mut self, rows: u64) -> Result<()> {
        let rows = self.wanted.min(rows as usize);
        self.wanted -= rows;
        (0..rows).step_by(CHUNK_ROWS as usize).try_for_each(|start| {
            self.enqueue(vec![batch(
                self.schema(),
                Vec::new(),
                (rows - start).min(CHUNK_ROWS as usize),
            )?])
        })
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

    fn next_job(&mut self) -> Option<Job> {
        while self.jobs.is_empty() {
            let (fragment, rows) = self.fragments.next()?;
            for chunk in Chunk::cut_coalesced(
                self.plan.chunk_bytes(),
                &self.files,
                &fragment,
                &rows.map_or_else(|| fragment.live(), std::borrow::Cow::Owned),
            ) {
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
        let shares = 2 * rayon::current_num_threads().min(ROUND_THREADS) as u64;
        let mut round = Vec::new();
        let mut rows = 0;
        let mut bytes = 0;
        let mut assured = 0;
        while round.len() < self.round_chunks
            && rows < shares * u64::from(CHUNK_ROWS)
            && bytes < self.plan.held_bytes.min(shares * CHUNK_BYTES)
            && assured < self.wanted
        {
            let Some((mut chunk, check)) = self.next_job() else { break };
            if check.is_none() {
                chunk.truncate(self.wanted - assured);
                assured += chunk.len();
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
        let bytes_before = self.files.folder().bytes_read();
        if self.files.folder().store().is_remote() {
            batches =
                self.files.folder().each(std::mem::take(&mut round), |job| self.run_job(job))?;
        }
        while let [job, rest @ ..] = round
            && (rest.is_empty()
                || (self.purpose == Purpose::Lookup
                    && self.files.folder().bytes_read() == bytes_before))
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

        let mut small = Vec::new();
        let mut small_rows = 0;
        let mut small_bytes = 0;
        for mut batch in batches.into_iter().flatten() {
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
        let read = |chunk: &Chunk, column: &Column| self.files.read(chunk, column, self.purpose);
        let folder = self.files.folder();
        let Some(check) = check else {
            let arrays = folder.each(&self.plan.columns, |column| read(chunk, column))?;
            return batch(self.schema(), arrays, chunk.len()).map(Some);
        };
        let Tested { rows: tested, passing, mut passed } =
            check.test(&self.files, chunk, self.purpose)?;
        passed.truncate(self.wanted);
        if passed.offsets.is_empty() {
            return Ok(None);
        }
        let passing = BooleanArray::new(passing, None);
        let array = |column: &Column| match check
            .columns
            .iter()
            .position(|tested| tested.source == column.source)
        {
            Some(position) => Ok(filter(tested.column(position), &passing)?.slice(0, passed.len())),
            None => read(&passed, column),
        };
        batch(self.schema(), folder.each(&self.plan.columns, array)?, passed.len()).map(Some)
    }
}

impl Iterator for Batches {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        while self.ready.is_empty() {
            let round = self.next_round();
            if round.is_empty() {
                return None;
            }
            if let Err(error) = self.run_round(&round) {
                self.wanted = 0;
                self.ready.clear();
                return Some(Err(error));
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
