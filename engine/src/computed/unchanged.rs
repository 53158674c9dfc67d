//! Finds the cells that a write leaves as they were, so that the columns computed from them stay current.

use arrow::array::{ArrayRef, make_comparator};
use arrow::compute::SortOptions;
use fragmenta_coverage::RowSet;
use fragmenta_format::FieldId;
use fragmenta_format::layers::canonical;

use crate::{Result, RowId, Snapshot};

impl Snapshot {
    /// Those of the live `rows` in which the column `field` has the value in `new` already.
    ///
    /// It reads and finds nothing unless a column is computed from `field`.
    pub(crate) fn unchanged(
        &self,
        field: FieldId,
        rows: &[RowId],
        new: &ArrayRef,
    ) -> Result<RowSet> {
        if !self
            .manifest()
            .computed()
            .iter()
            .any(|column| column.generator.inputs().contains(&field))
        {
            return Ok(RowSet::new());
        }
        let old = self.reader.take(rows, self.column(field).into_iter().collect())?;
        // This order is total, so it tells -0.0 from 0.0, as a function may.
        let compare = make_comparator(old.column(0), &canonical(new)?, SortOptions::default())?;
        Ok((0..rows.len()).filter(|row| compare(*row, *row).is_eq()).map(|row| rows[row]).collect())
    }
}
