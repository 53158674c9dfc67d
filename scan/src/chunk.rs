//! The unit of reading.

use std::sync::Arc;

use arrow::buffer::BooleanBuffer;
use fragmenta_coverage::{RowSet, Span};
use fragmenta_format::Fragment;

use crate::Files;
use crate::widths::Widths;

/// A chunk reaches over at most so many of a fragment's rows, and about so many bytes of them.
pub(crate) const CHUNK_ROWS: u32 = 64 << 10;
pub(crate) const CHUNK_BYTES: u64 = 16 << 20;

/// Chunks are joined while they have no more rows than this between them, however far those lie apart.
const SCATTERED_ROWS: usize = 256;

/// However narrow a row is, working on it takes about so much.
const MIN_ROW_BYTES: u64 = 64;

/// Some rows that lie near each other in one fragment.
#[derive(Clone, Debug)]
pub(crate) struct Chunk {
    pub(crate) fragment: Arc<Fragment>,
    /// Ascending, and none empty.
    pub(crate) offsets: Vec<Span>,
    /// About how many bytes a row takes, on average.
    row_bytes: u64,
}

impl Chunk {
    /// Cuts those of `rows` that are in `fragment` into chunks, in order.
    pub(crate) fn cut(files: &Files, fragment: &Arc<Fragment>, rows: &RowSet) -> Vec<Self> {
        Self::cut_within(CHUNK_BYTES, files, fragment, rows)
    }

    /// [`cut_within`](Self::cut_within), with those chunks joined whose rows are too few to be worth one each.
    pub(crate) fn cut_sparingly(
        bytes: u64,
        files: &Files,
        fragment: &Arc<Fragment>,
        rows: &RowSet,
    ) -> Vec<Self> {
        let mut chunks = Self::cut_within(bytes, files, fragment, rows);
        chunks.dedup_by(|next, chunk| {
            let (rows, joined) = (chunk.len() + next.len(), chunk.bytes() + next.bytes());
            let fits = rows <= SCATTERED_ROWS && joined <= bytes;
            if fits {
                chunk.offsets.append(&mut next.offsets);
                chunk.row_bytes = joined.div_ceil(rows as u64);
            }
            fits
        });
        chunks
    }

    /// [`cut`](Self::cut), into chunks of no more than so many bytes, or of one row.
    pub(crate) fn cut_within(
        bytes: u64,
        files: &Files,
        fragment: &Arc<Fragment>,
        rows: &RowSet,
    ) -> Vec<Self> {
        let (bytes, widths) = (bytes.min(CHUNK_BYTES), Widths::of(files, fragment, rows.len()));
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

    /// About how many bytes all its columns take.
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

    /// The rows whose bit is set.
    pub(crate) fn filter(&self, passing: &BooleanBuffer) -> Self {
        let mut offsets = Vec::new();
        let (mut spans, mut before) = (&self.offsets[..], 0);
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

/// How many rows of `row_bytes` a chunk of so many bytes reaches over.
pub(crate) fn window_rows(bytes: u64, row_bytes: u64) -> u32 {
    let rows = bytes.min(CHUNK_BYTES) / row_bytes.max(MIN_ROW_BYTES);
    1 << rows.clamp(1, CHUNK_ROWS.into()).ilog2()
}
