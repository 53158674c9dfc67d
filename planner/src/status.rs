//! Describes an index and its segments to a user.

use std::sync::Arc;

use fragmenta_coverage::RowId;
use fragmenta_format::{Manifest, Options, Segment};

use crate::{IndexCoverage, partition_name};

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

impl IndexCoverage {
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
