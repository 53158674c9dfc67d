//! Writes new cells as layers, and folds layers that have piled up.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::compute::{concat_batches, interleave_record_batch};
use arrow::datatypes::{DataType, Field, FieldRef, Schema as ArrowSchema, UInt64Type};
use fragmenta_commit::Action;
use fragmenta_coverage::{RowList, RowSet};
use fragmenta_format::layers::LayerWriter;
use fragmenta_format::{FieldId, FileKind, Fragment, Layer};
use fragmenta_planner::layers_to_fold;
use fragmenta_scan::Column;

use crate::conform::match_columns;
use crate::{
    Error, Pending, ROW_ADDRESS, ROW_ID, Result, RowAddress, RowId, Rows, Snapshot, convert,
};

/// Neighbouring fragments share a layer while it is small, so that a scattered update writes few files.
const SHARED_ROWS: u64 = 4096;
const SHARED_FRAGMENTS: usize = 64;

const BATCH_ROWS: usize = 8192;

type Columns = [(FieldId, FieldRef)];

/// All of `rows` as one batch.
pub(crate) fn collect(rows: Rows<'_>) -> Result<RecordBatch> {
    let schema = rows.schema().clone();
    let batches = rows.collect::<Result<Vec<RecordBatch>>>()?;
    if batches.iter().any(|batch| batch.schema_ref().fields() != batches[0].schema_ref().fields()) {
        return Err(Error::invalid("the batches do not all have the same columns"));
    }
    Ok(concat_batches(&batches.first().map_or(schema, RecordBatch::schema), &batches)?)
}

impl Snapshot {
    /// Prepares to give rows new cells. `rows` has `_rowid` or `_rowaddr`, and the columns to change.
    ///
    /// One that this version lacks is passed over, and of several for one row the last wins. Only
    /// these cells are written. They are held in memory until then.
    pub fn prepare_update<'a>(&self, rows: impl Into<Rows<'a>>) -> Result<Pending> {
        let rows = rows.into();
        let columns = match_columns(&without_locator(rows.schema())?, self.manifest().schema())?;
        Ok(Pending::new(self, self.write_cells(rows, &columns)?))
    }

    /// Like [`prepare_update`](Self::prepare_update), but the columns are new, and NULL in every other row.
    pub fn prepare_add_columns<'a>(&self, rows: impl Into<Rows<'a>>) -> Result<Pending> {
        let rows = rows.into();
        let columns = self.new_columns(
            without_locator(rows.schema())?
                .fields()
                .iter()
                .map(|field| Field::clone(field).with_nullable(true)),
        )?;
        let written = self.write_cells(rows, &columns)?;
        Ok(Pending::new(
            self,
            std::iter::once(Action::AddColumns(columns)).chain(written).collect(),
        ))
    }

    /// `fields` with the ids, and the stored types, that they would get as the next columns.
    pub(crate) fn new_columns(
        &self,
        fields: impl Iterator<Item = Field>,
    ) -> Result<Vec<(FieldId, FieldRef)>> {
        let (schema, mut counters) = (self.manifest().schema(), self.manifest().counters());
        let old = schema.columns().map(|(id, field)| Ok((id, field.clone())));
        let all = schema.with_columns(
            old.chain(fields.map(|field| Ok((counters.take_field()?, Arc::new(field)))))
                .collect::<Result<_>>()?,
        )?;
        Ok(all.columns().skip(schema.ids().len()).map(|(id, field)| (id, field.clone())).collect())
    }

    fn write_cells(&self, rows: Rows<'_>, columns: &Columns) -> Result<Vec<Action>> {
        let (given, typed) = (
            rows.schema().clone(),
            Arc::new(ArrowSchema::new(
                columns.iter().map(|(_, field)| field.clone()).collect::<Vec<FieldRef>>(),
            )),
        );
        let (mut batches, mut places) = (Vec::new(), Vec::new());
        for batch in rows {
            let batch = batch?;
            if !batch
                .schema_ref()
                .fields()
                .iter()
                .map(|field| field.name())
                .eq(given.fields().iter().map(|field| field.name()))
            {
                return Err(Error::invalid("the batches do not all have the same columns"));
            }
            places.extend(
                self.row_ids(&batch)?
                    .into_iter()
                    .enumerate()
                    .filter_map(|(row, id)| Some((id?, (batches.len(), row)))),
            );
            let values =
                batch.columns().iter().zip(given.fields()).filter(|(_, field)| !is_locator(field));
            let values =
                values.zip(typed.fields()).map(|((values, _), field)| convert(values, field));
            batches.push(RecordBatch::try_new(typed.clone(), values.collect::<Result<_>>()?)?);
        }
        places.sort_unstable();
        let place = |id: RowId| places[places.partition_point(|(other, _)| *other <= id) - 1].1;
        let located =
            self.manifest().fragments().locate(&places.iter().map(|(id, _)| *id).collect());

        let mut actions = located
            .iter()
            .filter_map(|(fragment, _)| self.fold(fragment).transpose())
            .collect::<Result<Vec<Action>>>()?;
        let (batches, mut rest) = (batches.iter().collect::<Vec<&RecordBatch>>(), &located[..]);
        let progress = self
            .table
            .monitor()
            .start("updating", Some(located.iter().map(|(_, own)| own.len()).sum()));
        while !rest.is_empty() {
            let totals = rest.iter().take(SHARED_FRAGMENTS).scan(0, |total, (_, own)| {
                *total += own.len();
                Some(*total)
            });
            let (sharing, later) =
                rest.split_at(totals.take_while(|total| *total <= SHARED_ROWS).count().max(1));
            let rows: RowSet = sharing.iter().map(|(_, own)| own).collect();
            let picks: Vec<(usize, usize)> = rows.iter().map(place).collect();
            let values = picks.chunks(BATCH_ROWS).map(|picks| {
                progress
                    .advance(picks.len())
                    .and_then(|()| Ok(interleave_record_batch(&batches, picks)?))
            });
            actions.extend(self.write_layer(rows, columns, values)?.map(Action::Write));
            rest = later;
        }
        Ok(actions)
    }

    /// The row that each of a batch's `_rowid`, or else `_rowaddr`, names.
    fn row_ids(&self, batch: &RecordBatch) -> Result<Vec<Option<RowId>>> {
        let numbers = |name: &str| {
            batch
                .column_by_name(name)
                .map(|values| convert(values, &Field::new(name, DataType::UInt64, true)))
                .transpose()
        };
        if let Some(ids) = numbers(ROW_ID)? {
            return Ok(ids
                .as_primitive::<UInt64Type>()
                .iter()
                .map(|id| id.map(RowId::new))
                .collect());
        }
        let mut last: Option<&Arc<Fragment>> = None;
        let mut at = |address: RowAddress| {
            last = last
                .filter(|last| last.id == address.fragment())
                .or_else(|| self.manifest().fragments().get(address.fragment()));
            last?
                .rows
                .iter_at(std::iter::once(address.offset()..address.offset().saturating_add(1)))
                .next()
        };
        let addresses = numbers(ROW_ADDRESS)?;
        Ok(addresses
            .iter()
            .flat_map(|addresses| addresses.as_primitive::<UInt64Type>())
            .map(|address| at(address?.into()))
            .collect())
    }

    fn fold(&self, fragment: &Fragment) -> Result<Option<Action>> {
        let (layers, schema) = (layers_to_fold(fragment), self.manifest().schema());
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
        let values = self.reader.plan(read, None, false)?.within(Some(rows.clone())).run()?;
        let removed = layers.iter().map(|layer| layer.data.file.name.clone()).collect();
        Ok(self.write_layer(rows, &columns, values)?.map(|layer| Action::Fold {
            fragment: fragment.id,
            removed,
            layer,
        }))
    }

    fn write_layer(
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
        )?;
        values.try_for_each(|batch| writer.write(&batch?))?;
        Ok(Some(Arc::new(Layer::new(writer.finish()?, rows))))
    }
}

fn is_locator(field: &Field) -> bool {
    [ROW_ID, ROW_ADDRESS].contains(&field.name().as_str())
}

fn without_locator(schema: &ArrowSchema) -> Result<ArrowSchema> {
    let others: Vec<FieldRef> =
        schema.fields().iter().filter(|field| !is_locator(field)).cloned().collect();
    if others.is_empty() || others.len() == schema.fields().len() {
        return Err(Error::invalid(format!(
            "new cells need the column {ROW_ID} or {ROW_ADDRESS}, and at least one other"
        )));
    }
    Ok(ArrowSchema::new(others))
}
