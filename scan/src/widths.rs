//! How many bytes the rows of a fragment take, which decides where chunks end.

use fragmenta_coverage::Span;
use fragmenta_format::layers::GROUP_BYTES;
use fragmenta_format::{Fragment, Layer, Result};

use crate::Files;

/// The manifest gives the width of a layer's widest row group. Above this, the other groups may be far narrower.
pub(crate) const WIDE_ROW_BYTES: u64 = 16 << 10;

/// So few rows are not worth a look at the row groups.
const FEW_ROWS: u64 = 16;

/// Upper estimates of the decoded size of a fragment's rows.
pub(crate) struct Widths {
    /// The bytes of each row in the layers that have one estimate for all their rows.
    pub(crate) common: u64,
    /// For each other layer, ascending spans of the fragment's rows, with the bytes of a row in them.
    layers: Vec<Vec<(Span, u64)>>,
}

impl Widths {
    /// For a read of so many rows. Only the footers of wide layers are fetched.
    pub(crate) fn of(files: &Files, fragment: &Fragment, rows: u64) -> Self {
        let mut widths = Self { common: 0, layers: Vec::new() };
        for layer in &fragment.layers {
            let widest = u64::from(layer.data.row_bytes);
            // A footer that cannot be read fails the read of the layer's columns, if the scan needs any.
            match (widest > WIDE_ROW_BYTES && rows > FEW_ROWS)
                .then(|| by_group(files, fragment, layer))
            {
                Some(Ok(spans)) => widths.layers.push(spans),
                Some(Err(_)) | None => widths.common += widest,
            }
        }
        widths
    }

    /// The bytes of the row at `offset`, and the offset up to which the rows after it have the same estimate.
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
        // A dictionary hides the decoded size, but the writer ends each group at about `GROUP_BYTES` of it.
        let width = stored.max(GROUP_BYTES as u64) / positions.len().max(1) as u64;
        let offsets = fragment.rows.positions_of(&layer.rows.rows_at([positions]));
        spans
            .extend(offsets.into_iter().map(|span| (span, width.min(layer.data.row_bytes.into()))));
    }
    Ok(spans)
}
