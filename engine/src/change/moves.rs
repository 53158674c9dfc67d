//! Updates that move rows to another partition. A fragment holds one partition, so such rows are
//! rewritten whole.

use std::collections::BTreeMap;

use arrow::array::{ArrayRef, BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use fragmenta_commit::Action;
use fragmenta_coverage::RowSet;
use fragmenta_format::{FieldId, Partition};
use fragmenta_scan::{Column, ids_in};

use super::cells::{Cells, Columns, Cursor};
use crate::write::tuples;
use crate::{Result, RowId, Rows, Snapshot, WriteOptions};

/// A batch of rows with an update applied.
struct Updated {
    ids: Vec<RowId>,
    /// The new values of the updated columns.
    cells: RecordBatch,
    /// The requested columns, taken from the update where it has them and otherwise from the table.
    values: Vec<ArrayRef>,
}

/// What is needed to decide which computed cells of the moved rows stay current.
#[derive(Default)]
struct MovedRows {
    /// The moved rows of each new partition, in the table's order. The new rows are written in this order.
    by_partition: BTreeMap<Partition, Vec<RowId>>,
    unchanged: BTreeMap<FieldId, RowSet>,
}

impl Snapshot {
    /// Rewrites the rows that `cells` move to another partition. Returns the cells of the other
    /// rows, and the action that commits the move.
    pub(super) fn write_moved(
        &self,
        cells: Cells,
        columns: &Columns,
    ) -> Result<(Cells, Option<Action>)> {
        let schema = self.manifest().schema();
        if !columns.iter().any(|(id, _)| schema.partition().contains(id)) {
            return Ok((cells, None));
        }
        let (staying, leaving, moved_rows) = self.split_by_partition(cells, columns)?;
        if leaving.rows.is_empty() {
            return Ok((staying, None));
        }
        let rows = leaving.rows.clone();
        let whole = self.updated(rows.clone(), schema.ids(), columns, leaving.into_cursor())?;
        let whole =
            whole.map(|rows| Ok(RecordBatch::try_new(schema.arrow().clone(), rows?.values)?));
        let files =
            self.write_fragments(Rows::new(schema.arrow().clone(), whole), &WriteOptions::new())?;
        let fields = columns.iter().map(|(id, _)| *id).collect();
        let current = self.still_current(&rows, &moved_rows);
        Ok((staying, Some(Action::Move { rows, fields, files, current })))
    }

    /// Splits `cells` into those of live rows that stay in their partition and those of live rows
    /// that leave it. Both are in the table's order.
    fn split_by_partition(
        &self,
        cells: Cells,
        columns: &Columns,
    ) -> Result<(Cells, Cells, MovedRows)> {
        let manifest = self.manifest();
        let rows = cells.rows.clone();
        let located = manifest.fragments().locate(&rows);
        let cells = cells.sort(self, &Vec::from_iter(located.iter().map(|(_, rows)| rows)))?;
        let mut partitions = located.iter().flat_map(|(fragment, rows)| {
            std::iter::repeat_n(&fragment.partition, rows.len() as usize)
        });
        let mut staying = Cells::new(self);
        let mut leaving = Cells::new(self);
        let mut moved_rows = MovedRows::default();
        for updated in self.updated(rows, manifest.schema().partition(), columns, cells)? {
            let Updated { ids, cells, values } = updated?;
            let after = tuples(&values)?;
            let leaves = (0..ids.len()).zip(partitions.by_ref()).map(|(row, before)| {
                after.with_key(row, |after| after != before.tuple()) == Some(true)
            });
            let leaves = Vec::from_iter(leaves);
            let ids_where = |wanted: bool| {
                Vec::from_iter(
                    ids.iter().zip(&leaves).map(|(id, is)| (*is == wanted).then_some(*id)),
                )
            };
            staying.push(&ids_where(false), &cells)?;
            leaving.push(&ids_where(true), &cells)?;
            if manifest.computed().is_empty() {
                continue;
            }
            let mut moved = Vec::new();
            for (row, id) in ids.iter().enumerate().filter(|(row, _)| leaves[*row]) {
                let partition = Partition::new(after.get(row).unwrap_or_default());
                moved_rows.by_partition.entry(partition).or_default().push(*id);
                moved.push(*id);
            }
            if !moved.is_empty() {
                let cells = filter_record_batch(&cells, &BooleanArray::from(leaves))?;
                self.note_unchanged(columns, &moved, &cells, &mut moved_rows.unchanged)?;
            }
        }
        Ok((staying, leaving, moved_rows))
    }

    /// Returns, for each computed column, the moved rows that it covers and whose inputs did not
    /// change. Rows are identified by their position among the new rows, which have no ids yet.
    fn still_current(&self, rows: &RowSet, moved_rows: &MovedRows) -> BTreeMap<FieldId, Vec<u64>> {
        let mut current = BTreeMap::<FieldId, Vec<u64>>::new();
        for column in self.manifest().computed() {
            let inputs = column.generator.inputs().iter();
            let written = inputs.filter_map(|input| moved_rows.unchanged.get(input));
            let kept = written.fold(column.coverage.mask(rows), |kept, same| &kept & same);
            let moved = (0..).zip(moved_rows.by_partition.values().flatten());
            for (position, _) in moved.filter(|(_, id)| kept.contains(**id)) {
                current.entry(column.field).or_default().push(position);
            }
        }
        current
    }

    /// Reads `fields` of the live `rows` with the update applied, in the table's order. `cells`
    /// must be in the same order.
    fn updated(
        &self,
        rows: RowSet,
        fields: &[FieldId],
        columns: &Columns,
        mut cells: Cursor,
    ) -> Result<impl Iterator<Item = Result<Updated>>> {
        let given = |id: &FieldId| columns.iter().position(|(other, _)| other == id);
        let kept = fields.iter().filter(|id| given(id).is_none()).filter_map(|id| self.column(*id));
        let mut stored =
            self.read_stored(std::iter::once(Column::row_id()).chain(kept).collect(), Some(rows))?;
        let mut rest: Option<RecordBatch> = None;
        let mut next = move || {
            self.table.monitor().check()?;
            let Some(old) = rest.take().map(Ok).or_else(|| stored.next()).transpose()? else {
                return Ok(None);
            };
            let cells = cells.next(old.num_rows())?;
            let count = cells.num_rows();
            rest = (count < old.num_rows()).then(|| old.slice(count, old.num_rows() - count));
            let old = old.slice(0, count);
            let mut kept = old.columns()[1..].iter();
            let values = fields.iter().filter_map(|id| {
                given(id).map(|position| cells.column(position)).or_else(|| kept.next())
            });
            let values = values.cloned().collect();
            Ok(Some(Updated { ids: ids_in(old.column(0)).collect(), cells, values }))
        };
        Ok(std::iter::from_fn(move || next().transpose()))
    }
}
