//! Fragments, and the layers that hold their cells.

use std::borrow::Cow;
use std::sync::Arc;

use fragmenta_coverage::{FragmentId, RowList, RowSet};

use crate::{FieldId, FileRef, Partition};

/// A Parquet file with some of a table's columns. It holds no row ids: its [`Layer`] records them.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DataFile {
    /// The file.
    pub file: FileRef,
    /// The field id of each column in the file.
    pub fields: Vec<FieldId>,
    /// The number of rows.
    pub rows: u32,
    /// The decoded bytes per row in the file's widest row group. Readers use it to size their
    /// batches.
    pub row_bytes: u32,
}

impl DataFile {
    /// Creates the description of a file.
    pub fn new(file: FileRef, fields: Vec<FieldId>, rows: u32, row_bytes: u32) -> Self {
        Self { file, fields, rows, row_bytes }
    }
}

/// A data file together with the ids of its rows. It supplies the cells of some rows for some
/// columns.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Layer {
    /// The values.
    pub data: DataFile,
    /// The row at each position of the file.
    pub rows: RowList,
    /// The subset of `rows` whose cells were already stale when the layer was committed. Readers
    /// ignore those cells.
    pub masked: RowSet,
}

impl Layer {
    /// Creates a layer that stores `rows` in `data`, with no row masked.
    pub fn new(data: DataFile, rows: RowList) -> Self {
        Self { data, rows, masked: RowSet::new() }
    }

    /// The rows for which the layer supplies cells: `rows` without `masked`.
    pub fn effective_rows(&self) -> Cow<'_, RowSet> {
        without(self.rows.set(), &self.masked)
    }
}

/// A group of rows from one partition, in ascending order of id, with the layers that hold their
/// cells.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Fragment {
    /// The fragment's id.
    pub id: FragmentId,
    /// The partition that all of the rows belong to.
    pub partition: Partition,
    /// The rows, including deleted ones. A row's offset is its position in this list.
    pub rows: RowList,
    /// The subset of `rows` that is deleted.
    pub deleted: RowSet,
    /// The layers, oldest first. A cell's value comes from the last layer that has the cell, and is
    /// NULL if no layer has it. Several fragments may share a layer, and each uses only its own
    /// rows.
    pub layers: Vec<Arc<Layer>>,
}

impl Fragment {
    /// Creates a fragment with a single layer, which stores `rows` in `data`.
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

    /// Whether this fragment comes entirely before `other` in table order: by partition, then by
    /// row id.
    pub(crate) fn precedes(&self, other: &Self) -> bool {
        (&self.partition, self.rows.last()) < (&other.partition, other.rows.first())
    }
}

fn without<'a>(rows: &'a RowSet, others: &RowSet) -> Cow<'a, RowSet> {
    if others.is_empty() { Cow::Borrowed(rows) } else { Cow::Owned(rows - others) }
}
