//! Infers the type and the notation of one CSV column.
//!
//! Each value is interpreted in both notations. The notation in which more values are numbers, dates or booleans wins.

use std::cmp::Ordering;

use arrow::array::StringArray;

use super::notation::Notation;
use crate::formulas::unescape;
use crate::import::guess::Guess;
use crate::import::number::SAFE_DIGITS;
use crate::import::options::DecimalSeparator;

/// Inference stops for a column that is mostly text once it has more than this many text values, to save time.
const ENOUGH_TEXTS: u64 = 1000;

/// A line number, and a value on that line.
pub(super) type Cell = (u64, String);

/// What a column's values mean if they are in one particular notation.
pub(super) struct Interpretation {
    pub(super) notation: Notation,
    guess: Guess,
    /// The number of values that are numbers, dates or booleans.
    typed: u64,
    texts: u64,
    first_text: Option<Cell>,
    /// Whether false and true occur.
    truths: [bool; 2],
    /// The first value that is not in standard form, and its standard form.
    pub(super) example: Option<(String, String)>,
    /// Whether every value is known to be in standard form already.
    pub(super) is_standard: bool,
}

impl Interpretation {
    fn new(notation: Notation) -> Self {
        Self {
            notation,
            guess: Guess::Null,
            typed: 0,
            texts: 0,
            first_text: None,
            truths: [false; 2],
            example: None,
            is_standard: true,
        }
    }

    fn observe(&mut self, text: &str, line: u64, standard: Option<&str>, guess: &Guess) {
        let is_standard = standard == Some(text);
        self.is_standard &= is_standard;
        match (guess, standard) {
            (Guess::Text, _) | (_, None) => {
                self.texts += 1;
                self.first_text.get_or_insert_with(|| (line, text.to_owned()));
            }
            (guess, Some(standard)) => {
                if *guess == Guess::Boolean {
                    self.truths[usize::from(standard.eq_ignore_ascii_case("true"))] = true;
                }
                // A short form such as `F` may be just a letter, so it does not count as evidence of a type.
                self.typed += u64::from(is_standard || *guess != Guess::Boolean);
                if !is_standard {
                    self.example.get_or_insert_with(|| (text.to_owned(), standard.to_owned()));
                }
            }
        }
        self.guess.merge(guess);
    }

    fn is_text(&self) -> bool {
        self.texts > ENOUGH_TEXTS.max(self.typed)
    }

    /// Returns the guess that holds all the values.
    pub(super) fn guess(&self) -> Guess {
        match self.guess {
            // Words such as `NO` are booleans only if both values occur: `NO` alone may be Norway.
            Guess::Boolean if !self.is_standard && self.truths != [true; 2] => Guess::Text,
            _ => self.guess.clone(),
        }
    }

    /// Returns the first text value, if most values of the column are not text.
    pub(super) fn first_outlier(&self) -> Option<&Cell> {
        self.first_text.as_ref().filter(|_| self.typed > self.texts)
    }
}

/// A value that means something different in each notation, such as `1,234` or `01/02/2024`.
pub(super) struct Ambiguity {
    pub(super) cell: Cell,
    pub(super) meanings: [String; 2],
    pub(super) is_date: bool,
}

/// The number of different results of [`form_of`].
const FORMS: usize = 2 * 2 * 16 * 16 * 16;

/// Returns the form of a short, plain number such as `-12.50`: its sign, whether it starts with a zero, and how many
/// digits it has before the point, after it, and as trailing zeros. All numbers of one form suggest the same type, so
/// only the first is analysed.
fn form_of(text: &str) -> Option<usize> {
    let unsigned = text.strip_prefix('-').unwrap_or(text).as_bytes();
    let (whole, rest) =
        unsigned.split_at(unsigned.iter().take_while(|byte| byte.is_ascii_digit()).count());
    let fraction = match rest {
        [] => rest,
        [b'.', fraction @ ..]
            if !fraction.is_empty() && fraction.iter().all(u8::is_ascii_digit) =>
        {
            fraction
        }
        _ => return None,
    };
    let starts_with_zero = *whole.first()? == b'0';
    let zeros = fraction.iter().rev().take_while(|digit| **digit == b'0').count();
    let flags = 2 * usize::from(unsigned.len() < text.len()) + usize::from(starts_with_zero);
    let form =
        [whole.len(), fraction.len(), zeros].iter().fold(flags, |form, count| form * 16 + count);
    (whole.len() + fraction.len() <= SAFE_DIGITS).then_some(form)
}

pub(super) struct Column {
    pub(super) interpretations: [Interpretation; 2],
    pub(super) ambiguity: Option<Ambiguity>,
    pub(super) has_values: bool,
    pub(super) escaped_formulas: u64,
}

impl Column {
    pub(super) fn new(notations: [Notation; 2]) -> Self {
        Self {
            interpretations: notations.map(Interpretation::new),
            ambiguity: None,
            has_values: false,
            escaped_formulas: 0,
        }
    }

    /// Observes `texts`, which are on `lines`.
    pub(super) fn observe_all(&mut self, texts: &StringArray, lines: &[u64]) {
        // For each form that has been seen, whether each interpretation counted it as typed.
        let mut verdicts: Vec<Option<[bool; 2]>> = vec![None; FORMS];
        for (text, line) in texts.iter().zip(lines).filter_map(|(text, line)| Some((text?, *line)))
        {
            let form = form_of(text).filter(|_| !self.is_text());
            if let Some(verdict) = form.and_then(|form| verdicts[form]) {
                for (interpretation, is_typed) in self.interpretations.iter_mut().zip(verdict) {
                    interpretation.typed += u64::from(is_typed);
                    interpretation.texts += u64::from(!is_typed);
                }
                continue;
            }
            let before = self.interpretations.each_ref().map(|interpretation| interpretation.typed);
            // An escaped formula keeps its apostrophe here, so that it counts as text.
            self.observe(text, line);
            self.escaped_formulas += u64::from(unescape(text).is_some());
            if let Some(form) = form {
                verdicts[form] =
                    Some([0, 1].map(|index| self.interpretations[index].typed > before[index]));
            }
        }
    }

    fn is_text(&self) -> bool {
        self.interpretations.iter().all(Interpretation::is_text)
    }

    fn observe(&mut self, text: &str, line: u64) {
        let text = text.trim();
        self.has_values |= !text.is_empty();
        if self.is_text() {
            return self
                .interpretations
                .iter_mut()
                .for_each(|interpretation| interpretation.is_standard = false);
        }
        match Guess::of_text(text) {
            Guess::Null => {}
            guess @ Guess::Text => self.observe_in_each_notation(text, line, &guess),
            guess @ Guess::Number(digits) if !digits.is_integer => {
                self.observe_in_each_notation(text, line, &guess)
            }
            guess => self
                .interpretations
                .iter_mut()
                .for_each(|interpretation| interpretation.observe(text, line, Some(text), &guess)),
        }
    }

    /// `plain` is what `text` means in standard form.
    fn observe_in_each_notation(&mut self, text: &str, line: u64, plain: &Guess) {
        let meanings = self.interpretations.each_mut().map(|interpretation| {
            let notation = interpretation.notation;
            let (standard, guess) = match plain {
                Guess::Number(_) if notation.decimal == DecimalSeparator::Point => {
                    (Some(text.into()), plain.clone())
                }
                _ => {
                    let standard = notation.standard(text);
                    let guess = standard.as_deref().map_or(Guess::Text, Guess::of_text);
                    (standard, guess)
                }
            };
            interpretation.observe(text, line, standard.as_deref(), &guess);
            standard.filter(|_| guess != Guess::Text).map(|meaning| (meaning, guess))
        });
        if let (None, [Some((one, guess)), Some((other, _))]) = (&self.ambiguity, meanings)
            && one != other
        {
            self.ambiguity = Some(Ambiguity {
                cell: (line, text.to_owned()),
                meanings: [one.into_owned(), other.into_owned()],
                is_date: matches!(guess, Guess::Time(_)),
            });
        }
    }

    /// Returns the index of the interpretation that fits more values, or `None` for a tie.
    pub(super) fn better(&self) -> Option<usize> {
        match self.interpretations[0].typed.cmp(&self.interpretations[1].typed) {
            Ordering::Greater => Some(0),
            Ordering::Less => Some(1),
            Ordering::Equal => None,
        }
    }
}
