//! From row ids to rows, and from a filter to row ids.

use std::sync::Arc;

use arrow::array::{RecordBatch, UInt64Array};
use arrow::compute::take_record_batch;
use fragmenta_coverage::{RowId, RowSet};
use fragmenta_format::{Entity, Error, Result};

use crate::search::Searcher;
use crate::{Column, Reader, ScanPlan, ScanStats, ids_in};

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
    /// The rows of a scan whose one column is the row id. Those that an index is sure of are not visited one by one.
    pub(crate) fn rows(&self) -> Result<(RowSet, ScanStats)> {
        let (files, live, mut plan) =
            (self.reader.files.metered(), self.reader.manifest.fragments().live(), self.clone());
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
        for batch in batches.by_ref() {
            rows |= &ids_in(batch?.column(0)).collect();
        }
        let mut stats = batches.stats();
        stats.bytes_read += files.folder().bytes_read();
        Ok((rows, stats))
    }
}
