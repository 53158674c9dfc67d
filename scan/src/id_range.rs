//! Reads rows in row id order, as an index build needs them. With partitions, this differs from the table's order.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef};
use arrow::compute::interleave;
use fragmenta_coverage::{RowId, RowList, RowSet};
use fragmenta_format::{Fragment, Result};

use crate::chunk::{CHUNK_BYTES, CHUNK_ROWS, Chunk, row_bytes, window_rows};
use crate::pages::Purpose;
use crate::widths::WIDE_ROW_BYTES;
use crate::{Column, Files};

type Source = (Arc<Fragment>, RowSet);

/// A run of rows in row id order. It is a single chunk, unless the ids of several fragments interleave, or the
/// fragments are small and remote.
#[derive(Debug)]
pub(crate) struct IdRange(Vec<Chunk>);

impl IdRange {
    /// Divides `sources` into ranges of at most about `bytes` each, in row id order.
    pub(crate) fn cut(bytes: u64, files: &Files, sources: &[Source]) -> Vec<Self> {
        let mut sources: Vec<&Source> = sources.iter().collect();
        sources.sort_by_key(|(_, rows)| rows.first());
        let mut ranges = Vec::new();
        let mut rest = &sources[..];
        while let Some((fragment, rows)) = rest.first() {
            let mut last = rows.last();
            let overlapping = rest.iter().take_while(|(_, rows)| {
                let overlaps = rows.first() <= last;
                last = last.max(rows.last());
                overlaps
            });
            let (interleaved, later) = rest.split_at(overlapping.count());
            match interleaved {
                [_] => ranges.extend(
                    Chunk::cut_within(bytes, files, fragment, rows)
                        .into_iter()
                        .map(|chunk| Self(vec![chunk])),
                ),
                _ => ranges.extend(Self::cut_interleaved(bytes, files, interleaved)),
            }
            rest = later;
        }
        if files.folder().store().is_remote() { Self::join_small(bytes, ranges) } else { ranges }
    }

    /// Combines adjacent ranges up to `bytes`, so that their chunks are requested concurrently.
    fn join_small(bytes: u64, ranges: Vec<Self>) -> Vec<Self> {
        let mut joined = Vec::<Self>::new();
        let mut held = 0;
        let mut rows = 0;
        for id_range in ranges {
            let size = id_range.0.iter().map(Chunk::bytes).sum::<u64>();
            let len = id_range.len();
            (held, rows) = (held + size, rows + len);
            match joined.last_mut() {
                Some(last) if held <= bytes.min(CHUNK_BYTES) && rows <= CHUNK_ROWS as usize => {
                    last.0.extend(id_range.0)
                }
                _ => {
                    (held, rows) = (size, len);
                    joined.push(id_range);
                }
            }
        }
        joined
    }

    fn cut_interleaved(bytes: u64, files: &Files, interleaved: &[&Source]) -> Vec<Self> {
        let Some(all) = RowList::new(interleaved.iter().map(|(_, rows)| rows).collect()) else {
            return Vec::new();
        };
        let widest = interleaved.iter().map(|(fragment, _)| row_bytes(fragment)).max().unwrap_or(1);
        let mut starts = match widest <= WIDE_ROW_BYTES {
            true => (0..all.count()).step_by(window_rows(bytes, widest) as usize).collect(),
            false => starts_by_size(bytes.min(CHUNK_BYTES), files, interleaved, &all),
        };
        starts.push(all.count());
        let id_range = |ends: &[u32]| {
            let window = all.rows_at(std::iter::once(ends[0]..ends[1]));
            Self(
                interleaved
                    .iter()
                    .flat_map(|(fragment, rows)| Chunk::cut(files, fragment, &(&window & rows)))
                    .collect(),
            )
        };
        starts.windows(2).map(id_range).collect()
    }

    pub(crate) fn len(&self) -> usize {
        self.0.iter().map(Chunk::len).sum()
    }

    /// Reads each of `columns`, in row id order.
    pub(crate) fn read(
        &self,
        files: &Files,
        columns: &[Column],
        purpose: Purpose,
    ) -> Result<Vec<ArrayRef>> {
        if let [chunk] = &self.0[..] {
            return files.folder().each(columns, |column| files.read(chunk, column, purpose));
        }
        let mut places: Vec<(RowId, (usize, usize))> = Vec::with_capacity(self.len());
        for (number, chunk) in self.0.iter().enumerate() {
            places.extend(chunk.rows().iter().enumerate().map(|(row, id)| (id, (number, row))));
        }
        places.sort();
        let picks: Vec<(usize, usize)> = places.into_iter().map(|(_, pick)| pick).collect();
        let read = |column: &Column| {
            let parts =
                files.folder().each(&self.0, |chunk| files.read(chunk, column, Purpose::Scan))?;
            Ok(interleave(&parts.iter().map(AsRef::as_ref).collect::<Vec<&dyn Array>>(), &picks)?)
        };
        files.folder().each(columns, read)
    }
}

/// Returns the positions in `all` at which ranges start, for rows whose sizes may differ widely.
fn starts_by_size(bytes: u64, files: &Files, interleaved: &[&Source], all: &RowList) -> Vec<u32> {
    // Half of a range's bytes are for the chunks that start in it, and half for chunks that continue from earlier
    // ranges.
    let share = bytes / 2 / interleaved.len() as u64;
    let mut sizes: Vec<(u32, u64)> = interleaved
        .iter()
        .flat_map(|(fragment, rows)| Chunk::cut_within(share, files, fragment, rows))
        .filter_map(|chunk| Some((all.positions_of(&chunk.rows()).first()?.start, chunk.bytes())))
        .collect();
    sizes.sort_unstable();
    let mut starts = Vec::new();
    let mut held = 0;
    for (start, size) in sizes {
        held += size;
        if starts.is_empty() || held > bytes / 2 {
            starts.push(start);
            held = size;
        }
    }
    starts
}
