//! Writing cells as new layers, and folding a fragment's layers when it has too many.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{FieldRef, Schema as ArrowSchema};
use fragmenta_commit::Action;
use fragmenta_coverage::{RowList, RowSet};
use fragmenta_format::layers::LayerWriter;
use fragmenta_format::{FieldId, FileKind, Fragment, Layer};
use fragmenta_planner::{group_into_layers, layers_to_fold};
use fragmenta_scan::Column;

use super::cells::Columns;
use crate::{Result, SearchMode, Snapshot};

impl Snapshot {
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
        for (rows, fragment_count) in group_into_layers(&fragments.locate(fragments.live())) {
            // A layer is ordered by row id, but a scan is ordered by partition first.
            let batches: Box<dyn Iterator<Item = Result<RecordBatch>>> = match fragment_count {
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
