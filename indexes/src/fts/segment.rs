//! Opens an fts segment for a search: reads its statistics, and finds a term's postings.

use std::ops::AddAssign;
use std::sync::Arc;

use fragmenta_filter::KeyRange;
use fragmenta_format::Result;

use super::cursor::Cursor;
use super::layout::{Entry, LengthPage, PAGE_LENGTHS, Root, Shard, Terms};
use crate::top::allows;
use crate::{Mask, SegmentFile};

const MISSING_LENGTH: &str = "a row has no length";

/// The BM25 statistics that do not depend on a term.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Totals {
    /// The number of rows with at least one term.
    pub documents: u64,
    /// The sum of the rows' lengths.
    pub terms: u64,
}

impl AddAssign for Totals {
    fn add_assign(&mut self, other: Self) {
        self.documents = self.documents.saturating_add(other.documents);
        self.terms = self.terms.saturating_add(other.terms);
    }
}

/// An open fts segment.
pub struct TextSegment<'a> {
    pub(super) file: SegmentFile<'a>,
    pub(super) root: Arc<Root>,
}

impl<'a> TextSegment<'a> {
    /// Reads the root of `file`.
    pub fn open(file: SegmentFile<'a>) -> Result<Self> {
        Ok(Self { file, root: file.root()? })
    }

    /// Returns the totals of the rows in `live`. It subtracts the dead rows from the stored totals, so it reads only
    /// their lengths.
    pub fn totals(&self, live: Mask<'_>) -> Result<Totals> {
        let mut totals = Totals::default();
        for shard in &self.root.shards {
            let mut documents = u64::from(shard.documents);
            let mut terms = shard.terms;
            let mut lengths = Lengths::new(self, shard);
            let dead_rows = live
                .filter(|live| live.len() >= shard.rows.end as usize)
                .map(|live| !&live.slice(shard.rows.start as usize, shard.rows.len()));
            for dead in dead_rows.iter().flat_map(|dead| dead.set_indices_u32()) {
                let length = lengths.of(dead)?;
                (documents, terms) = (
                    documents.saturating_sub((length > 0).into()),
                    terms.saturating_sub(length.into()),
                );
            }
            totals += Totals { documents, terms };
        }
        Ok(totals)
    }

    /// Counts the rows in `live` that contain `term`. With a mask, this reads all of the term's postings.
    pub fn frequency(&self, term: &str, live: Mask<'_>) -> Result<u64> {
        let count = |shard: &Shard| match live {
            None => Ok(self.entry(shard, term)?.map_or(0, |entry| entry.rows.into())),
            Some(_) => self.cursor(shard, term)?.map_or(Ok(0), |cursor| {
                cursor.count(|row| allows(live, shard.rows.start.saturating_add(row)))
            }),
        };
        self.root.shards.iter().map(count).sum()
    }

    pub(super) fn cursor<'s>(&'s self, shard: &'s Shard, term: &str) -> Result<Option<Cursor<'s>>> {
        self.entry(shard, term)?.map(|entry| Cursor::open(self, shard, entry)).transpose()
    }

    fn entry(&self, shard: &Shard, term: &str) -> Result<Option<Entry>> {
        let only = KeyRange::point(term.as_bytes());
        let Some(page) = shard.first_terms.positions_in(&only).end.checked_sub(1) else {
            return Ok(None);
        };
        let page = self.file.page::<Terms>(shard.dictionary.saturating_add(page as u32))?;
        Ok(page.terms.positions_in(&only).next().map(|place| page.entries[place]))
    }
}

/// Looks up row lengths in a shard. It reads a page of them when it first needs one.
pub(super) struct Lengths<'a> {
    file: SegmentFile<'a>,
    shard: &'a Shard,
    pages: Vec<Option<Arc<LengthPage>>>,
}

impl<'a> Lengths<'a> {
    pub(super) fn new(segment: &TextSegment<'a>, shard: &'a Shard) -> Self {
        let pages = vec![None; shard.rows.len().div_ceil(PAGE_LENGTHS)];
        Self { file: segment.file, shard, pages }
    }

    #[inline]
    pub(super) fn of(&mut self, row: u32) -> Result<u32> {
        let length = self.page_of(row)?.get(row as usize % PAGE_LENGTHS).copied();
        length.ok_or_else(|| self.file.damaged(MISSING_LENGTH))
    }

    /// Returns the page that has the length of `row`.
    #[inline]
    pub(super) fn page_of(&mut self, row: u32) -> Result<&[u32]> {
        let number = row as usize / PAGE_LENGTHS;
        Ok(match self.pages.get_mut(number).ok_or_else(|| self.file.damaged(MISSING_LENGTH))? {
            Some(page) => &page.0,
            none => &none.insert(self.file.page(self.shard.lengths_block(number))?).0,
        })
    }
}
