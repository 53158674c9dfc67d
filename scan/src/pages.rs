//! Reads scattered rows of one column of one layer, and decodes only the pages that hold them.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray, BooleanBufferBuilder};
use arrow::compute::{concat, filter, interleave};
use fragmenta_coverage::Span;
use fragmenta_format::layers::LayerColumn;
use fragmenta_format::{Folder, Result};

use crate::cache::{FileCache, Part};

/// If spans are at least this long on average, they are copied as slices and not row by row.
const LONG_SPAN: usize = 32;

/// If more than one row in this many is wanted, a filter is faster than gathering the rows.
const DENSE: usize = 8;

/// On a remote store, reading up to this many unwanted pages costs less than another request.
const REMOTE_GAP_PAGES: usize = 32;

/// Even a lookup caches a run of this many pages only on its second read.
const MANY_PAGES: usize = 16;

/// What a read is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// A lookup of a few rows, which may well be repeated. Its pages go through the cache.
    Lookup,
    /// A lookup of more rows. A page is cached only on its second read, and until then just the wanted rows are decoded.
    Gather,
    /// A scan of much of a table. It bypasses the cache, which it would only flush.
    Scan,
    /// A scan whose values will only be tested, or encoded as index keys. Strings may be returned as a dictionary.
    Keys,
}

impl Purpose {
    pub(crate) fn uses_cache(self) -> bool {
        matches!(self, Self::Lookup | Self::Gather)
    }
}

pub(crate) struct Pages<'a> {
    pub(crate) folder: &'a Folder,
    pub(crate) cache: FileCache<'a>,
    pub(crate) column: Arc<LayerColumn>,
    /// The column's position in its file.
    pub(crate) position: u32,
}

/// The position of the first value in a run of pages, and the run's decoded values.
type Decoded = (u32, Arc<ArrayRef>);

impl Pages<'_> {
    /// Reads the values in `spans`, which must be ascending and not empty.
    pub(crate) fn read(&self, spans: &[Span], purpose: Purpose) -> Result<ArrayRef> {
        match (spans, purpose) {
            ([span], Purpose::Keys) => return self.column.read_coded(self.folder, span.clone()),
            ([span], Purpose::Scan) => return self.column.read(self.folder, span.clone()),
            (_, Purpose::Scan | Purpose::Keys) if self.column.is_flat() => {
                let mut positions =
                    Vec::with_capacity(spans.iter().map(ExactSizeIterator::len).sum());
                spans.iter().for_each(|span| positions.extend(span.clone()));
                let takes_dictionary = purpose == Purpose::Keys;
                if let Some(values) =
                    self.column.read_at(self.folder, &positions, takes_dictionary)?
                {
                    return Ok(values);
                }
            }
            _ => {}
        }
        let decoded = self.folder.each(&self.pages_of(spans), |pages| match purpose {
            Purpose::Lookup | Purpose::Gather => self.through_cache(pages.clone(), spans, purpose),
            Purpose::Scan | Purpose::Keys => Ok(vec![self.decode(pages.clone())?]),
        })?;
        gather(&decoded.concat(), spans)
    }

    /// Returns the runs of consecutive pages that hold `spans`.
    fn pages_of(&self, spans: &[Span]) -> Vec<Range<usize>> {
        let starts = self.column.page_starts();
        let gap = if self.folder.store().is_remote() { REMOTE_GAP_PAGES } else { 0 };
        let mut runs: Vec<Range<usize>> = Vec::new();
        for span in spans {
            let seen = runs.last().map_or(0, |run| run.end);
            if span.end > starts[seen] {
                let first = seen
                    + starts[seen..]
                        .partition_point(|start| *start <= span.start)
                        .saturating_sub(1);
                let end =
                    first + starts[first..].iter().take_while(|start| **start < span.end).count();
                match runs.last_mut() {
                    Some(run) if run.end + gap >= first => run.end = end,
                    _ => runs.push(first..end),
                }
            }
        }
        runs
    }

    fn decode(&self, pages: Range<usize>) -> Result<Decoded> {
        let starts = self.column.page_starts();
        Ok((
            starts[pages.start],
            Arc::new(self.column.read(self.folder, starts[pages.start]..starts[pages.end])?),
        ))
    }

    /// Decodes the rows of `pages` from the first to the last that is in `spans`.
    fn decode_within(&self, pages: Range<usize>, spans: &[Span]) -> Result<Decoded> {
        let starts = self.column.page_starts();
        let (start, end) = (starts[pages.start], starts[pages.end]);
        let spans = &spans[spans.partition_point(|span| span.end <= start)..];
        let spans = &spans[..spans.partition_point(|span| span.start < end)];
        let first = spans.first().map_or(start, |span| span.start.max(start));
        let end = spans.last().map_or(end, |span| span.end.min(end));
        Ok((first, Arc::new(self.column.read(self.folder, first..end)?)))
    }

    fn through_cache(
        &self,
        pages: Range<usize>,
        spans: &[Span],
        purpose: Purpose,
    ) -> Result<Vec<Decoded>> {
        let starts = self.column.page_starts();
        let mut decoded = Vec::new();
        let part = |page: usize| Part::Values(self.position, page as u32);
        let cached: Vec<(usize, Option<Arc<ArrayRef>>)> =
            pages.map(|page| (page, self.cache.find(part(page)))).collect();
        for run in cached.chunk_by(|(_, a), (_, b)| a.is_none() && b.is_none()) {
            if let (page, Some(values)) = &run[0] {
                decoded.push((starts[*page], values.clone()));
                continue;
            }
            let pages = run[0].0..run[0].0 + run.len();
            if !self.is_worth_keeping(&pages, purpose) {
                decoded.push(self.decode_within(pages, spans)?);
                continue;
            }
            let (first, values) = self.decode(pages.clone())?;
            for page in pages {
                // Copy the page. A slice would keep the whole run's memory alive without the cache counting it.
                let page_values = || {
                    copy(
                        &values,
                        (starts[page] - first) as usize..(starts[page + 1] - first) as usize,
                    )
                };
                let page_values =
                    if run.len() == 1 { values.clone() } else { Arc::new(page_values()?) };
                self.cache.keep(
                    part(page),
                    page_values.clone(),
                    page_values.get_array_memory_size(),
                );
            }
            decoded.push((first, values));
        }
        Ok(decoded)
    }

    /// Returns whether to cache `pages`, and otherwise records that they were read. Caching a page takes as long as
    /// reading it from a disk, so a large local read caches pages only when it reads them again.
    fn is_worth_keeping(&self, pages: &Range<usize>, purpose: Purpose) -> bool {
        let is_long = pages.len() >= MANY_PAGES;
        let first = pages.start - if is_long { pages.start % MANY_PAGES } else { 0 };
        let mark = Part::ReadOnce(self.position, first as u32);
        let is_worth = (purpose == Purpose::Lookup && !is_long)
            || self.folder.store().is_remote()
            || self.cache.find::<()>(mark).is_some();
        if !is_worth {
            self.cache.keep(mark, Arc::new(()), 0);
        }
        is_worth
    }
}

fn copy(values: &ArrayRef, rows: Range<usize>) -> Result<ArrayRef> {
    // Concatenating a single array would return a slice, and not a copy.
    Ok(concat(&[&values.slice(rows.start, rows.len()), &values.slice(0, 0)])?)
}

/// Gathers the values in `spans` from the decoded runs that hold them.
fn gather(decoded: &[Decoded], spans: &[Span]) -> Result<ArrayRef> {
    let arrays: Vec<&dyn Array> =
        decoded.iter().map(|(_, values)| values.as_ref().as_ref()).collect();
    let mut parts: Vec<(usize, Range<usize>)> = Vec::with_capacity(spans.len());
    let mut index = 0;
    for Span { mut start, end } in spans.iter().cloned() {
        while start < end {
            while decoded.get(index + 1).is_some_and(|(next, _)| *next <= start) {
                index += 1;
            }
            let first = decoded[index].0;
            let stop = decoded.get(index + 1).map_or(end, |(next, _)| end.min(*next));
            parts.push((index, (start - first) as usize..(stop - first) as usize));
            start = stop;
        }
    }
    let rows: usize = spans.iter().map(ExactSizeIterator::len).sum();
    if parts.len() == 1 || rows / parts.len() >= LONG_SPAN {
        let slices: Vec<ArrayRef> = parts
            .iter()
            .map(|(index, rows)| arrays[*index].slice(rows.start, rows.len()))
            .collect();
        return Ok(concat(&slices.iter().map(AsRef::as_ref).collect::<Vec<&dyn Array>>())?);
    }
    if let [only] = arrays[..]
        && rows > only.len() / DENSE
    {
        let mut wanted = BooleanBufferBuilder::new(only.len());
        wanted.append_n(only.len(), false);
        parts.into_iter().flat_map(|(_, rows)| rows).for_each(|row| wanted.set_bit(row, true));
        return Ok(filter(only, &BooleanArray::new(wanted.finish(), None))?);
    }
    let mut picks = Vec::with_capacity(rows);
    parts.into_iter().for_each(|(index, rows)| picks.extend(rows.map(|row| (index, row))));
    Ok(interleave(&arrays, &picks)?)
}
