//! What other writers committed between a transaction's read version and the head.

use std::collections::HashSet;

use fragmenta_coverage::{RowId, RowSet};
use fragmenta_format::{Edit, Manifest, RowChanges, Version};

use crate::Watch;

/// A summary of the edits since a transaction's read version. It grows with each commit attempt.
///
/// It holds only what the head's manifest cannot tell. Whether a row is still live, or an index
/// still exists, is looked up in the head.
#[derive(Clone)]
pub(crate) struct ConcurrentChanges {
    until: Version,
    /// The updates since the read version.
    pub(super) rows: RowChanges,
    /// The updates since the writer last checked its [`Watch`].
    unchecked: RowChanges,
    /// Rows with this id or a higher one were inserted after that check.
    first_unchecked_row: RowId,
    /// The names of the files that the edits added.
    files: HashSet<String>,
}

impl ConcurrentChanges {
    pub(crate) fn since(read: Version) -> Self {
        Self {
            until: read,
            rows: RowChanges::default(),
            unchecked: RowChanges::default(),
            first_unchecked_row: RowId::default(),
            files: HashSet::new(),
        }
    }

    /// Returns the last version that the summary includes.
    pub(crate) fn until(&self) -> Version {
        self.until
    }

    /// Extends the summary by the next edit.
    pub(crate) fn add(&mut self, edit: &Edit) {
        self.until = edit.stamp.version;
        self.files.extend(edit.files().map(|file| file.name.clone()));
        self.rows.add(edit);
        self.unchecked.add(edit);
    }

    /// Returns the live rows that were inserted, or updated in a watched field, since the last check.
    pub(crate) fn unchecked_rows(&self, watch: &Watch, head: &Manifest) -> RowSet {
        let first = watch.first_new_row.max(self.first_unchecked_row);
        let mut rows =
            RowSet::consecutive(first, head.counters().row.get().saturating_sub(first.get()));
        rows |= &self.unchecked.written(watch.fields.iter().copied());
        if rows.is_empty() { rows } else { &rows & head.fragments().live() }
    }

    /// Records that the writer checked its watched fields at `head`, the last version in the summary.
    pub(crate) fn mark_checked(&mut self, head: &Manifest) {
        self.unchecked = RowChanges::default();
        self.first_unchecked_row = head.counters().row;
    }

    pub(super) fn has_file(&self, name: &str) -> bool {
        self.files.contains(name)
    }
}
