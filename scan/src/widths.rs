//! Estimates the sizes of a fragment's rows, which decide where chunks end.

use fragmenta_coverage::Span;
use fragmenta_format::layers::GROUP_BYTES;
use fragmenta_format::{Fragment, Layer, Result};

use crate::Files;

/// The manifest records the row size of a layer's widest row group. Above this size, other row groups may be much
/// narrower, so the footer is consulted.
pub(crate) const WIDE_ROW_BYTES: u64 = 16 << 10;

/// A read of at most this many rows does not consult the footers.
const FEW_ROWS: u64 = 16;

/// Upper estimates of the decoded size of a fragment's rows.
pub(crate) struct Widths {
    /// The combined row size of the layers that have one estimate for all their rows.
    pub(crate) common: u64,
    /// For each other layer, ascending spans of the fragment's rows, each with its row size.
    layers: Vec<Vec<(Span, u64)>>,
}

impl Widths {
    /// Estimates sizes for a read of `rows` rows. Only the footers of wide layers are fetched.
    pub(crate) fn of(files: &Files, fragment: &Fragment, rows: u64) -> Self {
        let mut widths = Self { common: 0, layers: Vec::new() };
        for layer in &fragment.layers {
            let widest = u64::from(layer.data.row_bytes);
            // An unreadable footer is ignored here. The scan reports the error if it needs a column of this layer.
            match (widest > WIDE_ROW_BYTES && rows > FEW_ROWS)
                .then(|| by_group(files, fragment, layer))
            {
                Some(Ok(spans)) => widths.layers.push(spans),
                Some(Err(_)) | None => widths.common += widest,
            }
        }
        widths
    }

    /// Returns the size of the row at `offset`, and the offset at which that estimate ends.
    pub(crate) fn at(&self, offset: u32) -> (u64, u32) {
        self.layers.iter().fold((self.common.max(1), u32::MAX), |(bytes, end), spans| {
            match spans.get(spans.partition_point(|(span, _)| span.end <= offset)) {
                Some((span, width)) if span.start <= offset => (bytes + width, end.min(span.end)),
                Some((next, _)) => (bytes, end.min(next.start)),
                None => (bytes, end),
            }
        })
    }
}

fn by_group(files: &Files, fragment: &Fragment, layer: &Layer) -> Result<Vec<(Span, u64)>> {
    let mut spans = Vec::new();
    for (positions, stored) in files.footer(layer)?.groups() {
        // Dictionary encoding hides the decoded size, but the writer ends each row group at about `GROUP_BYTES` of
        // decoded data.
        let width = stored.max(GROUP_BYTES as u64) / positions.len().max(1) as u64;
        let offsets = fragment.rows.positions_of(&layer.rows.rows_at([positions]));
        spans
            .extend(offsets.into_iter().map(|span| (span, width.min(layer.data.row_bytes.into()))));
    }
    Ok(spans)
}
