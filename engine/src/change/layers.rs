//! Writing updated cells as new layers, and folding a fragment's layers when it has too many.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{Field, FieldRef, Schema as ArrowSchema};
use fragmenta_commit::Action;
use fragmenta_coverage::{RowList, RowSet};
use fragmenta_format::layers::LayerWriter;
use fragmenta_format::{FieldId, FileKind, Fragment, Layer};
use fragmenta_planner::{group_into_layers, layers_to_fold};
use fragmenta_scan::Column;

use super::cells::{Cells, Columns};
use super::update_layout::UpdateLayout;
use crate::conform::match_columns;
use crate::{Pending, Result, RowId, Rows, SearchMode, Snapshot};

const BATCH_ROWS: usize = 8192;

impl Snapshot {
    /// Prepares an update of individual cells. `rows` must have `_rowid` or `_rowaddr`, and the
    /// columns to change. If the table has an ordinary column named `_rowid`, the ids must come first.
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

    /// Folds layers in each fragment of `rows` that has too many to take another, and returns the
    /// actions that commit the folds.
    pub(crate) fn folds(&self, rows: &RowSet) -> Result<Vec<Action>> {
        self.manifest()
            .fragments()
            .locate(rows)
            .iter()
            .filter_map(|(fragment, _)| self.fold(fragment).transpose())
            .collect()
    }

    /// Merges the layers of `fragment` that the planner picks into one layer, if it picks any.
    fn fold(&self, fragment: &Fragment) -> Result<Option<Action>> {
        let layers = layers_to_fold(fragment);
        let schema = self.manifest().schema();
        let fields: BTreeSet<FieldId> =
            layers.iter().flat_map(|layer| layer.data.fields.clone()).collect();
        let columns: Vec<(FieldId, FieldRef)> =
            fields.into_iter().filter_map(|id| Some((id, schema.by_id(id)?.clone()))).collect();
        if columns.is_empty() {
            return Ok(None);
        }
        let rows =
            &layers.iter().map(|layer| layer.rows.set()).collect::<RowSet>() & &fragment.live();
        let read = columns.iter().map(|(id, field)| Column::stored(*id, field)).collect();
        let values = self.read_stored(read, Some(rows.clone()))?;
        let removed = layers.iter().map(|layer| layer.data.file.name.clone()).collect();
        Ok(self.write_layer(rows, &columns, values)?.map(|layer| Action::Fold {
            fragment: fragment.id,
            removed,
            layer,
        }))
    }

    /// Writes a cell of `column` for every live row. `compute` receives the `inputs` of some rows, and
    /// returns their cells.
    pub(crate) fn write_column(
        &self,
        column: (FieldId, FieldRef),
        inputs: Vec<Column>,
        compute: impl Fn(&RecordBatch) -> Result<ArrayRef>,
    ) -> Result<Vec<Arc<Layer>>> {
        let reader = self.reader_in(Some(SearchMode::Full));
        let fragments = self.manifest().fragments();
        let progress = self.table.monitor().start("updating", Some(fragments.live().len()));
        let schema = Arc::new(ArrowSchema::new([column.1.clone()]));
        // The row ids give a batch its length when there is no input.
        let inputs = Vec::from_iter(std::iter::once(Column::row_id()).chain(inputs));
        let columns = [column];
        let mut layers = Vec::new();
        for (rows, sharing) in group_into_layers(&fragments.locate(fragments.live())) {
            // A layer is ordered by row id, but a scan is ordered by partition first.
            let batches: Box<dyn Iterator<Item = Result<RecordBatch>>> = match sharing {
                1 => {
                    let plan = reader.plan(inputs.clone(), None, false)?.within(Some(rows.clone()));
                    Box::new(plan.holding(self.table.database.settings.scan_bytes()).run()?)
                }
                _ => Box::new(std::iter::once(
                    reader.take(&Vec::from_iter(rows.iter()), inputs.clone()),
                )),
            };
            let cells = batches.map(|batch| {
                let mut batch = batch?;
                progress.advance(batch.remove_column(0).len())?;
                Ok(RecordBatch::try_new(schema.clone(), vec![compute(&batch)?])?)
            });
            layers.extend(self.write_layer(rows, &columns, cells)?);
        }
        Ok(layers)
    }

    /// Writes one layer for `rows`. `values` must be in order of row id. Returns `None` if `rows`
    /// is empty.
    pub(crate) fn write_layer(
        &self,
        rows: RowSet,
        columns: &Columns,
        mut values: impl Iterator<Item = Result<RecordBatch>>,
    ) -> Result<Option<Arc<Layer>>> {
        let Some(rows) = RowList::new(rows) else { return Ok(None) };
        let mut writer = LayerWriter::create(
            self.table.folder(),
            self.table.new_file_name(FileKind::Layer, self.version()),
            columns,
        )?
        .holding(self.table.database.settings.writer_bytes());
        values.try_for_each(|batch| writer.write(&batch?))?;
        Ok(Some(Arc::new(Layer::new(writer.finish()?, rows))))
    }
}
