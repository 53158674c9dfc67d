//! What others committed between a transaction's read and the head.

use std::collections::{BTreeMap, HashSet};

use fragmenta_coverage::{RowId, RowSet};
use fragmenta_format::{Change, Edit, FieldId, Manifest, Version};

use crate::Watch;

/// The part of some edits that the head alone cannot tell: which cells changed.
///
/// A rebase goes by rows and fields, not by the kinds of the two operations. Whether a row is still
/// live, or an index still there, it learns from the head.
#[derive(Clone)]
pub(crate) struct ConcurrentChanges {
    until: Version,
    written: BTreeMap<FieldId, RowSet>,
    /// The part of `written` that came since the watched fields were last checked.
    unchecked: BTreeMap<FieldId, RowSet>,
    /// The rows from this one on are new since that check.
    first_unchecked_row: RowId,
    redefined: HashSet<FieldId>,
    files: HashSet<String>,
    reset: Option<(Version, String)>,
}

impl ConcurrentChanges {
    pub(crate) fn since(read: Version) -> Self {
        Self {
            until: read,
            written: BTreeMap::new(),
            unchecked: BTreeMap::new(),
            first_unchecked_row: RowId::default(),
            redefined: HashSet::new(),
            files: HashSet::new(),
            reset: None,
        }
    }

    /// The last version that it accounts for.
    pub(crate) fn until(&self) -> Version {
        self.until
    }

    pub(crate) fn absorb(&mut self, edit: &Edit) {
        self.until = edit.stamp.version;
        if edit.resets {
            self.reset = Some((edit.stamp.version, edit.operation.clone()));
        }
        self.files.extend(edit.files().map(|file| file.name.clone()));
        for change in &edit.changes {
            if let Change::SetGenerator { field, .. } = change {
                self.redefined.insert(*field);
            }
            if let Change::AddLayer { layer, .. } = change {
                let rows = layer.effective_rows();
                for field in &layer.data.fields {
                    *self.written.entry(*field).or_default() |= &rows;
                    *self.unchecked.entry(*field).or_default() |= &rows;
                }
            }
        }
    }

    /// The rows that changed in any of `fields`.
    pub(super) fn written(&self, fields: impl Iterator<Item = FieldId>) -> RowSet {
        fields.filter_map(|field| self.written.get(&field)).collect()
    }

    /// The live rows that got a value in a watched field since the last check, be it that they are new themselves.
    pub(crate) fn to_check(&self, watch: &Watch, head: &Manifest) -> RowSet {
        let first = watch.first_new_row.max(self.first_unchecked_row);
        let mut rows =
            RowSet::consecutive(first, head.counters().row.get().saturating_sub(first.get()));
        rows |= &watch.fields.iter().filter_map(|field| self.unchecked.get(field)).collect();
        if rows.is_empty() { rows } else { &rows & head.fragments().live() }
    }

    /// Records that the watched fields were checked at `head`, which is the last version absorbed.
    pub(crate) fn mark_checked(&mut self, head: &Manifest) {
        self.unchecked.clear();
        self.first_unchecked_row = head.counters().row;
    }

    /// Whether a computed column got another generator, which may change what a read gives in any row.
    pub(super) fn has_redefined(&self, field: FieldId) -> bool {
        self.redefined.contains(&field)
    }

    pub(super) fn has_file(&self, name: &str) -> bool {
        self.files.contains(name)
    }

    /// The latest version, and its operation, that may have changed everything.
    pub(super) fn reset(&self) -> Option<&(Version, String)> {
        self.reset.as_ref()
    }
}
