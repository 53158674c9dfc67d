//! Joins the parts' occurrences of some neighbouring terms into pages of postings.

use std::ops::Range;

use super::layout::{BLOCK_POSTINGS, Entry, PAGE_POSTINGS, Peak};
use super::vocabulary::{Occurrence, Part};
use crate::codec::Encoder;

/// The pages of some terms, and their entries, whose blocks count from the first of those pages.
#[derive(Default)]
pub(super) struct Stretch {
    pub(super) pages: Vec<Vec<u8>>,
    /// The row that each page of postings starts with.
    pub(super) first_rows: Vec<u32>,
    pub(super) entries: Vec<Entry>,
}

/// A page that is being filled.
#[derive(Default)]
struct Page {
    /// How many postings each term has here.
    pieces: Vec<u32>,
    gaps: Vec<u32>,
    /// Less one.
    occurrences: Vec<u32>,
    peaks: Vec<Peak>,
    positions: Vec<u32>,
    /// Where the term at hand starts, and the lowest row that can come next in it.
    piece_start: usize,
    next_row: u32,
}

impl Stretch {
    pub(super) fn encode(terms: Range<u32>, parts: &[Part], with_position: bool) -> Self {
        let mut shares: Vec<(u32, &Part, &Range<u32>)> = Vec::new();
        for part in parts {
            let later = &part.terms[part.terms.partition_point(|(term, _)| *term < terms.start)..];
            shares.extend(
                later
                    .iter()
                    .take_while(|(term, _)| *term < terms.end)
                    .map(|(term, span)| (*term, part, span)),
            );
        }
        radsort::sort_by_key(&mut shares, |(term, ..)| term - terms.start);

        let (mut stretch, mut page) = (Self::default(), Page::default());
        for shares in shares.chunk_by(|a, b| a.0 == b.0) {
            let mut entry = Entry {
                rows: 0,
                block: stretch.pages.len() as u32,
                offset: page.gaps.len() as u32,
                peak: Peak::NONE,
            };
            for (_, part, span) in shares {
                for own in part.occurrences[span.start as usize..span.end as usize]
                    .chunk_by(|a, b| a.row == b.row)
                {
                    // A length that is too low only makes the bound higher than it must be.
                    let peak = Peak::of(own.len() as u32, own[0].length.into());
                    page.push(part.first + u32::from(own[0].row), own, peak);
                    entry.rows += 1;
                    entry.peak.raise(peak);
                    if page.gaps.len() == PAGE_POSTINGS {
                        page.flush(with_position, &mut stretch);
                    }
                }
            }
            page.end_piece();
            stretch.entries.push(entry);
        }
        if !page.gaps.is_empty() {
            page.flush(with_position, &mut stretch);
        }
        stretch
    }
}

impl Page {
    #[inline]
    fn push(&mut self, row: u32, occurrences: &[Occurrence], peak: Peak) {
        match self.peaks.get_mut(self.gaps.len() / BLOCK_POSTINGS) {
            Some(block) => block.raise(peak),
            None => self.peaks.push(peak),
        }
        self.gaps.push(row - std::mem::replace(&mut self.next_row, row + 1));
        self.occurrences.push(occurrences.len() as u32 - 1);
        let mut next = 0;
        self.positions.extend(
            occurrences
                .iter()
                .map(|own| own.position - std::mem::replace(&mut next, own.position + 1)),
        );
    }

    fn end_piece(&mut self) {
        self.pieces.extend(
            Some((self.gaps.len() - self.piece_start) as u32).filter(|postings| *postings > 0),
        );
        (self.piece_start, self.next_row) = (self.gaps.len(), 0);
    }

    fn flush(&mut self, with_position: bool, Stretch { pages, first_rows, .. }: &mut Stretch) {
        self.end_piece();
        first_rows.push(self.gaps[0]);
        let mut out = Encoder::default();
        Peak::encode(
            self.peaks.drain(..),
            out.list(&self.pieces).list(&self.gaps).list(&self.occurrences),
        );
        pages.push(out.finish());
        pages.extend(with_position.then(|| out.list(&self.positions).finish()));
        [&mut self.pieces, &mut self.gaps, &mut self.occurrences, &mut self.positions]
            .into_iter()
            .for_each(Vec::clear);
        self.piece_start = 0;
    }
}
