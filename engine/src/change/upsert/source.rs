//! Buffering the input of an upsert, which must be read again after a conflict.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, AsArray, BooleanArray, BooleanBufferBuilder, RecordBatch, UInt64Array, new_null_array,
};
use arrow::buffer::BooleanBuffer;
use arrow::compute::concat;
use arrow::datatypes::{DataType, Field, Schema as ArrowSchema, SchemaRef, UInt64Type};
use fragmenta_format::{FieldId, Schema};
use fragmenta_memory::{Spool, groups, slices};

use crate::conform::convert;
use crate::conform::match_columns;
use crate::keys::{RowKeys, typed_like};
use crate::{Error, Result, Rows, Snapshot};

/// Small batches are concatenated up to this size, because a caller may pass one batch per row.
const JOINED_BYTES: usize = 256 << 10;

/// The buffered input rows of an upsert.
pub(super) struct Source {
    /// Each batch has some of the table's columns, and then a mask for each that tells which rows
    /// set it.
    pub(super) spool: Spool,
    /// The number of rows that set each column.
    named: BTreeMap<String, u64>,
}

impl Source {
    pub(super) fn read(snapshot: &Snapshot, rows: Rows<'_>) -> Result<Self> {
        let table = snapshot.manifest().schema();
        let memory = snapshot.memory();
        let mut spool = Spool::new(memory);
        let mut named = BTreeMap::new();
        let no_rows = RecordBatch::new_empty(rows.schema().clone());
        let mut rows = rows.peekable();
        let no_rows = rows.peek().is_none().then_some(Ok(no_rows));
        for group in groups(rows.chain(no_rows), JOINED_BYTES) {
            let mut group = group?;
            for batch in &group {
                for (_, field) in match_columns(batch.schema_ref(), table)? {
                    *named.entry(field.name().clone()).or_default() += batch.num_rows() as u64;
                }
            }
            // Only the last batch of a group can be large.
            for slice in group.pop().into_iter().flat_map(|last| slices(last, memory.batch_bytes()))
            {
                snapshot.table.monitor().check()?;
                group.push(slice);
                spool.push(joined(&std::mem::take(&mut group), table)?)?;
            }
            if !group.is_empty() {
                spool.push(joined(&group, table)?)?;
            }
        }
        Ok(Self { spool, named })
    }

    /// Returns the layout of the rows for an upsert into `table` by `keys`.
    pub(super) fn layout(&self, table: &Schema, keys: &[&str]) -> Result<SourceLayout> {
        if keys.is_empty() {
            return Err(Error::invalid("an upsert needs a key"));
        }
        self.named.keys().try_for_each(|name| table.field(name).map(drop))?;
        let given = table.columns().filter(|(_, field)| self.named.contains_key(field.name()));
        let (ids, mut fields): (Vec<FieldId>, Vec<Field>) =
            given.map(|(id, field)| (id, Field::clone(field).with_nullable(true))).unzip();
        let is_partial = |index: &usize| self.named[fields[*index].name()] < self.spool.row_count();
        let partial: Vec<usize> = (0..ids.len()).filter(is_partial).collect();
        let position = |key: &&str| {
            let (id, _) = table.field(key)?;
            let position = ids.iter().position(|other| *other == id);
            position
                .filter(|index| !partial.contains(index))
                .ok_or_else(|| Error::invalid(format!("the rows lack the key '{key}'")))
        };
        let keys = keys.iter().map(position).collect::<Result<_>>()?;
        fields.extend(partial.iter().map(|_| mask_field()));
        fields.push(Field::new("position", DataType::UInt64, false));
        Ok(SourceLayout { schema: Arc::new(ArrowSchema::new(fields)), ids, partial, keys })
    }

    /// Returns the rows in the form that `layout` describes.
    pub(super) fn batches(
        &self,
        layout: &SourceLayout,
    ) -> impl Iterator<Item = Result<RecordBatch>> {
        let mut next_position = 0;
        self.spool.batches().map(move |batch| {
            let batch = batch?;
            let rows = batch.num_rows();
            let width = batch.num_columns() / 2;
            let find = |field: &Field| {
                batch.schema_ref().fields()[..width]
                    .iter()
                    .position(|other| other.name() == field.name())
            };
            let values = layout.fields().iter().map(|field| match find(field) {
                Some(index) => typed_like(batch.column(index), field),
                None => Ok(new_null_array(field.data_type(), rows)),
            });
            let mut columns = values.collect::<Result<Vec<ArrayRef>>>()?;
            columns.extend(layout.partial.iter().map(|index| {
                match find(&layout.fields()[*index]) {
                    Some(index) => batch.column(width + index).clone(),
                    None => Arc::new(BooleanArray::new(BooleanBuffer::new_unset(rows), None)),
                }
            }));
            let positions = next_position..next_position + rows as u64;
            next_position = positions.end;
            columns.push(Arc::new(UInt64Array::from_iter_values(positions)));
            Ok(RecordBatch::try_new(layout.schema.clone(), columns)?)
        })
    }

    /// Returns the key columns of each batch.
    pub(super) fn keys(
        &self,
        layout: &SourceLayout,
    ) -> impl Iterator<Item = Result<Vec<ArrayRef>>> {
        self.batches(layout).map(|batch| Ok(layout.key_columns(&batch?).cloned().collect()))
    }
}

fn mask_field() -> Field {
    Field::new("is named", DataType::Boolean, false)
}

/// Concatenates `batches`. The result has each column of `table` that some batch has, and then the
/// masks of those columns.
fn joined(batches: &[RecordBatch], table: &Schema) -> Result<RecordBatch> {
    let matched = batches.iter().map(|batch| match_columns(batch.schema_ref(), table));
    let matched = matched.collect::<Result<Vec<_>>>()?;
    let mut fields = Vec::new();
    let mut columns = Vec::new();
    let mut masks = Vec::<ArrayRef>::new();
    for (id, field) in table.columns() {
        let positions =
            matched.iter().map(|columns| columns.iter().position(|(other, _)| *other == id));
        if positions.clone().all(|index| index.is_none()) {
            continue;
        }
        let mut parts = Vec::new();
        let mut mask = BooleanBufferBuilder::new(0);
        for (batch, index) in batches.iter().zip(positions) {
            mask.append_n(batch.num_rows(), index.is_some());
            parts.push(match index {
                Some(index) => convert(batch.column(index), field)?,
                None => new_null_array(field.data_type(), batch.num_rows()),
            });
        }
        fields.push(Field::clone(field).with_nullable(true));
        columns.push(concat(&Vec::from_iter(parts.iter().map(Arc::as_ref)))?);
        masks.push(Arc::new(BooleanArray::new(mask.finish(), None)));
    }
    if fields.is_empty() {
        return Err(Error::invalid("the rows of an upsert have no column, so they lack the key"));
    }
    fields.extend(masks.iter().map(|_| mask_field()));
    Ok(RecordBatch::try_new(Arc::new(ArrowSchema::new(fields)), [columns, masks].concat())?)
}

/// The columns of an upsert's rows: the values, a mask for each `partial` column, and the row's
/// position in the source.
pub(super) struct SourceLayout {
    pub(super) schema: SchemaRef,
    /// The field id of each value column.
    pub(super) ids: Vec<FieldId>,
    /// The positions of the columns that only some rows set.
    pub(super) partial: Vec<usize>,
    /// The positions of the key's columns.
    pub(super) keys: Vec<usize>,
}

impl SourceLayout {
    /// Returns the fields of the value columns.
    pub(super) fn fields(&self) -> &[Arc<Field>] {
        &self.schema.fields()[..self.ids.len()]
    }

    /// Returns which rows of `batch` set the column at `index`, or `None` if every source row does.
    pub(super) fn mask<'a>(
        &self,
        batch: &'a RecordBatch,
        index: usize,
    ) -> Option<&'a BooleanArray> {
        let number = self.partial.iter().position(|partial| *partial == index)?;
        Some(batch.column(self.ids.len() + number).as_boolean())
    }

    /// Returns the positions of the columns that an update may write, which are all except the
    /// keys.
    pub(super) fn cells(&self) -> impl Iterator<Item = usize> {
        (0..self.ids.len()).filter(|index| !self.keys.contains(index))
    }

    /// Returns the columns of `batch` at [`cells`](Self::cells), followed by its masks.
    pub(super) fn cells_of(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let masks = self.ids.len()..self.ids.len() + self.partial.len();
        Ok(batch.project(&Vec::from_iter(self.cells().chain(masks)))?)
    }

    pub(super) fn positions<'a>(&self, batch: &'a RecordBatch) -> &'a [u64] {
        batch.column(self.schema.fields().len() - 1).as_primitive::<UInt64Type>().values()
    }

    fn key_columns<'a>(&self, batch: &'a RecordBatch) -> impl Iterator<Item = &'a ArrayRef> {
        self.keys.iter().map(|index| batch.column(*index))
    }

    pub(super) fn keys_of(&self, batch: &RecordBatch) -> Result<RowKeys> {
        RowKeys::new(self.key_columns(batch))
    }
}
