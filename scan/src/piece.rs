//! The unit of reading.

use std::sync::Arc;

use arrow::buffer::BooleanBuffer;
use fragmenta_coverage::{RowSet, Span};
use fragmenta_format::Fragment;

/// A piece reaches over at most so many of a fragment's rows, and about so many bytes of them.
pub(crate) const PIECE_ROWS: u32 = 64 << 10;
pub(crate) const PIECE_BYTES: u64 = 16 << 20;

/// Pieces are joined while they have no more rows than this between them, however far those lie apart.
const SCATTERED_ROWS: usize = 256;

/// However narrow a row is, working on it takes about so much.
const LEAST_ROW_BYTES: u64 = 64;

/// Some rows that lie near each other in one fragment.
#[derive(Clone, Debug)]
pub(crate) struct Piece {
    pub(crate) fragment: Arc<Fragment>,
    /// Ascending, and none empty.
    pub(crate) offsets: Vec<Span>,
}

impl Piece {
    /// Cuts those of `rows` that are in `fragment` into pieces, in order.
    pub(crate) fn cut(fragment: &Arc<Fragment>, rows: &RowSet) -> Vec<Self> {
        Self::cut_within(PIECE_BYTES, fragment, rows)
    }

    /// [`cut`](Self::cut), with those pieces joined whose rows are too few to be worth one each.
    pub(crate) fn cut_sparingly(fragment: &Arc<Fragment>, rows: &RowSet) -> Vec<Self> {
        let most = SCATTERED_ROWS.min(reach(PIECE_BYTES, fragment) as usize);
        let mut pieces = Self::cut(fragment, rows);
        pieces.dedup_by(|next, piece| {
            let fits = piece.len() + next.len() <= most;
            piece.offsets.extend(next.offsets.iter().filter(|_| fits).cloned());
            fits
        });
        pieces
    }

    /// [`cut`](Self::cut), into pieces of no more than so many bytes.
    pub(crate) fn cut_within(bytes: u64, fragment: &Arc<Fragment>, rows: &RowSet) -> Vec<Self> {
        let reach = reach(bytes, fragment);
        let mut pieces: Vec<Self> = Vec::new();
        let mut window_end = 0u32;
        for mut span in fragment.rows.positions_of(rows) {
            while !span.is_empty() {
                if span.start >= window_end {
                    window_end = (span.start - span.start % reach).saturating_add(reach);
                    pieces.push(Self { fragment: fragment.clone(), offsets: Vec::new() });
                }
                let end = span.end.min(window_end);
                pieces.last_mut().into_iter().for_each(|piece| piece.offsets.push(span.start..end));
                span.start = end;
            }
        }
        pieces
    }

    pub(crate) fn len(&self) -> usize {
        self.offsets.iter().map(ExactSizeIterator::len).sum()
    }

    /// About how many bytes all its columns take.
    pub(crate) fn bytes(&self) -> u64 {
        self.len() as u64 * row_bytes(&self.fragment)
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
        Self { fragment: self.fragment.clone(), offsets }
    }
}

pub(crate) fn row_bytes(fragment: &Fragment) -> u64 {
    fragment.layers.iter().map(|layer| u64::from(layer.data.row_bytes)).sum::<u64>().max(1)
}

/// How many of a fragment's rows a piece of so many bytes reaches over.
pub(crate) fn reach(bytes: u64, fragment: &Fragment) -> u32 {
    let rows = bytes.min(PIECE_BYTES) / row_bytes(fragment).max(LEAST_ROW_BYTES);
    1 << rows.clamp(1, PIECE_ROWS.into()).ilog2()
}
