//! Infers a column's type from the text of its values. When in doubt, the column stays text, which loses nothing.

use arrow::compute::kernels::cast_utils::{Parser, string_to_datetime};
use arrow::datatypes::{DataType, Date32Type, Field, TimeUnit};

use super::number::Digits;

/// The strings that mean NULL in a column that is not text.
const MISSING: [&str; 8] = ["", "NA", "N/A", "n/a", "#N/A", "NULL", "null", "\\N"];

/// The narrowest kind of type that holds all the values seen so far.
#[derive(Clone, Default, PartialEq)]
pub(super) enum Guess {
    /// Every value is missing.
    #[default]
    Null,
    Boolean,
    Number(Digits),
    /// In JSON, strings such as `"NaN"`, which are floats in a column with numbers, and otherwise text.
    NotFinite,
    /// In JSON, strings such as `"N/A"`, which are NULL in a column with numbers or booleans, and otherwise text.
    NullWord,
    Time(Time),
    Text,
    List(Box<Guess>),
    Struct(Members),
}

/// Columns, or the fields of a struct, in the order in which they first occur.
pub(super) type Members = Vec<(String, Guess)>;

/// Dates, with or without a time of day.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Time {
    has_clock: bool,
    has_zone: bool,
    needs_nanos: bool,
    /// Whether a year lies outside the range of nanosecond timestamps.
    is_far: bool,
}

pub(super) fn is_missing(text: &str) -> bool {
    MISSING.contains(&text)
}

pub(super) fn is_not_finite(text: &str) -> bool {
    matches!(text, "NaN" | "nan" | "inf" | "-inf" | "Inf" | "-Inf" | "Infinity" | "-Infinity")
}

impl Guess {
    /// Guesses the type of one CSV value.
    pub(super) fn of_text(text: &str) -> Self {
        match text.trim() {
            text if is_missing(text) => Self::Null,
            text if is_not_finite(text) => Self::Number(Digits::NOT_FINITE),
            text if text.eq_ignore_ascii_case("true") || text.eq_ignore_ascii_case("false") => {
                Self::Boolean
            }
            text => Self::of_number(text).or_else(|| Self::of_time(text)).unwrap_or(Self::Text),
        }
    }

    /// Recognises a number. Returns `None` for text that is probably a code: it has a leading zero or plus sign,
    /// or is an integer beyond 64 bits.
    pub(super) fn of_number(text: &str) -> Option<Self> {
        if let [b'+', ..] | [b'0', b'0'..=b'9', ..] | [b'-', b'0', b'0'..=b'9', ..] =
            text.as_bytes()
        {
            return None;
        }
        Digits::of(text)
            .filter(|digits| !digits.is_integer || text.parse::<i64>().is_ok())
            .map(Self::Number)
    }

    /// Recognises an ISO 8601 date or timestamp, in which day and month cannot be confused.
    pub(super) fn of_time(text: &str) -> Option<Self> {
        let (date, clock) = text
            .split_at_checked(10)
            .filter(|(date, _)| date.as_bytes()[4] == b'-' && date.as_bytes()[7] == b'-')?;
        Date32Type::parse(date)?;
        if !clock.is_empty() {
            string_to_datetime(&chrono::Utc, text).ok().filter(|_| fraction_digits(clock) <= 9)?;
        }
        Some(Self::Time(Time {
            has_clock: !clock.is_empty(),
            has_zone: !zone_of(text).is_empty(),
            needs_nanos: fraction_digits(clock) > 6,
            is_far: !("1678".."2262").contains(&date),
        }))
    }

    /// Widens this guess to hold the values of `other` too.
    pub(super) fn merge(&mut self, other: &Self) {
        match (&mut *self, other) {
            (_, Self::Null)
            | (Self::Boolean, Self::Boolean)
            | (Self::NotFinite, Self::NotFinite) => {}
            (scalar, Self::NullWord) if scalar.takes_null_words() => {}
            (Self::NullWord, other) if other.takes_null_words() => *self = other.clone(),
            (Self::Null, other) => *self = other.clone(),
            (Self::Number(a), Self::Number(b)) => *a = a.merge(*b),
            (Self::Number(a), Self::NotFinite) => *a = a.merge(Digits::NOT_FINITE),
            (Self::NotFinite, Self::Number(b)) => *self = Self::Number(b.merge(Digits::NOT_FINITE)),
            (Self::Time(a), Self::Time(b)) if a.has_zone == b.has_zone => {
                a.has_clock |= b.has_clock;
                a.needs_nanos |= b.needs_nanos;
                a.is_far |= b.is_far;
            }
            (Self::List(a), Self::List(b)) => a.merge(b),
            (Self::Struct(a), Self::Struct(b)) => merge_members(a, b),
            _ => *self = Self::Text,
        }
    }

    fn takes_null_words(&self) -> bool {
        matches!(
            self,
            Self::Boolean | Self::Number(_) | Self::NotFinite | Self::NullWord | Self::Time(_)
        )
    }

    /// Returns the type to store, once every value has been seen.
    pub(super) fn data_type(&self) -> DataType {
        match self {
            Self::Boolean => DataType::Boolean,
            Self::Number(digits) => digits.data_type(),
            Self::Time(Time { has_clock: false, .. }) => DataType::Date32,
            Self::Time(Time { needs_nanos: true, is_far: true, .. }) => DataType::Utf8,
            Self::Time(Time { needs_nanos, has_zone, .. }) => {
                let unit = if *needs_nanos { TimeUnit::Nanosecond } else { TimeUnit::Microsecond };
                DataType::Timestamp(unit, has_zone.then(|| "+00:00".into()))
            }
            Self::List(item) => DataType::new_list(item.data_type(), true),
            Self::Struct(members) if !members.is_empty() => {
                let field =
                    |(name, guess): &(String, Self)| Field::new(name, guess.data_type(), true);
                DataType::Struct(members.iter().map(field).collect())
            }
            Self::Null | Self::NotFinite | Self::NullWord | Self::Text | Self::Struct(_) => {
                DataType::Utf8
            }
        }
    }

    /// Returns the number of fields inside a value, at any depth.
    pub(super) fn inner_fields(&self) -> usize {
        match self {
            Self::List(item) => 1 + item.inner_fields(),
            Self::Struct(members) => {
                members.iter().map(|(_, guess)| 1 + guess.inner_fields()).sum()
            }
            _ => 0,
        }
    }
}

fn merge_members(all: &mut Members, other: &Members) {
    for (index, (name, guess)) in other.iter().enumerate() {
        // Most objects list their keys in the same order.
        let is_in_place = all.get(index).is_some_and(|(known, _)| known == name);
        match is_in_place
            .then_some(index)
            .or_else(|| all.iter().position(|(known, _)| known == name))
        {
            Some(index) => all[index].1.merge(guess),
            None => all.push((name.clone(), guess.clone())),
        }
    }
}

/// Returns the number of digits in the fraction of a second, without trailing zeros.
pub(super) fn fraction_digits(text: &str) -> usize {
    let fraction = text.split_once('.').map_or("", |(_, fraction)| fraction);
    fraction[..fraction.bytes().take_while(u8::is_ascii_digit).count()].trim_end_matches('0').len()
}

/// Returns the offset or zone of an ISO 8601 timestamp, which is empty if it has none.
pub(super) fn zone_of(text: &str) -> &str {
    let clock = text.split_once(['T', 't', ' ']).map_or("", |(_, clock)| clock);
    clock.trim_start_matches(|c: char| c.is_ascii_digit() || matches!(c, ':' | '.')).trim_start()
}
