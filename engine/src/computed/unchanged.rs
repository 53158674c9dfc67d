//! Finding the cells that a write does not change, so that the columns computed from them stay
//! current.

use arrow::array::{ArrayRef, make_comparator};
use arrow::compute::SortOptions;
use fragmenta_coverage::RowSet;
use fragmenta_format::FieldId;
use fragmenta_format::layers::canonical;

use crate::{Result, RowId, Snapshot};

impl Snapshot {
    /// Returns the live `rows` whose stored value in `field` equals their value in `new`.
    ///
    /// If no column is computed from `field`, it reads nothing and returns the empty set.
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
        // This comparator is a total order, so it distinguishes -0.0 from 0.0, as a function might.
        let compare = make_comparator(old.column(0), &canonical(new)?, SortOptions::default())?;
        Ok((0..rows.len()).filter(|row| compare(*row, *row).is_eq()).map(|row| rows[row]).collect())
    }
}
