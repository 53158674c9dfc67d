//! The pages of an fts segment.
//!
//! A segment is a sequence of shards, each for a run of rows that fitted the memory budget. A shard has pages of
//! postings, each followed by its positions if those are stored, then pages of terms, and then pages of row lengths.
//! The postings of all terms form one stream, in term order. The positions of one posting are stored as gaps.

use std::ops::Range;

use fragmenta_format::FormatError;

use crate::codec::{Decoder, Encoder, close_gaps};
use crate::key_list::KeyList;
use crate::segment_file::Decode;

pub(super) const PAGE_POSTINGS: usize = 4096;
pub(super) const BLOCK_POSTINGS: usize = 128;
pub(super) const PAGE_TERMS: usize = 256;
pub(super) const PAGE_LENGTHS: usize = 16 << 10;

/// The fixed-point scale of [`Impact::min_length_ratio`].
pub(super) const SCALE: u32 = 16;

/// The values that bound the score of some postings under any table statistics. BM25 rises with a term's occurrences
/// in a row, and falls with the row's length per occurrence.
#[derive(Clone, Copy)]
pub(super) struct Impact {
    pub(super) max_occurrences: u32,
    pub(super) min_length_ratio: u32,
}

impl Impact {
    pub(super) const NONE: Self = Self { max_occurrences: 0, min_length_ratio: u32::MAX };

    #[inline]
    pub(super) fn of(occurrences: u32, length: u32) -> Self {
        let length = length.saturating_mul(SCALE);
        Self {
            max_occurrences: occurrences,
            min_length_ratio: if occurrences == 1 { length } else { length / occurrences },
        }
    }

    #[inline]
    pub(super) fn raise(&mut self, other: Self) {
        *self = Self {
            max_occurrences: self.max_occurrences.max(other.max_occurrences),
            min_length_ratio: self.min_length_ratio.min(other.min_length_ratio),
        };
    }

    pub(super) fn encode(impacts: impl Iterator<Item = Self>, out: &mut Encoder) {
        let (max_occurrences, min_length_ratio): (Vec<u32>, Vec<u32>) =
            impacts.map(|impact| (impact.max_occurrences, impact.min_length_ratio)).unzip();
        out.list(&max_occurrences).list(&min_length_ratio);
    }

    fn decode(bytes: &mut Decoder<'_>) -> Result<Vec<Self>, FormatError> {
        Ok(bytes
            .list()?
            .into_iter()
            .zip(bytes.list()?)
            .map(|(max_occurrences, min_length_ratio)| Self { max_occurrences, min_length_ratio })
            .collect())
    }
}

pub(super) struct Root {
    pub(super) has_positions: bool,
    pub(super) shards: Vec<Shard>,
}

pub(super) struct Shard {
    /// The shard's ordinals in the segment. Postings number the shard's rows from 0.
    pub(super) rows: Range<u32>,
    /// The number of rows with at least one term. `terms` is the sum of their lengths.
    pub(super) documents: u32,
    pub(super) terms: u64,
    /// The block of the first page of terms. `first_terms` holds the first term of each such page.
    pub(super) dictionary: u32,
    pub(super) first_terms: KeyList,
    /// The row that each page of postings starts with.
    pub(super) first_rows: Vec<u32>,
}

impl Shard {
    pub(super) fn lengths_block(&self, page: usize) -> u32 {
        self.dictionary.saturating_add((self.first_terms.len() + page) as u32)
    }
}

impl Root {
    pub(super) fn encode(&self) -> Vec<u8> {
        let mut out = Encoder::default();
        out.number(self.has_positions.into()).number(self.shards.len() as u32);
        for Shard { rows, documents, terms, dictionary, first_terms, first_rows } in &self.shards {
            out.number(rows.len() as u32)
                .number(*documents)
                .bytes(&terms.to_le_bytes())
                .number(*dictionary);
            first_terms.encode(0..first_terms.len(), &mut out);
            out.list(first_rows);
        }
        out.finish()
    }
}

impl Decode for Root {
    fn decode(bytes: &mut Decoder<'_>) -> Result<Self, FormatError> {
        let has_positions = bytes.number()? != 0;
        let mut shards = Vec::new();
        let mut first = 0u32;
        for _ in 0..bytes.number()? {
            let end = first
                .checked_add(bytes.number()?)
                .ok_or_else(|| FormatError::malformed("it has too many rows"))?;
            let documents = bytes.number()?;
            let terms = u64::from_le_bytes(bytes.array()?);
            let dictionary = bytes.number()?;
            shards.push(Shard {
                rows: std::mem::replace(&mut first, end)..end,
                documents,
                terms,
                dictionary,
                first_terms: KeyList::decode(bytes)?,
                first_rows: bytes.list()?,
            });
        }
        Ok(Self { has_positions, shards })
    }

    fn weight(&self) -> usize {
        self.shards
            .iter()
            .map(|shard| {
                size_of::<Shard>() + shard.first_terms.weight() + shard.first_rows.len() * 4
            })
            .sum()
    }
}

/// Where a term's postings are.
#[derive(Clone, Copy)]
pub(super) struct Entry {
    pub(super) rows: u32,
    /// The block of the page where the postings start. `offset` is the index of the first posting in that page.
    pub(super) block: u32,
    pub(super) offset: u32,
    pub(super) impact: Impact,
}

/// A page of terms.
pub(super) struct Terms {
    pub(super) terms: KeyList,
    pub(super) entries: Vec<Entry>,
}

impl Terms {
    pub(super) fn encode(terms: &KeyList, entries: &[Entry]) -> Vec<u8> {
        let mut out = Encoder::default();
        let first = entries.first().map_or(0, |entry| entry.block);
        let each =
            |number: &dyn Fn(&Entry) -> u32| entries.iter().map(number).collect::<Vec<u32>>();
        terms.encode(0..terms.len(), &mut out);
        out.number(first)
            .list(&each(&|entry| entry.rows))
            .list(&each(&|entry| entry.block - first))
            .list(&each(&|entry| entry.offset));
        Impact::encode(entries.iter().map(|entry| entry.impact), &mut out);
        out.finish()
    }
}

impl Decode for Terms {
    fn decode(bytes: &mut Decoder<'_>) -> Result<Self, FormatError> {
        let terms = KeyList::decode(bytes)?;
        let first = bytes.number()?;
        let columns = bytes
            .list()?
            .into_iter()
            .zip(bytes.list()?)
            .zip(bytes.list()?)
            .zip(Impact::decode(bytes)?);
        let entries: Vec<Entry> = columns
            .map(|(((rows, block), offset), impact)| Entry {
                rows,
                block: first.saturating_add(block),
                offset,
                impact,
            })
            .collect();
        FormatError::ensure(
            entries.len() == terms.len(),
            "a page's terms and entries do not match",
        )?;
        Ok(Self { terms, entries })
    }

    fn weight(&self) -> usize {
        self.terms.weight() + size_of_val(&self.entries[..])
    }
}

/// A page of postings.
pub(super) struct Postings {
    pub(super) rows: Vec<u32>,
    /// The index of each posting's first position, followed by the total number of positions.
    pub(super) starts: Vec<u32>,
    /// The impact of each block of [`BLOCK_POSTINGS`] postings.
    pub(super) impacts: Vec<Impact>,
}

impl Decode for Postings {
    fn decode(bytes: &mut Decoder<'_>) -> Result<Self, FormatError> {
        let term_counts = bytes.list()?;
        let mut rows = bytes.list()?;
        let occurrences = bytes.list()?;
        let impacts = Impact::decode(bytes)?;
        let mut rest = &mut rows[..];
        let mismatch = || FormatError::malformed("a page's postings do not match");
        term_counts.into_iter().try_for_each(|count| {
            close_gaps(rest.split_off_mut(..count as usize).ok_or_else(mismatch)?)
        })?;
        if !rest.is_empty()
            || occurrences.len() != rows.len()
            || impacts.len() != rows.len().div_ceil(BLOCK_POSTINGS)
        {
            return Err(mismatch());
        }
        // Each count is stored minus one, like a gap, so decoding the gaps yields the running total.
        let mut starts = [&[0], &occurrences[..]].concat();
        close_gaps(&mut starts).map(|()| Self { rows, starts, impacts })
    }

    fn weight(&self) -> usize {
        self.rows.len() * 8 + self.impacts.len() * 8
    }
}

/// A page of row lengths.
pub(super) struct LengthPage(pub(super) Vec<u32>);

impl Decode for LengthPage {
    fn decode(bytes: &mut Decoder<'_>) -> Result<Self, FormatError> {
        bytes.list().map(Self)
    }

    fn weight(&self) -> usize {
        self.0.len() * 4
    }
}
