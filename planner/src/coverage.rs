//! How much of a table an index covers.

use std::fmt;
use std::sync::Arc;

use fragmenta_coverage::{Coverage, RowId, RowSet};
use fragmenta_filter::{KeyShape, Operand, Query};
use fragmenta_format::{Family, Index, Manifest, Options, Segment};
use fragmenta_indexes::{Method, Ranking};

use crate::{Derived, Freshness, partition_name};

/// An index as this release can use it at one version.
#[derive(Debug)]
#[non_exhaustive]
pub struct IndexCoverage {
    /// The index.
    pub index: Arc<Index>,
    /// Its method, unless a later release added that.
    pub method: Option<&'static dyn Method>,
    /// What it ranks rows by, if it does.
    pub ranking: Option<Ranking>,
    /// Its keys. Their formulas are not compiled.
    pub keys: Vec<Operand>,
    /// The shape of each key that has an order.
    pub(crate) shapes: Vec<KeyShape>,
    /// The segments that this release can read. Any other covers nothing.
    pub segments: Vec<Arc<Segment>>,
    /// The live rows that none of those covers.
    pub uncovered: RowSet,
    /// The number of the other live rows.
    pub covered_rows: u64,
    /// The uncovered rows that no segment of another version covers either. The `fast` search mode skips only
    /// these, so that an upgrade hides no row.
    pub unbuilt: RowSet,
}

impl IndexCoverage {
    /// Works it out for an index of `manifest`.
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
        let (live, schema) = (manifest.fragments().live(), manifest.schema());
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

    /// The uncovered rows that are in its scope, which are those that a refresh builds.
    pub fn stale(&self, manifest: &Manifest) -> RowSet {
        &self.uncovered & &self.index.definition.scope.rows(manifest.fragments())
    }

    /// Whose search mode it has.
    pub fn family(&self) -> Family {
        self.index.definition.family()
    }

    /// How current it is in each fragment.
    pub fn freshness(&self, manifest: &Manifest) -> Freshness {
        let (definition, keys) =
            (&self.index.definition, self.keys.iter().map(ToString::to_string));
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

    /// Whether a search for `query` of its one key can rule out any row.
    pub(crate) fn serves(&self, query: &Query) -> bool {
        let reads_alike = !matches!(query, Query::Words(words, _) if self.ranking != Some(Ranking::Text(words.analyzer)));
        reads_alike && self.method.is_some_and(|method| method.serves(query))
    }

    pub(crate) fn is_sorted(&self) -> bool {
        self.method.is_some_and(|method| method.is_sorted()) && self.shapes.len() == self.keys.len()
    }

    /// What `SHOW INDEXES` and `$table_indexes` say of it.
    pub fn status(&self, manifest: &Manifest) -> IndexStatus {
        let (definition, fragments) = (&self.index.definition, manifest.fragments());
        let unindexed_fragments = fragments.locate(&self.uncovered).len() as u64;
        let segment = |segment: &Arc<Segment>| {
            let rows = segment.coverage.mask(fragments.live());
            let (schema, partitions) = (manifest.schema(), || fragments.partitions_of(&rows));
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
            stale_rows: self.stale(manifest).len(),
            segments: self.index.segments.iter().map(segment).collect(),
        }
    }
}

/// How `EXPLAIN` names it.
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

/// An index, and how current it is. Only live rows count.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct IndexStatus {
    /// Its name.
    pub name: String,
    /// Its method.
    pub method: String,
    /// Its keys.
    pub keys: Vec<String>,
    /// Every option of its method, as a refresh inherits it.
    pub options: Options,
    /// The fragments whose rows it all covers.
    pub indexed_fragments: u64,
    /// The rows that it covers.
    pub indexed_rows: u64,
    /// The other fragments.
    pub unindexed_fragments: u64,
    /// The other rows, which a query scans.
    pub unindexed_rows: u64,
    /// Those of them that are in its scope, and that a refresh would build.
    pub stale_rows: u64,
    /// Its segments, oldest first.
    pub segments: Vec<SegmentStatus>,
}

impl IndexStatus {
    /// The covered share of the rows, rounded down to two decimals so that 100 means all.
    /// `None` if the table has no row.
    pub fn indexed_percent(&self) -> Option<f64> {
        let hundredths = (u128::from(self.indexed_rows) * 10_000)
            .checked_div((self.indexed_rows + self.unindexed_rows).into())?;
        Some(hundredths as f64 / 100.0)
    }

    /// The size of its files.
    pub fn size_bytes(&self) -> u64 {
        self.segments.iter().map(|segment| segment.size_bytes).sum()
    }
}

/// One segment of an index.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SegmentStatus {
    /// Its file, relative to the table's folder.
    pub file_name: String,
    /// The external path that this folder is under, if it is not the database.
    pub location: Option<String>,
    /// The partition of its rows, as [`Partitions`](crate::Partitions) reads it, if they all have the same.
    pub partition: Option<String>,
    /// The size of that file.
    pub size_bytes: u64,
    /// The live rows that it covers.
    pub rows: u64,
    /// The first and last of those.
    pub row_range: Option<(RowId, RowId)>,
    /// The options that it was built with.
    pub options: Options,
}
