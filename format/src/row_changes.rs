//! Which rows changed between two versions of a table.
//!
//! Conflict detection, the change feed and view refreshes all ask this question. Inserted and
//! deleted rows are the difference between the live rows of the two manifests, because a row id is
//! never reused. Updated rows cannot be told from the manifests, because a compaction rewrites
//! files without changing a value. [`RowChanges`] finds them in the edits between the versions.

use std::collections::{BTreeMap, BTreeSet};

use fragmenta_coverage::RowSet;

use crate::{Change, Edit, FieldId, Generator, Manifest, Version};

/// The updates that a sequence of edits made to existing rows.
///
/// A row counts as written even if it got the value that it already had, or was deleted later.
#[derive(Clone, Debug, Default)]
pub struct RowChanges {
    written: BTreeMap<FieldId, RowSet>,
    redefined: BTreeSet<FieldId>,
    has_new_expression: bool,
    last_reset: Option<(Version, String)>,
}

impl RowChanges {
    /// Summarizes `edits`, which are consecutive and oldest first.
    pub fn of(edits: &[Edit]) -> Self {
        let mut changes = Self::default();
        edits.iter().for_each(|edit| changes.add(edit));
        changes
    }

    /// Extends the summary by the next edit.
    pub fn add(&mut self, edit: &Edit) {
        if edit.resets {
            self.last_reset = Some((edit.stamp.version, edit.operation.clone()));
        }
        for change in &edit.changes {
            match change {
                Change::AddLayer { layer, .. } => {
                    let rows = layer.effective_rows();
                    for field in &layer.data.fields {
                        *self.written.entry(*field).or_default() |= &rows;
                    }
                }
                Change::SetGenerator { field, generator } => {
                    self.redefined.insert(*field);
                    self.has_new_expression |=
                        generator.as_deref().is_some_and(Generator::is_expression);
                }
                _ => {}
            }
        }
    }

    /// Adds the updates in `other`, after passing their rows through `renumber`.
    pub fn include(&mut self, other: &Self, renumber: impl Fn(&RowSet) -> RowSet) {
        for (field, rows) in &other.written {
            *self.written.entry(*field).or_default() |= &renumber(rows);
        }
        self.redefined.extend(&other.redefined);
        self.has_new_expression |= other.has_new_expression;
    }

    /// Returns the rows whose stored cell was written in any of `fields`. Resets are not included.
    pub fn written(&self, fields: impl IntoIterator<Item = FieldId>) -> RowSet {
        fields.into_iter().filter_map(|field| self.written.get(&field)).collect()
    }

    /// Returns whether the generator of the column `field` was set, replaced or removed.
    pub fn is_redefined(&self, field: FieldId) -> bool {
        self.redefined.contains(&field)
    }

    /// Returns the version and operation of the last edit that replaced the table's contents
    /// without listing the changed cells, such as a restore.
    pub fn last_reset(&self) -> Option<&(Version, String)> {
        self.last_reset.as_ref()
    }

    /// Returns the rows whose value may have changed in any column.
    ///
    /// Returns `None` if any row may have changed. That is the case after a reset, and after a column got a new
    /// expression, because reads then compute new values although no cell was written.
    pub fn updated(&self) -> Option<RowSet> {
        (self.last_reset.is_none() && !self.has_new_expression)
            .then(|| self.written.values().collect())
    }

    /// Like [`updated`](Self::updated), but only for reads of `fields`, which are columns of `table`.
    ///
    /// `table` and `other` are the two versions that the edits lie between, in either order. An
    /// expression column counts as updated wherever one of its inputs was.
    pub fn updated_in(
        &self,
        fields: &[FieldId],
        table: &Manifest,
        other: &Manifest,
    ) -> Option<RowSet> {
        if self.last_reset.is_some() {
            return None;
        }
        let mut pending = fields.to_vec();
        let mut visited = BTreeSet::new();
        let mut stored = Vec::new();
        while let Some(field) = pending.pop() {
            if !visited.insert(field) {
                continue;
            }
            match expression_of(table, field) {
                Some(_) if self.is_redefined(field) => return None,
                Some(expression) => pending.extend(expression.inputs()),
                // Reads compute this column in one version and use its stored cells in the other.
                None if expression_of(other, field).is_some() => return None,
                None => stored.push(field),
            }
        }
        Some(self.written(stored))
    }
}

fn expression_of(table: &Manifest, field: FieldId) -> Option<&Generator> {
    let column = table.computed_by_id(field)?;
    column.generator.is_expression().then_some(&*column.generator)
}
