//! Describes an expression column whose stale cells are computed during a read.

use std::fmt;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{FieldRef, SchemaRef};
use fragmenta_coverage::{RowId, RowSet};
use fragmenta_format::{ComputedColumn, Result};

/// Computes a column's cells for the rows with these ids. The batch holds the inputs of the column's generator, in
/// order.
pub type Compute = Box<dyn Fn(&[RowId], &RecordBatch) -> Result<ArrayRef> + Send + Sync>;

/// A column whose stored cells are stale in `rows`, and are computed there during a read.
pub(crate) struct OnRead {
    pub(crate) column: Arc<ComputedColumn>,
    pub(crate) rows: RowSet,
    pub(crate) field: FieldRef,
    /// The schema of the generator's inputs.
    pub(crate) schema: SchemaRef,
    pub(crate) compute: Compute,
}

impl fmt::Debug for OnRead {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "OnRead({}, {:?})", self.column.field, self.rows)
    }
}
