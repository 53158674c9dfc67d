//! Cuts groups into pages, and gives those their bytes.
//!
//! A page is its keys, how many rows each has there, and then the rows.

use std::ops::Range;

use fragmenta_format::{FormatError, Result};
use rayon::prelude::*;

use super::Groups;
use crate::codec::{Decoder, Encoder, close_gaps, gaps};
use crate::key_list::KeyList;
use crate::segment_file::Decode;

/// No page has more bytes of keys, unless it has only one.
pub(super) const PAGE_KEY_BYTES: usize = 256 << 10;

/// Pages are encoded in parallel, so many at a time.
const PAGES_AT_ONCE: usize = 256;

/// Keys share a page of sets while it stays within the first two limits.
const SHARED_KEYS: usize = 256;
const SHARED_ROWS: usize = 4096;
const LONE_ROWS: usize = 32 << 10;

/// How groups are paged.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Layout {
    /// So many rows in a page, as they are. For keys that have few rows each.
    Rows(usize),
    /// Each key's rows as gaps. A frequent key has pages to itself, so that no lookup pays for it.
    Sets,
}

impl Layout {
    /// Calls `write` with each page's bytes, and with where its rows are in `groups`.
    pub(super) fn encode(
        self,
        groups: &Groups,
        mut write: impl FnMut(&[u8], Range<usize>) -> Result<()>,
    ) -> Result<()> {
        let (mut spans, mut start) = (Vec::new(), 0);
        while start < groups.rows.len() {
            let end = self.page_end(groups, start);
            spans.push(std::mem::replace(&mut start, end)..end);
        }
        spans.chunks(PAGES_AT_ONCE).try_for_each(|spans| {
            let pages: Vec<Vec<u8>> =
                spans.par_iter().with_min_len(4).map(|span| self.page(groups, span)).collect();
            pages.iter().zip(spans).try_for_each(|(page, span)| write(page, span.clone()))
        })
    }

    fn page_end(self, groups: &Groups, start: usize) -> usize {
        let (max_rows, max_keys) = match self {
            Self::Rows(rows) => (rows, rows),
            Self::Sets => (SHARED_ROWS, SHARED_KEYS),
        };
        let end = groups.rows.len().min(start + max_rows);
        let mut keys = groups.keys_of(start..end);
        keys.end = keys.end.min(keys.start + max_keys);
        while keys.len() > 1 && groups.keys.bytes_of(keys.clone()) > PAGE_KEY_BYTES {
            keys.end = keys.start + keys.len() / 2;
        }
        match groups.span_of(keys.clone()).end {
            whole if whole <= end => whole,
            _ if self != Self::Sets => end,
            whole if keys.len() == 1 => whole.min(start + LONE_ROWS),
            _ => groups.span_of(keys.start..keys.end - 1).end,
        }
    }

    fn page(self, groups: &Groups, span: &Range<usize>) -> Vec<u8> {
        let (keys, mut out) = (groups.keys_of(span.clone()), Encoder::default());
        let each = || keys.clone().map(|key| groups.rows_within(key, span));
        groups.keys.encode(keys.clone(), &mut out);
        out.list(&each().map(|rows| rows.len() as u32 - 1).collect::<Vec<u32>>());
        if self != Self::Sets {
            return out.list(&groups.rows[span.clone()]).finish();
        }
        let mut all = Vec::with_capacity(span.len());
        each().for_each(|rows| all.extend(gaps(rows)));
        out.list(&all).finish()
    }

    pub(super) fn decode(self, bytes: &mut Decoder<'_>) -> Result<Groups, FormatError> {
        let (keys, mut ends, rows) = (KeyList::decode(bytes)?, bytes.list()?, bytes.list()?);
        // Each count is stored less one, just as a gap is.
        close_gaps(&mut ends)?;
        ends.iter_mut().for_each(|end| *end += 1);
        let fits = ends.len() == keys.len() && ends.last() == Some(&(rows.len() as u32));
        FormatError::ensure(fits, "a page's keys and rows do not match")?;
        let mut page = Groups { keys, ends, rows };
        for key in (0..page.ends.len()).filter(|_| self == Self::Sets) {
            let span = page.span_of(key..key + 1);
            close_gaps(&mut page.rows[span])?;
        }
        Ok(page)
    }
}

/// A page of [`Layout::Rows`].
impl Decode for Groups {
    fn decode(bytes: &mut Decoder<'_>) -> Result<Self, FormatError> {
        Layout::Rows(0).decode(bytes)
    }

    fn weight(&self) -> usize {
        self.bytes()
    }
}

/// A page of [`Layout::Sets`].
pub(crate) struct Gapped(pub(crate) Groups);

impl Decode for Gapped {
    fn decode(bytes: &mut Decoder<'_>) -> Result<Self, FormatError> {
        Layout::Sets.decode(bytes).map(Self)
    }

    fn weight(&self) -> usize {
        self.0.bytes()
    }
}
