//! Reads rows by id.

use std::sync::Arc;

use arrow::array::{RecordBatch, UInt64Array};
use arrow::compute::take_record_batch;
use fragmenta_coverage::{RowId, RowSet};
use fragmenta_format::{Entity, Error, Result};

use crate::{Column, Reader, ScanStats};

impl Reader {
    /// `columns` of those of `rows` that are live, in the table's order.
    pub(crate) fn read_rows(
        self: &Arc<Self>,
        rows: &RowSet,
        columns: Vec<Column>,
    ) -> Result<RecordBatch> {
        self.plan(columns, None, false)?.within(Some(rows.clone())).run()?.into_batch()
    }

    /// `columns` of `rows`, in the order given, repeats included. Each must be live.
    pub fn take(self: &Arc<Self>, rows: &[RowId], columns: Vec<Column>) -> Result<RecordBatch> {
        self.take_counted(rows, columns).map(|(batch, _)| batch)
    }

    /// [`take`](Self::take), and what it cost.
    pub(crate) fn take_counted(
        self: &Arc<Self>,
        rows: &[RowId],
        columns: Vec<Column>,
    ) -> Result<(RecordBatch, ScanStats)> {
        let distinct: RowSet = rows.iter().copied().collect();
        let mut batches = self.plan(columns, None, false)?.within(Some(distinct.clone())).run()?;
        let found = batches.rest()?;
        if found.num_rows() as u64 != distinct.len() {
            let absent = (&distinct - self.manifest.fragments().live()).first().unwrap_or_default();
            return Err(Error::NotFound {
                entity: Entity::Row,
                name: absent.to_string(),
                nearest: None,
            });
        }
        if rows.len() == 1 || found.num_columns() == 0 && found.num_rows() == rows.len() {
            return Ok((found, batches.stats()));
        }

        let located = self.manifest.fragments().locate(&distinct);
        let mut places: Vec<(RowId, u64)> =
            located.iter().flat_map(|(_, own)| own.iter()).zip(0..).collect();
        places.sort_unstable();
        let place = |row: &RowId| places[places.partition_point(|(other, _)| other < row)].1;
        Ok((
            take_record_batch(&found, &UInt64Array::from_iter_values(rows.iter().map(place)))?,
            batches.stats(),
        ))
    }
}
