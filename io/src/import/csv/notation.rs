//! Rewrites numbers, dates and booleans from local notations, such as `1.234,5` or `31/12/2024`, in standard form.

use std::borrow::Cow;
use std::net::Ipv4Addr;

use chrono::{Datelike, NaiveDate, NaiveTime};

use crate::import::guess::{Guess, fraction_digits, is_missing};
use crate::import::options::{DateOrder, DecimalSeparator};

/// The thousands separators other than the point and the comma: apostrophes, and non-breaking or thin spaces.
const THOUSANDS: [char; 5] = ['\'', '’', '\u{a0}', '\u{202f}', '\u{2009}'];

const UNAMBIGUOUS_DATES: [&str; 6] =
    ["%Y-%m-%d", "%Y/%m/%d", "%d %B %Y", "%d-%B-%Y", "%B %d, %Y", "%B %d %Y"];
const DAY_FIRST: [&str; 3] = ["%d/%m/%Y", "%d.%m.%Y", "%d-%m-%Y"];
const MONTH_FIRST: [&str; 3] = ["%m/%d/%Y", "%m.%d.%Y", "%m-%d-%Y"];
const TIMES: [&str; 4] = ["%I:%M:%S%.f %p", "%I:%M %p", "%H:%M:%S%.f", "%H:%M"];

const BOOLEAN_WORDS: [(&str, [&str; 4]); 2] =
    [("true", ["yes", "y", "t", "on"]), ("false", ["no", "n", "f", "off"])];

/// A convention for writing numbers and dates.
#[derive(Clone, Copy)]
pub(super) struct Notation {
    pub(super) decimal: DecimalSeparator,
    pub(super) date_order: DateOrder,
}

impl Notation {
    /// Returns the two notations to try: the American and the European. A given option overrides its part in both.
    pub(super) fn both(
        decimal: Option<DecimalSeparator>,
        date_order: Option<DateOrder>,
    ) -> [Self; 2] {
        [(DecimalSeparator::Point, DateOrder::Mdy), (DecimalSeparator::Comma, DateOrder::Dmy)].map(
            |usual| Self {
                decimal: decimal.unwrap_or(usual.0),
                date_order: date_order.unwrap_or(usual.1),
            },
        )
    }

    /// Returns `text` in standard form. Other text is returned unchanged, unless it could then be misread as a number
    /// in the other notation, in which case the result is `None`.
    pub(super) fn standard(self, text: &str) -> Option<Cow<'_, str>> {
        let text = text.trim();
        let suits_decimal_mark = self.decimal == DecimalSeparator::Point || !text.contains('.');
        if is_missing(text)
            || (suits_decimal_mark && Guess::of_number(text).is_some())
            || Guess::of_time(text).is_some()
        {
            return Some(text.into());
        }
        let is_text = |word: &&str| word.eq_ignore_ascii_case(text);
        if let Some((truth, _)) = BOOLEAN_WORDS.iter().find(|(_, words)| words.iter().any(is_text))
        {
            return Some((*truth).into());
        }
        match self.number(text).or_else(|| self.date_time(text)) {
            Some(standard) => Some(standard.into()),
            None => (suits_decimal_mark || text.contains(':')).then(|| text.into()),
        }
    }

    fn number(self, text: &str) -> Option<String> {
        let (mark, other) =
            if self.decimal == DecimalSeparator::Point { ('.', ',') } else { (',', '.') };
        let (sign, unsigned) = text.strip_prefix(['-', '−']).map_or(("", text), |rest| ("-", rest));
        let (whole, fraction) = unsigned.split_once(mark).unwrap_or((unsigned, ""));
        let point = if whole.len() < unsigned.len() { "." } else { "" };
        if whole.is_empty() || fraction.is_empty() != point.is_empty() {
            return None;
        }
        let digits = match whole.chars().find(|c| !c.is_ascii_digit()) {
            None => whole.to_owned(),
            Some(gap) => {
                // With plain spaces and no fraction, the text could be a telephone number.
                let is_gap =
                    gap == other || THOUSANDS.contains(&gap) || (gap == ' ' && !point.is_empty());
                let mut groups = whole.split(gap);
                let in_threes = groups.next().is_some_and(|first| (1..=3).contains(&first.len()))
                    && groups
                        .all(|group| group.len() == 3 && group.bytes().all(|b| b.is_ascii_digit()));
                (is_gap && in_threes && text.parse::<Ipv4Addr>().is_err())
                    .then(|| whole.replace(gap, ""))?
            }
        };
        Some(format!("{sign}{digits}{point}{fraction}"))
            .filter(|number| Guess::of_number(number).is_some())
    }

    /// Rewrites a date or timestamp in ISO 8601. The year must have four digits, so that the century is not a guess.
    fn date_time(self, text: &str) -> Option<String> {
        // This spares every number the attempts below: a date has two separators, or a month's name.
        text.bytes().skip(1).filter(|byte| !byte.is_ascii_digit()).nth(1)?;
        let ordered = if self.date_order == DateOrder::Dmy { DAY_FIRST } else { MONTH_FIRST };
        let (date, rest) = UNAMBIGUOUS_DATES
            .iter()
            .chain(&ordered)
            .filter_map(|form| NaiveDate::parse_and_remainder(text, form).ok())
            .find(|(date, _)| (1000..=9999).contains(&date.year()))?;
        if rest.is_empty() {
            return Some(date.to_string());
        }
        let rest = rest.strip_prefix([' ', 'T', ','])?.trim_start();
        if fraction_digits(rest) > 9 {
            return None;
        }
        let (time, zone) =
            TIMES.iter().find_map(|form| NaiveTime::parse_and_remainder(rest, form).ok())?;
        let zone = match zone.trim_start() {
            "Z" | "UTC" | "GMT" => "Z",
            offset if offset.is_empty() || offset.starts_with(['+', '-']) => offset,
            _ => return None,
        };
        Some(format!("{date}T{time}{zone}"))
    }
}
