//! Declares an option of a method: its name, its default and the values that it accepts.

use fragmenta_format::{Error, Options, Result};
use fragmenta_memory::{format_size, parse_size};

/// The minimum false positive rate. Below it, a Bloom filter would take more bytes per key than most keys do.
const MIN_PROBABILITY: f64 = 1e-9;

/// One option of a method.
#[derive(Debug)]
pub struct OptionSpec {
    name: &'static str,
    values: Values,
    /// Whether the option can change an answer, and so must be the same for every segment of an index.
    pub(crate) is_fixed: bool,
    /// Another option, and the value that it must have for this option to apply.
    pub(crate) requires: Option<(&'static str, &'static str)>,
}

#[derive(Debug)]
enum Values {
    /// A whole number. If it has no default, the method chooses a value for each segment.
    Count {
        default: Option<u32>,
        min: u32,
        max: u32,
        /// Whether it counts bytes, and so may have a unit.
        is_size: bool,
    },
    Probability {
        default: f64,
    },
    /// One of some words, the first of which is the default.
    Choice(&'static [&'static str]),
}

impl OptionSpec {
    const fn new(name: &'static str, values: Values) -> Self {
        Self { name, is_fixed: matches!(values, Values::Choice(_)), values, requires: None }
    }

    /// An option whose value is a whole number of at least 1. Each segment may have its own value.
    pub const fn count(name: &'static str, default: u32) -> Self {
        Self::number(name, Some(default), false)
    }

    /// Like [`count`](Self::count), for a number of bytes such as `16mb`.
    pub(crate) const fn size(name: &'static str, default: u32) -> Self {
        Self::number(name, Some(default), true)
    }

    pub(crate) const fn optional_count(name: &'static str) -> Self {
        Self::number(name, None, false)
    }

    const fn number(name: &'static str, default: Option<u32>, is_size: bool) -> Self {
        Self::new(name, Values::Count { default, min: 1, max: u32::MAX, is_size })
    }

    pub(crate) const fn probability(name: &'static str, default: f64) -> Self {
        Self::new(name, Values::Probability { default })
    }

    /// An option whose value is one of `words`, the same for the whole index. The first word is the default.
    pub(crate) const fn choice(name: &'static str, words: &'static [&'static str]) -> Self {
        Self::new(name, Values::Choice(words))
    }

    pub(crate) const fn flag(name: &'static str, default: bool) -> Self {
        Self::choice(name, if default { &["true", "false"] } else { &["false", "true"] })
    }

    pub(crate) const fn fixed(self) -> Self {
        Self { is_fixed: true, ..self }
    }

    pub(crate) const fn at_least(mut self, count: u32) -> Self {
        if let Values::Count { min, .. } = &mut self.values {
            *min = count;
        }
        self
    }

    pub(crate) const fn at_most(mut self, count: u32) -> Self {
        if let Values::Count { max, .. } = &mut self.values {
            *max = count;
        }
        self
    }

    pub(crate) const fn requiring(self, other: &'static str, value: &'static str) -> Self {
        Self { requires: Some((other, value)), ..self }
    }

    /// The option's name, in lower case.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// Returns whether this option has any effect, given the other `options`.
    pub(crate) fn applies(&self, options: &Options) -> bool {
        self.requires.is_none_or(|(other, value)| {
            options.get(other).is_some_and(|given| given.eq_ignore_ascii_case(value))
        })
    }

    /// Returns the option's validated value in its canonical spelling, or its default.
    pub(crate) fn resolve(&self, options: &Options) -> Result<Option<String>> {
        Ok(match self.values {
            Values::Count { .. } => self.optional_count_in(options)?.map(|count| count.to_string()),
            Values::Probability { .. } => Some(self.probability_in(options)?.to_string()),
            Values::Choice(words) => Some(words[self.choice_in(options)?].to_owned()),
        })
    }

    /// Returns the value of a [`count`](Self::count) option in `options`, or its default.
    ///
    /// # Panics
    /// If the option is of another kind.
    pub fn count_in(&self, options: &Options) -> Result<u32> {
        self.optional_count_in(options)?.ok_or_else(|| self.must_be("given", options))
    }

    pub(crate) fn optional_count_in(&self, options: &Options) -> Result<Option<u32>> {
        let Values::Count { default, min, max, is_size } = self.values else {
            unreachable!("option '{}' is not a count", self.name)
        };
        let Some(given) = options.get(self.name) else { return Ok(default) };
        let (count, wanted) = match is_size {
            true => (
                parse_size(given.trim()).ok().and_then(|bytes| bytes.try_into().ok()),
                format!("a size such as '16mb', up to {}", format_size(max.into())),
            ),
            false => (given.trim().parse().ok(), format!("a whole number from {min} to {max}")),
        };
        let count = count.filter(|count| (min..=max).contains(count));
        count.map(Some).ok_or_else(|| self.must_be(&wanted, options))
    }

    pub(crate) fn probability_in(&self, options: &Options) -> Result<f64> {
        let Values::Probability { default } = self.values else {
            unreachable!("option '{}' is not a probability", self.name)
        };
        let probability =
            options.get(self.name).map_or(Some(default), |given| given.trim().parse().ok());
        probability.filter(|probability| (MIN_PROBABILITY..1.0).contains(probability)).ok_or_else(
            || self.must_be(&format!("at least {MIN_PROBABILITY:e} and below 1"), options),
        )
    }

    /// Returns the position of a [`choice`](Self::choice) option's value among its words.
    ///
    /// # Panics
    /// If the option is of another kind.
    pub(crate) fn choice_in(&self, options: &Options) -> Result<usize> {
        let Values::Choice(words) = self.values else {
            unreachable!("option '{}' is not a choice", self.name)
        };
        let place = options.get(self.name).map_or(Some(0), |given| {
            words.iter().position(|word| word.eq_ignore_ascii_case(given))
        });
        place.ok_or_else(|| self.must_be(&format!("'{}'", words.join("' or '")), options))
    }

    pub(crate) fn flag_in(&self, options: &Options) -> Result<bool> {
        Ok(self.resolve(options)?.is_some_and(|word| word == "true"))
    }

    fn must_be(&self, wanted: &str, options: &Options) -> Error {
        let given = options.get(self.name).map_or("", String::as_str);
        Error::invalid(format!("option '{}' must be {wanted}, not '{given}'", self.name))
    }
}
