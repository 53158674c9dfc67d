//! The pages of a run, and the fences that tell which page holds an entry.
//!
//! A page is its entries, then the offset of every 16th entry, then the number of those offsets. Offsets and their
//! number are `u32`s. An entry is its length and its weight, as [integers](super::integers), and then its bytes.

use std::ops::Range;

use fragmenta::Result;
use fragmenta::store::Bytes;
use fragmenta_format::StateRun;

use super::entries::{Entries, head};
use super::integers::{read_integer, write_integer};

/// The size at which a page ends. A probe for one key reads one page of each run.
const PAGE_BYTES: usize = 2 << 10;

/// The number of entries from one offset to the next.
const RESTART_ENTRIES: u64 = 16;

/// A separator key for each page: greater than every entry of the earlier pages, and at most the page's first entry.
#[derive(Debug, Default)]
pub(super) struct Fences {
    keys: Entries,
    heads: Vec<u64>,
}

impl Fences {
    fn push(&mut self, key: &[u8]) {
        self.keys.push(key);
        self.heads.push(head(key));
    }

    pub(super) fn pages(&self) -> u32 {
        self.heads.len() as u32
    }

    /// Returns whether the page `number` exists, and may hold an entry below `key`.
    pub(super) fn starts_below(&self, number: u32, key: &[u8]) -> bool {
        number < self.pages() && self.keys.get(number as usize) < key
    }

    /// Returns the last page whose fence is below `key`, or else the first page. The search starts at the page `first`.
    pub(super) fn page_of(&self, key: &[u8], first: u32) -> u32 {
        if !self.starts_below(first + 1, key) {
            return first;
        }
        let (wanted, mut below, mut beyond) = (head(key), first as usize + 1, self.heads.len());
        while beyond - below > 1 {
            let middle = below.midpoint(beyond);
            let is_below = self.heads[middle] < wanted
                || (self.heads[middle] == wanted && self.keys.get(middle) < key);
            if is_below { below = middle } else { beyond = middle }
        }
        below as u32
    }

    /// The memory that this value takes.
    pub(super) fn bytes(&self) -> usize {
        self.keys.bytes() + size_of_val(&self.heads[..])
    }

    pub(super) fn to_block(&self) -> Vec<u8> {
        let mut block = Vec::new();
        for key in self.keys.iter() {
            write_integer(&mut block, key.len() as i128);
            block.extend_from_slice(key);
        }
        block
    }

    pub(super) fn parse(mut block: &[u8]) -> Option<Self> {
        let mut fences = Self::default();
        while !block.is_empty() {
            let len = read_integer(&mut block)?.try_into().ok()?;
            fences.push(block.split_off(..len)?);
        }
        Some(fences)
    }
}

/// Cuts ascending entries into pages, and passes each page to `store`.
pub(super) struct Pager<S> {
    store: S,
    page: Vec<u8>,
    restarts: Vec<u32>,
    entries_in_page: u64,
    /// Where the last entry's bytes start in `page`.
    last_entry: usize,
    fences: Fences,
    totals: StateRun,
}

impl<S: FnMut(&[u8]) -> Result<()>> Pager<S> {
    pub(super) fn new(store: S) -> Self {
        let (fences, totals) = Default::default();
        Self {
            store,
            page: Vec::new(),
            restarts: Vec::new(),
            entries_in_page: 0,
            last_entry: 0,
            fences,
            totals,
        }
    }

    #[inline]
    pub(super) fn push(&mut self, entry: &[u8], weight: i64) -> Result<()> {
        if self.totals.entries == 0 {
            self.fences.push(&[]);
        } else if self.page.len() >= PAGE_BYTES {
            let shared =
                self.page[self.last_entry..].iter().zip(entry).take_while(|(a, b)| a == b).count();
            self.fences.push(&entry[..=shared]);
            self.end_page()?;
        }
        if self.entries_in_page.is_multiple_of(RESTART_ENTRIES) {
            self.restarts.push(self.page.len() as u32);
        }
        write_integer(&mut self.page, entry.len() as i128);
        write_integer(&mut self.page, weight.into());
        self.last_entry = self.page.len();
        self.page.extend_from_slice(entry);
        self.entries_in_page += 1;
        self.totals.entries += 1;
        self.totals.weight = self.totals.weight.wrapping_add(weight);
        Ok(())
    }

    fn end_page(&mut self) -> Result<()> {
        self.restarts.push(self.restarts.len() as u32);
        self.page.extend(self.restarts.drain(..).flat_map(u32::to_le_bytes));
        (self.store)(&self.page)?;
        self.totals.pages += 1;
        self.totals.bytes += self.page.len() as u64;
        self.page.clear();
        self.entries_in_page = 0;
        Ok(())
    }

    /// Stores the last page. Returns the fences, and the run's totals without its place in a file.
    pub(super) fn finish(mut self) -> Result<(Fences, StateRun)> {
        if self.entries_in_page > 0 {
            self.end_page()?;
        }
        Ok((self.fences, self.totals))
    }
}

/// A page that is being read.
#[derive(Default)]
pub(super) struct Page {
    pub(super) bytes: Bytes,
    /// The offset at which the entries end.
    pub(super) end: usize,
}

impl Page {
    pub(super) fn parse(bytes: Bytes) -> Option<Self> {
        let restarts = u32::from_le_bytes(*bytes.last_chunk()?) as usize;
        Some(Self { end: bytes.len().checked_sub(4 * (restarts + 1))?, bytes })
    }

    /// Returns the place of the bytes and the weight of the entry at `offset`. The next entry follows those bytes.
    #[inline]
    pub(super) fn entry(&self, offset: usize) -> Option<(Range<usize>, i64)> {
        let mut rest = self.bytes.get(offset..self.end)?;
        let (len, weight) = (read_integer(&mut rest)? as usize, read_integer(&mut rest)? as i64);
        let start = self.end - rest.len();
        (len <= rest.len()).then(|| (start..start + len, weight))
    }

    /// Returns the offset of an entry shortly before the first that is at least `key`, or 0.
    pub(super) fn offset_before(&self, key: &[u8]) -> usize {
        let restarts = self.bytes[self.end..self.bytes.len() - 4].as_chunks().0;
        let offset = |restart: &[u8; 4]| u32::from_le_bytes(*restart) as usize;
        let is_below = |restart: &[u8; 4]| {
            self.entry(offset(restart)).is_some_and(|(entry, _)| self.bytes[entry] < *key)
        };
        restarts.partition_point(is_below).checked_sub(1).map_or(0, |last| offset(&restarts[last]))
    }
}
