//! Updates that take rows to another partition.

use std::collections::BTreeMap;

use arrow::array::{ArrayRef, RecordBatch};
use fragmenta_commit::Action;
use fragmenta_coverage::RowSet;
use fragmenta_format::{FieldId, Partition};
use fragmenta_scan::{Column, ids_in};

use super::cells::Cells;
use crate::write::tuples;
use crate::{Result, RowId, Rows, Snapshot, WriteOptions};

impl Snapshot {
    /// The live rows that `cells` give another partition.
    pub(super) fn leaving(&self, cells: &Cells<'_>) -> Result<RowSet> {
        let (fields, mut leaving) = (self.manifest().schema().partition(), Vec::new());
        if cells.columns.iter().any(|(id, _)| fields.contains(id)) {
            let rows = cells.rows();
            let located = self.manifest().fragments().locate(&rows);
            let mut now = located
                .iter()
                .flat_map(|(fragment, own)| own.iter().map(|id| (id, &fragment.partition)));
            for values in self.updated(rows.clone(), fields, cells)? {
                let after = tuples(&values?)?;
                let differing = (0..after.len()).zip(now.by_ref()).filter(|(row, (_, before))| {
                    after.with_key(*row, |after| after != before.tuple()) == Some(true)
                });
                leaving.extend(differing.map(|(_, (id, _))| id));
            }
        }
        Ok(leaving.into_iter().collect())
    }

    /// Writes `rows` anew, with `cells` in the place of their own.
    pub(super) fn write_moved(&self, rows: RowSet, cells: &Cells<'_>) -> Result<Action> {
        let schema = self.manifest().schema();
        let whole = self.updated(rows.clone(), schema.ids(), cells)?;
        let whole = whole.map(|values| Ok(RecordBatch::try_new(schema.arrow().clone(), values?)?));
        let files =
            self.write_fragments(Rows::new(schema.arrow().clone(), whole), &WriteOptions::new())?;
        let (fields, current) =
            (cells.columns.iter().map(|(id, _)| *id).collect(), self.still_current(&rows, cells)?);
        Ok(Action::Move { rows, fields, files, current })
    }

    /// For each computed column, the moved `rows` that it covers and whose inputs `cells` leave as they were.
    ///
    /// A row is given by its position among the new rows, which are in order of new partition and then in the table's order.
    fn still_current(
        &self,
        rows: &RowSet,
        cells: &Cells<'_>,
    ) -> Result<BTreeMap<FieldId, Vec<u64>>> {
        let (manifest, mut current) = (self.manifest(), BTreeMap::<FieldId, Vec<u64>>::new());
        if manifest.computed().is_empty() {
            return Ok(current);
        }
        let located = manifest.fragments().locate(rows);
        let mut ids = located.iter().flat_map(|(_, own)| own.iter());
        let mut by_partition: BTreeMap<Partition, Vec<RowId>> = BTreeMap::new();
        let mut unchanged = BTreeMap::new();
        for values in self.updated(rows.clone(), manifest.schema().partition(), cells)? {
            let after = tuples(&values?)?;
            let moved: Vec<RowId> = ids.by_ref().take(after.len()).collect();
            for (row, id) in moved.iter().enumerate() {
                after.with_key(row, |tuple| {
                    by_partition.entry(Partition::new(tuple.to_vec())).or_default().push(*id)
                });
            }
            self.note_unchanged(cells, &moved, &mut unchanged)?;
        }
        for column in manifest.computed() {
            let written = column.recipe.inputs().iter().filter_map(|input| unchanged.get(input));
            let kept = written.fold(column.coverage.mask(rows), |kept, same| &kept & same);
            for (position, _) in
                (0..).zip(by_partition.values().flatten()).filter(|(_, id)| kept.contains(**id))
            {
                current.entry(column.field).or_default().push(position);
            }
        }
        Ok(current)
    }

    /// `fields` of `rows` as they will be, in the table's order.
    fn updated(
        &self,
        rows: RowSet,
        fields: &[FieldId],
        cells: &Cells<'_>,
    ) -> Result<impl Iterator<Item = Result<Vec<ArrayRef>>>> {
        let given = |id: &FieldId| cells.columns.iter().position(|(other, _)| other == id);
        let kept = fields.iter().filter(|id| given(id).is_none()).filter_map(|id| self.column(*id));
        let read = std::iter::once(Column::row_id()).chain(kept).collect();
        Ok(self.reader.plan(read, None, false)?.within(Some(rows)).run()?.map(move |old| {
            let old = old?;
            let new = cells.of(ids_in(old.column(0)))?;
            let mut kept = old.columns()[1..].iter();
            let values = fields
                .iter()
                .filter_map(|id| given(id).map(|at| new.column(at)).or_else(|| kept.next()));
            Ok(values.cloned().collect())
        }))
    }
}
