//! Works out which maintenance a table is due for, and why.

use std::fmt;
use std::sync::Arc;

use fragmenta_coverage::RowSet;
use fragmenta_format::{Addressing, Fragment, Generator, Manifest, Segment, counted};

use crate::merge::{Weight, due_among};
use crate::{CompactionOptions, IndexCoverage, Staleness};

/// A kind of maintenance. Jobs run in the order of these variants, so that none undoes an earlier
/// one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum MaintenanceKind {
    /// Applying the transactions that a source's upstream database has committed.
    CatchUp,
    /// Bringing a materialized view up to date with its sources.
    RefreshView,
    /// Rewriting fragments that are small or have many changes.
    Compact,
    /// Computing the stale rows of this column.
    RefreshColumn(String),
    /// Covering the stale rows of this index.
    RefreshIndex(String),
    /// Merging the small or mostly dead segments of this index.
    MergeSegments(String),
    /// Removing the versions that are past the table's retention, and the files of abandoned writes.
    Vacuum,
    /// Removing the files of a dropped table that is past its retention, or of a new table that was abandoned.
    RemoveFiles,
}

impl fmt::Display for MaintenanceKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::CatchUp => f.write_str("catch up"),
            Self::RefreshView => f.write_str("refresh view"),
            Self::Compact => f.write_str("compact"),
            Self::RefreshColumn(column) => write!(f, "refresh column {column}"),
            Self::RefreshIndex(index) => write!(f, "refresh index {index}"),
            Self::MergeSegments(index) => write!(f, "merge segments of index {index}"),
            Self::Vacuum => f.write_str("vacuum"),
            Self::RemoveFiles => f.write_str("remove its files"),
        }
    }
}

/// Returns the maintenance that the manifest shows to be due, in order and with a reason for each
/// job.
///
/// It includes the jobs that earlier ones will make necessary, such as an index refresh after a
/// column refresh. `knows` tells which generators the caller can run, and other columns are left
/// out.
pub fn due_maintenance(
    manifest: &Manifest,
    knows: &dyn Fn(&Generator) -> bool,
) -> Vec<(MaintenanceKind, String)> {
    let groups = CompactionOptions::size_tiered().groups(manifest);
    let sources: Vec<&Arc<Fragment>> =
        groups.iter().flat_map(|(group, _)| group).copied().collect();
    let moved = Fragment::live_in(sources.iter().copied());
    let mut due = Vec::new();
    if !sources.is_empty() {
        let fragments = counted(sources.len(), "fragment");
        let rows = counted(moved.len(), "row");
        due.push((
            MaintenanceKind::Compact,
            format!("small or much changed: {fragments} of {rows}"),
        ));
    }
    let columns = Staleness::refreshable(manifest, knows);
    due.extend(columns.iter().map(|staleness| {
        (
            MaintenanceKind::RefreshColumn(staleness.name.clone()),
            format!("stale: {}", counted(staleness.stale.len(), "row")),
        )
    }));
    let before_indexes = due.len();
    for index in manifest.indexes() {
        let coverage = IndexCoverage::of(manifest, index);
        if coverage.method.is_some() {
            let keys = columns.iter().filter(|staleness| {
                index.definition.fields().any(|key| key == staleness.column.field)
            });
            let is_moved = index.definition.addressing == Addressing::Address;
            let lost =
                keys.map(|staleness| &staleness.stale).chain(is_moved.then_some(&moved)).collect();
            due.extend(index_maintenance(manifest, &coverage, &lost));
        }
    }
    due[before_indexes..].sort();
    due
}

/// Returns the jobs that are due for an index once the `lost` rows have left its coverage.
fn index_maintenance(
    manifest: &Manifest,
    index: &IndexCoverage,
    lost: &RowSet,
) -> Vec<(MaintenanceKind, String)> {
    let definition = &index.index.definition;
    let kept = manifest.fragments().live() - lost;
    let stale = &(&index.uncovered | lost) & &definition.scope.rows(manifest.fragments());
    let remains = |segment: &&Arc<Segment>| !segment.coverage.rows().is_subset(lost);
    let mut weights: Vec<Weight> =
        index.segments.iter().filter(remains).map(|segment| Weight::of(segment, &kept)).collect();
    let mut due = Vec::new();
    if !stale.is_empty() {
        due.push((
            MaintenanceKind::RefreshIndex(definition.name.clone()),
            format!("not covered: {}", counted(stale.len(), "row")),
        ));
        weights.push(Weight { live: stale.len(), built: stale.len() });
    }
    let inputs = due_among(&weights, manifest, definition);
    if !inputs.is_empty() {
        let reason = format!(
            "small or mostly dead: {} of {}",
            inputs.len(),
            counted(weights.len(), "segment")
        );
        due.push((MaintenanceKind::MergeSegments(definition.name.clone()), reason));
    }
    due
}
