//! The options of methods: their defaults, and what they accept.

use fragmenta_format::{Addressing, Entity, Error, Options, Result};

use crate::Method;

/// One option of a method.
#[derive(Debug)]
pub struct OptionSpec {
    name: &'static str,
    values: Values,
    /// Another option, and the value without which this one would do nothing.
    needs: Option<(&'static str, &'static str)>,
}

#[derive(Debug)]
enum Values {
    /// A number of rows. It shapes a segment, and cannot change an answer.
    Count { default: u32, least: u32 },
    /// How often a segment may leave a row to be looked at in vain.
    Probability { default: f64 },
    /// One of some words, the first of which is the default. It holds for the whole index.
    Choice(&'static [&'static str]),
}

/// Below this, a filter would take more bytes than most keys.
const LEAST_PROBABILITY: f64 = 1e-9;

pub(crate) const ADDRESSING: OptionSpec = OptionSpec::choice("addressing", &["address", "row_id"]);

impl OptionSpec {
    pub(crate) const fn count(name: &'static str, default: u32) -> Self {
        Self { name, values: Values::Count { default, least: 1 }, needs: None }
    }

    pub(crate) const fn probability(name: &'static str, default: f64) -> Self {
        Self { name, values: Values::Probability { default }, needs: None }
    }

    pub(crate) const fn choice(name: &'static str, words: &'static [&'static str]) -> Self {
        Self { name, values: Values::Choice(words), needs: None }
    }

    pub(crate) const fn at_least(mut self, count: u32) -> Self {
        if let Values::Count { least, .. } = &mut self.values {
            *least = count;
        }
        self
    }

    pub(crate) const fn needing(self, other: &'static str, value: &'static str) -> Self {
        Self { needs: Some((other, value)), ..self }
    }

    /// Whether it does anything beside these options.
    pub(crate) fn applies(&self, options: &Options) -> bool {
        self.needs.is_none_or(|(other, value)| {
            options.get(other).is_some_and(|given| given.eq_ignore_ascii_case(value))
        })
    }

    /// Its name, in lower case.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// Its value in `options`, checked and in its one spelling, or else its default.
    fn resolve(&self, options: &Options) -> Result<String> {
        let given = options.get(self.name);
        match (&self.values, given) {
            (Values::Count { .. }, _) => self.count_in(options).map(|count| count.to_string()),
            (Values::Probability { .. }, _) => {
                self.probability_in(options).map(|odds| odds.to_string())
            }
            (Values::Choice(words), None) => Ok(words[0].to_owned()),
            (Values::Choice(words), Some(given)) => {
                match words.iter().find(|word| word.eq_ignore_ascii_case(given)) {
                    Some(word) => Ok((*word).to_owned()),
                    None => Err(Error::invalid(format!(
                        "option '{}' must be '{}', not '{given}'",
                        self.name,
                        words.join("' or '")
                    ))),
                }
            }
        }
    }

    pub(crate) fn count_in(&self, options: &Options) -> Result<u32> {
        match (options.get(self.name), &self.values) {
            (None, Values::Count { default, .. }) => Ok(*default),
            (Some(given), Values::Count { least, .. }) => count_from(*least, self.name, given),
            _ => unreachable!("option '{}' counts nothing", self.name),
        }
    }

    pub(crate) fn probability_in(&self, options: &Options) -> Result<f64> {
        match (options.get(self.name), &self.values) {
            (None, Values::Probability { default }) => Ok(*default),
            (given, _) => {
                let given = given.map_or("", String::as_str);
                given.trim().parse().ok().filter(|odds| (LEAST_PROBABILITY..1.0).contains(odds)).ok_or_else(|| {
                    Error::invalid(format!(
                        "option '{}' must be at least {LEAST_PROBABILITY:e} and below 1, not '{given}'",
                        self.name
                    ))
                })
            }
        }
    }
}

/// Reads the value of an option that counts something, from 1 up.
pub fn count_option(name: &str, value: &str) -> Result<u32> {
    count_from(1, name, value)
}

fn count_from(least: u32, name: &str, value: &str) -> Result<u32> {
    let count = value.trim().parse().ok().filter(|count| *count >= least);
    count.ok_or_else(|| {
        Error::invalid(format!(
            "option '{name}' must be a whole number from {least} to {}, not '{value}'",
            u32::MAX
        ))
    })
}

/// Every option of `method` that applies: as `given` has it, or else its default.
///
/// `others` are the options that the caller has handled itself. They only improve the suggestion
/// for an unknown name.
pub fn resolve_options(
    method: &dyn Method,
    given: &Options,
    others: &[&'static str],
) -> Result<Options> {
    let known = || method.options().iter().map(OptionSpec::name);
    if let Some(unknown) = given.keys().find(|name| !known().any(|known| known == *name)) {
        return Err(Error::not_found(
            Entity::Option,
            unknown,
            known().chain(others.iter().copied()),
        ));
    }
    let mut resolved = Options::new();
    for spec in method.options() {
        let value = spec.resolve(given)?;
        match spec.needs.filter(|_| !spec.applies(&resolved)) {
            None => drop(resolved.insert(spec.name.to_owned(), value)),
            Some((other, value)) if given.contains_key(spec.name) => {
                return Err(Error::invalid(format!(
                    "option '{}' needs {other} = '{value}'",
                    spec.name
                )));
            }
            Some(_) => {}
        }
    }
    Ok(resolved)
}

/// An index's options, with `given` in the place of those that one segment may have of its own.
pub fn override_options(
    method: &dyn Method,
    inherited: &Options,
    given: &Options,
    others: &[&'static str],
) -> Result<Options> {
    let inherited_value =
        |spec: &OptionSpec| spec.resolve(inherited).map(|value| (spec.name.to_owned(), value));
    let applying = method.options().iter().filter(|spec| spec.applies(inherited));
    let inherited: Options = applying.map(inherited_value).collect::<Result<_>>()?;
    let resolved = resolve_options(
        method,
        &inherited.clone().into_iter().chain(given.clone()).collect(),
        others,
    )?;
    let is_fixed = |spec: &&OptionSpec| matches!(spec.values, Values::Choice(_));
    match method
        .options()
        .iter()
        .filter(is_fixed)
        .find(|spec| resolved[spec.name] != inherited[spec.name])
    {
        Some(OptionSpec { name, .. }) => Err(Error::invalid(format!(
            "option '{name}' is '{}' for the whole index; create the index again to change it",
            inherited[*name]
        ))),
        None => Ok(resolved),
    }
}

/// The addressing that resolved options ask for. A method without that option goes by row id.
pub fn addressing(options: &Options) -> Addressing {
    match options.get(ADDRESSING.name).map(String::as_str) {
        Some("address") => Addressing::Address,
        _ => Addressing::RowId,
    }
}
