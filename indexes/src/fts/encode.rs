//! Merges the occurrences of a range of terms from all parts, and encodes them as pages of postings.

use std::ops::Range;

use super::layout::{BLOCK_POSTINGS, Entry, Impact, PAGE_POSTINGS};
use super::vocabulary::{Occurrence, Part};
use crate::codec::Encoder;

/// The pages and dictionary entries of a range of terms. The entries' block numbers are relative to the first of
/// these pages.
#[derive(Default)]
pub(super) struct EncodedTerms {
    pub(super) pages: Vec<Vec<u8>>,
    /// The row that each page of postings starts with.
    pub(super) first_rows: Vec<u32>,
    pub(super) entries: Vec<Entry>,
}

/// A page that is being filled.
#[derive(Default)]
struct Page {
    /// The number of postings that each term has in this page.
    term_counts: Vec<u32>,
    gaps: Vec<u32>,
    /// The number of occurrences in each posting, minus one.
    occurrences: Vec<u32>,
    impacts: Vec<Impact>,
    positions: Vec<u32>,
    /// The index of the current term's first posting. Its next gap is measured from `next_row`.
    term_start: usize,
    next_row: u32,
}

impl EncodedTerms {
    pub(super) fn encode(terms: Range<u32>, parts: &[Part], with_position: bool) -> Self {
        let mut sources: Vec<(u32, &Part, &Range<u32>)> = Vec::new();
        for part in parts {
            let later = &part.terms[part.terms.partition_point(|(term, _)| *term < terms.start)..];
            sources.extend(
                later
                    .iter()
                    .take_while(|(term, _)| *term < terms.end)
                    .map(|(term, span)| (*term, part, span)),
            );
        }
        radsort::sort_by_key(&mut sources, |(term, ..)| term - terms.start);

        let mut encoded = Self::default();
        let mut page = Page::default();
        for sources in sources.chunk_by(|a, b| a.0 == b.0) {
            let mut entry = Entry {
                rows: 0,
                block: encoded.pages.len() as u32,
                offset: page.gaps.len() as u32,
                impact: Impact::NONE,
            };
            for (_, part, span) in sources {
                for in_row in part.occurrences[span.start as usize..span.end as usize]
                    .chunk_by(|a, b| a.row == b.row)
                {
                    // The length may have been capped. That only raises the score bound, which is safe.
                    let impact = Impact::of(in_row.len() as u32, in_row[0].length.into());
                    page.push(part.first + u32::from(in_row[0].row), in_row, impact);
                    entry.rows += 1;
                    entry.impact.raise(impact);
                    if page.gaps.len() == PAGE_POSTINGS {
                        page.flush(with_position, &mut encoded);
                    }
                }
            }
            page.end_term();
            encoded.entries.push(entry);
        }
        if !page.gaps.is_empty() {
            page.flush(with_position, &mut encoded);
        }
        encoded
    }
}

impl Page {
    #[inline]
    fn push(&mut self, row: u32, occurrences: &[Occurrence], impact: Impact) {
        match self.impacts.get_mut(self.gaps.len() / BLOCK_POSTINGS) {
            Some(block) => block.raise(impact),
            None => self.impacts.push(impact),
        }
        self.gaps.push(row - std::mem::replace(&mut self.next_row, row + 1));
        self.occurrences.push(occurrences.len() as u32 - 1);
        let mut next = 0;
        self.positions.extend(occurrences.iter().map(|occurrence| {
            occurrence.position - std::mem::replace(&mut next, occurrence.position + 1)
        }));
    }

    fn end_term(&mut self) {
        self.term_counts.extend(
            Some((self.gaps.len() - self.term_start) as u32).filter(|postings| *postings > 0),
        );
        (self.term_start, self.next_row) = (self.gaps.len(), 0);
    }

    fn flush(
        &mut self,
        with_position: bool,
        EncodedTerms { pages, first_rows, .. }: &mut EncodedTerms,
    ) {
        self.end_term();
        first_rows.push(self.gaps[0]);
        let mut out = Encoder::default();
        Impact::encode(
            self.impacts.drain(..),
            out.list(&self.term_counts).list(&self.gaps).list(&self.occurrences),
        );
        pages.push(out.finish());
        pages.extend(with_position.then(|| out.list(&self.positions).finish()));
        [&mut self.term_counts, &mut self.gaps, &mut self.occurrences, &mut self.positions]
            .into_iter()
            .for_each(Vec::clear);
        self.term_start = 0;
    }
}
