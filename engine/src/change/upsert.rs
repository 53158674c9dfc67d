//! Upserts: rows update those that have their key, in the columns that they name, or are appended.

use std::slice;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray, RecordBatch, UInt32Array, new_null_array};
use arrow::compute::{concat, filter, interleave, take};
use arrow::datatypes::{Field, Schema as ArrowSchema};
use fragmenta_format::{FieldId, Schema};
use fragmenta_scan::ids_in;

use super::KeyTable;
use super::statements::with_ids;
use crate::conform::match_columns;
use crate::{
    Error, Outcome, Pending, Predicate, Result, RowId, Rows, Snapshot, Table, Value, WriteOptions,
    col, convert,
};

/// One column of an upsert's rows, over all its batches.
struct Given {
    id: FieldId,
    /// The table's column, made nullable.
    field: Field,
    values: ArrayRef,
    /// For each row, whether its batch has this column.
    is_named: Vec<bool>,
}

impl Given {
    /// Each column of the table that some batch has.
    fn all(batches: &[RecordBatch], table: &Schema) -> Result<Vec<Self>> {
        let matched = batches.iter().map(|batch| match_columns(batch.schema_ref(), table));
        let matched = matched.collect::<Result<Vec<_>>>()?;
        let mut columns = Vec::new();
        for (id, field) in table.columns() {
            let positions =
                matched.iter().map(|columns| columns.iter().position(|(other, _)| *other == id));
            if positions.clone().all(|at| at.is_none()) {
                continue;
            }
            let (mut parts, mut is_named) = (Vec::new(), Vec::new());
            for (batch, at) in batches.iter().zip(positions) {
                is_named.extend(std::iter::repeat_n(at.is_some(), batch.num_rows()));
                parts.push(match at {
                    Some(at) => convert(batch.column(at), field)?,
                    None => new_null_array(field.data_type(), batch.num_rows()),
                });
            }
            let values = concat(&Vec::from_iter(parts.iter().map(Arc::as_ref)))?;
            columns.push(Self {
                id,
                field: Field::clone(field).with_nullable(true),
                values,
                is_named,
            });
        }
        Ok(columns)
    }

    /// For the last row of each key, the last row with that key that names this column.
    /// `last` gives each row the last row that has its key.
    fn sources(&self, last: &[u32]) -> Vec<Option<u32>> {
        let mut sources = vec![None; last.len()];
        for (row, last) in (0..).zip(last).filter(|(row, _)| self.is_named[*row as usize]) {
            sources[*last as usize] = Some(row);
        }
        sources
    }
}

fn batch_of(columns: Vec<(Field, ArrayRef)>) -> Result<RecordBatch> {
    let (fields, values): (Vec<Field>, _) = columns.into_iter().unzip();
    Ok(RecordBatch::try_new(Arc::new(ArrowSchema::new(fields)), values)?)
}

impl Snapshot {
    /// Prepares [`Table::upsert`]: the update, and then the append.
    pub fn prepare_upsert(
        &self,
        rows: &RecordBatch,
        keys: &[&str],
        options: &WriteOptions,
    ) -> Result<Vec<Pending>> {
        self.prepare_upsert_of(slice::from_ref(rows), keys, options)
    }

    fn prepare_upsert_of(
        &self,
        batches: &[RecordBatch],
        keys: &[&str],
        options: &WriteOptions,
    ) -> Result<Vec<Pending>> {
        let columns = Given::all(batches, self.manifest().schema())?;
        let key_columns = self.key_columns(&columns, keys)?;
        let key_rows = key_columns.iter().map(|key| (key.field.clone(), key.values.clone()));
        let key_rows = batch_of(key_rows.collect())?;
        let table = KeyTable::new(key_rows.columns(), key_rows.schema_ref().fields().iter())?;
        let last = (0..).zip(table.find(key_rows.columns())?);
        let last: Vec<u32> = last.map(|(row, last)| last.unwrap_or(row)).collect();

        // An index can answer this, and the keys' table then tells which of the rows have a whole key.
        let any_of = |Given { field, values, .. }: &&Given| {
            col(field.name().as_str())
                .is_in((0..values.len()).filter_map(|row| Value::at(values, row)))
        };
        let near = self
            .all_passing(Predicate::all(key_columns.iter().map(any_of)))
            .select(key_columns.iter().map(|key| key.field.name().as_str()))
            .collect_with_ids()?;
        let found = table.find(&near.columns()[1..])?;
        let is_found: BooleanArray = found.iter().map(|row| Some(row.is_some())).collect();
        let (ids, found) =
            (filter(near.column(0), &is_found)?, Vec::from_iter(found.into_iter().flatten()));
        let mut is_new: Vec<bool> = (0..).zip(&last).map(|(row, last)| row == *last).collect();
        found.iter().for_each(|row| is_new[*row as usize] = false);

        let (mut updated, mut appended) = (Vec::new(), Vec::new());
        for column in &columns {
            let sources = column.sources(&last);
            let new = sources.iter().zip(&is_new).filter(|(_, is_new)| **is_new);
            let new: UInt32Array = new.map(|(source, _)| *source).collect();
            appended.push((column.field.clone(), take(&column.values, &new, None)?));
            let sources = Vec::from_iter(found.iter().map(|row| sources[*row as usize]));
            let is_key = key_columns.iter().any(|key| key.id == column.id);
            if !is_key && sources.iter().any(Option::is_some) {
                updated.push((column.field.clone(), self.updated_cells(column, &ids, &sources)?));
            }
        }
        let update = (!updated.is_empty())
            .then(|| self.prepare_update(with_ids(ids, &batch_of(updated)?)?)?.depending_on(keys));
        let append = self.prepare_append(batch_of(appended)?, options)?;
        update.into_iter().chain([append.guarding_keys(&key_rows)]).collect()
    }

    fn key_columns<'a>(&self, columns: &'a [Given], keys: &[&str]) -> Result<Vec<&'a Given>> {
        if keys.is_empty() {
            return Err(Error::invalid("an upsert needs a key"));
        }
        let column = |key: &&str| {
            let (id, _) = self.manifest().schema().field(key)?;
            let given = columns.iter().find(|column| column.id == id);
            given
                .filter(|column| !column.is_named.contains(&false))
                .ok_or_else(|| Error::invalid(format!("the rows lack the key '{key}'")))
        };
        keys.iter().map(column).collect()
    }

    /// The cells of `column` for the rows `ids`: that of its source, or the stored one for a row that has none.
    ///
    /// Writing the stored cells again keeps the update to one layer, however many sets of columns the rows name.
    fn updated_cells(
        &self,
        column: &Given,
        ids: &ArrayRef,
        sources: &[Option<u32>],
    ) -> Result<ArrayRef> {
        let unnamed = ids_in(ids).zip(sources).filter(|(_, source)| source.is_none());
        let unnamed: Vec<RowId> = unnamed.map(|(id, _)| id).collect();
        if unnamed.is_empty() {
            return Ok(take(&column.values, &UInt32Array::from_iter(sources), None)?);
        }
        let stored = self.take(&unnamed, [column.field.name()])?;
        let mut kept = 0..;
        let picks = sources.iter().filter_map(|source| match source {
            Some(row) => Some((0, *row as usize)),
            None => kept.next().map(|row| (1, row)),
        });
        Ok(interleave(&[&column.values, stored.column(0)], &Vec::from_iter(picks))?)
    }
}

impl Table {
    /// Updates the rows that have the `keys` of one of `rows`, and appends the rest, in one commit.
    ///
    /// Batches may have different columns, and a row sets only the cells that its batch has. Of several rows with
    /// one key, the last that has a column gives its cell. A key with a NULL matches no row. `rows` are held in memory.
    pub fn upsert<'a>(
        &self,
        rows: impl Into<Rows<'a>>,
        keys: &[&str],
        options: &WriteOptions,
    ) -> Result<Outcome> {
        let rows = rows.into();
        let no_rows = RecordBatch::new_empty(rows.schema().clone());
        let mut batches = rows.collect::<Result<Vec<RecordBatch>>>()?;
        if batches.is_empty() {
            batches.push(no_rows);
        }
        self.retrying(|table| {
            table.commit("upsert", table.snapshot()?.prepare_upsert_of(&batches, keys, options)?)
        })
    }
}
