//! Computes which rows an index covers, and reports its status.

use std::fmt;
use std::sync::Arc;

use fragmenta_coverage::{Coverage, RowId, RowSet};
use fragmenta_filter::{KeyShape, Operand, Query};
use fragmenta_format::{Family, Index, Manifest, Options, Segment};
use fragmenta_indexes::{Method, Ranking};

use crate::{Derived, Freshness, partition_name};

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
        let reads_alike = !matches!(query, Query::Words(words, _) if self.ranking != Some(Ranking::Text(words.analyzer)));
        reads_alike && self.method.is_some_and(|method| method.serves(query))
    }

    pub(crate) fn is_sorted(&self) -> bool {
        self.method.is_some_and(|method| method.is_sorted()) && self.shapes.len() == self.keys.len()
    }

    /// Returns the status that `SHOW INDEXES` and `$table_indexes` report.
    pub fn status(&self, manifest: &Manifest) -> IndexStatus {
        let definition = &self.index.definition;
        let fragments = manifest.fragments();
        let unindexed_fragments = fragments.locate(&self.uncovered).len() as u64;
        let segment = |segment: &Arc<Segment>| {
            let rows = segment.coverage.mask(fragments.live());
            let schema = manifest.schema();
            let partitions = || fragments.partitions_of(&rows);
            let only =
                (!schema.partition().is_empty()).then(partitions).filter(|all| all.len() == 1);
            SegmentStatus {
                file_name: segment.file.name.clone(),
                location: segment.file.base.clone(),
                partition: only.and_then(|only| partition_name(schema, only.first()?)),
                size_bytes: segment.file.size,
                rows: rows.len(),
                row_range: rows.first().zip(rows.last()),
                options: segment.options.clone(),
            }
        };
        IndexStatus {
            name: definition.name.clone(),
            method: definition.method.clone(),
            keys: self.keys.iter().map(ToString::to_string).collect(),
            options: definition.options.clone(),
            indexed_fragments: fragments.len() as u64 - unindexed_fragments,
            indexed_rows: self.covered_rows,
            unindexed_fragments,
            unindexed_rows: self.uncovered.len(),
            segments: self.index.segments.iter().map(segment).collect(),
        }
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

/// An index's definition and coverage. All counts are of live rows.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct IndexStatus {
    /// The index's name.
    pub name: String,
    /// The name of the index's method.
    pub method: String,
    /// The index's keys.
    pub keys: Vec<String>,
    /// Every option of the method, with the value that a refresh inherits.
    pub options: Options,
    /// The number of fragments that are fully covered.
    pub indexed_fragments: u64,
    /// The number of covered rows.
    pub indexed_rows: u64,
    /// The number of fragments with an uncovered row.
    pub unindexed_fragments: u64,
    /// The number of uncovered rows, which a query scans.
    pub unindexed_rows: u64,
    /// The index's segments, oldest first.
    pub segments: Vec<SegmentStatus>,
}

impl IndexStatus {
    /// Returns the percentage of rows that are covered, or `None` for an empty table. It is rounded
    /// down to two decimals, so 100 means every row.
    pub fn indexed_percent(&self) -> Option<f64> {
        let hundredths = (u128::from(self.indexed_rows) * 10_000)
            .checked_div((self.indexed_rows + self.unindexed_rows).into())?;
        Some(hundredths as f64 / 100.0)
    }

    /// Returns the total size of the segments' files.
    pub fn size_bytes(&self) -> u64 {
        self.segments.iter().map(|segment| segment.size_bytes).sum()
    }
}

/// One segment of an index.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SegmentStatus {
    /// The segment's file, relative to the table's folder.
    pub file_name: String,
    /// The external path that holds the file, or `None` if it is inside the database.
    pub location: Option<String>,
    /// The partition of the segment's rows in the syntax of [`Partitions`](crate::Partitions), if
    /// they are all in one.
    pub partition: Option<String>,
    /// The size of the segment's file.
    pub size_bytes: u64,
    /// The number of live rows that the segment covers.
    pub rows: u64,
    /// The first and last live row that the segment covers.
    pub row_range: Option<(RowId, RowId)>,
    /// The options that the segment was built with.
    pub options: Options,
}
