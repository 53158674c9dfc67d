//! Finds a column's analyzer and metric. Both come from the column's newest index, even if that index was dropped. A
//! full-text index of a fixed list of partitions sets the analyzer of those partitions.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use fragmenta_filter::{Analyzer, Operand};
use fragmenta_format::{Family, Index, Options, Scope};
use fragmenta_indexes::{Metric, Ranking};
use fragmenta_planner::{Analyzers, IndexCoverage, operands};

use crate::Reader;

impl Reader {
    /// Returns the analyzer that splits a column's text into terms, in the partitions that have no other.
    pub fn analyzer(&self, column: &Operand) -> Analyzer {
        match self.ranking(column, Family::FullText) {
            Some((Ranking::Text(analyzer), _)) => analyzer,
            _ => Analyzer::default(),
        }
    }

    /// Returns the analyzer of each partition of a column.
    pub fn analyzers(&self, column: &Operand) -> Analyzers {
        let mut partitions = BTreeMap::new();
        for index in self.indexes_of(column, Family::FullText) {
            match (&index.index.definition.scope, index.ranking) {
                (Scope::Only(listed), Some(Ranking::Text(analyzer))) => {
                    partitions.extend(listed.iter().map(|partition| (partition.clone(), analyzer)))
                }
                (newer, _) => partitions.retain(|partition, _| !newer.contains(partition)),
            }
        }
        Analyzers::new(self.analyzer(column), partitions)
    }

    /// Returns the options with which an fts index would have `analyzer`, which must be one of the column's.
    pub(super) fn analyzer_options(
        &self,
        column: &Operand,
        analyzer: Analyzer,
    ) -> Cow<'_, Options> {
        match self.ranked_index(column, Ranking::Text(analyzer)) {
            Some(index) => Cow::Borrowed(&index.index.definition.options),
            None => self
                .ranking(column, Family::FullText)
                .map(|(_, options)| options)
                .unwrap_or_default(),
        }
    }

    /// Returns the metric for a column's vectors, which applies unless a query names another.
    pub(super) fn metric(&self, column: &Operand) -> Metric {
        match self.ranking(column, Family::Vector) {
            Some((Ranking::Vector(metric), _)) => metric,
            _ => Metric::default(),
        }
    }

    /// Returns the index of `column` that a search uses to rank rows in this way.
    pub fn ranked_index(&self, column: &Operand, ranking: Ranking) -> Option<&Arc<IndexCoverage>> {
        let alike = self.indexes().iter().filter(|index| index.ranking == Some(ranking));
        alike
            .filter(|index| index.keys.first() == Some(column))
            .max_by_key(|index| index.index.precedence())
    }

    /// Returns the indexes of `family` on `column`, oldest first.
    fn indexes_of(
        &self,
        column: &Operand,
        family: Family,
    ) -> impl Iterator<Item = &Arc<IndexCoverage>> {
        let is_of = move |index: &&Arc<IndexCoverage>| {
            index.family() == family && index.keys.first() == Some(column)
        };
        self.indexes().iter().filter(is_of)
    }

    fn ranking(&self, column: &Operand, family: Family) -> Option<(Ranking, Cow<'_, Options>)> {
        let schema = self.manifest.schema();
        let live = self.indexes_of(column, family).max_by_key(|index| index.index.precedence());
        let prevails = |dropped: &&Arc<Index>| {
            dropped.definition.family() == family
                && live.is_none_or(|live| live.index.precedence() < dropped.precedence())
                && operands(&dropped.definition, schema)
                    .is_ok_and(|keys| keys.first() == Some(column))
        };
        let Some(dropped) = schema.dropped_indexes().iter().find(prevails) else {
            return Some((live?.ranking?, Cow::Borrowed(&live?.index.definition.options)));
        };
        let method = fragmenta_indexes::method(&dropped.definition.method).ok()?;
        let options = method.inherited(&dropped.definition.options);
        Some((method.ranking(&options).ok()??, Cow::Owned(options)))
    }
}
