//! Applies a delta or a rebuild to the table that stores a view's rows or an aggregate's state.
//!
//! A delta identifies rows by their values and not by row ids, so each row to delete has to be
//! looked up first.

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

use crate::delta::{Encoded, Keys, Probe, WeightedRows, inconsistent_delta, retyped};

/// The scan for rows to delete filters on this many leading columns, and on every indexed column.
/// The rows that pass are then compared in full.
const LEADING_COLUMNS: usize = 2;

/// The memory that a rebuild needs for each existing row, to recognize it among the new rows.
const KEPT_ROW_BYTES: usize = size_of::<(u128, RowId)>() + size_of::<usize>() + size_of::<bool>();

impl Probe for Snapshot {
    fn find(&self, keys: &Keys, session: &SessionState) -> Result<Vec<RecordBatch>> {
        scan_for_keys(self, keys, session)?.batches()?.collect()
    }
}

/// Returns a scan of the rows that have one of `keys`, and possibly others.
fn scan_for_keys(table: &Snapshot, keys: &Keys, session: &SessionState) -> Result<Scan> {
    Ok(keys.predicate(table, session)?.into_iter().fold(table.scan(), Scan::filter))
}

/// Calls `visit` with the id and the encoded values of each row.
fn for_each_row(scan: &Scan, mut visit: impl FnMut(RowId, &[u8])) -> Result<()> {
    for batch in scan.batches_with_ids()? {
        let batch = batch?;
        let ids = batch.column(0).as_primitive::<UInt64Type>();
        let encoded = Encoded::rows(&batch.columns()[1..])?;
        ids.values()
            .iter()
            .enumerate()
            .for_each(|(row, id)| visit(RowId::new(*id), encoded.get(row)));
    }
    Ok(())
}

/// Prepares the writes that apply a consolidated `delta`: deletes one stored copy of a row for each
/// unit of negative weight, and appends the rows with positive weights.
pub(super) fn patch(
    table: &Snapshot,
    delta: &WeightedRows,
    session: &SessionState,
) -> Result<Vec<Pending>> {
    let delta = delta.clone().with_columns(table.schema(), delta.rows.columns())?;
    let deleted = delta.retain(|row| delta.weights[row] < 0)?;
    let mut ids = Vec::new();
    if !deleted.is_empty() {
        let indexed: Vec<String> =
            table.indexes().into_iter().filter_map(|index| index.keys.into_iter().next()).collect();
        let columns = table.schema().fields().iter().zip(deleted.rows.columns()).enumerate();
        let filter_columns = columns.filter(|(position, (field, _))| {
            *position < LEADING_COLUMNS || indexed.contains(field.name())
        });
        let (exprs, values) = filter_columns
            .map(|(_, (field, values))| {
                (Expr::Column(Column::new_unqualified(field.name())), values.clone())
            })
            .unzip();

        let encoded = Encoded::rows(deleted.rows.columns())?;
        let mut copies_to_delete: HashMap<&[u8], i64> = deleted
            .weights
            .iter()
            .enumerate()
            .map(|(row, weight)| (encoded.get(row), -weight))
            .collect();
        for_each_row(&scan_for_keys(table, &Keys { exprs, values }, session)?, |id, row| {
            if let Some(count) = copies_to_delete.get_mut(row).filter(|count| **count > 0) {
                *count -= 1;
                ids.push(id);
            }
        })?;
        if copies_to_delete.values().any(|count| *count > 0) {
            return Err(inconsistent_delta());
        }
    }
    Ok(vec![
        table.prepare_delete(ids),
        table.prepare_append(delta.inserted_rows()?, &WriteOptions::new())?,
    ])
}

/// Prepares the writes that replace the table's contents with `rows`. Existing rows that are also
/// in `rows` are left in place, and are recognized by a 128-bit hash. If the hashes do not fit in
/// the memory limit, every row is rewritten.
pub(super) fn replace(table: &Snapshot, rows: Rows<'_>) -> Result<Vec<Pending>> {
    let count = table.row_count() as usize;
    let mut reservation = table.table().database().memory().reservation();
    let mut old = Vec::new();
    let has_hashes = reservation.try_grow(count * KEPT_ROW_BYTES) && {
        old.reserve_exact(count);
        match for_each_row(&table.scan(), |id, row| old.push((xxh3_128(row), id))) {
            // A damaged table is rewritten in full, which repairs it.
            Err(fragmenta::Error::Corrupt { .. }) => false,
            read => read.map(|()| true)?,
        }
    };
    if !has_hashes {
        let new = rows.map(|batch| retyped(table.schema(), &batch?));
        return Ok(vec![
            table.prepare_delete_where(&Predicate::all([]))?,
            table.prepare_append(Rows::new(table.schema().clone(), new), &WriteOptions::new())?,
        ]);
    }
    old.sort_unstable();
    // Equal rows are adjacent in `old`. For the equal hashes that start at `i`, `kept[i]` counts the rows matched so far.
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
    let deleted = old.iter().zip(is_kept).filter(|(_, is_kept)| !is_kept).map(|((_, id), _)| *id);
    Ok(vec![table.prepare_delete(deleted), added])
}

/// Commits `writes` together with the lineage that they bring the table to.
pub(super) fn commit(table: &Snapshot, writes: Vec<Pending>, lineage: &Lineage) -> Result<Outcome> {
    table
        .table()
        .commit("refresh_view", writes.into_iter().chain([table.prepare_advance(lineage)?]))
}
