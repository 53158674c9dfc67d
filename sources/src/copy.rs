//! Copies upstream tables as they are in a slot's snapshot.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use fragmenta::{Error, IndexSpec, Predicate, Result, Rows, Table, WriteOptions};

use crate::client::{Client, Row};
use crate::subsource::{Subsource, fields};
use crate::upstream;

/// Keeps `tables` from being rewritten until the transaction ends. Conflicts if one has been since the snapshot, because
/// PostgreSQL would then show it as empty.
pub(crate) fn lock(
    client: &mut Client,
    publication: &str,
    tables: &[&upstream::Table],
) -> Result<()> {
    // A read takes the same lock as `LOCK TABLE`, and needs no more than the right to read the published columns.
    tables.iter().try_for_each(|table| client.execute(&format!("{} LIMIT 0", table.select())))?;
    let now = upstream::describe(client, publication, None)?;
    match tables.iter().find(|table| !now.iter().any(|now| now.oid == table.oid && now.is_in_place))
    {
        Some(table) => {
            Err(Error::conflict(format!("table {} was rewritten upstream", table.quoted_name())))
        }
        None => Ok(()),
    }
}

/// Gives `subsource` the rows of `upstream`. If they cannot be stored, it stops.
pub(crate) fn copy(
    client: &mut Client,
    subsource: &mut Subsource,
    table: &Table,
    upstream: upstream::Table,
) -> Result<()> {
    client.start(&upstream.select())?;
    let mut reader =
        Reader { client, batch_bytes: table.database().memory().batch_bytes(), outcome: None };
    let written = write(&mut reader, subsource, table, upstream);
    // The connection serves the next table only after the last row of this one.
    while reader.outcome.is_none() {
        reader.next_rows();
    }
    reader.outcome.unwrap_or(Ok(()))?;
    subsource.stop_on_failure(table, written)
}

fn write(
    reader: &mut Reader<'_>,
    subsource: &mut Subsource,
    table: &Table,
    upstream: upstream::Table,
) -> Result<()> {
    let is_first = subsource.awaits_first_copy();
    let can_merge = subsource.error.is_none()
        && !upstream.published_key().is_empty()
        && upstream.published_key() == subsource.upstream.published_key();
    subsource.describe(table, upstream)?;
    let (columns, key) = (&subsource.upstream.columns, subsource.upstream.published_key());
    let schema = Arc::new(Schema::new(fields(columns)));
    let mut count = 0;
    let batches = std::iter::from_fn(|| reader.next_rows()).map(|rows| {
        count += rows.len() as u64;
        let texts =
            |at: usize| Vec::from_iter(rows.iter().map(|row| row.get(at).and_then(Option::as_ref)));
        let values = columns.iter().enumerate().map(|(at, column)| column.decode(&texts(at)));
        Ok(RecordBatch::try_new(schema.clone(), values.collect::<Result<_>>()?)?)
    });
    let rows = Rows::new(schema.clone(), batches);
    let key = Vec::from_iter(key.iter().map(String::as_str));
    // A merge keeps the computed cells of the rows that have not changed.
    match can_merge {
        true => {
            table.upsert(rows, &key, &WriteOptions::new().delete_missing(Predicate::all([])))?
        }
        false => table.overwrite(rows, &WriteOptions::new())?,
    };
    if table.snapshot()?.row_count() != count {
        return Err(Error::invalid("its upstream key is no longer unique"));
    }
    let can_be_indexed =
        |name: &&str| columns.iter().any(|column| column.name == *name && column.can_be_probed());
    if is_first && !key.is_empty() && key.iter().all(can_be_indexed) {
        table
            .create_index(&format!("{}_key", table.name().table()), IndexSpec::new("btree", key))?;
    }
    Ok(())
}

/// Reads a query's rows in batches. A connection's error is kept separately, because it must not stop the subsource.
struct Reader<'a> {
    client: &'a mut Client,
    batch_bytes: usize,
    /// How the query has ended, once it has.
    outcome: Option<Result<()>>,
}

impl Reader<'_> {
    fn next_rows(&mut self) -> Option<Vec<Row>> {
        let (mut rows, mut bytes) = (Vec::new(), 0);
        while self.outcome.is_none() && bytes < self.batch_bytes {
            match self.client.next_row() {
                Ok(Some(row)) => {
                    bytes += row
                        .iter()
                        .map(|value| {
                            size_of_val(value) + value.as_ref().map_or(0, |text| text.len())
                        })
                        .sum::<usize>();
                    rows.push(row);
                }
                outcome => self.outcome = Some(outcome.map(drop)),
            }
        }
        (!rows.is_empty()).then_some(rows)
    }
}
