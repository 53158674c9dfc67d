//! What other writers committed between a transaction's read version and the head.

use std::collections::HashSet;

use fragmenta_coverage::{RowId, RowSet};
use fragmenta_format::{Edit, Manifest, RowChanges, Version};

use super::provisional::Renumbering;
use crate::Watch;

/// A summary of the edits since a transaction's read version. It grows with each commit attempt.
///
/// It holds only what the head's manifest cannot tell. Whether a row is still live, or an index
/// still exists, is looked up in the head.
#[derive(Clone, Debug)]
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

    /// Adds the updates and files of `other`, whose rows have provisional ids.
    pub(crate) fn include(&mut self, other: &Self, renumbering: Renumbering) {
        self.rows.include(&other.rows, |rows| renumbering.rows(rows));
        self.files.extend(other.files.iter().cloned());
    }

    /// Returns whether a row of `read` was deleted or updated, or a row was inserted, by the time of `head`.
    /// A refresh of a computed column does not count.
    pub(crate) fn changes_rows(&self, read: &Manifest, head: &Manifest) -> bool {
        let given = head.schema().ids().iter().filter(|id| head.computed_by_id(**id).is_none());
        self.rows.last_reset().is_some()
            || !self.rows.written(given.copied()).is_empty()
            || read.fragments().live() != head.fragments().live()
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
