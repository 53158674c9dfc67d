//! Updates that take rows to another partition.

use arrow::array::{ArrayRef, RecordBatch};
use fragmenta_commit::Action;
use fragmenta_coverage::RowSet;
use fragmenta_format::FieldId;
use fragmenta_scan::{Column, ids_in};

use super::cells::Cells;
use crate::write::tuples;
use crate::{Result, Rows, Snapshot, WriteOptions};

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
        Ok(Action::Move { rows, fields: cells.columns.iter().map(|(id, _)| *id).collect(), files })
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
