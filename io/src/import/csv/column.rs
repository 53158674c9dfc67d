//! What the values of one column show of its type and its spelling.

use std::cmp::Ordering;

use super::spelling::Spelling;
use crate::import::guess::Guess;

/// After so many values that are text, a column that is mostly text is studied no further.
const ENOUGH_TEXTS: u64 = 1000;

/// A value and its line.
pub(super) type Cell = (u64, String);

/// The column, were it in one spelling.
pub(super) struct Reading {
    pub(super) spelling: Spelling,
    guess: Guess,
    typed: u64,
    texts: u64,
    first_text: Option<Cell>,
    /// Whether false and true occur.
    truths: [bool; 2],
    /// The first value that is not written as a program would, and what it means.
    pub(super) example: Option<(String, String)>,
    /// Whether every value is known to need no change.
    pub(super) is_standard: bool,
}

impl Reading {
    fn new(spelling: Spelling) -> Self {
        Self {
            spelling,
            guess: Guess::Null,
            typed: 0,
            texts: 0,
            first_text: None,
            truths: [false; 2],
            example: None,
            is_standard: true,
        }
    }

    fn see(&mut self, text: &str, line: u64, standard: Option<&str>, own: &Guess) {
        let is_standard = standard == Some(text);
        self.is_standard &= is_standard;
        match (own, standard) {
            (Guess::Text, _) | (_, None) => {
                self.texts += 1;
                self.first_text.get_or_insert_with(|| (line, text.to_owned()));
            }
            (own, Some(standard)) => {
                if *own == Guess::Boolean {
                    self.truths[usize::from(standard.eq_ignore_ascii_case("true"))] = true;
                }
                // An `F` among other letters is no sign of a boolean.
                self.typed += u64::from(is_standard || *own != Guess::Boolean);
                if !is_standard {
                    self.example.get_or_insert_with(|| (text.to_owned(), standard.to_owned()));
                }
            }
        }
        self.guess.merge(own);
    }

    fn is_text(&self) -> bool {
        self.texts > ENOUGH_TEXTS.max(self.typed)
    }

    /// What all the values need of a type.
    pub(super) fn guess(&self) -> Guess {
        match self.guess {
            // `NO` alone may be Norway.
            Guess::Boolean if !self.is_standard && self.truths != [true; 2] => Guess::Text,
            _ => self.guess.clone(),
        }
    }

    /// The first of the few values that make the column text.
    pub(super) fn stray(&self) -> Option<&Cell> {
        self.first_text.as_ref().filter(|_| self.typed > self.texts)
    }
}

/// A value that has a meaning in each spelling.
pub(super) struct Doubt {
    pub(super) cell: Cell,
    pub(super) meanings: [String; 2],
    pub(super) is_date: bool,
}

pub(super) struct Column {
    pub(super) readings: [Reading; 2],
    pub(super) doubt: Option<Doubt>,
    pub(super) has_values: bool,
}

impl Column {
    pub(super) fn new(spellings: [Spelling; 2]) -> Self {
        Self { readings: spellings.map(Reading::new), doubt: None, has_values: false }
    }

    pub(super) fn see(&mut self, text: &str, line: u64) {
        let text = text.trim();
        self.has_values |= !text.is_empty();
        if self.readings.iter().all(Reading::is_text) {
            return self.readings.iter_mut().for_each(|reading| reading.is_standard = false);
        }
        match Guess::of_text(text) {
            Guess::Null => {}
            Guess::Text => self.see_each_way(text, line),
            Guess::Number(digits) if !digits.is_integer => self.see_each_way(text, line),
            own => self.readings.iter_mut().for_each(|way| way.see(text, line, Some(text), &own)),
        }
    }

    fn see_each_way(&mut self, text: &str, line: u64) {
        let meanings = self.readings.each_mut().map(|reading| {
            let standard = reading.spelling.standard(text);
            let own = standard.as_deref().map_or(Guess::Text, Guess::of_text);
            reading.see(text, line, standard.as_deref(), &own);
            standard.filter(|_| own != Guess::Text).map(|meaning| (meaning, own))
        });
        if let (None, [Some((one, own)), Some((other, _))]) = (&self.doubt, meanings)
            && one != other
        {
            self.doubt = Some(Doubt {
                cell: (line, text.to_owned()),
                meanings: [one.into_owned(), other.into_owned()],
                is_date: matches!(own, Guess::Time(_)),
            });
        }
    }

    /// The place of the reading that fits more values, if one does.
    pub(super) fn better(&self) -> Option<usize> {
        match self.readings[0].typed.cmp(&self.readings[1].typed) {
            Ordering::Greater => Some(0),
            Ordering::Less => Some(1),
            Ordering::Equal => None,
        }
    }
}
