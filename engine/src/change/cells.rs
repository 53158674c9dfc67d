//! The new cells of an update, by row.

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::compute::interleave_record_batch;
use arrow::datatypes::{DataType, Field, FieldRef, Schema as ArrowSchema, UInt64Type};
use fragmenta_coverage::RowSet;
use fragmenta_format::{FieldId, Fragment};

use crate::{Error, ROW_ADDRESS, ROW_ID, Result, RowAddress, RowId, Rows, Snapshot, convert};

pub(crate) type Columns = [(FieldId, FieldRef)];

/// Values for some columns of some rows, in memory.
pub(super) struct Cells<'a> {
    pub(super) columns: &'a Columns,
    batches: Vec<RecordBatch>,
    /// Ascending. Of several for one row, the last counts.
    places: Vec<(RowId, (usize, usize))>,
}

impl<'a> Cells<'a> {
    /// `rows` has `_rowid` or `_rowaddr`, and values for `columns` in their order.
    pub(super) fn new(snapshot: &Snapshot, rows: Rows<'_>, columns: &'a Columns) -> Result<Self> {
        let fields: Vec<FieldRef> = columns.iter().map(|(_, field)| field.clone()).collect();
        let (given, typed) = (rows.schema().clone(), Arc::new(ArrowSchema::new(fields)));
        let names = |schema: &ArrowSchema| -> Vec<String> {
            schema.fields().iter().map(|field| field.name().clone()).collect()
        };
        let (mut batches, mut places) = (Vec::new(), Vec::new());
        for batch in rows {
            let batch = batch?;
            if names(batch.schema_ref()) != names(&given) {
                return Err(Error::invalid("the batches do not all have the same columns"));
            }
            let ids = row_ids(snapshot, &batch)?.into_iter().enumerate();
            places.extend(ids.filter_map(|(row, id)| Some((id?, (batches.len(), row)))));
            let values =
                batch.columns().iter().zip(given.fields()).filter(|(_, field)| !is_locator(field));
            let values =
                values.zip(typed.fields()).map(|((values, _), field)| convert(values, field));
            batches.push(RecordBatch::try_new(typed.clone(), values.collect::<Result<_>>()?)?);
        }
        places.sort_unstable();
        Ok(Self { columns, batches, places })
    }

    pub(super) fn rows(&self) -> RowSet {
        self.places.iter().map(|(id, _)| *id).collect()
    }

    /// The values for some of its rows, of which there must be one at least.
    pub(super) fn of(&self, rows: impl IntoIterator<Item = RowId>) -> Result<RecordBatch> {
        let place =
            |id: RowId| self.places[self.places.partition_point(|(other, _)| *other <= id) - 1].1;
        let picks: Vec<(usize, usize)> = rows.into_iter().map(place).collect();
        Ok(interleave_record_batch(&self.batches.iter().collect::<Vec<&RecordBatch>>(), &picks)?)
    }
}

/// The row that each of a batch's `_rowid`, or else `_rowaddr`, names.
fn row_ids(snapshot: &Snapshot, batch: &RecordBatch) -> Result<Vec<Option<RowId>>> {
    let numbers = |name: &str| {
        batch
            .column_by_name(name)
            .map(|values| convert(values, &Field::new(name, DataType::UInt64, true)))
            .transpose()
    };
    if let Some(ids) = numbers(ROW_ID)? {
        return Ok(ids.as_primitive::<UInt64Type>().iter().map(|id| id.map(RowId::new)).collect());
    }
    let mut last: Option<&Arc<Fragment>> = None;
    let mut at = |address: RowAddress| {
        last = last
            .filter(|last| last.id == address.fragment())
            .or_else(|| snapshot.manifest().fragments().get(address.fragment()));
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

fn is_locator(field: &Field) -> bool {
    [ROW_ID, ROW_ADDRESS].contains(&field.name().as_str())
}

pub(super) fn without_locator(schema: &ArrowSchema) -> Result<ArrowSchema> {
    let others: Vec<FieldRef> =
        schema.fields().iter().filter(|field| !is_locator(field)).cloned().collect();
    if others.is_empty() || others.len() == schema.fields().len() {
        return Err(Error::invalid(format!(
            "new cells need the column {ROW_ID} or {ROW_ADDRESS}, and at least one other"
        )));
    }
    Ok(ArrowSchema::new(others))
}
