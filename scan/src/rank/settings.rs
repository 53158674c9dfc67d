//! Finds a column's analyzer and metric. Both come from the column's newest index, even if that index was dropped.

use std::borrow::Cow;
use std::sync::Arc;

use fragmenta_filter::{Analyzer, Operand};
use fragmenta_format::{Family, Index, Options};
use fragmenta_indexes::{Metric, Ranking};
use fragmenta_planner::{IndexCoverage, operands};

use crate::Reader;

impl Reader {
    /// Returns the analyzer that splits a column's text into terms.
    pub fn analyzer(&self, column: &Operand) -> Analyzer {
        match self.ranking(column, Family::FullText) {
            Some((Ranking::Text(analyzer), _)) => analyzer,
            _ => Analyzer::default(),
        }
    }

    /// The options of an fts index that has the column's analyzer.
    pub(super) fn analyzer_options(&self, column: &Operand) -> Cow<'_, Options> {
        self.ranking(column, Family::FullText).map(|(_, options)| options).unwrap_or_default()
    }

    /// Returns the metric for a column's vectors, which applies unless a query names another.
    pub(super) fn metric(&self, column: &Operand) -> Metric {
        match self.ranking(column, Family::Vector) {
            Some((Ranking::Vector(metric), _)) => metric,
            _ => Metric::default(),
        }
    }

    /// The newest index of `column` that has the column's analyzer.
    pub(super) fn text_index(&self, column: &Operand) -> Option<&Arc<IndexCoverage>> {
        self.ranked_index(column, Ranking::Text(self.analyzer(column)))
    }

    /// The newest index of `column` that ranks rows in this way.
    pub(super) fn ranked_index(
        &self,
        column: &Operand,
        ranking: Ranking,
    ) -> Option<&Arc<IndexCoverage>> {
        let mut indexes = self.indexes().iter();
        indexes.rfind(|index| index.ranking == Some(ranking) && index.keys.first() == Some(column))
    }

    fn ranking(&self, column: &Operand, family: Family) -> Option<(Ranking, Cow<'_, Options>)> {
        let schema = self.manifest.schema();
        let mut indexes = self.indexes().iter();
        let live =
            indexes.rfind(|index| index.family() == family && index.keys.first() == Some(column));
        let is_newer = |dropped: &&Arc<Index>| {
            dropped.definition.family() == family
                && live.is_none_or(|live| live.index.id < dropped.id)
                && operands(&dropped.definition, schema)
                    .is_ok_and(|keys| keys.first() == Some(column))
        };
        let Some(dropped) = schema.dropped_indexes().iter().find(is_newer) else {
            return Some((live?.ranking?, Cow::Borrowed(&live?.index.definition.options)));
        };
        let method = fragmenta_indexes::method(&dropped.definition.method).ok()?;
        let options = method.inherited(&dropped.definition.options);
        Some((method.ranking(&options).ok()??, Cow::Owned(options)))
    }
}
