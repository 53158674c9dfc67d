//! Which indexes answer a filter.

use std::sync::Arc;

use fragmenta_coverage::RowSet;
use fragmenta_filter::{Condition, KeySet};
use fragmenta_format::{IndexKey, Manifest};

use crate::IndexCoverage;

/// Index searches, and how their answers combine. It has no `NOT`, so no answer is ever complemented.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Search {
    /// The rows with these keys in one index, and all the rows that it does not cover.
    Index(Arc<IndexCoverage>, KeySet),
    /// The rows that every part gives.
    All(Vec<Search>),
    /// The rows that any part gives.
    Any(Vec<Search>),
    /// The rows that a search gives, where more is asked of them than it can tell. It is sure of none.
    Loose(Box<Search>),
}

impl Search {
    /// The indexes, each once, in the order that they are searched.
    pub fn indexes(&self) -> Vec<&Arc<IndexCoverage>> {
        match self {
            Self::Index(index, _) => vec![index],
            Self::Loose(inner) => inner.indexes(),
            Self::All(parts) | Self::Any(parts) => {
                let mut all: Vec<&Arc<IndexCoverage>> = Vec::new();
                for index in parts.iter().flat_map(Self::indexes) {
                    all.extend(all.iter().all(|seen| !Arc::ptr_eq(seen, index)).then_some(index));
                }
                all
            }
        }
    }

    /// The rows that are left to a scan whatever the indexes answer, for want of coverage.
    pub fn uncovered(&self) -> RowSet {
        match self {
            Self::Index(index, _) => index.uncovered.clone(),
            Self::Loose(inner) => inner.uncovered(),
            Self::All(parts) => {
                parts.iter().map(Self::uncovered).reduce(|a, b| &a & &b).unwrap_or_default()
            }
            Self::Any(parts) => {
                parts.iter().map(Self::uncovered).reduce(|a, b| &a | &b).unwrap_or_default()
            }
        }
    }
}

/// How a filter is answered.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct AccessPath {
    /// The whole filter. It decides on each row that the search is not sure of.
    pub condition: Condition,
    /// What the indexes can tell. Without it, every row is scanned.
    pub search: Option<Search>,
    /// What is still to be tested on a row that the search is sure of.
    pub rest: Option<Condition>,
}

impl AccessPath {
    /// Searches an index for each leaf of `condition` that one of `indexes` serves, wherever that
    /// can spare the scan a row.
    pub fn choose(
        condition: Condition,
        manifest: &Manifest,
        indexes: &[Arc<IndexCoverage>],
    ) -> Self {
        let conjuncts = match &condition {
            Condition::All(parts) => &parts[..],
            other => std::slice::from_ref(other),
        };
        let (searches, rest) = Chooser { manifest, indexes }.split(conjuncts);
        let search = (!searches.is_empty()).then_some(Search::All(searches));
        let rest = (!rest.is_empty()).then(|| Condition::All(rest.into_iter().cloned().collect()));
        Self { condition, search, rest }
    }
}

struct Chooser<'a> {
    manifest: &'a Manifest,
    indexes: &'a [Arc<IndexCoverage>],
}

impl Chooser<'_> {
    /// The searches for those of `parts` that have one, and the other parts.
    fn split<'c>(&self, parts: &'c [Condition]) -> (Vec<Search>, Vec<&'c Condition>) {
        let (mut searches, mut rest) = (Vec::new(), Vec::new());
        for part in parts {
            match self.search(part) {
                Some(search) => searches.push(search),
                None => rest.push(part),
            }
        }
        (searches, rest)
    }

    fn search(&self, condition: &Condition) -> Option<Search> {
        match condition {
            Condition::Keys { column, keys } => {
                Some(Search::Index(self.best(column, keys)?.clone(), keys.clone()))
            }
            // One branch that needs a scan makes the others' searches pointless.
            Condition::Any(parts) => {
                parts.iter().map(|part| self.search(part)).collect::<Option<_>>().map(Search::Any)
            }
            Condition::All(parts) => match self.split(parts) {
                (searches, _) if searches.is_empty() => None,
                (searches, rest) if rest.is_empty() => Some(Search::All(searches)),
                (searches, _) => Some(Search::Loose(Box::new(Search::All(searches)))),
            },
            _ => None,
        }
    }

    /// The index that is likely to leave the fewest rows to be tested. One that keeps no exact keys
    /// is taken to leave half of those that it covers.
    fn best(&self, column: &str, keys: &KeySet) -> Option<&Arc<IndexCoverage>> {
        let (field, _) =
            self.manifest.schema().columns().find(|(_, field)| field.name() == column)?;
        let on_column = self
            .indexes
            .iter()
            .filter(|index| index.index.definition.keys == [IndexKey::Column(field)]);
        let serving =
            on_column.filter(|index| index.method.is_some_and(|method| method.serves(keys)));
        serving.min_by_key(|index| match index.method {
            Some(method) if method.is_exact() => index.uncovered.len() * 2,
            _ => index.uncovered.len() + self.manifest.fragments().live().len() + 1,
        })
    }
}
