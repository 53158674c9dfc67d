//! Fragments, and the layers that hold their cells.

use std::borrow::Cow;
use std::sync::Arc;

use fragmenta_coverage::{FragmentId, RowList, RowSet};

use crate::{FieldId, FileRef, Partition};

/// A Parquet file of some columns. It does not say which rows it holds: a [`Layer`] does.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DataFile {
    /// The file.
    pub file: FileRef,
    /// The field in each of its columns.
    pub fields: Vec<FieldId>,
    /// The number of rows.
    pub rows: u32,
    /// The decoded bytes per row in its widest row group, by which readers size their batches.
    pub row_bytes: u32,
}

impl DataFile {
    /// Describes a file.
    pub fn new(file: FileRef, fields: Vec<FieldId>, rows: u32, row_bytes: u32) -> Self {
        Self { file, fields, rows, row_bytes }
    }
}

/// Cells for some rows and some fields.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Layer {
    /// The values.
    pub data: DataFile,
    /// The row at each position of the file.
    pub rows: RowList,
    /// Those of `rows` whose cells were out of date by the time of the commit, and do not count.
    pub masked: RowSet,
}

impl Layer {
    /// The layer that gives `data` to `rows`.
    pub fn new(data: DataFile, rows: RowList) -> Self {
        Self { data, rows, masked: RowSet::new() }
    }

    /// The rows that it has cells for.
    pub fn effective_rows(&self) -> Cow<'_, RowSet> {
        without(self.rows.set(), &self.masked)
    }
}

/// Some of a table's rows, in ascending order of id.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Fragment {
    /// Its id.
    pub id: FragmentId,
    /// The partition of its rows.
    pub partition: Partition,
    /// Its rows, deleted ones included. A row's offset is its position here.
    pub rows: RowList,
    /// Those of `rows` that are deleted.
    pub deleted: RowSet,
    /// Oldest first. The last layer that has a cell gives its value, and a cell in none is NULL.
    /// A layer may reach into other fragments, and here counts only for this one's rows.
    pub layers: Vec<Arc<Layer>>,
}

impl Fragment {
    /// A fragment whose one layer gives `data` to `rows`.
    pub fn new(id: FragmentId, partition: Partition, rows: RowList, data: DataFile) -> Self {
        let layers = vec![Arc::new(Layer::new(data, rows.clone()))];
        Self { id, partition, rows, deleted: RowSet::new(), layers }
    }

    /// The rows that are not deleted.
    pub fn live(&self) -> Cow<'_, RowSet> {
        without(self.rows.set(), &self.deleted)
    }

    /// The rows that are not deleted, in all of `fragments`.
    pub fn live_in<'a>(fragments: impl IntoIterator<Item = &'a Arc<Self>>) -> RowSet {
        let mut live = RowSet::new();
        fragments.into_iter().for_each(|fragment| live |= &fragment.live());
        live
    }

    /// The number of rows that are not deleted.
    pub fn live_count(&self) -> u64 {
        u64::from(self.rows.count()) - self.deleted.len()
    }

    /// Whether its rows have a place in the order of a table's rows before those of `other`.
    pub(crate) fn precedes(&self, other: &Self) -> bool {
        (&self.partition, self.rows.last()) < (&other.partition, other.rows.first())
    }
}

fn without<'a>(rows: &'a RowSet, others: &RowSet) -> Cow<'a, RowSet> {
    if others.is_empty() { Cow::Borrowed(rows) } else { Cow::Owned(rows - others) }
}
