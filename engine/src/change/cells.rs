//! Buffering the new cells of an update, and sorting them into the order in which they are written.

use std::sync::Arc;

use arrow::array::{BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use arrow::datatypes::{FieldRef, Schema as ArrowSchema};
use fragmenta_coverage::RowSet;
use fragmenta_format::FieldId;
use fragmenta_memory::{Sorter, Spool, slices, sort_keys, with_sort_keys};

use super::update_layout::UpdateLayout;
use crate::conform::{check_length, convert};
use crate::{Error, Result, RowId, Rows, Snapshot};

/// Columns of a table, each with its field id.
pub(crate) type Columns = [(FieldId, FieldRef)];

/// New values for some columns of some rows. If a row occurs more than once, its last values win.
pub(super) struct Cells {
    /// Each batch has the row ids, and then the values.
    spool: Spool,
    pub(super) rows: RowSet,
}

impl Cells {
    pub(super) fn new(snapshot: &Snapshot) -> Self {
        Self { spool: Spool::new(snapshot.memory()), rows: RowSet::new() }
    }

    /// Buffers `rows`, whose values belong to `columns`.
    pub(super) fn read(
        snapshot: &Snapshot,
        rows: Rows<'_>,
        layout: &UpdateLayout,
        columns: &Columns,
    ) -> Result<Self> {
        let fields: Vec<FieldRef> = columns.iter().map(|(_, field)| field.clone()).collect();
        let given = rows.schema().clone();
        let typed = Arc::new(ArrowSchema::new(fields));
        let names = |schema: &ArrowSchema| -> Vec<String> {
            schema.fields().iter().map(|field| field.name().clone()).collect()
        };
        let mut cells = Self::new(snapshot);
        for batch in rows {
            let batch = batch?;
            if names(batch.schema_ref()) != names(&given) {
                return Err(Error::invalid("the batches do not all have the same columns"));
            }
            for batch in slices(batch, snapshot.memory().batch_bytes()) {
                snapshot.table.monitor().check()?;
                let values = layout.values.iter().zip(typed.fields());
                let values =
                    values.map(|(position, field)| convert(batch.column(*position), field));
                let values = RecordBatch::try_new(typed.clone(), values.collect::<Result<_>>()?)?;
                for ((id, _), values) in columns.iter().zip(values.columns()) {
                    check_length(values, snapshot.manifest().schema(), *id)?;
                }
                cells.push(&layout.row_ids(snapshot, &batch)?, &values)?;
            }
        }
        Ok(cells)
    }

    /// Adds each row of `values` whose entry in `ids` is not `None`.
    pub(super) fn push(&mut self, ids: &[Option<RowId>], values: &RecordBatch) -> Result<()> {
        self.rows |= &ids.iter().flatten().copied().collect();
        self.spool.push(keyed(ids.iter().map(|id| id.map(RowId::get)).collect(), values)?)
    }

    /// Returns the values in the order in which they were added.
    pub(super) fn into_cursor(self) -> Cursor {
        Cursor::new(self.spool.into_batches())
    }

    /// Returns the values for the rows of `groups`, ordered by group and then by row id. Every row
    /// in `groups` must have been added.
    pub(super) fn sort(self, snapshot: &Snapshot, groups: &[&RowSet]) -> Result<Cursor> {
        let ranking = Ranking::new(groups);
        let mut sorter = Sorter::new(snapshot.memory());
        for batch in self.spool.into_batches() {
            snapshot.table.monitor().check()?;
            let mut batch = batch?;
            let ranks = sort_keys(&batch).iter().map(|id| ranking.rank(RowId::new(*id))).collect();
            batch.remove_column(0);
            sorter.push(keyed(ranks, &batch)?)?;
        }
        let mut sorted = snapshot.sorted(sorter)?;
        Ok(Cursor::new(std::iter::from_fn(move || sorted.next_distinct().transpose())))
    }
}

/// Returns the rows of `values` whose key is not `None`, with the key as the first column.
fn keyed(keys: Vec<Option<u64>>, values: &RecordBatch) -> Result<RecordBatch> {
    let has_key = BooleanArray::from(Vec::from_iter(keys.iter().map(Option::is_some)));
    with_sort_keys(keys.into_iter().flatten().collect(), &filter_record_batch(values, &has_key)?)
}

/// Maps each row of some disjoint groups to a sort key that orders rows by group and then by row
/// id. The keys are not consecutive.
struct Ranking<'a>(Vec<RankedGroup<'a>>);

/// One group of a [`Ranking`], which keeps its groups sorted by `first`. The id ranges of groups
/// from different partitions may overlap.
struct RankedGroup<'a> {
    rows: &'a RowSet,
    first: RowId,
    first_rank: u64,
    /// The highest row id in this group or any earlier one. It bounds the backward search for a
    /// row.
    max_id: RowId,
}

impl<'a> Ranking<'a> {
    fn new(groups: &[&'a RowSet]) -> Self {
        let mut ranked = Vec::new();
        let mut first_rank = 0;
        for rows in groups {
            if let Some((first, max_id)) = rows.first().zip(rows.last()) {
                ranked.push(RankedGroup { rows, first, first_rank, max_id });
                first_rank += max_id.get() - first.get() + 1;
            }
        }
        ranked.sort_unstable_by_key(|group| group.first);
        for index in 1..ranked.len() {
            ranked[index].max_id = ranked[index].max_id.max(ranked[index - 1].max_id);
        }
        Self(ranked)
    }

    fn rank(&self, id: RowId) -> Option<u64> {
        let begun = &self.0[..self.0.partition_point(|group| group.first <= id)];
        let mut near = begun.iter().rev().take_while(|group| group.max_id >= id);
        let group = near.find(|group| group.rows.contains(id))?;
        Some(group.first_rank + (id.get() - group.first.get()))
    }
}

/// Reads buffered values in order, in slices whose size the caller chooses.
pub(super) struct Cursor {
    batches: Box<dyn Iterator<Item = Result<RecordBatch>>>,
    rest: Option<RecordBatch>,
}

impl Cursor {
    /// Wraps `batches`, whose first column is a sort key that the cursor omits.
    fn new(batches: impl Iterator<Item = Result<RecordBatch>> + 'static) -> Self {
        Self { batches: Box::new(batches), rest: None }
    }

    /// Returns between one and `max_rows` of the next rows. Panics if no row is left.
    pub(super) fn next(&mut self, max_rows: usize) -> Result<RecordBatch> {
        let batch = self.rest.take().map(Ok).or_else(|| self.batches.next());
        let batch = batch.expect("every row that is written has cells")?;
        let count = batch.num_rows().min(max_rows);
        self.rest =
            (count < batch.num_rows()).then(|| batch.slice(count, batch.num_rows() - count));
        let mut values = batch.slice(0, count);
        values.remove_column(0);
        Ok(values)
    }
}
