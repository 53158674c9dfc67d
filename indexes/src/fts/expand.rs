//! Expands a fuzzy word or a prefix into the terms that it matches.

use std::collections::BTreeSet;

use fragmenta_filter::KeyRange;
use fragmenta_format::Result;

use super::TextSegment;
use super::layout::Terms;
use crate::key_list::Key;

impl TextSegment<'_> {
    /// Adds `(distance, term)` to `found` for each term that is within `edits` edits of `word` and shares its first
    /// `prefix` characters. An edit inserts, deletes or replaces one character.
    pub fn similar(
        &self,
        word: &str,
        edits: u32,
        prefix: usize,
        found: &mut BTreeSet<(u32, String)>,
    ) -> Result<()> {
        let mut distances = Distances::new(word, edits);
        let start: String = word.chars().take(prefix).collect();
        self.starting_with(&start, |term| distances.to(term), found)
    }

    /// Adds `(distance, term)` to `found` for each term that begins with `start`, and that `distance` accepts.
    pub fn starting_with(
        &self,
        start: &str,
        mut distance: impl FnMut(&str) -> Option<u32>,
        found: &mut BTreeSet<(u32, String)>,
    ) -> Result<()> {
        let range =
            KeyRange { end: Some([start.as_bytes(), &[0xFF]].concat()), start: start.into() };
        for shard in &self.root.shards {
            let pages = shard.first_terms.positions_in(&range);
            let block = |page: usize| shard.dictionary.saturating_add(page as u32);
            for page in
                self.file.pages::<Terms>(block(pages.start.saturating_sub(1))..block(pages.end))?
            {
                for place in page.terms.positions_in(&range) {
                    if let Key::Bytes(term) = page.terms.get(place)
                        && let Ok(term) = str::from_utf8(term)
                        && let Some(distance) = distance(term)
                    {
                        found.insert((distance, term.to_owned()));
                    }
                }
            }
        }
        Ok(())
    }
}

/// The table of the Levenshtein algorithm. Terms arrive in order, so the rows for the prefix that a term shares with
/// the previous term are reused.
struct Distances {
    word: Vec<char>,
    max_edits: u32,
    /// The prefix that `rows` was computed for. There is one row for each character, after one for the empty prefix.
    letters: Vec<char>,
    rows: Vec<u32>,
}

impl Distances {
    fn new(word: &str, max_edits: u32) -> Self {
        let word: Vec<char> = word.chars().collect();
        Self { rows: (0..=word.len() as u32).collect(), word, max_edits, letters: Vec::new() }
    }

    fn to(&mut self, term: &str) -> Option<u32> {
        let width = self.word.len() + 1;
        let shared = term.chars().zip(&self.letters).take_while(|(a, b)| a == *b).count();
        self.letters.truncate(shared);
        self.rows.truncate((shared + 1) * width);
        for letter in term.chars().skip(shared) {
            let above = self.rows.len() - width;
            if self.rows[above..].iter().all(|distance| *distance > self.max_edits) {
                return None;
            }
            self.letters.push(letter);
            self.rows.push(self.rows[above] + 1);
            for (cell, expected) in (above..).zip(&self.word) {
                let replaced = self.rows[cell] + u32::from(*expected != letter);
                self.rows
                    .push(replaced.min(self.rows[cell + 1] + 1).min(self.rows[cell + width] + 1));
            }
        }
        self.rows.last().copied().filter(|distance| *distance <= self.max_edits)
    }
}
