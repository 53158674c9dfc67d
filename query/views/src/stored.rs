//! Changing a table's rows by their values. Its calls block.

use datafusion::arrow::array::{AsArray, BooleanArray, RecordBatch};
use datafusion::arrow::compute::filter_record_batch;
use datafusion::arrow::datatypes::UInt64Type;
use datafusion::common::Column;
use datafusion::execution::SessionState;
use datafusion::logical_expr::Expr;
use foldhash::HashMap;
use fragmenta::{Outcome, Pending, Predicate, Result, RowId, Rows, Scan, Snapshot, WriteOptions};
use fragmenta_format::Lineage;
use xxhash_rust::xxh3::xxh3_128;

use crate::delta::{Encoded, Keyed, Keys, Weighted, out_of_step, retyped};

/// The rows to delete are looked for by so many leading columns, and by those that have an index.
const LEADING_COLUMNS: usize = 2;

/// The memory that a rebuild takes to know one of the table's rows again.
const KEPT_ROW_BYTES: usize = size_of::<(u128, RowId)>() + size_of::<usize>() + size_of::<bool>();

impl Keyed for Snapshot {
    fn find(&self, keys: &Keys, state: &SessionState) -> Result<Vec<RecordBatch>> {
        narrowed(self, keys, state)?.batches()?.collect()
    }
}

fn narrowed(table: &Snapshot, keys: &Keys, state: &SessionState) -> Result<Scan> {
    Ok(keys.predicate(table, state)?.into_iter().fold(table.scan(), Scan::filter))
}

/// Calls `visit` with each row's id and its bytes.
fn each_row(scan: &Scan, mut visit: impl FnMut(RowId, &[u8])) -> Result<()> {
    for batch in scan.batches_with_ids()? {
        let batch = batch?;
        let (ids, encoded) =
            (batch.column(0).as_primitive::<UInt64Type>(), Encoded::rows(&batch.columns()[1..])?);
        ids.values()
            .iter()
            .enumerate()
            .for_each(|(row, id)| visit(RowId::new(*id), encoded.get(row)));
    }
    Ok(())
}

/// Prepares to apply a change.
pub(super) fn patch(
    table: &Snapshot,
    change: &Weighted,
    state: &SessionState,
) -> Result<Vec<Pending>> {
    let change = change.clone().with(table.schema(), change.rows.columns())?;
    let (gone, mut ids) = (change.retain(|row| change.weights[row] < 0)?, Vec::new());
    if !gone.is_empty() {
        let indexed: Vec<String> =
            table.indexes().into_iter().filter_map(|index| index.keys.into_iter().next()).collect();
        let columns = table.schema().fields().iter().zip(gone.rows.columns()).enumerate();
        let telling = columns
            .filter(|(at, (field, _))| *at < LEADING_COLUMNS || indexed.contains(field.name()));
        let (exprs, values) = telling
            .map(|(_, (field, values))| {
                (Expr::Column(Column::new_unqualified(field.name())), values.clone())
            })
            .unzip();

        let encoded = Encoded::rows(gone.rows.columns())?;
        let mut owed: HashMap<&[u8], i64> = gone
            .weights
            .iter()
            .enumerate()
            .map(|(row, weight)| (encoded.get(row), -weight))
            .collect();
        each_row(&narrowed(table, &Keys { exprs, values }, state)?, |id, row| {
            if let Some(count) = owed.get_mut(row).filter(|count| **count > 0) {
                *count -= 1;
                ids.push(id);
            }
        })?;
        if owed.values().any(|count| *count > 0) {
            return Err(out_of_step());
        }
    }
    Ok(vec![
        table.prepare_delete(ids),
        table.prepare_append(change.gained()?, &WriteOptions::new())?,
    ])
}

/// Prepares to make the table hold `rows`, and keeps those that it has already. It holds a hash of each, not the rows.
/// If those hashes do not fit the memory limit, it replaces every row.
pub(super) fn replace(table: &Snapshot, rows: Rows<'_>) -> Result<Vec<Pending>> {
    let (count, mut reservation) =
        (table.row_count() as usize, table.table().database().memory().reservation());
    let mut old = Vec::new();
    let is_read = reservation.try_grow(count * KEPT_ROW_BYTES) && {
        old.reserve_exact(count);
        match each_row(&table.scan(), |id, row| old.push((xxh3_128(row), id))) {
            // The new rows take the place of damaged ones.
            Err(fragmenta::Error::Corrupt { .. }) => false,
            read => read.map(|()| true)?,
        }
    };
    if !is_read {
        let new = rows.map(|batch| retyped(table.schema(), &batch?));
        return Ok(vec![
            table.prepare_delete_where(&Predicate::all([]))?,
            table.prepare_append(Rows::new(table.schema().clone(), new), &WriteOptions::new())?,
        ]);
    }
    old.sort_unstable();
    // At the first of some equal rows, how many of them are kept.
    let (mut kept, mut is_kept) = (vec![0; old.len()], vec![false; old.len()]);
    let new = rows.map(|batch| {
        let batch = retyped(table.schema(), &batch?)?;
        let encoded = Encoded::rows(batch.columns())?;
        let mut is_new = |row: usize| {
            let hash = xxh3_128(encoded.get(row));
            let first = old.partition_point(|(other, _)| *other < hash);
            let next = first + kept.get(first).unwrap_or(&0);
            let is_there = old.get(next).is_some_and(|(other, _)| *other == hash);
            if is_there {
                (kept[first], is_kept[next]) = (kept[first] + 1, true);
            }
            !is_there
        };
        Ok(filter_record_batch(
            &batch,
            &BooleanArray::from((0..batch.num_rows()).map(&mut is_new).collect::<Vec<bool>>()),
        )?)
    });
    let added =
        table.prepare_append(Rows::new(table.schema().clone(), new), &WriteOptions::new())?;
    let gone = old.iter().zip(is_kept).filter(|(_, is_kept)| !is_kept).map(|((_, id), _)| *id);
    Ok(vec![table.prepare_delete(gone), added])
}

/// Commits changes together with the versions that they follow from.
pub(super) fn commit(
    table: &Snapshot,
    changes: Vec<Pending>,
    lineage: &Lineage,
) -> Result<Outcome> {
    table
        .table()
        .commit("refresh_view", changes.into_iter().chain([table.prepare_advance(lineage)?]))
}
