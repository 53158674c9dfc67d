//! What btree and bitmap share on disk: pages in key order, a page of NULL rows, and a root over them.

use std::ops::Range;
use std::sync::Arc;

use fragmenta_filter::{KeyRange, KeySet};
use fragmenta_format::{BlockWriter, FileRef, Flaw, Result};
use rayon::prelude::*;

use crate::codec::{Decoder, Encoder, close_gaps, gaps};
use crate::key_list::KeyList;
use crate::segment_file::Decode;
use crate::sort::Groups;
use crate::{Ordinals, SegmentFile};

/// Pages are encoded in parallel, so many at a time.
const PAGES_AT_ONCE: usize = 1024;

/// What goes into one page: some neighbouring keys, and a stretch of their rows.
pub(crate) struct PageSpan {
    pub(crate) keys: Range<usize>,
    pub(crate) rows: Range<usize>,
}

/// Writes a whole segment. A page is its keys, how many rows each has there, and then `rows`.
pub(crate) fn write(
    groups: &Groups,
    pages: &[PageSpan],
    rows: impl Fn(&PageSpan) -> Vec<u32> + Sync,
    mut out: BlockWriter,
) -> Result<FileRef> {
    let encode = |page: &PageSpan| {
        let count = |own: Range<usize>| {
            (own.end.min(page.rows.end) - own.start.max(page.rows.start) - 1) as u32
        };
        let counts: Vec<u32> = page.keys.clone().map(|key| count(groups.rows_of(key))).collect();
        let mut encoder = Encoder::default();
        groups.keys.encode(page.keys.clone(), &mut encoder);
        encoder.list(&counts).list(&rows(page)).finish()
    };
    for pages in pages.chunks(PAGES_AT_ONCE) {
        let encoded: Vec<Vec<u8>> = pages.par_iter().with_min_len(4).map(encode).collect();
        encoded.iter().try_for_each(|page| out.write(page))?;
    }
    out.write(&Encoder::default().list(&gaps(&groups.nulls).collect::<Vec<u32>>()).finish())?;

    let bounds =
        groups.keys.pick(pages.iter().flat_map(|page| [page.keys.start, page.keys.end - 1]));
    let mut root = Encoder::default();
    bounds.encode(0..bounds.len(), &mut root);
    out.finish(&root.finish())
}

/// A page as it was written.
pub(crate) struct KeyedRows {
    pub(crate) keys: KeyList,
    /// Where each key's part of `rows` starts, and then where the last ends.
    pub(crate) starts: Vec<u32>,
    pub(crate) rows: Vec<u32>,
}

impl KeyedRows {
    /// Where in `rows` those of some neighbouring keys are.
    pub(crate) fn span_of(&self, keys: Range<usize>) -> Range<usize> {
        self.starts[keys.start] as usize..self.starts[keys.end.max(keys.start)] as usize
    }
}

impl Decode for KeyedRows {
    fn decode(bytes: &mut Decoder<'_>) -> Result<Self, Flaw> {
        let (keys, counts, rows) = (KeyList::decode(bytes)?, bytes.list()?, bytes.list()?);
        // Each count is stored less one, just as a gap is.
        let mut starts = [&[0], &counts[..]].concat();
        close_gaps(&mut starts)?;
        let fits = counts.len() == keys.len() && starts.last() == Some(&(rows.len() as u32));
        Flaw::unless(fits, "a page's keys and rows do not match")?;
        Ok(Self { keys, starts, rows })
    }

    fn weight(&self) -> usize {
        self.keys.weight() + (self.starts.len() + self.rows.len()) * 4
    }
}

/// The root: the first and last key of each page.
pub(crate) struct Directory {
    bounds: KeyList,
}

impl Directory {
    fn pages(&self) -> u32 {
        (self.bounds.len() / 2) as u32
    }

    /// Calls `visit` for each page that may have keys in `keys`, with the range that it may have them in.
    pub(crate) fn visit<T: Decode>(
        file: &SegmentFile<'_>,
        keys: &KeySet,
        mut visit: impl FnMut(&Arc<T>, &KeyRange),
    ) -> Result<()> {
        let root = file.root::<Self>()?;
        for range in keys.ranges() {
            // Page p has the bounds 2p and 2p + 1.
            let bounds = root.bounds.places_in(range);
            let pages =
                file.pages::<T>((bounds.start / 2) as u32..bounds.end.div_ceil(2) as u32)?;
            pages.iter().for_each(|page| visit(page, range));
        }
        Ok(())
    }

    pub(crate) fn all_pages<T: Decode>(file: &SegmentFile<'_>) -> Result<Vec<Arc<T>>> {
        file.pages(0..file.root::<Self>()?.pages())
    }

    pub(crate) fn nulls(file: &SegmentFile<'_>) -> Result<Arc<Ordinals>> {
        file.page(file.root::<Self>()?.pages())
    }
}

impl Decode for Directory {
    fn decode(bytes: &mut Decoder<'_>) -> Result<Self, Flaw> {
        let bounds = KeyList::decode(bytes)?;
        Flaw::unless(bounds.len() % 2 == 0, "a page has one bound")?;
        Ok(Self { bounds })
    }

    fn weight(&self) -> usize {
        self.bounds.weight()
    }
}

impl Decode for Ordinals {
    fn decode(bytes: &mut Decoder<'_>) -> Result<Self, Flaw> {
        let mut rows = bytes.list()?;
        close_gaps(&mut rows)?;
        Ok(Self::from_slices(&[&rows]))
    }

    fn weight(&self) -> usize {
        Self::weight(self)
    }
}
