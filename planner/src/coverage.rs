//! Computes which rows an index covers.

use std::fmt;
use std::sync::Arc;

use fragmenta_coverage::{Coverage, RowSet};
use fragmenta_filter::{KeyShape, Operand, Query};
use fragmenta_format::{Family, Index, Manifest, Segment};
use fragmenta_indexes::{Method, Ranking};

use crate::{Derived, Freshness};

/// An index at one table version, with the rows that this release can answer from it.
#[derive(Debug)]
#[non_exhaustive]
pub struct IndexCoverage {
    /// The index.
    pub index: Arc<Index>,
    /// The index's method, or `None` if this release does not know it.
    pub method: Option<&'static dyn Method>,
    /// The analyzer or metric that the index ranks rows by, if any.
    pub ranking: Option<Ranking>,
    /// The index's keys. Their formulas are not compiled.
    pub keys: Vec<Operand>,
    /// The shape of each key that has an order.
    pub(crate) shapes: Vec<KeyShape>,
    /// The segments that this release can read. Other segments count as covering nothing.
    pub segments: Vec<Arc<Segment>>,
    /// The live rows that no readable segment covers.
    pub uncovered: RowSet,
    /// The number of live rows that are covered.
    pub covered_rows: u64,
    /// The live rows that no segment covers, readable or not. The `fast` search mode skips only these,
    /// so it still scans the rows of segments that an upgrade made unreadable.
    pub unbuilt: RowSet,
}

impl IndexCoverage {
    /// Computes the coverage of an index of `manifest`.
    pub fn of(manifest: &Manifest, index: &Arc<Index>) -> Self {
        let method = fragmenta_indexes::method(&index.definition.method).ok();
        let is_readable = |segment: &&Arc<Segment>| {
            method.is_some_and(|method| {
                index.definition.versions(method.versions()) == segment.versions
            })
        };
        let segments: Vec<Arc<Segment>> =
            index.segments.iter().filter(is_readable).cloned().collect();
        let covered: Coverage = segments.iter().map(|segment| &segment.coverage).collect();
        let live = manifest.fragments().live();
        let schema = manifest.schema();
        let keys = crate::operands(&index.definition, schema).unwrap_or_default();
        let shapes = keys
            .iter()
            .filter_map(|key| KeyShape::of(key.resolve(schema.arrow()).ok()?.data_type()))
            .collect();
        let uncovered = covered.missing(live);
        let unread = index.segments.iter().filter(|segment| !is_readable(segment));
        let unbuilt =
            unread.map(|segment| &segment.coverage).collect::<Coverage>().missing(&uncovered);
        Self {
            index: index.clone(),
            method,
            ranking: method.and_then(|method| method.ranking(&index.definition.options).ok()?),
            keys,
            shapes,
            segments,
            covered_rows: live.len() - uncovered.len(),
            uncovered,
            unbuilt,
        }
    }

    /// Returns the uncovered rows in the index's scope, which a refresh would build.
    pub fn stale(&self, manifest: &Manifest) -> RowSet {
        &self.uncovered & &self.index.definition.scope.rows(manifest.fragments())
    }

    /// Returns the index's family, which decides the search mode that applies to it.
    pub fn family(&self) -> Family {
        self.index.definition.family()
    }

    /// Counts the index's current and stale rows in each fragment.
    pub fn freshness(&self, manifest: &Manifest) -> Freshness {
        let definition = &self.index.definition;
        let keys = self.keys.iter().map(ToString::to_string);
        Freshness {
            kind: Derived::Index,
            name: definition.name.clone(),
            definition: format!(
                "{} ({})",
                definition.method,
                keys.collect::<Vec<String>>().join(", ")
            ),
            fragments: Freshness::shares(manifest, &self.uncovered, &self.stale(manifest)),
        }
    }

    /// Returns whether searching this single-key index for `query` can rule out rows.
    pub(crate) fn serves(&self, query: &Query) -> bool {
        let has_same_analyzer = match query {
            Query::Words(words, _) => self.ranking == Some(Ranking::Text(words.analyzer)),
            _ => true,
        };
        has_same_analyzer && self.method.is_some_and(|method| method.serves(query))
    }

    pub(crate) fn is_sorted(&self) -> bool {
        self.method.is_some_and(|method| method.is_sorted()) && self.shapes.len() == self.keys.len()
    }
}

/// Formats the index as `EXPLAIN` shows it.
impl fmt::Display for IndexCoverage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let definition = &self.index.definition;
        write!(
            f,
            "{} ({}, uncovered_rows={})",
            definition.name,
            definition.method,
            self.uncovered.len()
        )
    }
}
