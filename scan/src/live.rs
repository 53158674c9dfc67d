//! Caches which rows of each segment are live at one version, and the segment's full-text statistics over those rows.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use arrow::array::BooleanBufferBuilder;
use arrow::buffer::BooleanBuffer;
use fragmenta_coverage::{RowId, RowSet};
use fragmenta_format::{Result, Segment};
use fragmenta_indexes::{TextSegment, Top, Totals};

/// The maximum number of term frequencies that are cached for one segment.
const MAX_CACHED_TERMS: usize = 4096;

/// The live rows of each of a version's segments, by file name.
#[derive(Debug, Default)]
pub(crate) struct LiveSegments(Mutex<HashMap<String, Arc<LiveSegment>>>);

impl LiveSegments {
    pub(crate) fn of(&self, segment: &Segment, live: &RowSet) -> Arc<LiveSegment> {
        let known = lock(&self.0).get(&segment.file.name).cloned();
        known.unwrap_or_else(|| {
            let live_rows =
                Arc::new(LiveSegment { live: mask(segment, live), ..LiveSegment::default() });
            lock(&self.0).insert(segment.file.name.clone(), live_rows.clone());
            live_rows
        })
    }
}

#[derive(Debug, Default)]
pub(crate) struct LiveSegment {
    /// The ordinals of the live rows that the segment covers, or `None` if that is every ordinal.
    pub(crate) live: Option<BooleanBuffer>,
    totals: OnceLock<Totals>,
    frequencies: Mutex<HashMap<String, u64>>,
}

impl LiveSegment {
    /// Returns the ordinals that a search may return. `allowed` holds the live rows that pass its filter, if it has
    /// one.
    pub(crate) fn mask(
        &self,
        segment: &Segment,
        allowed: Option<&RowSet>,
    ) -> Option<BooleanBuffer> {
        allowed.map_or_else(|| self.live.clone(), |rows| mask(segment, rows))
    }

    pub(crate) fn totals(&self, segment: &TextSegment<'_>) -> Result<Totals> {
        let totals = self
            .totals
            .get()
            .map_or_else(|| segment.totals(self.live.as_ref()), |known| Ok(*known))?;
        Ok(*self.totals.get_or_init(|| totals))
    }

    /// Counts the live rows that contain `term`. With dead rows, this reads all of the term's postings. The count is
    /// cached, because repeating it in every query would cancel the gain from skipping blocks.
    pub(crate) fn frequency(&self, segment: &TextSegment<'_>, term: &str) -> Result<u64> {
        if self.live.is_none() {
            return segment.frequency(term, None);
        }
        if let Some(known) = lock(&self.frequencies).get(term) {
            return Ok(*known);
        }
        let rows = segment.frequency(term, self.live.as_ref())?;
        let mut known = lock(&self.frequencies);
        if known.len() == MAX_CACHED_TERMS {
            known.clear();
        }
        known.insert(term.to_owned(), rows);
        Ok(rows)
    }
}

/// Returns the ordinals of the rows in `rows` that `segment` covers, or `None` if that is every ordinal.
fn mask(segment: &Segment, rows: &RowSet) -> Option<BooleanBuffer> {
    let covered = segment.coverage.mask(rows);
    let count = segment.built.count() as usize;
    (covered.len() < count as u64).then(|| {
        let mut bits = BooleanBufferBuilder::new(count);
        for span in segment.built.positions_of(&covered) {
            bits.append_n(span.start as usize - bits.len(), false);
            bits.append_n(span.len(), true);
        }
        bits.append_n(count - bits.len(), false);
        bits.finish()
    })
}

/// Converts the ordinals in `hits` to row ids, and offers them to `top`.
pub(crate) fn offer_rows(segment: &Segment, hits: Top<u32>, top: &mut Top<RowId>) {
    for (score, ordinal) in hits.into_best() {
        segment
            .built
            .iter_at(std::iter::once(ordinal..ordinal.saturating_add(1)))
            .for_each(|row| top.offer(score, row));
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
