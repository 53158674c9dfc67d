//! Runs a scan. The candidate rows are divided into chunks, which are read in parallel, one round at a time, and
//! returned in order.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use arrow::datatypes::SchemaRef;
use fragmenta_coverage::{FragmentId, RowSet};
use fragmenta_filter::Condition;
use fragmenta_format::layers::decoded_size;
use fragmenta_format::{Fragment, Manifest, Result, TableId};
use rayon::prelude::*;

use crate::check::Check;
use crate::chunk::{CHUNK_BYTES, CHUNK_ROWS, Chunk, MIN_ROW_BYTES, row_bytes};
use crate::columns::batch;
use crate::pages::Purpose;
use crate::search::{Candidates, Searcher};
use crate::selection::Selection;
use crate::{Files, ScanPlan, ScanStats, heap};

/// A scan of at most this many candidates is a lookup, and its pages go through the cache.
const LOOKUP_ROWS: u64 = 64 << 10;

/// A lookup of at least this many candidates is a [`Purpose::Gather`].
const GATHER_ROWS: u64 = 8;

/// Up to this many rows are read from a local disk sooner than another thread could take a share of them.
const FEW_ROWS: usize = 16;

/// A round holds two full chunks per thread, for at most `ROUND_THREADS` threads, or up to `ROUND_CHUNKS` small
/// chunks.
const ROUND_THREADS: usize = 16;
const ROUND_CHUNKS: usize = 512;

/// Small consecutive results are concatenated into batches of up to this many rows.
const SMALL_BATCH_ROWS: usize = 8192;

/// A share reads chunks of at most this many rows, which fit in a processor's cache, and at most `SHARE_ROUND_CHUNKS`
/// chunks for each batch.
const SHARE_CHUNK_ROWS: u64 = 16 << 10;
const SHARE_ROUND_CHUNKS: usize = 16;

/// The part of a scan that one of several threads reads: every `count`th chunk.
#[derive(Clone, Copy)]
struct Share {
    count: usize,
    /// The number of chunks before its next one.
    others_ahead: usize,
}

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
    share: Option<Share>,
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
        let live = || manifest.fragments().live();
        let only_counts = self.columns.is_empty() && path.is_none_or(|path| path.rest.is_none());
        let searcher = || Searcher { files: &files, scannable: (!only_counts).then(live) };
        let found = self.search().map(|search| searcher().run(search)).transpose()?;

        let narrow = |rows: RowSet| self.within.iter().fold(rows, |rows, within| &rows & within);
        let (candidates, unsure, counted) = match found {
            Some(Candidates { possible, sure }) => {
                let unsure = &possible - &sure;
                match only_counts {
                    true => {
                        (Some(narrow(unsure.clone())), Some(unsure), narrow(&sure & live()).len())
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
        let purpose = match candidates.filter(|_| self.uses_cache).map(|rows| rows.len()) {
            Some(..GATHER_ROWS) => Purpose::Lookup,
            Some(GATHER_ROWS..=LOOKUP_ROWS) => Purpose::Gather,
            _ => Purpose::Scan,
        };
        let is_stepwise = !purpose.uses_cache() && !files.folder().store().is_remote();
        let check = |condition: Option<&Condition>| -> Result<Option<Arc<Check>>> {
            let check = Check::new(&self.reader, condition, &self.hints, is_stepwise)?;
            Ok((!check.is_empty()).then(|| Arc::new(check)))
        };
        let has_unsure = unsure.as_ref().is_none_or(|rows| !rows.is_empty());
        let whole = if has_unsure { check(path.map(|path| &path.condition))? } else { None };
        let rest =
            if unsure.is_some() { check(path.and_then(|path| path.rest.as_ref()))? } else { None };
        let mut batches = Batches {
            files,
            purpose,
            checks: [whole, rest],
            unsure,
            fragments: fragments.into_iter(),
            jobs: VecDeque::new(),
            ready: VecDeque::new(),
            round_chunks: if self.limit.is_some() { 1 } else { ROUND_CHUNKS },
            wanted: self.limit.map_or(usize::MAX, |limit| limit.try_into().unwrap_or(usize::MAX)),
            stats: ScanStats::default(),
            source: None,
            share: None,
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
            let mut bytes = self.plan.chunk_bytes();
            if self.share.is_some() {
                bytes = bytes.min(SHARE_CHUNK_ROWS * row_bytes(&fragment).max(MIN_ROW_BYTES));
            }
            let rows = rows.map_or_else(|| fragment.live(), std::borrow::Cow::Owned);
            for chunk in Chunk::cut_coalesced(bytes, &self.files, &fragment, &rows) {
                if let Some(Share { count, others_ahead }) = &mut self.share {
                    let is_mine = *others_ahead == 0;
                    *others_ahead = if is_mine { *count - 1 } else { *others_ahead - 1 };
                    if !is_mine {
                        continue;
                    }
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

    /// Reads chunks of a share until they fill a batch. Returns whether there was any chunk.
    fn run_share_round(&mut self) -> Result<bool> {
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
