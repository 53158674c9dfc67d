//! Starts a scan: searches the indexes for its candidate rows, and decides how to read and test them.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::RecordBatch;
use fragmenta_coverage::RowSet;
use fragmenta_filter::Condition;
use fragmenta_format::{Fragment, Result};

use super::{Batches, ROUND_CHUNKS};
use crate::check::Check;
use crate::chunk::CHUNK_ROWS;
use crate::columns::batch;
use crate::pages::Purpose;
use crate::search::{Candidates, Searcher};
use crate::{ScanPlan, ScanStats};

/// A scan of at most this many candidates is a lookup, and its pages go through the cache.
const LOOKUP_ROWS: u64 = 64 << 10;

/// A lookup of at least this many candidates is a [`Purpose::Gather`].
const GATHER_ROWS: u64 = 8;

impl ScanPlan {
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
}
