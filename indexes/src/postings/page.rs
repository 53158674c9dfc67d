//! Divides postings into pages, and encodes and decodes those pages.
//!
//! A page holds its keys, then the number of rows that each key has in the page, and then the rows.

use std::ops::Range;

use fragmenta_format::{FormatError, Result};
use rayon::prelude::*;

use super::Groups;
use crate::codec::{Decoder, Encoder, close_gaps, gaps};
use crate::key_list::KeyList;
use crate::segment_file::Decode;

/// The maximum size of the keys in a page, unless the page has a single key.
pub(super) const PAGE_KEY_BYTES: usize = 256 << 10;

/// The number of pages that are encoded in parallel before they are written.
const PAGES_AT_ONCE: usize = 256;

/// In [`Layout::Sets`], several keys share a page of up to `SHARED_KEYS` keys and `SHARED_ROWS` rows. A more frequent
/// key has its own pages, of up to `LONE_ROWS` rows.
const SHARED_KEYS: usize = 256;
const SHARED_ROWS: usize = 4096;
const LONE_ROWS: usize = 32 << 10;

/// How postings are divided into pages.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Layout {
    /// At most this many rows in a page, without delta encoding. It suits keys that have few rows each.
    Rows(usize),
    /// Each key's rows are stored as gaps. A frequent key has its own pages, so lookups of other keys do not read it.
    Sets,
}

impl Layout {
    /// Calls `write` with each page's bytes and its range of `groups.rows`.
    pub(super) fn encode(
        self,
        groups: &Groups,
        mut write: impl FnMut(&[u8], Range<usize>) -> Result<()>,
    ) -> Result<()> {
        let mut spans = Vec::new();
        let mut start = 0;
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
        let keys = groups.keys_of(span.clone());
        let mut out = Encoder::default();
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
        let keys = KeyList::decode(bytes)?;
        let mut ends = bytes.list()?;
        let rows = bytes.list()?;
        // Each count is stored minus one, like a gap, so decoding the gaps yields the running total.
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
pub(crate) struct SetsPage(pub(crate) Groups);

impl Decode for SetsPage {
    fn decode(bytes: &mut Decoder<'_>) -> Result<Self, FormatError> {
        Layout::Sets.decode(bytes).map(Self)
    }

    fn weight(&self) -> usize {
        self.0.bytes()
    }
}
