//! The root of a segment of postings, which maps keys to the pages that hold them.

use std::ops::Range;
use std::sync::Arc;

use fragmenta_filter::{KeyRange, KeySet};
use fragmenta_format::{FormatError, Result};

use super::{Layout, Run};
use crate::codec::{Decoder, Encoder};
use crate::key_list::KeyList;
use crate::segment_file::Decode;
use crate::{Ordinals, SegmentFile};

#[derive(Default)]
pub(crate) struct Directory {
    /// The number of rows that the segment was built from.
    pub(crate) rows: u32,
    /// The first and last key of each page.
    pub(super) bounds: KeyList,
    /// The number of (key, row) entries in each page.
    pub(super) counts: Vec<u32>,
}

impl Directory {
    /// The pages that may have keys in `range`.
    pub(crate) fn pages_for(&self, range: &KeyRange) -> Range<u32> {
        let bounds = self.bounds.positions_in(range);
        (bounds.start / 2) as u32..bounds.end.div_ceil(2) as u32
    }

    pub(crate) fn entries_in(&self, pages: Range<u32>) -> u64 {
        pages.map(|page| u64::from(self.counts[page as usize])).sum()
    }

    /// Counts the entries in the pages that lie entirely within `keys`.
    pub(crate) fn min_matches(&self, keys: &KeySet) -> u64 {
        let inside = keys.ranges().iter().map(|range| self.bounds.positions_in(range));
        inside
            .map(|bounds| self.entries_in(bounds.start.div_ceil(2) as u32..(bounds.end / 2) as u32))
            .sum()
    }

    /// Reads the pages that may hold some of `keys`. Returns each with the key range that it was read for.
    pub(crate) fn find<'k, T: Decode>(
        file: &SegmentFile<'_>,
        keys: &'k KeySet,
    ) -> Result<Vec<(Arc<T>, &'k KeyRange)>> {
        let root = file.root::<Self>()?;
        let mut found = Vec::<(Arc<T>, &KeyRange)>::new();
        let mut end = 0;
        for range in keys.ranges() {
            let mut pages = root.pages_for(range);
            if let Some((last, _)) =
                found.last().filter(|_| !pages.is_empty() && pages.start + 1 == end)
            {
                found.push((last.clone(), range));
                pages.start += 1;
            }
            end = if pages.is_empty() { end } else { pages.end };
            found.extend(file.pages(pages)?.into_iter().map(|page| (page, range)));
        }
        Ok(found)
    }

    pub(crate) fn nulls(file: &SegmentFile<'_>) -> Result<Arc<Ordinals>> {
        file.page(file.root::<Self>()?.counts.len() as u32)
    }

    /// Streams every page, reading about `ahead` bytes per request.
    pub(super) fn stream<'a>(
        file: &SegmentFile<'a>,
        layout: Layout,
        ahead: usize,
    ) -> Result<Run<'a>> {
        let pages = file.root::<Self>()?.counts.len() as u32;
        Ok(Box::new(file.stream(0..pages, ahead, move |bytes| layout.decode(bytes))))
    }

    pub(super) fn encode(&self) -> Vec<u8> {
        let mut out = Encoder::default();
        self.bounds.encode(0..self.bounds.len(), out.number(self.rows).list(&self.counts));
        out.finish()
    }
}

impl Decode for Directory {
    fn decode(bytes: &mut Decoder<'_>) -> Result<Self, FormatError> {
        let rows = bytes.number()?;
        let counts = bytes.list()?;
        let bounds = KeyList::decode(bytes)?;
        FormatError::ensure(
            bounds.len() == counts.len() * 2,
            "its pages and their bounds do not match",
        )?;
        Ok(Self { rows, bounds, counts })
    }

    fn weight(&self) -> usize {
        self.bounds.weight() + self.counts.len() * 4
    }
}
