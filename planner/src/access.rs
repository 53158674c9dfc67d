//! Chooses the indexes and partitions that answer a filter.

use std::sync::Arc;

use fragmenta_coverage::RowSet;
use fragmenta_filter::{Condition, KeySet, KeyShape, Leaf, Operand, Query};

use crate::{IndexCoverage, PartitionMap, Pruned};

/// A tree of index searches that yields the candidate rows of a filter. It has no `NOT`, because
/// the complement of an inexact answer would lose rows.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Search {
    /// The rows that match a query in one index, plus all the rows that the index does not cover.
    Index(Arc<IndexCoverage>, Query),
    /// Exactly the rows of some partitions.
    Partitions(Arc<Pruned>),
    /// The intersection of the parts.
    All(Vec<Search>),
    /// The intersection of parts that all answer the same test, so a row is covered if any part
    /// covers it.
    Together(Vec<Search>),
    /// The union of the parts.
    Any(Vec<Search>),
    /// A search that answers only part of its condition, so each of its rows must be tested again.
    Loose(Box<Search>),
}

impl Search {
    /// Returns the distinct indexes, in the order in which they are searched.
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

    /// Returns the rows that must be scanned whatever the indexes answer, because no index covers
    /// them.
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

    /// Returns the rows that a read skips when the indexes selected by `is_fast` answer only for
    /// the rows that they cover. The result depends on no key, so the way in which the other rows
    /// are found cannot change the answer.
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

    /// Returns the partition filters that restrict the whole search.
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
    /// The whole filter. It is evaluated on each row that the search only reports as a possible
    /// match.
    pub condition: Condition,
    /// The index search. Without one, every row is scanned.
    pub search: Option<Search>,
    /// The part of the filter that the search does not answer. It is evaluated even on the search's
    /// certain matches.
    pub rest: Option<Condition>,
}

impl AccessPath {
    /// Chooses an index for each leaf of `condition` for which one of `indexes` can rule out rows.
    /// Leaves that `partitions` can answer need neither an index nor a scan.
    pub fn choose(
        condition: Condition,
        indexes: &[Arc<IndexCoverage>],
        partitions: Option<&PartitionMap>,
    ) -> Self {
        let (searches, rest) = Chooser { indexes, partitions }.split(condition.conjuncts());
        let rest = (!rest.is_empty()).then(|| Condition::All(rest.into_iter().cloned().collect()));
        let search = (!searches.is_empty()).then_some(Search::All(searches));
        Self { condition, search, rest }
    }
}

/// Finds the first of `parts` that restricts `operand` to a set of keys. Returns its position and
/// the set.
pub(crate) fn keys_for<'c>(
    operand: &Operand,
    parts: &'c [Condition],
) -> Option<(usize, &'c KeySet)> {
    parts.iter().enumerate().find_map(|(position, part)| match part {
        Condition::Leaf(Leaf { operand: tested, query: Query::Keys(keys), .. })
            if tested == operand =>
        {
            Some((position, keys))
        }
        _ => None,
    })
}

struct Chooser<'a> {
    indexes: &'a [Arc<IndexCoverage>],
    partitions: Option<&'a PartitionMap>,
}

impl Chooser<'_> {
    /// Returns the searches that answer some of the conjuncts `parts`, and the conjuncts that
    /// remain.
    fn split<'c>(&self, parts: &'c [Condition]) -> (Vec<Search>, Vec<&'c Condition>) {
        let lookups =
            self.indexes.iter().filter_map(|index| Some((index, composite_lookup(index, parts)?)));
        let widest = lookups.filter(|(_, (_, answered))| answered.len() > 1).min_by_key(
            |(index, (_, answered))| (usize::MAX - answered.len(), index.uncovered.len()),
        );
        let (mut searches, answered) = widest
            .map_or_else(Default::default, |(index, (query, answered))| {
                (vec![Search::Index(index.clone(), query)], answered)
            });
        let mut rest = Vec::new();
        for (_, part) in
            parts.iter().enumerate().filter(|(position, _)| !answered.contains(position))
        {
            match self.search(part) {
                Some(search) => searches.push(search),
                None => rest.push(part),
            }
        }
        // Partition filters go first: they cost no I/O, and let the other searches skip segments.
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

    /// Chooses the indexes for one leaf. The exact index with the fewest uncovered rows is always searched. An inexact
    /// index is searched with it only if most of that index's rows are ones that the exact index lacks, judging by their
    /// counts. Without an exact index, all inexact ones are searched, and each rules out what it can.
    fn best(&self, leaf: &Leaf, condition: &Condition) -> Option<Search> {
        let serving = self.indexes.iter().filter_map(|index| match &index.keys[..] {
            [key] if *key == leaf.operand && index.serves(&leaf.query) => {
                Some((index, leaf.query.clone()))
            }
            _ => Some((index, composite_lookup(index, std::slice::from_ref(condition))?.0)),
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

/// Returns the query that a multi-key index can run for `parts`, and the positions of the parts
/// that it answers.
fn composite_lookup(index: &IndexCoverage, parts: &[Condition]) -> Option<(Query, Vec<usize>)> {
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
