//! Rows on their way into a table.

use std::fmt;
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchReader};
use arrow::datatypes::{Schema, SchemaRef};

use crate::{Batches, Error, Result};

/// A stream of batches and their schema. A write takes anything that converts to this: a batch, a
/// vector of batches, a scan's [`Batches`], or a schema alone, which stands for no rows.
pub struct Rows<'a> {
    schema: SchemaRef,
    batches: Box<dyn Iterator<Item = Result<RecordBatch>> + 'a>,
}

impl<'a> Rows<'a> {
    /// Rows from an iterator. Its first error ends the write, and nothing is committed.
    pub fn new(
        schema: SchemaRef,
        batches: impl IntoIterator<Item = Result<RecordBatch>, IntoIter: 'a>,
    ) -> Self {
        Self { schema, batches: Box::new(batches.into_iter()) }
    }

    /// Rows from an Arrow stream.
    pub fn from_reader(reader: impl RecordBatchReader + 'a) -> Self {
        Self::new(reader.schema(), reader.map(|batch| batch.map_err(Error::from)))
    }

    /// The columns.
    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }
}

impl Iterator for Rows<'_> {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        self.batches.next()
    }
}

impl From<RecordBatch> for Rows<'_> {
    fn from(batch: RecordBatch) -> Self {
        Self::new(batch.schema(), [Ok(batch)])
    }
}

/// The schema is the first batch's.
impl From<Vec<RecordBatch>> for Rows<'_> {
    fn from(batches: Vec<RecordBatch>) -> Self {
        let schema = batches.first().map_or_else(|| Arc::new(Schema::empty()), RecordBatch::schema);
        Self::new(schema, batches.into_iter().map(Ok))
    }
}

impl From<Batches> for Rows<'_> {
    fn from(batches: Batches) -> Self {
        Self::new(batches.schema().clone(), batches)
    }
}

impl From<SchemaRef> for Rows<'_> {
    fn from(schema: SchemaRef) -> Self {
        Self::new(schema, [])
    }
}

impl From<Schema> for Rows<'_> {
    fn from(schema: Schema) -> Self {
        Arc::new(schema).into()
    }
}

impl fmt::Debug for Rows<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rows").field("schema", &self.schema).finish_non_exhaustive()
    }
}
