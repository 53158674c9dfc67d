//! The rows that a read skips in the `fast` search mode, and the warning about them.

use std::collections::BTreeSet;
use std::sync::Arc;

use fragmenta_coverage::RowSet;
use fragmenta_format::Warning;
use fragmenta_planner::IndexCoverage;

#[derive(Clone, Debug)]
pub(crate) struct Skipped {
    pub(crate) rows: RowSet,
    /// The names of the indexes that do not cover `rows`.
    pub(crate) indexes: BTreeSet<String>,
}

impl Skipped {
    pub(crate) fn new<'a>(
        rows: RowSet,
        indexes: impl IntoIterator<Item = &'a Arc<IndexCoverage>>,
    ) -> Self {
        Self {
            rows,
            indexes: indexes.into_iter().map(|index| index.index.definition.name.clone()).collect(),
        }
    }

    pub(crate) fn warning(&self) -> Option<Warning> {
        let indexes = self.indexes.iter().cloned().collect();
        let rows = self.rows.len();
        (rows > 0).then_some(Warning::SkippedRows { indexes, rows })
    }
}
