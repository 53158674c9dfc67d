//! The sort key, which is the first column of every batch in an external sort.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, UInt64Array};
use arrow::datatypes::{DataType, Field, Schema, UInt64Type};
use fragmenta_format::Result;

/// Returns `batch` with `keys` as a new first column, which is the form that a [`Sorter`](crate::Sorter) takes.
pub fn with_sort_keys(keys: Vec<u64>, batch: &RecordBatch) -> Result<RecordBatch> {
    let field = Arc::new(Field::new("sort key", DataType::UInt64, false));
    let fields = [&[field], &batch.schema_ref().fields()[..]].concat();
    let keys: ArrayRef = Arc::new(UInt64Array::from(keys));
    Ok(RecordBatch::try_new(Arc::new(Schema::new(fields)), [&[keys], batch.columns()].concat())?)
}

/// Returns the first column of `batch`, which must have the type `UInt64`.
pub fn sort_keys(batch: &RecordBatch) -> &[u64] {
    batch.column(0).as_primitive::<UInt64Type>().values()
}
