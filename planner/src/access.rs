//! Which indexes answer a filter.

use std::sync::Arc;

use fragmenta_coverage::RowSet;
use fragmenta_filter::{Condition, KeySet, KeyShape, Leaf, Operand, Query};

use crate::{IndexCoverage, PartitionMap, Pruned};

/// Index searches, and how their answers combine. It has no `NOT`, so no answer is ever complemented.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Search {
    /// The rows that pass a query in one index, and all the rows that it does not cover.
    Index(Arc<IndexCoverage>, Query),
    /// Exactly the rows of some partitions.
    Partitions(Arc<Pruned>),
    /// The rows that every part gives.
    All(Vec<Search>),
    /// The same, where all the parts answer one test, so that any one's coverage of a row will do.
    Together(Vec<Search>),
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
            Self::Partitions(_) => Vec::new(),
            Self::Loose(inner) => inner.indexes(),
            Self::All(parts) | Self::Together(parts) | Self::Any(parts) => {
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
            Self::Partitions(pruned) => pruned.rows.clone(),
            Self::Loose(inner) => inner.uncovered(),
            Self::All(parts) | Self::Together(parts) => {
                parts.iter().map(Self::uncovered).reduce(|a, b| &a & &b).unwrap_or_default()
            }
            Self::Any(parts) => {
                parts.iter().map(Self::uncovered).reduce(|a, b| &a | &b).unwrap_or_default()
            }
        }
    }

    /// The rows that a read leaves out if the indexes that `is_fast` picks answer for their coverage alone.
    /// It depends on no key, so how the rest of the rows are found cannot change the answer.
    pub fn skipped(&self, is_fast: &dyn Fn(&IndexCoverage) -> bool) -> RowSet {
        match self {
            Self::Index(index, _) if is_fast(index) => index.unbuilt.clone(),
            Self::Index(..) | Self::Partitions(_) => RowSet::new(),
            Self::Loose(inner) => inner.skipped(is_fast),
            Self::All(parts) => {
                let skipped =
                    parts.iter().fold(RowSet::new(), |all, part| &all | &part.skipped(is_fast));
                self.pruned().fold(skipped, |skipped, pruned| &skipped & &pruned.rows)
            }
            Self::Together(parts) | Self::Any(parts) => parts
                .iter()
                .map(|part| part.skipped(is_fast))
                .reduce(|a, b| &a & &b)
                .unwrap_or_default(),
        }
    }

    /// The choices of partitions that each of its rows is within.
    pub fn pruned(&self) -> impl Iterator<Item = &Pruned> {
        let parts = if let Self::All(parts) = self { parts } else { std::slice::from_ref(self) };
        parts.iter().filter_map(|part| {
            if let Self::Partitions(pruned) = part { Some(&**pruned) } else { None }
        })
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
    /// can spare the scan a row. What `partitions` can answer needs neither.
    pub fn choose(
        condition: Condition,
        indexes: &[Arc<IndexCoverage>],
        partitions: Option<&PartitionMap>,
    ) -> Self {
        let mut path = Self { condition, search: None, rest: None };
        let (searches, rest) = Chooser { indexes, partitions }.split(path.conjuncts());
        path.rest = (!rest.is_empty()).then(|| Condition::All(rest.into_iter().cloned().collect()));
        path.search = (!searches.is_empty()).then_some(Search::All(searches));
        path
    }

    pub(crate) fn conjuncts(&self) -> &[Condition] {
        match &self.condition {
            Condition::All(parts) => parts,
            other => std::slice::from_ref(other),
        }
    }
}

/// Which of `parts` gives `operand` a set of keys, and that set.
pub(crate) fn keys_for<'c>(
    operand: &Operand,
    parts: &'c [Condition],
) -> Option<(usize, &'c KeySet)> {
    parts.iter().enumerate().find_map(|(at, part)| match part {
        Condition::Leaf(Leaf { operand: own, query: Query::Keys(keys), .. }) if own == operand => {
            Some((at, keys))
        }
        _ => None,
    })
}

struct Chooser<'a> {
    indexes: &'a [Arc<IndexCoverage>],
    partitions: Option<&'a PartitionMap>,
}

impl Chooser<'_> {
    /// The searches for those of `parts` that have one, and the other parts.
    fn split<'c>(&self, parts: &'c [Condition]) -> (Vec<Search>, Vec<&'c Condition>) {
        let lookups = self.indexes.iter().filter_map(|index| Some((index, lookup(index, parts)?)));
        let widest = lookups.filter(|(_, (_, answered))| answered.len() > 1).min_by_key(
            |(index, (_, answered))| (usize::MAX - answered.len(), index.uncovered.len()),
        );
        let (mut searches, answered) = widest
            .map_or_else(Default::default, |(index, (query, answered))| {
                (vec![Search::Index(index.clone(), query)], answered)
            });
        let mut rest = Vec::new();
        for (_, part) in parts.iter().enumerate().filter(|(at, _)| !answered.contains(at)) {
            match self.search(part) {
                Some(search) => searches.push(search),
                None => rest.push(part),
            }
        }
        // These cost nothing, and spare the others the segments of other partitions.
        searches.sort_by_key(|search| !matches!(search, Search::Partitions(_)));
        (searches, rest)
    }

    fn search(&self, condition: &Condition) -> Option<Search> {
        if let Some(pruned) = self.partitions.and_then(|map| map.passing(condition)) {
            return Some(Search::Partitions(Arc::new(pruned)));
        }
        match condition {
            Condition::Leaf(leaf) => self.best(leaf, condition),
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

    /// An exact index is searched alone, unless it lacks more rows than half of those that another
    /// covers. Then, and with no exact one, each index rules out what it can.
    fn best(&self, leaf: &Leaf, condition: &Condition) -> Option<Search> {
        let serving = self.indexes.iter().filter_map(|index| match &index.keys[..] {
            [key] if *key == leaf.operand && index.serves(&leaf.query) => {
                Some((index, leaf.query.clone()))
            }
            _ => Some((index, lookup(index, std::slice::from_ref(condition))?.0)),
        });
        let (exact, others): (Vec<_>, Vec<_>) =
            serving.partition(|(index, _)| index.method.is_some_and(|method| method.is_exact()));
        let exact =
            exact.into_iter().min_by_key(|(index, _)| (index.uncovered.len(), index.keys.len()));
        let helps = |other: &IndexCoverage| {
            exact.as_ref().is_none_or(|(exact, _)| {
                exact.uncovered.len() > other.uncovered.len() + other.covered_rows / 2
            })
        };
        let helping: Vec<_> = others.into_iter().filter(|(other, _)| helps(other)).collect();
        let mut searches: Vec<Search> = exact
            .into_iter()
            .chain(helping)
            .map(|(index, query)| Search::Index(index.clone(), query))
            .collect();
        if searches.len() > 1 { Some(Search::Together(searches)) } else { searches.pop() }
    }
}

/// What an index on several keys can look up for `parts`, and which of them that answers.
fn lookup(index: &IndexCoverage, parts: &[Condition]) -> Option<(Query, Vec<usize>)> {
    if index.keys.len() < 2 || !index.is_sorted() {
        return None;
    }
    let (mut answered, sets): (Vec<usize>, Vec<&KeySet>) =
        index.keys.iter().map_while(|key| keys_for(key, parts)).unzip();
    let (tuples, used) = KeySet::of_tuples(
        &index.shapes.iter().copied().zip(sets).collect::<Vec<(KeyShape, &KeySet)>>(),
    );
    answered.truncate(used);
    (used > 0).then_some((Query::Keys(tuples), answered))
}
