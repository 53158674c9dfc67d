//! Upserts: a row updates the table rows that have its key, or is appended if there are none.
//!
//! `source` buffers the input, and `join` splits it into updates and inserts. Both commit together,
//! with a guard that makes the commit conflict if a concurrent write adds one of the keys.

mod join;
mod source;

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch};
use arrow::compute::concat;
use arrow::datatypes::{Field, Schema as ArrowSchema};
use fragmenta_format::layers::decoded_size;
use fragmenta_memory::Sorter;
use fragmenta_scan::ids_in;

use self::join::{Matches, join};
use self::source::{Source, SourceLayout};
use super::statements::with_ids;
use crate::keys::{Guard, LOOKUP_RATIO, RowKeys};
use crate::rows::fill_omitted;
use crate::{
    Batches, Database, Outcome, Pending, Predicate, ROW_ID, Result, RowId, Rows, Snapshot, Table,
    Value, WriteOptions, col,
};

/// An upsert with at most this many rows always looks up its keys with a filter, which an index can
/// answer.
const LOOKUP_KEYS: u64 = 64 << 10;

/// Approximate memory per value in a filter, excluding variable-length data.
const FILTER_VALUE_BYTES: usize = 256;

/// Maximum number of rows whose stored cells are read at once, to fill in the values that they
/// omit.
const FILL_ROWS: usize = 8192;

impl Snapshot {
    /// Prepares an upsert. See [`Table::upsert`]. Returns the update and the delete, if any, and then the append.
    pub fn prepare_upsert<'a>(
        &self,
        rows: impl Into<Rows<'a>>,
        keys: &[&str],
        options: &WriteOptions,
    ) -> Result<Vec<Pending>> {
        let source = Source::read(self, rows.into()).map_err(|error| options.explain(error))?;
        self.prepare_upsert_of(&source, keys, options)
    }

    fn prepare_upsert_of(
        &self,
        source: &Source,
        keys: &[&str],
        options: &WriteOptions,
    ) -> Result<Vec<Pending>> {
        let layout = source.layout(self.manifest().schema(), keys)?;
        let mut options = options.clone();
        let deletes_missing = options.deletes_missing.take();
        let stored = self.stored_keys(source, &layout)?;
        let Matches { updated, rows, is_updated, new } =
            join(self, source, &layout, stored, deletes_missing.is_some())?;
        let update = is_updated.contains(&true).then(|| {
            self.prepare_update(self.updated_cells(updated, &is_updated, &layout)?)?
                .depending_on(keys)
        });
        let update = update.transpose()?;
        let delete = deletes_missing.zip(rows).map(|(filter, matched)| {
            self.prepare_delete_except(&filter, &matched)?.depending_on(keys)
        });
        let delete = delete.transpose()?;
        let append = self.prepare_append(self.inserted_rows(new, &layout)?, &options)?;
        let fields = layout.keys.iter().map(|index| layout.ids[*index]).collect();
        let guard =
            Guard::of_keys(self, fields, source.keys(&layout).map(|keys| RowKeys::new(&keys?)))?;
        Ok(update
            .into_iter()
            .chain(delete)
            .chain([Pending { guard: Some(guard), ..append }])
            .collect())
    }

    /// Reads the id and key of every table row that may have a key of `source`.
    fn stored_keys(&self, source: &Source, layout: &SourceLayout) -> Result<Batches> {
        let names = || layout.keys.iter().map(|index| layout.fields()[*index].name().as_str());
        let scan = self.scan().select(names());
        if source.spool.row_count() > LOOKUP_KEYS.max(self.estimated_rows() / LOOKUP_RATIO) {
            return scan.batches_to_change();
        }
        let mut values = vec![Vec::new(); layout.keys.len()];
        let mut reservation = self.memory().reservation();
        for keys in source.keys(layout) {
            for (values, keys) in values.iter_mut().zip(keys?) {
                if !reservation.try_grow(4 * decoded_size(&keys) + FILTER_VALUE_BYTES * keys.len())
                {
                    return scan.batches_to_change();
                }
                // Copy the column. Each value is a slice of it, and a column that was read back
                // from disk would keep its whole batch in memory.
                let keys = concat(&[&keys, &keys.slice(0, 0)])?;
                values.extend((0..keys.len()).filter_map(|row| Value::at(&keys, row)));
            }
        }
        let any_of = names().zip(values).map(|(name, values)| col(name).is_in(values));
        scan.filter(Predicate::all(any_of)).batches_to_change()
    }

    /// Returns the new cells of the matched rows, in the form that
    /// [`prepare_update`](Self::prepare_update) expects.
    ///
    /// A row that omits an updated column gets its stored value again. That keeps the update to one
    /// layer, however many different sets of columns the rows have.
    fn updated_cells<'a>(
        &'a self,
        updated: Sorter,
        is_updated: &[bool],
        layout: &'a SourceLayout,
    ) -> Result<Rows<'a>> {
        // A sorted batch has the row ids, then the values, then the masks.
        let first_mask = 1 + layout.cells().count();
        let columns = (1..).zip(layout.cells()).filter(|(_, index)| is_updated[*index]).map(
            |(values, index)| {
                let mask = layout.partial.iter().position(|partial| *partial == index);
                (layout.fields()[index].clone(), values, mask.map(|number| first_mask + number))
            },
        );
        let columns = Vec::from_iter(columns);
        let fields = Vec::from_iter(columns.iter().map(|(field, ..)| field.clone()));
        let id = Field::new(ROW_ID, arrow::datatypes::DataType::UInt64, false);
        let schema = Arc::new(ArrowSchema::new([&[Arc::new(id)], &fields[..]].concat()));
        let mut sorted = self.sorted(updated)?;
        let cells = Arc::new(ArrowSchema::new(fields));
        let batches =
            std::iter::from_fn(move || sorted.next_at_most(FILL_ROWS)).map(move |batch| {
                let batch = batch?;
                let values = columns.iter().map(|(field, values, mask)| {
                    let ids = batch.column(0);
                    let values = batch.column(*values);
                    match mask.map(|mask| batch.column(mask).as_boolean()) {
                        Some(mask) if mask.false_count() > 0 => {
                            self.filled(field, ids, values, mask)
                        }
                        _ => Ok(values.clone()),
                    }
                });
                let values = RecordBatch::try_new(cells.clone(), values.collect::<Result<_>>()?)?;
                with_ids(batch.column(0).clone(), &values)
            });
        Ok(Rows::new(schema, batches))
    }

    /// Returns `values` for the rows `ids`, with the stored value wherever `is_named` is false.
    fn filled(
        &self,
        field: &Field,
        ids: &ArrayRef,
        values: &ArrayRef,
        is_named: &BooleanArray,
    ) -> Result<ArrayRef> {
        let unnamed = ids_in(ids).zip(is_named.values()).filter(|(_, is_named)| !is_named);
        let stored =
            self.take(&unnamed.map(|(id, _)| id).collect::<Vec<RowId>>(), [field.name()])?;
        fill_omitted(values, is_named, stored.column(0))
    }

    /// Returns the rows to insert, in source order. A row that omits a column gets its default.
    fn inserted_rows(&self, new: Sorter, layout: &SourceLayout) -> Result<Rows<'static>> {
        let schema = Arc::new(ArrowSchema::new(layout.fields().to_vec()));
        let (snapshot, partial, values_schema) =
            (self.clone(), layout.partial.clone(), schema.clone());
        let batches = self.sorted(new)?.map(move |batch| {
            let batch = batch?;
            let (values, masks) = batch.columns()[1..].split_at(values_schema.fields().len());
            let mut values = values.to_vec();
            for (index, is_named) in partial.iter().zip(masks) {
                let name = values_schema.field(*index).name();
                values[*index] =
                    snapshot.with_defaults(name, &values[*index], is_named.as_boolean())?;
            }
            Ok(RecordBatch::try_new(values_schema.clone(), values)?)
        });
        Ok(Rows::new(schema, batches))
    }
}

impl Table {
    /// Updates the rows whose `keys` columns match a row of `rows`, and appends the unmatched rows,
    /// in one commit.
    ///
    /// Batches may have different columns, and a row sets only the columns that its batch has. If
    /// several rows have the same key, the last value for each column wins. A key that contains a
    /// NULL matches no row.
    pub fn upsert<'a>(
        &self,
        rows: impl Into<Rows<'a>>,
        keys: &[&str],
        options: &WriteOptions,
    ) -> Result<Outcome> {
        let rows = rows.into();
        let wanted = if options.adds_columns() {
            rows.schema().clone()
        } else {
            ArrowSchema::empty().into()
        };
        let (head, _) = self.snapshot()?.with_columns_of(&wanted)?;
        let source = Source::read(&head, rows).map_err(|error| options.explain(error))?;
        self.retrying(|table| {
            let (head, added) = table.snapshot()?.with_columns_of(&wanted)?;
            let changes = head.prepare_upsert_of(&source, keys, options)?;
            table.commit("upsert", added.into_iter().chain(changes))
        })
    }
}

impl Database {
    /// Merges the rows that have the same `keys`, as an [upsert](Table::upsert) into an empty table
    /// would.
    pub fn merge_duplicates<'a>(
        &self,
        rows: impl Into<Rows<'a>>,
        keys: &[&str],
    ) -> Result<Rows<'static>> {
        let rows = rows.into();
        let scratch = Self::in_memory().with(self.settings.clone());
        let empty = scratch.create_table("rows", rows.schema().clone())?.snapshot()?;
        let source = Source::read(&empty, rows)?;
        let layout = source.layout(empty.manifest().schema(), keys)?;
        let Matches { new, .. } = join(&empty, &source, &layout, std::iter::empty(), false)?;
        Ok(Rows::new(empty.schema().clone(), empty.inserted_rows(new, &layout)?))
    }
}
