//! Reads the options in a statement's `WITH` clause.

use std::str::FromStr;

use fragmenta::{Entity, Error, Result};

use crate::syntax::Setting;

// What an option must be, for error messages.
pub(super) const COUNT: &str = "a whole number";
pub(super) const POSITIVE: &str = "a whole number above 0";
pub(super) const BOOLEAN: &str = "true or false";

/// The options of one statement. [`finish`](Self::finish) refuses any option that was not taken.
pub(super) struct Options {
    given: Vec<Setting>,
    known: Vec<&'static str>,
}

impl Options {
    pub(super) fn new(given: Vec<Setting>) -> Self {
        Self { given, known: Vec::new() }
    }

    pub(super) fn take<T: FromStr>(
        &mut self,
        name: &'static str,
        expected: &str,
    ) -> Result<Option<T>> {
        self.known.push(name);
        let parse = |(_, value): &Setting| {
            value.to_lowercase().parse().map_err(|_| {
                Error::invalid(format!("option '{name}' must be {expected}, not '{value}'"))
            })
        };
        self.given.iter().find(|(given, _)| given == name).map(parse).transpose()
    }

    pub(super) fn finish(self) -> Result<()> {
        let unknown = self.given.iter().find(|(name, _)| !self.known.contains(&name.as_str()));
        unknown.map_or(Ok(()), |(name, _)| Err(Error::not_found(Entity::Option, name, &self.known)))
    }
}
