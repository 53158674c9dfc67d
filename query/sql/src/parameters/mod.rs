//! Parameters: values that are given apart from the SQL that uses them.
//!
//! A value never passes through the tokenizer, so no value can change the structure of a statement. This module matches
//! values to placeholders, `tree` puts them in a syntax tree, and `values` carries those that SQL has no literal for.

mod tree;
mod values;

use std::collections::{BTreeSet, HashMap};

use datafusion::arrow::array::ArrayRef;
use datafusion::common::ScalarValue;
use fragmenta::{Error, Result};
use fragmenta_format::counted;
use fragmenta_provider::from_datafusion;

pub(crate) use self::tree::{Substitution, placeholder, written_text};
pub(crate) use self::values::{Values, literal_token};

/// The values for the placeholders of a statement or a filter. The default has none.
///
/// Each value is an array with one element, and keeps its Arrow type.
///
/// ```
/// use std::sync::Arc;
///
/// use fragmenta::Database;
/// use fragmenta::arrow::array::StringArray;
/// use fragmenta_sql::{BlockingSession, Parameters};
///
/// let mut session = BlockingSession::new(Database::in_memory());
/// let name = Parameters::positional(vec![Arc::new(StringArray::from(vec!["O'Brien"]))]);
/// let rows = session.sql_with("SELECT upper($1)", &name)?;
/// assert_eq!(rows[0].column(0).as_ref(), &StringArray::from(vec!["O'BRIEN"]));
/// # Ok::<(), fragmenta::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Parameters {
    positional: Vec<ArrayRef>,
    named: Vec<(String, ArrayRef)>,
}

/// What a placeholder asks for.
#[derive(Clone, Copy)]
enum Slot<'a> {
    /// `?`
    Next,
    /// `$1` or `?1`
    Number(usize),
    /// `$name`
    Name(&'a str),
}

impl<'a> Slot<'a> {
    fn parse(placeholder: &'a str) -> Result<Self> {
        let rest = placeholder.get(1..).unwrap_or_default();
        match rest.parse() {
            _ if placeholder == "?" => Ok(Self::Next),
            Ok(number @ 1..) => Ok(Self::Number(number)),
            _ if rest.starts_with(|first: char| !first.is_numeric()) => Ok(Self::Name(rest)),
            _ => Err(Error::invalid(format!(
                "{placeholder} is not a parameter: write ?, $name, or a number from $1"
            ))),
        }
    }

    /// Parses all the placeholders of some SQL, which must have one style.
    fn parse_all(placeholders: &[&'a str]) -> Result<Vec<Self>> {
        let slots: Vec<Self> =
            placeholders.iter().copied().map(Self::parse).collect::<Result<_>>()?;
        let style = std::mem::discriminant::<Self>;
        match slots.iter().position(|slot| style(slot) != style(&slots[0])) {
            Some(other) => Err(Error::invalid(format!(
                "the parameters {} and {} are of different styles; use only one of ?, $1 and $name",
                placeholders[0], placeholders[other]
            ))),
            None => Ok(slots),
        }
    }
}

/// Checks the placeholders of a statement, and returns whether they are names.
pub(crate) fn are_named(placeholders: &[&str]) -> Result<bool> {
    Ok(matches!(Slot::parse_all(placeholders)?.first(), Some(Slot::Name(_))))
}

impl Parameters {
    /// Creates the values for `$1`, `$2` and so on, or for each `?` in turn.
    pub fn positional(values: Vec<ArrayRef>) -> Self {
        Self { positional: values, named: Vec::new() }
    }

    /// Creates the values for placeholders such as `$name`. The names have no `$`, and their case matters.
    pub fn named(values: Vec<(String, ArrayRef)>) -> Self {
        Self { positional: Vec::new(), named: values }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.positional.is_empty() && self.named.is_empty()
    }

    /// Returns about the size that the values would have as literals.
    pub fn data_bytes(&self) -> usize {
        let all = self.positional.iter().chain(self.named.iter().map(|(_, value)| value));
        all.map(|value| value.to_data().get_slice_memory_size().unwrap_or_default()).sum()
    }

    /// Returns the value for each of `placeholders`. Fails unless every placeholder has a value and every value is
    /// used. The first `declared` positional values must be given, but need not be used.
    pub(crate) fn values_for(
        &self,
        placeholders: &[&str],
        declared: usize,
    ) -> Result<Vec<ScalarValue>> {
        let slots = Slot::parse_all(placeholders)?;
        let (mut names, mut numbers) = (Vec::new(), Vec::new());
        for (position, slot) in slots.into_iter().enumerate() {
            match slot {
                Slot::Next => numbers.push(position + 1),
                Slot::Number(number) => numbers.push(number),
                Slot::Name(name) => names.push(name),
            }
        }
        match (names.first(), numbers.is_empty() && declared == 0) {
            (Some(name), _) if !self.positional.is_empty() => Err(Error::invalid(format!(
                "the parameter ${name} has a name, but the values were given by position"
            ))),
            (None, false) if !self.named.is_empty() => Err(Error::invalid(
                "the parameters have positions, but the values were given by name",
            )),
            _ if names.is_empty() && self.named.is_empty() => self.by_number(&numbers, declared),
            _ => self.by_name(&names),
        }
    }

    fn by_number(&self, numbers: &[usize], declared: usize) -> Result<Vec<ScalarValue>> {
        let used: BTreeSet<usize> = numbers.iter().copied().chain(1..=declared).collect();
        let (needed, given) = (used.last().copied().unwrap_or_default(), self.positional.len());
        if needed != given {
            return Err(Error::invalid(format!(
                "the SQL has {}, but was given {}",
                counted(needed, "parameter"),
                counted(given, "value")
            )));
        }
        if let Some(unused) = (1..=needed).find(|number| !used.contains(number)) {
            return Err(Error::invalid(format!("the SQL does not use the parameter ${unused}")));
        }
        numbers.iter().map(|number| scalar(number, &self.positional[number - 1])).collect()
    }

    fn by_name(&self, names: &[&str]) -> Result<Vec<ScalarValue>> {
        let mut given = HashMap::new();
        for (name, value) in &self.named {
            if given.insert(name.as_str(), value).is_some() {
                return Err(Error::invalid(format!("the parameter ${name} is given twice")));
            }
        }
        let value = |name: &&str| match given.get(name) {
            Some(value) => scalar(name, value),
            None => Err(Error::invalid(format!("the parameter ${name} was given no value"))),
        };
        let values = names.iter().map(value).collect::<Result<Vec<ScalarValue>>>()?;
        let used: BTreeSet<&str> = names.iter().copied().collect();
        match self.named.iter().find(|(name, _)| !used.contains(name.as_str())) {
            Some((name, _)) => {
                Err(Error::invalid(format!("the SQL does not use the parameter ${name}")))
            }
            None => Ok(values),
        }
    }
}

fn scalar(name: impl std::fmt::Display, value: &ArrayRef) -> Result<ScalarValue> {
    match value.len() {
        1 => ScalarValue::try_from_array(value, 0).map_err(from_datafusion),
        length => Err(Error::invalid(format!(
            "the parameter ${name} needs an array of 1 value, and was given one of {length}"
        ))),
    }
}
