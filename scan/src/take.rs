//! Reads rows by id, and finds the ids of the rows that pass a filter.

use std::sync::Arc;

use arrow::array::{RecordBatch, UInt64Array};
use arrow::compute::take_record_batch;
use fragmenta_coverage::{RowId, RowSet};
use fragmenta_format::{Entity, Error, Result};

use crate::search::Searcher;
use crate::{Column, Reader, ScanPlan, ScanStats};

impl Reader {
    /// Reads `columns` of the live rows among `rows`, in the table's order.
    pub(crate) fn read_rows(
        self: &Arc<Self>,
        rows: &RowSet,
        columns: Vec<Column>,
    ) -> Result<RecordBatch> {
        self.plan(columns, None, false)?.within(Some(rows.clone())).run()?.into_batch()
    }

    /// Reads `columns` of `rows` in the given order, including repeats. Fails if a row is not live.
    pub fn take(self: &Arc<Self>, rows: &[RowId], columns: Vec<Column>) -> Result<RecordBatch> {
        self.take_counted(rows, columns).map(|(batch, _)| batch)
    }

    /// Like [`take`](Self::take), but also returns what the read cost.
    pub fn take_counted(
        self: &Arc<Self>,
        rows: &[RowId],
        columns: Vec<Column>,
    ) -> Result<(RecordBatch, ScanStats)> {
        let distinct: RowSet = rows.iter().copied().collect();
        let mut batches = self.plan(columns, None, false)?.within(Some(distinct.clone())).run()?;
        let found = batches.rest()?;
        if found.num_rows() as u64 != distinct.len() {
            let absent = (&distinct - self.manifest.fragments().live()).first().unwrap_or_default();
            return Err(Error::missing(Entity::Row, absent));
        }
        if rows.len() == 1 || found.num_columns() == 0 && found.num_rows() == rows.len() {
            return Ok((found, batches.stats()));
        }

        let located = self.manifest.fragments().locate(&distinct);
        let mut places: Vec<(RowId, u64)> =
            located.iter().flat_map(|(_, rows)| rows.iter()).zip(0..).collect();
        places.sort_unstable();
        let place = |row: &RowId| places[places.partition_point(|(other, _)| other < row)].1;
        Ok((
            take_record_batch(&found, &UInt64Array::from_iter_values(rows.iter().map(place)))?,
            batches.stats(),
        ))
    }
}

impl ScanPlan {
    /// Runs a scan whose only column is the row id. Rows that an index is sure of are added as a set, and not one by
    /// one.
    pub(crate) fn rows(&self) -> Result<(RowSet, ScanStats)> {
        let files = self.reader.files.metered();
        let live = self.reader.manifest.fragments().live();
        let mut plan = self.clone();
        let mut rows = RowSet::new();
        if let Some(path) = &mut plan.path
            && let Some(search) = path.search.take()
        {
            let found = Searcher { files: &files, scannable: None }.run(&search)?;
            if path.rest.is_none() {
                rows = self.within.iter().fold(&found.sure & live, |rows, within| &rows & within);
            }
            plan = plan.within(Some(&found.possible - &rows));
        }
        let mut batches = plan.run()?;
        rows |= &batches.row_ids()?;
        let mut stats = batches.stats();
        stats.bytes_read += files.folder().bytes_read();
        Ok((rows, stats))
    }
}
