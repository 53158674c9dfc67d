//! What others committed between a transaction's read and the head.

use std::collections::BTreeMap;

use fragmenta_coverage::RowSet;
use fragmenta_format::{Change, Edit, FieldId, Version};

/// The part of some edits that the head alone cannot tell: which cells changed.
///
/// A rebase goes by rows and fields, not by the kinds of the two operations. Whether a row is still
/// live, or an index still there, it learns from the head.
pub(crate) struct Interim {
    until: Version,
    written: BTreeMap<FieldId, RowSet>,
    reset: Option<(Version, String)>,
}

impl Interim {
    pub(crate) fn since(read: Version) -> Self {
        Self { until: read, written: BTreeMap::new(), reset: None }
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
        for change in &edit.changes {
            if let Change::AddLayer { layer, .. } = change {
                let rows = layer.effective_rows();
                layer
                    .data
                    .fields
                    .iter()
                    .for_each(|field| *self.written.entry(*field).or_default() |= &rows);
            }
        }
    }

    /// The rows that changed in any of `fields`.
    pub(super) fn written(&self, fields: impl Iterator<Item = FieldId>) -> RowSet {
        fields.filter_map(|field| self.written.get(&field)).collect()
    }

    /// The latest version, and its operation, that may have changed everything.
    pub(super) fn reset(&self) -> Option<&(Version, String)> {
        self.reset.as_ref()
    }
}
