//! Reads ranges of entries from several runs as one sorted list, in which each entry has the sum of its weights.

use std::cmp::Ordering;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use fragmenta::Result;
use fragmenta::store::Bytes;

use super::entries::{PREFIX_END, Ranges};
use super::page::{Fences, Page};
use super::run::Run;

/// A cursor reads ahead twice as many pages each time that it runs out of them, up to about this many bytes.
const READ_AHEAD_BYTES: u64 = 128 << 10;

/// An estimate counts the entries of a range that spans at most this many pages.
const COUNTED_PAGES: u32 = 2;

/// Counts the entries that readers visit.
#[derive(Debug, Default)]
pub(super) struct Visits {
    pub(super) all: AtomicU64,
    /// The entries whose weights cancelled.
    pub(super) skipped: AtomicU64,
}

/// A position in one run.
struct Cursor<'a> {
    run: &'a Run,
    fences: &'a Fences,
    /// Pages that were read in advance, with their numbers, ascending.
    ahead: Vec<(u32, Bytes)>,
    read_ahead: u32,
    /// The number of `page`, once one is loaded.
    number: Option<u32>,
    page: Page,
    /// The place of the current entry in `page`, and its weight. It is `None` past the page's last entry.
    current: Option<(Range<usize>, i64)>,
}

impl Cursor<'_> {
    #[inline]
    fn entry(&self) -> Option<&[u8]> {
        self.current.as_ref().map(|(place, _)| &self.page.bytes[place.clone()])
    }

    /// Makes the page `number` the current one. No page that starts at or past `end` is read.
    fn load(&mut self, number: u32, end: &[u8]) -> Result<()> {
        if self.number == Some(number) {
            return Ok(());
        }
        let bytes = match self.ahead.binary_search_by_key(&number, |(number, _)| *number) {
            Ok(position) => self.ahead[position].1.clone(),
            Err(_) => {
                let later = (number + 1..number + self.read_ahead)
                    .take_while(|page| self.fences.starts_below(*page, end));
                let pages = Vec::from_iter([number].into_iter().chain(later));
                let read = self.run.read(&pages)?;
                let first = read[0].clone();
                let page_bytes = self.run.totals.bytes / u64::from(self.run.totals.pages);
                self.read_ahead =
                    (2 * self.read_ahead).min((READ_AHEAD_BYTES / page_bytes).max(1) as u32);
                // The pages up to these have been passed, and those after them are for later ranges.
                let passed = self.ahead.partition_point(|(other, _)| pages.last() >= Some(other));
                self.ahead.splice(..passed, pages.into_iter().zip(read));
                first
            }
        };
        self.page = Page::parse(bytes).ok_or_else(|| self.run.malformed())?;
        self.number = Some(number);
        Ok(())
    }

    /// Moves to the entry at `offset`. At the page's end, it moves to the next page if that starts below `end`.
    #[inline]
    fn move_to(&mut self, mut offset: usize, end: &[u8]) -> Result<()> {
        if offset >= self.page.end {
            self.current = None;
            match self
                .number
                .map(|number| number + 1)
                .filter(|next| self.fences.starts_below(*next, end))
            {
                Some(next) => self.load(next, end)?,
                None => return Ok(()),
            }
            offset = 0;
        }
        self.current = Some(self.page.entry(offset).ok_or_else(|| self.run.malformed())?);
        Ok(())
    }

    #[inline]
    fn advance(&mut self, end: &[u8]) -> Result<()> {
        let offset = self.current.as_ref().map_or(self.page.end, |(place, _)| place.end);
        self.move_to(offset, end)
    }

    /// Moves to the first entry that is at least `start`. `is_forward` says that every entry before the current one
    /// is below `start`.
    fn seek(&mut self, start: &[u8], end: &[u8], is_forward: bool) -> Result<()> {
        let here = self.number.filter(|_| is_forward);
        if here.is_some() && self.entry().is_some_and(|entry| entry >= start) {
            return Ok(());
        }
        self.read_ahead = 1;
        let number = self.fences.page_of(start, here.unwrap_or(0));
        let passed = self
            .current
            .as_ref()
            .filter(|_| here == Some(number))
            .map_or(0, |(place, _)| place.end);
        self.load(number, end)?;
        self.move_to(self.page.offset_before(start).max(passed), end)?;
        while self.entry().is_some_and(|entry| entry < start) {
            self.advance(end)?;
        }
        Ok(())
    }

    /// Reads the pages in which `ranges` start, with as few requests as possible.
    fn prefetch<'r>(&mut self, ranges: impl Iterator<Item = (&'r [u8], &'r [u8])>) -> Result<()> {
        let (mut pages, mut page, mut last_start) = (Vec::new(), 0, &[][..]);
        for (start, end) in ranges {
            page = self.fences.page_of(start, if start >= last_start { page } else { 0 });
            last_start = start;
            for wanted in [page]
                .into_iter()
                .chain(self.fences.starts_below(page + 1, end).then_some(page + 1))
            {
                pages.extend((pages.last() != Some(&wanted)).then_some(wanted));
            }
        }
        pages.sort_unstable();
        pages.dedup();
        self.ahead = pages.iter().copied().zip(self.run.read(&pages)?).collect();
        Ok(())
    }
}

/// Reads one range at a time. It is fastest if the ranges ascend.
pub(crate) struct Reader<'a> {
    cursors: Vec<Cursor<'a>>,
    /// The cursors that are at the entry which was returned last.
    at_last: Vec<usize>,
    /// The end of the current range.
    end: Vec<u8>,
    visited: u64,
    skipped: u64,
    visits: Option<&'a Visits>,
}

impl<'a> Reader<'a> {
    /// Creates a reader that is in no range yet.
    pub(super) fn new(runs: &'a [Arc<Run>], visits: Option<&'a Visits>) -> Result<Self> {
        let cursor = |run: &'a Arc<Run>| {
            let (ahead, number, page, current) = Default::default();
            Ok(Cursor { run, fences: run.fences()?, ahead, read_ahead: 1, number, page, current })
        };
        let cursors = runs.iter().map(cursor).collect::<Result<_>>()?;
        Ok(Self { cursors, at_last: Vec::new(), end: Vec::new(), visited: 0, skipped: 0, visits })
    }

    /// Creates a reader of all entries.
    pub(super) fn of_all(runs: &'a [Arc<Run>], visits: Option<&'a Visits>) -> Result<Self> {
        let mut reader = Self::new(runs, visits)?;
        reader.seek(&[], &[PREFIX_END]).map(|()| reader)
    }

    /// Reads ahead for the ranges at `positions` in `ranges`.
    pub(super) fn prefetch(&mut self, ranges: &Ranges, positions: Range<usize>) -> Result<()> {
        let ranges = || positions.clone().map(|position| ranges.get(position));
        self.cursors.iter_mut().try_for_each(|cursor| cursor.prefetch(ranges()))
    }

    /// Starts to read the entries from `start`, inclusive, to `end`, exclusive.
    pub(crate) fn seek(&mut self, start: &[u8], end: &[u8]) -> Result<()> {
        let is_forward = *start >= *self.end && start < end;
        self.at_last.clear();
        self.end.clear();
        self.end.extend_from_slice(end.max(start));
        self.cursors.iter_mut().try_for_each(|cursor| cursor.seek(start, end, is_forward))
    }

    /// Returns the range's next entry whose weight is not zero.
    #[inline]
    pub(crate) fn next(&mut self) -> Result<Option<(&[u8], i64)>> {
        loop {
            for cursor in self.at_last.drain(..) {
                self.cursors[cursor].advance(&self.end)?;
            }
            let (mut least, mut weight) = (&self.end[..], 0i64);
            for (position, cursor) in self.cursors.iter().enumerate() {
                let Some((place, more)) = &cursor.current else { continue };
                let entry = &cursor.page.bytes[place.clone()];
                match entry.cmp(least) {
                    Ordering::Less => {
                        self.at_last.clear();
                        (least, weight) = (entry, *more);
                    }
                    Ordering::Equal if !self.at_last.is_empty() => {
                        weight = weight.wrapping_add(*more)
                    }
                    _ => continue,
                }
                self.at_last.push(position);
            }
            let Some(first) = self.at_last.first().copied() else { return Ok(None) };
            self.visited += 1;
            if weight != 0 {
                return Ok(self.cursors[first].entry().map(|entry| (entry, weight)));
            }
            self.skipped += 1;
        }
    }

    /// Estimates the number of entries from `start` to `end`. It reads a few pages at most.
    pub(crate) fn estimate(&mut self, start: &[u8], end: &[u8]) -> Result<u64> {
        let mut entries = 0;
        for cursor in &mut self.cursors {
            let first = cursor.fences.page_of(start, 0);
            let pages = cursor.fences.page_of(end, first) - first;
            if pages >= COUNTED_PAGES {
                entries += u64::from(pages) * cursor.run.totals.entries
                    / u64::from(cursor.run.totals.pages);
                continue;
            }
            cursor.seek(start, end, false)?;
            while cursor.entry().is_some_and(|entry| entry < end) {
                entries += 1;
                cursor.advance(end)?;
            }
        }
        // The cursors are now anywhere, so the next seek must not count as forward.
        self.end = vec![PREFIX_END];
        Ok(entries)
    }
}

impl Drop for Reader<'_> {
    fn drop(&mut self) {
        if let Some(visits) = self.visits {
            visits.all.fetch_add(self.visited, Relaxed);
            visits.skipped.fetch_add(self.skipped, Relaxed);
        }
    }
}
