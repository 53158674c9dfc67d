//! Updating individual cells, and adding columns with cells for some rows.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Field, FieldRef};
use fragmenta_commit::Action;
use fragmenta_coverage::RowSet;
use fragmenta_format::FieldId;
use fragmenta_planner::group_into_layers;

use super::cells::{Cells, Columns};
use super::update_layout::UpdateLayout;
use crate::conform::match_columns;
use crate::{Pending, Result, RowId, Rows, Snapshot};

const BATCH_ROWS: usize = 8192;

impl Snapshot {
    /// Prepares an update of individual cells. `rows` must have `_rowid` or `_rowaddr`, and the
    /// columns to change. If the table has an ordinary column named `_rowid`, the ids must be the first
    /// `UInt64` column of that name.
    ///
    /// Rows that do not exist in this version are ignored. If a row occurs more than once, its last
    /// values win. Only the given cells are written, unless the update moves a row to another
    /// partition: that row is rewritten whole and gets a new id.
    pub fn prepare_update<'a>(&self, rows: impl Into<Rows<'a>>) -> Result<Pending> {
        let rows = rows.into();
        let layout = UpdateLayout::new(rows.schema(), self.schema())?;
        let columns =
            match_columns(&rows.schema().project(&layout.values)?, self.manifest().schema())?;
        self.check_writable(columns.iter().map(|(_, field)| field.name()))?;
        columns.iter().try_for_each(|(id, _)| self.check_not_generated(*id))?;
        Ok(Pending::new(self, self.write_cells(rows, &layout, &columns)?))
    }

    /// Like [`prepare_update`](Self::prepare_update), but adds the columns to the table. They are
    /// NULL in all other rows.
    pub fn prepare_add_columns<'a>(&self, rows: impl Into<Rows<'a>>) -> Result<Pending> {
        let rows = rows.into();
        let layout = UpdateLayout::new(rows.schema(), self.schema())?;
        let fields = layout.values.iter().map(|position| rows.schema().field(*position).clone());
        let columns = self.new_columns(fields.map(|field| field.with_nullable(true)))?;
        let written = self.write_cells(rows, &layout, &columns)?;
        Ok(Pending::new(
            self,
            std::iter::once(Action::AddColumns(columns)).chain(written).collect(),
        ))
    }

    /// Returns `fields` with the ids and stored types that they would get if added to this version.
    pub(crate) fn new_columns(
        &self,
        fields: impl Iterator<Item = Field>,
    ) -> Result<Vec<(FieldId, FieldRef)>> {
        let schema = self.manifest().schema();
        let mut counters = self.manifest().counters();
        let old = schema.columns().map(|(id, field)| Ok((id, field.clone())));
        let all = schema.with_columns(
            old.chain(fields.map(|field| Ok((counters.take_field()?, Arc::new(field)))))
                .collect::<Result<_>>()?,
        )?;
        Ok(all.columns().skip(schema.ids().len()).map(|(id, field)| (id, field.clone())).collect())
    }

    /// Writes the files of an update and returns its actions. Deletes the files if it fails.
    fn write_cells(
        &self,
        rows: Rows<'_>,
        layout: &UpdateLayout,
        columns: &Columns,
    ) -> Result<Vec<Action>> {
        let actions = self.table.with_cleanup(|table| {
            let snapshot = Self { table: table.clone(), ..self.clone() };
            snapshot.write_layers(Cells::read(&snapshot, rows, layout, columns)?, columns)
        })?;
        let written = self.table.transaction(self.version(), "update", actions);
        self.table.adopt(written.files())?;
        Ok(written.actions)
    }

    fn write_layers(&self, cells: Cells, columns: &Columns) -> Result<Vec<Action>> {
        let (staying, moved) = self.write_moved(cells, columns)?;
        let located = self.manifest().fragments().locate(&staying.rows);
        let mut actions = self.folds(&staying.rows)?;
        let progress = self
            .table
            .monitor()
            .start("updating", Some(located.iter().map(|(_, rows)| rows.len()).sum()));
        let layers = group_into_layers(&located);
        let mut cells = staying.sort(self, &Vec::from_iter(layers.iter().map(|(rows, _)| rows)))?;
        for (rows, _) in layers {
            let mut ids = rows.iter();
            let mut left = rows.len() as usize;
            let mut unchanged: BTreeMap<FieldId, RowSet> = BTreeMap::new();
            let mut next = || {
                if left == 0 {
                    return Ok(None);
                }
                let values = cells.next(left.min(BATCH_ROWS))?;
                left -= values.num_rows();
                progress.advance(values.num_rows())?;
                let ids = Vec::from_iter(ids.by_ref().take(values.num_rows()));
                self.note_unchanged(columns, &ids, &values, &mut unchanged).map(|()| Some(values))
            };
            let values = std::iter::from_fn(|| next().transpose());
            let layer = self.write_layer(rows.clone(), columns, values)?;
            actions.extend(layer.map(|layer| Action::Write { layer, unchanged }));
        }
        actions.extend(moved);
        Ok(actions)
    }

    /// Adds to `unchanged`, for each of `columns`, the `rows` whose new value equals the stored
    /// one.
    pub(super) fn note_unchanged(
        &self,
        columns: &Columns,
        rows: &[RowId],
        values: &RecordBatch,
        unchanged: &mut BTreeMap<FieldId, RowSet>,
    ) -> Result<()> {
        for ((id, _), new) in columns.iter().zip(values.columns()) {
            *unchanged.entry(*id).or_default() |= &self.unchanged(*id, rows, new)?;
        }
        Ok(())
    }
}
