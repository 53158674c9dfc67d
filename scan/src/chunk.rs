//! Divides a fragment's rows into chunks. A chunk is what one thread reads at a time.

use std::sync::Arc;

use arrow::buffer::BooleanBuffer;
use fragmenta_coverage::{RowSet, Span};
use fragmenta_format::Fragment;

use crate::Files;
use crate::widths::Widths;

/// A chunk spans at most `CHUNK_ROWS` rows of its fragment and holds about `CHUNK_BYTES` at most, which bounds a
/// thread's memory.
pub(crate) const CHUNK_ROWS: u32 = 64 << 10;
pub(crate) const CHUNK_BYTES: u64 = 16 << 20;

/// Adjacent chunks are combined up to this many rows in total, however far apart the rows lie.
const SCATTERED_ROWS: usize = 256;

/// The minimum memory that is assumed for processing a row, however narrow it is.
pub(crate) const MIN_ROW_BYTES: u64 = 64;

/// Some rows that lie near each other in one fragment.
#[derive(Clone, Debug)]
pub(crate) struct Chunk {
    pub(crate) fragment: Arc<Fragment>,
    /// The rows' offsets in the fragment, as ascending, non-empty spans.
    pub(crate) offsets: Vec<Span>,
    /// The estimated average size of a row, in bytes.
    row_bytes: u64,
}

impl Chunk {
    /// Divides the rows of `fragment` that are in `rows` into chunks, in order.
    pub(crate) fn cut(files: &Files, fragment: &Arc<Fragment>, rows: &RowSet) -> Vec<Self> {
        Self::cut_within(CHUNK_BYTES, files, fragment, rows)
    }

    /// Like [`cut_within`](Self::cut_within), but combines adjacent chunks that have very few rows.
    pub(crate) fn cut_coalesced(
        bytes: u64,
        files: &Files,
        fragment: &Arc<Fragment>,
        rows: &RowSet,
    ) -> Vec<Self> {
        let mut chunks = Self::cut_within(bytes, files, fragment, rows);
        chunks.dedup_by(|next, chunk| {
            let rows = chunk.len() + next.len();
            let joined = chunk.bytes() + next.bytes();
            let fits = rows <= SCATTERED_ROWS && joined <= bytes;
            if fits {
                chunk.offsets.append(&mut next.offsets);
                chunk.row_bytes = joined.div_ceil(rows as u64);
            }
            fits
        });
        chunks
    }

    /// Like [`cut`](Self::cut), but a chunk has at most `bytes` bytes, unless it is a single row.
    pub(crate) fn cut_within(
        bytes: u64,
        files: &Files,
        fragment: &Arc<Fragment>,
        rows: &RowSet,
    ) -> Vec<Self> {
        let bytes = bytes.min(CHUNK_BYTES);
        let widths = Widths::of(files, fragment, rows.len());
        let window_rows = window_rows(bytes, widths.common);
        let mut chunks: Vec<(Vec<Span>, u64)> = Vec::new();
        let mut window_end = 0u32;
        for mut span in fragment.rows.positions_of(rows) {
            while !span.is_empty() {
                let (width, width_end) = widths.at(span.start);
                if span.start >= window_end
                    || chunks.last().is_none_or(|(_, held)| held + width > bytes)
                {
                    window_end =
                        (span.start - span.start % window_rows).saturating_add(window_rows);
                    chunks.push((Vec::new(), 0));
                }
                let last = chunks.len() - 1;
                let (offsets, held) = &mut chunks[last];
                let fitting = ((bytes - *held) / width).max(1) as u32;
                let end =
                    span.end.min(window_end).min(width_end).min(span.start.saturating_add(fitting));
                match offsets.last_mut() {
                    Some(before) if before.end == span.start => before.end = end,
                    _ => offsets.push(span.start..end),
                }
                *held += u64::from(end - span.start) * width;
                span.start = end;
            }
        }
        let chunk = |(offsets, held): (Vec<Span>, u64)| {
            let row_bytes = held.div_ceil(offsets.iter().map(|span| span.len() as u64).sum());
            Self { fragment: fragment.clone(), offsets, row_bytes }
        };
        chunks.into_iter().map(chunk).collect()
    }

    pub(crate) fn len(&self) -> usize {
        self.offsets.iter().map(ExactSizeIterator::len).sum()
    }

    /// The estimated size of the chunk with all its columns.
    pub(crate) fn bytes(&self) -> u64 {
        self.len() as u64 * self.row_bytes
    }

    pub(crate) fn rows(&self) -> RowSet {
        self.fragment.rows.rows_at(self.offsets.iter().cloned())
    }

    /// Keeps the first `count` rows.
    pub(crate) fn truncate(&mut self, mut count: usize) {
        self.offsets.retain_mut(|span| {
            span.end = span.start + span.len().min(count) as u32;
            count -= span.len();
            span.start < span.end
        });
    }

    /// Returns the rows at `offsets`, which must ascend.
    pub(crate) fn at(&self, offsets: &[u32]) -> Self {
        let runs = offsets.chunk_by(|one, next| one + 1 == *next);
        let offsets = runs.map(|run| run[0]..run[0] + run.len() as u32).collect();
        Self { fragment: self.fragment.clone(), offsets, row_bytes: self.row_bytes }
    }

    /// Returns the rows whose bit is set in `passing`.
    pub(crate) fn filter(&self, passing: &BooleanBuffer) -> Self {
        let mut offsets = Vec::new();
        let mut spans = &self.offsets[..];
        let mut before = 0;
        for (mut start, end) in passing.set_slices() {
            while let Some(span) = spans.first().filter(|_| start < end) {
                let stop = end.min(before + span.len());
                if start < stop {
                    offsets.push(
                        span.start + (start - before) as u32..span.start + (stop - before) as u32,
                    );
                    start = stop;
                } else {
                    (spans, before) = (&spans[1..], before + span.len());
                }
            }
        }
        Self { fragment: self.fragment.clone(), offsets, row_bytes: self.row_bytes }
    }
}

pub(crate) fn row_bytes(fragment: &Fragment) -> u64 {
    fragment.layers.iter().map(|layer| u64::from(layer.data.row_bytes)).sum::<u64>().max(1)
}

/// Returns how many rows of `row_bytes` each a chunk of `bytes` may span. The result is a power of two.
pub(crate) fn window_rows(bytes: u64, row_bytes: u64) -> u32 {
    let rows = bytes.min(CHUNK_BYTES) / row_bytes.max(MIN_ROW_BYTES);
    1 << rows.clamp(1, CHUNK_ROWS.into()).ilog2()
}
