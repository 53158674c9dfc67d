//! Rows on their way into a table.

use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Field, Schema, SchemaRef};

use fragmenta_format::{Manifest, TableId};

use crate::{Batches, Error, Result, Snapshot, Table};

/// How often rows that are in memory are written, if their write keeps conflicting.
const WRITES: usize = 10;

/// A stream of batches and their schema. A write takes anything that converts to this: a batch, a
/// vector of batches, a scan's [`Batches`], or a schema alone, which stands for no rows.
///
/// Each batch is matched to the table by its own column names, so batches may differ in their columns and types.
pub struct Rows<'a> {
    schema: SchemaRef,
    batches: Box<dyn Iterator<Item = Result<RecordBatch>> + 'a>,
    /// The batches, if they were given in memory.
    held: Option<Vec<RecordBatch>>,
    /// The tables that they were read from, each at the version that was then its latest.
    sources: Vec<(TableId, Arc<Manifest>)>,
}

impl<'a> Rows<'a> {
    /// Rows from an iterator. Its first error ends the write, and nothing is committed.
    pub fn new(
        schema: SchemaRef,
        batches: impl IntoIterator<Item = Result<RecordBatch>, IntoIter: 'a>,
    ) -> Self {
        Self { schema, batches: Box::new(batches.into_iter()), held: None, sources: Vec::new() }
    }

    /// The columns.
    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    /// Calls `write`, and again after a conflict if the rows are in memory. A vacuum may have deleted their files.
    pub(crate) fn write_with_retries<T>(self, write: impl Fn(Rows<'_>) -> Result<T>) -> Result<T> {
        for batches in (1..WRITES).map_while(|_| self.held.clone()) {
            match write(Rows::new(self.schema.clone(), batches.into_iter().map(Ok))) {
                Err(Error::Conflict { .. }) => {}
                outcome => return outcome,
            }
        }
        write(self)
    }

    /// Says that they were derived from `source`. If they then overwrite or replace its table, that conflicts with any
    /// change since, which it would lose. The [`Batches`] of a scan say so by themselves.
    ///
    /// A snapshot that was picked by its version, tag or time does not count, since going back to it is the point.
    #[must_use]
    pub fn read_from(mut self, source: &Snapshot) -> Self {
        self.sources
            .extend(source.is_current.then(|| (source.table.id(), source.manifest().clone())));
        self
    }

    /// The same rows, under the columns that a table made from them gets.
    pub(crate) fn for_new_table(self) -> Self {
        let fields = self.schema.fields().iter();
        let fields: Vec<Field> =
            fields.map(|field| fragmenta_format::Schema::writable(field)).collect();
        let schema = Arc::new(Schema::new_with_metadata(fields, self.schema.metadata().clone()));
        Self { schema, ..self }
    }
}

impl Table {
    /// The version of this table that `rows` were derived from, if they were.
    pub(crate) fn source_of(&self, rows: &Rows<'_>) -> Option<Arc<Manifest>> {
        let (_, manifest) = rows.sources.iter().find(|(table, _)| *table == self.id())?;
        Some(manifest.clone())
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
        vec![batch].into()
    }
}

impl From<&RecordBatch> for Rows<'_> {
    fn from(batch: &RecordBatch) -> Self {
        batch.clone().into()
    }
}

/// The schema is the first batch's.
impl From<Vec<RecordBatch>> for Rows<'_> {
    fn from(batches: Vec<RecordBatch>) -> Self {
        let schema = batches.first().map_or_else(|| Arc::new(Schema::empty()), RecordBatch::schema);
        Self { held: Some(batches.clone()), ..Self::new(schema, batches.into_iter().map(Ok)) }
    }
}

impl From<Batches> for Rows<'_> {
    fn from(batches: Batches) -> Self {
        let sources = Vec::from_iter(batches.source().cloned());
        Self { sources, ..Self::new(batches.schema().clone(), batches) }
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
