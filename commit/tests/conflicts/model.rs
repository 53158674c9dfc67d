//! A table as plain maps of rows. It has no layers, edits or compactions.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use fragmenta_coverage::{FragmentId, RowId};
use fragmenta_format::{FieldId, Floors, Generator, Lineage, Manifest, Partition, Scope, Version};

/// A row's values. Every write stores a value that was never used before, so a cell was written
/// between two versions exactly if its values differ. An absent cell is NULL.
pub(crate) type Cells = BTreeMap<FieldId, u64>;

pub(crate) type Rows = BTreeSet<RowId>;

/// Why a commit fails.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Refusal {
    Conflict,
    Invalid,
    NotFound,
    AlreadyExists,
}

/// Whether a commit that succeeds creates a version.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Effect {
    NewVersion,
    Skipped,
    Either,
}

pub(crate) fn conflict_if(condition: bool) -> Result<(), Refusal> {
    if condition { Err(Refusal::Conflict) } else { Ok(()) }
}

#[derive(Clone)]
pub(crate) struct Row {
    pub(crate) partition: Partition,
    pub(crate) cells: Cells,
    /// The fragment that the row was last seen in. It only tells whether a compaction has moved the row.
    pub(crate) fragment: FragmentId,
}

impl Row {
    pub(crate) fn cell(&self, field: FieldId) -> Option<u64> {
        self.cells.get(&field).copied()
    }
}

#[derive(Clone)]
pub(crate) struct Computed {
    pub(crate) generator: Arc<Generator>,
    pub(crate) input: FieldId,
    pub(crate) current: Rows,
}

#[derive(Clone)]
pub(crate) struct Index {
    pub(crate) created_at: Version,
    pub(crate) key: FieldId,
    pub(crate) partitions: BTreeSet<Partition>,
    /// The name of the segment that covers each row.
    pub(crate) covered: BTreeMap<RowId, String>,
}

impl Index {
    pub(crate) fn scope(&self) -> Scope {
        Scope::Only(self.partitions.clone())
    }
}

#[derive(Clone, Default)]
pub(crate) struct Model {
    pub(crate) version: Version,
    pub(crate) rows: BTreeMap<RowId, Row>,
    pub(crate) next_row: u64,
    pub(crate) columns: BTreeMap<FieldId, String>,
    pub(crate) next_field: u32,
    pub(crate) computed: BTreeMap<FieldId, Computed>,
    pub(crate) indexes: BTreeMap<String, Index>,
    pub(crate) lost_segments: BTreeSet<String>,
    pub(crate) tags: BTreeMap<String, Version>,
    pub(crate) properties: BTreeMap<String, String>,
    pub(crate) floors: Floors,
    pub(crate) lineage: Option<Lineage>,
    /// The last restore, overwrite or replacement.
    pub(crate) reset_at: Version,
    /// The last write to each column.
    pub(crate) written_at: BTreeMap<FieldId, Version>,
    /// The last change to each column's generator.
    pub(crate) redefined_at: BTreeMap<FieldId, Version>,
}

impl Model {
    pub(crate) fn live(&self, rows: impl IntoIterator<Item = RowId>) -> Rows {
        rows.into_iter().filter(|id| self.rows.contains_key(id)).collect()
    }

    /// Returns whether a row of `read` is still live, with the same values in `fields`.
    pub(crate) fn is_unchanged(&self, read: &Self, id: RowId, fields: &[FieldId]) -> bool {
        self.rows.get(&id).is_some_and(|row| {
            fields.iter().all(|field| row.cell(*field) == read.rows[&id].cell(*field))
        })
    }

    pub(crate) fn is_redefined(&self, read: &Self, field: FieldId) -> bool {
        self.redefined_at.get(&field).is_some_and(|version| *version > read.version)
    }

    /// Returns whether the live rows differ from those of `read`, or a column was written since.
    pub(crate) fn has_changed(&self, read: &Self) -> bool {
        let is_written =
            |field| self.written_at.get(field).is_some_and(|version| *version > read.version);
        !self.rows.keys().eq(read.rows.keys()) || self.columns.keys().any(is_written)
    }

    pub(crate) fn require_column(&self, field: FieldId) -> Result<(), Refusal> {
        conflict_if(!self.columns.contains_key(&field))
    }

    pub(crate) fn require_retained(&self, version: Version) -> Result<(), Refusal> {
        let is_tagged = self.tags.values().any(|tagged| *tagged == version);
        if version >= self.floors.version || is_tagged { Ok(()) } else { Err(Refusal::Invalid) }
    }

    pub(crate) fn insert(&mut self, partition: &Partition, rows: &[Cells]) -> Vec<RowId> {
        let ids = rows.iter().map(|cells| {
            let id = RowId::new(self.next_row);
            self.next_row += 1;
            let fragment = FragmentId::default();
            self.rows
                .insert(id, Row { partition: partition.clone(), cells: cells.clone(), fragment });
            id
        });
        ids.collect()
    }

    /// Sets a cell. The row leaves the indexes on `field` and, unless the writer says that the value is
    /// the same, becomes stale in the columns that are computed from `field`.
    pub(crate) fn set(&mut self, id: RowId, field: FieldId, value: u64, is_same: bool) {
        self.written_at.insert(field, self.version);
        if let Some(row) = self.rows.get_mut(&id) {
            row.cells.insert(field, value);
        }
        for index in self.indexes.values_mut().filter(|index| index.key == field) {
            index.covered.remove(&id);
        }
        for column in self.computed.values_mut().filter(|column| column.input == field && !is_same)
        {
            column.current.remove(&id);
        }
    }

    pub(crate) fn locate_rows(&mut self, manifest: &Manifest) {
        for fragment in manifest.fragments().iter() {
            for id in fragment.live().iter() {
                self.rows.get_mut(&id).unwrap().fragment = fragment.id;
            }
        }
    }
}
