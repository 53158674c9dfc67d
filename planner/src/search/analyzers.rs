//! Per-partition analyzers of a text column.

use std::collections::{BTreeMap, BTreeSet};

use arrow::array::ArrayRef;
use fragmenta_filter::{Analyzer, Condition, Keys, Leaf, Query, Words};
use fragmenta_format::{Error, Partition, Result, Schema, Scope};

use crate::partition::is_in_scope;

/// A text column's default analyzer, and the partitions that override it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Analyzers {
    column: Analyzer,
    exceptions: BTreeMap<Partition, Analyzer>,
}

impl Analyzers {
    /// Creates the mapping. A partition that is not in `partitions` uses the analyzer `column`.
    pub fn new(column: Analyzer, mut partitions: BTreeMap<Partition, Analyzer>) -> Self {
        partitions.retain(|_, analyzer| *analyzer != column);
        Self { column, exceptions: partitions }
    }

    /// Returns the analyzer, if all partitions use the same one.
    pub fn only(&self) -> Option<Analyzer> {
        self.exceptions.is_empty().then_some(self.column)
    }

    /// Returns the analyzer of one row. `values` has an array of one value for each partition column.
    pub fn of_row(&self, values: &[ArrayRef]) -> Result<Analyzer> {
        if self.exceptions.is_empty() {
            return Ok(self.column);
        }
        let keys = values.iter().map(|value| Keys::encode(value).map_err(Error::invalid));
        let tuple = Keys::join(&keys.collect::<Result<Vec<Keys>>>()?).get(0).unwrap_or_default();
        Ok(*self.exceptions.get(&Partition::new(tuple)).unwrap_or(&self.column))
    }

    /// Returns each analyzer with its partitions. The column's default comes first.
    pub fn scopes(&self) -> Vec<(Analyzer, Scope)> {
        let mut scopes =
            vec![(self.column, Scope::AllBut(self.exceptions.keys().cloned().collect()))];
        for analyzer in self.exceptions.values() {
            if scopes.iter().all(|(listed, _)| listed != analyzer) {
                let having = self.exceptions.iter().filter(|(_, other)| *other == analyzer);
                let partitions: BTreeSet<Partition> =
                    having.map(|(partition, _)| partition.clone()).collect();
                scopes.push((*analyzer, Scope::Only(partitions)));
            }
        }
        scopes
    }

    /// Rewrites each full-text test in `condition` so that it reads each partition with that partition's analyzer.
    /// `of` returns the analyzers of a test's column.
    pub fn apply(
        condition: &mut Condition,
        schema: &Schema,
        of: &dyn Fn(&Leaf) -> Self,
    ) -> Result<()> {
        match condition {
            Condition::All(parts) | Condition::Any(parts) => {
                parts.iter_mut().try_for_each(|part| Self::apply(part, schema, of))?
            }
            Condition::Leaf(leaf)
                if let Query::Words(words, outcome) = &leaf.query
                    && let analyzers = of(leaf)
                    && analyzers.only().is_none() =>
            {
                let slop = words.phrase.as_ref().map(|phrase| phrase.slop);
                let in_scope = |(analyzer, scope): (Analyzer, Scope)| {
                    let words = Words::new(&words.text, slop, analyzer).map_err(Error::invalid)?;
                    let test = Leaf { query: Query::Words(words, *outcome), ..leaf.clone() };
                    Ok(Condition::All(vec![is_in_scope(&scope, schema), Condition::Leaf(test)]))
                };
                *condition = Condition::Any(
                    analyzers.scopes().into_iter().map(in_scope).collect::<Result<_>>()?,
                );
            }
            _ => {}
        }
        Ok(())
    }
}
