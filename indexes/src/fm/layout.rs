//! The layout of an fm segment: the pages of each partition's transform, and then a page of the NULL rows.

use std::ops::Range;

use fragmenta_format::FormatError;

use super::bits::RankedBits;
use super::wavelet::{self, WaveletTree};
use crate::codec::{close_gaps, gaps};
use crate::{Decode, Decoder, Encoder};

/// Ends each row in a partition's text. UTF-8 never has this byte, so no match spans two rows.
pub(super) const SEPARATOR: u8 = 0xFF;

/// The number of suffixes in each page of a partition but its last.
pub(super) const PAGE_SUFFIXES: u32 = 1 << 15;

pub(super) const MAX_SAMPLE_RATE: u32 = 1024;

/// The address of a suffix of a partition's text: its block times [`PAGE_SUFFIXES`], plus its offset there.
pub(super) type Suffix = u64;

/// Returns the block that holds `suffix`, and its offset there.
pub(super) fn place_of(suffix: Suffix) -> (u32, u32) {
    let page = u64::from(PAGE_SUFFIXES);
    ((suffix / page) as u32, (suffix % page) as u32)
}

pub(super) struct Root {
    pub(super) rows: u32,
    pub(super) sample_rate: u32,
    /// The length of each partition's text.
    pub(super) lengths: Vec<u32>,
}

impl Root {
    /// Returns the suffixes of each partition.
    pub(super) fn partitions(&self) -> impl Iterator<Item = Range<Suffix>> {
        self.lengths.iter().scan(0, |next: &mut u64, length| {
            let suffixes = *next..*next + u64::from(*length);
            *next = suffixes.end.next_multiple_of(PAGE_SUFFIXES.into());
            Some(suffixes)
        })
    }

    pub(super) fn nulls_block(&self) -> u32 {
        let pages = self.lengths.iter().map(|length| length.div_ceil(PAGE_SUFFIXES));
        pages.fold(0, u32::saturating_add)
    }

    pub(super) fn encode(&self) -> Vec<u8> {
        Encoder::default().number(self.rows).number(self.sample_rate).list(&self.lengths).finish()
    }
}

impl Decode for Root {
    fn decode(bytes: &mut Decoder<'_>) -> Result<Self, FormatError> {
        let root =
            Self { rows: bytes.number()?, sample_rate: bytes.number()?, lengths: bytes.list()? };
        FormatError::ensure(root.sample_rate <= MAX_SAMPLE_RATE, "its sample rate is too high")?;
        FormatError::ensure(!root.lengths.contains(&0), "a partition is empty").map(|()| root)
    }

    fn weight(&self) -> usize {
        size_of::<Self>() + size_of_val(&self.lengths[..])
    }
}

/// The contents of a page, before they are encoded. Rows count from the partition's first.
#[derive(Default)]
pub(super) struct PlainPage {
    /// The byte before each suffix.
    pub(super) bytes: Vec<u8>,
    /// The row of each suffix that starts a row.
    pub(super) started_rows: Vec<u32>,
    /// The offsets of the other sampled suffixes.
    pub(super) samples: Vec<u32>,
    pub(super) sampled_rows: Vec<u32>,
}

impl PlainPage {
    /// Encodes page `number` of a partition, and advances `targets` past it. See [`Page::targets`].
    pub(super) fn encode(&self, number: u32, first_row: u32, targets: &mut [u32; 256]) -> Vec<u8> {
        let before = [0].iter().chain(&*targets);
        let steps =
            targets[..SEPARATOR.into()].iter().zip(before).map(|(target, before)| target - before);
        let mut out = Encoder::default();
        out.number(number).number(self.bytes.len() as u32).number(first_row);
        out.list(&Vec::from_iter(steps)).list(&self.started_rows);
        out.list(&Vec::from_iter(gaps(&self.samples))).list(&self.sampled_rows);
        let counts = count_bytes(&self.bytes);
        wavelet::encode(&self.bytes, &counts, &mut out);
        targets.iter_mut().zip(counts).for_each(|(target, count)| *target += count);
        out.finish()
    }
}

/// Returns how often each value occurs in `bytes`.
pub(super) fn count_bytes(bytes: &[u8]) -> [u32; 256] {
    // A transform has long runs of one byte. With a single table, each addition would wait for the one before.
    let mut tables = [[0; 256]; 4];
    let (groups, rest) = bytes.as_chunks::<4>();
    for group in groups {
        tables.iter_mut().zip(group).for_each(|(table, byte)| table[usize::from(*byte)] += 1);
    }
    rest.iter().for_each(|byte| tables[0][usize::from(*byte)] += 1);
    std::array::from_fn(|byte| tables.iter().map(|table| table[byte]).sum())
}

/// The result of extending a suffix backwards by one byte.
pub(super) enum Step {
    /// The suffix is sampled, and lies in this row of the segment.
    Row(u32),
    /// The suffix that is one byte longer.
    Longer(Suffix),
}

/// Some suffixes of a partition that are adjacent in sorted order.
pub(super) struct Page {
    /// The page's position among those of its partition.
    number: u32,
    len: u32,
    first_row: u32,
    /// The LF mapping at the start of this page. For each byte, it counts the partition's suffixes that sort before the
    /// string made of that byte and the page's first suffix.
    targets: Vec<u32>,
    started_rows: Vec<u32>,
    is_sampled: RankedBits,
    sampled_rows: Vec<u32>,
    /// The byte before each suffix.
    bytes: WaveletTree,
}

impl Page {
    /// Takes one step of a backward search: returns where `byte`, followed by the suffix at `offset`, would sort.
    /// `offset` may be the page's end. Returns `None` if the page, which is in `block`, is inconsistent.
    pub(super) fn prepend(&self, block: u32, offset: u32, byte: u8) -> Option<Suffix> {
        let earlier = (offset <= self.len).then(|| self.bytes.count_before(byte, offset))?;
        self.target(block, byte, earlier)
    }

    /// Takes a step back from the suffix at `offset`. Returns `None` if the page, which is in `block`, is inconsistent.
    #[inline]
    pub(super) fn step(&self, block: u32, offset: u32) -> Option<Step> {
        let row = match (offset < self.len).then(|| self.is_sampled.rank(offset))? {
            (true, sample) => self.sampled_rows.get(sample as usize),
            (false, _) => match self.bytes.get(offset) {
                (SEPARATOR, earlier) => self.started_rows.get(earlier as usize),
                (byte, earlier) => return self.target(block, byte, earlier).map(Step::Longer),
            },
        };
        self.first_row.checked_add(*row?).map(Step::Row)
    }

    fn target(&self, block: u32, byte: u8, earlier: u32) -> Option<Suffix> {
        let first = u64::from(block.checked_sub(self.number)?) * u64::from(PAGE_SUFFIXES);
        Some(first + u64::from(*self.targets.get(usize::from(byte))?) + u64::from(earlier))
    }
}

impl Decode for Page {
    fn decode(bytes: &mut Decoder<'_>) -> Result<Self, FormatError> {
        let (number, len, first_row) = (bytes.number()?, bytes.number()?, bytes.number()?);
        FormatError::ensure(len <= PAGE_SUFFIXES, "a page is too long")?;
        let mut targets = bytes.list()?;
        (1..targets.len())
            .for_each(|byte| targets[byte] = targets[byte].wrapping_add(targets[byte - 1]));
        let started_rows = bytes.list()?;
        let mut samples = bytes.list()?;
        close_gaps(&mut samples)?;
        FormatError::ensure(samples.last() < Some(&len), "a sample lies outside its page")?;
        let mut words = vec![0u64; len.div_ceil(64) as usize];
        samples.iter().for_each(|offset| words[*offset as usize / 64] |= 1 << (offset % 64));
        Ok(Self {
            number,
            len,
            first_row,
            targets,
            started_rows,
            is_sampled: RankedBits::new(words.into_iter()),
            sampled_rows: bytes.list()?,
            bytes: WaveletTree::decode(bytes, len)?,
        })
    }

    fn weight(&self) -> usize {
        let numbers = self.targets.len() + self.started_rows.len() + self.sampled_rows.len();
        size_of::<Self>() + numbers * 4 + self.is_sampled.weight() + self.bytes.weight()
    }
}
