//! Writes merged changes to a subsource. An updated row keeps its id, and so its computed cells.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, UInt64Array};
use arrow::datatypes::UInt64Type;
use arrow::row::{RowConverter, SortField};
use foldhash::HashMap;
use fragmenta::{
    Error, Predicate, ROW_ID, Result, RowId, SearchMode, Snapshot, Table, Value, WriteOptions, col,
};

use crate::changes::ChangedRow;
use crate::pgoutput::Cell;
use crate::types::Column;
use crate::upstream;

/// Rows are looked up by a filter if the table has this many times more rows than are wanted. Otherwise it is scanned.
const PROBE_RATIO: u64 = 32;

/// Applies `rows`, whose stored identities have the columns at `identity`.
pub(crate) fn apply(
    table: &Table,
    upstream: &upstream::Table,
    identity: &[usize],
    rows: &[ChangedRow],
) -> Result<()> {
    let head = table.snapshot()?;
    let touched = Vec::from_iter(
        rows.iter().filter_map(|row| Some((row.stored.as_deref()?, row.cells.as_deref()))),
    );
    let ids = find(
        &head,
        upstream,
        identity,
        &Vec::from_iter(touched.iter().map(|(stored, _)| *stored)),
    )?;

    // An update writes the same columns of all its rows, so rows are grouped by the large values that they leave alone.
    let mut updates: BTreeMap<Vec<bool>, Vec<_>> = BTreeMap::new();
    let mut deleted = Vec::new();
    for (id, (stored, cells)) in ids.into_iter().zip(touched) {
        match cells {
            Some(cells) => updates
                .entry(cells.iter().map(|cell| *cell != Cell::Unchanged).collect())
                .or_default()
                .push((id, stored, cells)),
            None => deleted.push(id),
        }
    }
    let mut changes = Vec::from_iter((!deleted.is_empty()).then(|| head.prepare_delete(deleted)));
    for (mut is_written, rows) in updates {
        for (part, column) in identity.iter().enumerate() {
            is_written[*column] &=
                rows.iter().any(|(_, stored, cells)| stored[part] != cells[*column]);
        }
        let written = (0..is_written.len()).filter(|at| is_written[*at]);
        let mut columns = decode(
            &upstream.columns,
            written,
            &Vec::from_iter(rows.iter().map(|(.., cells)| *cells)),
        )?;
        if !columns.is_empty() {
            columns.push((
                ROW_ID,
                Arc::new(UInt64Array::from_iter_values(rows.iter().map(|(id, ..)| id.get()))),
            ));
            changes.push(head.prepare_update(RecordBatch::try_from_iter(columns)?)?);
        }
    }
    let new = Vec::from_iter(
        rows.iter().filter(|row| row.stored.is_none()).filter_map(|row| row.cells.as_deref()),
    );
    if let Some(first) = new.first() {
        let columns = decode(&upstream.columns, 0..first.len(), &new)?;
        changes
            .push(head.prepare_append(RecordBatch::try_from_iter(columns)?, &WriteOptions::new())?);
    }
    table.commit("follow", changes).map(drop)
}

/// Converts the cells at `positions` of `rows`, and names each array after its column.
fn decode<'a>(
    columns: &'a [Column],
    positions: impl Iterator<Item = usize>,
    rows: &[&[Cell]],
) -> Result<Vec<(&'a str, ArrayRef)>> {
    let convert = |at: usize| {
        let texts = rows.iter().map(|row| match &row[at] {
            Cell::Text(text) => Ok(Some(text)),
            Cell::Null => Ok(None),
            Cell::Unchanged => Err(Error::invalid(format!(
                "the upstream log lacks a new row's value in column '{}'",
                columns[at].name
            ))),
        });
        Ok((columns[at].name.as_str(), columns[at].decode(&texts.collect::<Result<Vec<_>>>()?)?))
    };
    positions.map(convert).collect()
}

/// Returns a different stored row for each of the `wanted` identities. A NULL matches a NULL.
fn find(
    head: &Snapshot,
    upstream: &upstream::Table,
    identity: &[usize],
    wanted: &[&[Cell]],
) -> Result<Vec<RowId>> {
    if wanted.is_empty() {
        return Ok(Vec::new());
    }
    let columns = Vec::from_iter(identity.iter().map(|at| upstream.columns[*at].clone()));
    let (names, values): (Vec<&str>, Vec<ArrayRef>) =
        decode(&columns, 0..columns.len(), wanted)?.into_iter().unzip();
    let converter = RowConverter::new(
        values.iter().map(|values| SortField::new(values.data_type().clone())).collect(),
    )?;
    let keys = converter.convert_columns(&values)?;
    let mut missing: HashMap<&[u8], Vec<usize>> = HashMap::default();
    keys.iter().enumerate().for_each(|(at, key)| missing.entry(key.data()).or_default().push(at));

    let mut scan = head.scan().search_mode(SearchMode::Full).select(names);
    if (wanted.len() as u64) < head.estimated_rows() / PROBE_RATIO {
        scan = scan.filter(candidates(upstream, &columns, &values));
    }
    let mut ids = vec![None; wanted.len()];
    for batch in scan.batches_with_ids()? {
        let batch = batch?;
        let stored = converter.convert_columns(&batch.columns()[1..])?;
        for (id, key) in batch.column(0).as_primitive::<UInt64Type>().values().iter().zip(&stored) {
            if let Some(at) = missing.get_mut(key.data()).and_then(Vec::pop) {
                ids[at] = Some(RowId::new(*id));
            }
        }
    }
    ids.into_iter().collect::<Option<_>>().ok_or_else(|| {
        Error::invalid("a row was changed upstream that the subsource does not have")
    })
}

/// Returns a filter that passes every row with one of the identities in `values`. It tests the table's key if it has one.
fn candidates(upstream: &upstream::Table, columns: &[Column], values: &[ArrayRef]) -> Predicate {
    let key = upstream.published_key();
    let probes = columns.iter().zip(values).filter(|(column, _)| {
        column.can_be_probed() && (key.is_empty() || key.contains(&column.name))
    });
    Predicate::all(probes.map(|(column, values)| {
        let present = (0..values.len()).filter(|row| values.is_valid(*row));
        let is_listed = col(&column.name).is_in(present.filter_map(|row| Value::at(values, row)));
        if values.null_count() > 0 { is_listed.or(col(&column.name).is_null()) } else { is_listed }
    }))
}
