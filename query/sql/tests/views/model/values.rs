//! The model's values are integers. A [`Domain`] stores them as some SQL type, in the same order.

use fragmenta_testkit::Random;

pub(crate) type Value = Option<i64>;
pub(crate) type Row = [Value; 3];

pub(crate) const NAMES: [&str; 3] = ["a", "b", "c"];

/// Gives every integer of the model the same number of digits as text.
const TEXT_OFFSET: i64 = 5_000_000_000_000;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Domain {
    Integer,
    /// An integer n is stored as n / 4.
    Decimal,
    Float,
    Text,
}

impl Domain {
    pub(crate) fn sql_type(self) -> &'static str {
        ["BIGINT", "DECIMAL(20, 2)", "DOUBLE", "TEXT"][self as usize]
    }

    /// Converts an expression of this domain to the integer that it stands for.
    pub(crate) fn number(self, value: &str) -> String {
        match self {
            Self::Integer => value.to_owned(),
            Self::Decimal | Self::Float => format!("CAST({value} * 4 AS BIGINT)"),
            Self::Text => format!("(CAST({value} AS BIGINT) - {TEXT_OFFSET})"),
        }
    }

    /// The inverse of [`number`](Self::number).
    pub(crate) fn typed(self, number: &str) -> String {
        match self {
            Self::Integer => format!("CAST({number} AS BIGINT)"),
            Self::Decimal | Self::Float => {
                format!("CAST(({number}) * 0.25 AS {})", self.sql_type())
            }
            Self::Text => format!("CAST(CAST({number} AS BIGINT) + {TEXT_OFFSET} AS TEXT)"),
        }
    }

    pub(crate) fn literal(self, value: Value) -> String {
        match (self, value) {
            (_, None) => "NULL".to_owned(),
            (Self::Integer, Some(number)) => number.to_string(),
            (Self::Decimal | Self::Float, Some(number)) => format!("{:.2}", number as f64 / 4.0),
            (Self::Text, Some(number)) => format!("'{}'", number + TEXT_OFFSET),
        }
    }

    /// Like [`literal`](Self::literal), but a float's zero may be negative.
    pub(crate) fn stored(self, value: Value, random: &mut Random) -> String {
        match (self, value) {
            (Self::Float, Some(0)) if random.one_in(2) => "CAST('-0.0' AS DOUBLE)".to_owned(),
            _ => self.literal(value),
        }
    }

    /// A predicate on a row. A row for which it is NULL does not pass.
    pub(crate) fn condition(self, random: &mut Random) -> (String, impl Fn(&Row) -> bool + use<>) {
        let (at, limit, kind) = (random.below(3), random.below(4) as i64, random.below(5));
        let (written, one) = (self.literal(Some(limit)), self.literal(Some(1)));
        let sql = [
            format!("> {written}"),
            format!("<= {written}"),
            format!("= {written}"),
            "IS NULL".to_owned(),
            format!("IN ({written}, {one})"),
        ];
        let passes = move |row: &Row| {
            row[at].map_or(kind == 3, |own| {
                [own > limit, own <= limit, own == limit, false, own == limit || own == 1][kind]
            })
        };
        (format!("{} {}", NAMES[at], sql[kind]), passes)
    }
}

pub(crate) fn value(random: &mut Random) -> Value {
    (!random.one_in(6)).then(|| random.below(4) as i64)
}

pub(crate) fn text(row: &Row) -> String {
    row.map(|value| Domain::Integer.literal(value)).join(" ")
}

/// Whether both values are known and pass `test`.
pub(crate) fn holds(one: Value, other: Value, test: fn(&i64, &i64) -> bool) -> bool {
    one.zip(other).is_some_and(|(one, other)| test(&one, &other))
}

pub(crate) fn distinct<T: Ord>(mut items: Vec<T>) -> Vec<T> {
    items.sort();
    items.dedup();
    items
}
