//! The input of a write.

use std::fmt;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, RecordBatch, RecordBatchOptions};
use arrow::compute::interleave;
use arrow::datatypes::{Field, Schema, SchemaRef};
use fragmenta_format::{Manifest, TableId};

use crate::{Batches, Error, Result, Snapshot, Table};

/// Maximum number of times that in-memory rows are written when the write keeps conflicting.
const WRITES: usize = 10;

/// The input of a write: a stream of record batches and their schema.
///
/// A write accepts anything that converts to `Rows`: a batch, a vector of batches, a scan's
/// [`Batches`], or just a schema, which means no rows. Each batch is matched to the table by its
/// column names, so batches may differ in their columns and types.
pub struct Rows<'a> {
    schema: SchemaRef,
    batches: Box<dyn Iterator<Item = Result<RecordBatch>> + 'a>,
    /// The batches, if they were passed in memory and so can be written again.
    held: Option<Vec<RecordBatch>>,
    /// The tables that the rows were read from, each with the version that was its latest at the
    /// time.
    sources: Vec<(TableId, Arc<Manifest>)>,
}

impl<'a> Rows<'a> {
    /// Creates rows from an iterator of batches. If it yields an error, the write stops and commits
    /// nothing.
    pub fn new(
        schema: SchemaRef,
        batches: impl IntoIterator<Item = Result<RecordBatch>, IntoIter: 'a>,
    ) -> Self {
        Self { schema, batches: Box::new(batches.into_iter()), held: None, sources: Vec::new() }
    }

    /// Returns the schema of the rows.
    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    /// Calls `write`. If the rows are in memory, calls it again after a conflict, which can mean
    /// that a vacuum deleted the new files.
    pub(crate) fn write_with_retries<T>(self, write: impl Fn(Rows<'_>) -> Result<T>) -> Result<T> {
        for batches in (1..WRITES).map_while(|_| self.held.clone()) {
            match write(Rows::new(self.schema.clone(), batches.into_iter().map(Ok))) {
                Err(Error::Conflict { .. }) => {}
                outcome => return outcome,
            }
        }
        write(self)
    }

    /// Declares that the rows were derived from `source`. Using them to overwrite or replace that
    /// table then conflicts with any later change, which would otherwise be lost. The [`Batches`]
    /// of a scan declare this automatically.
    ///
    /// A snapshot that was selected by version, tag or time is ignored, because discarding later
    /// changes is then the intent.
    #[must_use]
    pub fn read_from(mut self, source: &Snapshot) -> Self {
        self.sources
            .extend(source.is_current.then(|| (source.table.id(), source.manifest().clone())));
        self
    }

    /// Returns the same rows with the schema that a table created from them gets.
    pub(crate) fn for_new_table(self) -> Self {
        let fields = self.schema.fields().iter();
        let fields: Vec<Field> =
            fields.map(|field| fragmenta_format::Schema::writable(field)).collect();
        let schema = Arc::new(Schema::new_with_metadata(fields, self.schema.metadata().clone()));
        Self { schema, ..self }
    }
}

impl Table {
    /// Returns the version of this table that `rows` were derived from, if any.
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

/// Takes the schema from the first batch.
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

/// Creates a batch of `rows` rows, which may have no columns.
pub(crate) fn batch_of(
    schema: SchemaRef,
    columns: Vec<ArrayRef>,
    rows: usize,
) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(schema, columns, &options)?)
}

/// Returns `values`, with the next of `fillers` in each row where `is_given` is false.
pub(crate) fn fill_omitted(
    values: &ArrayRef,
    is_given: &BooleanArray,
    fillers: &ArrayRef,
) -> Result<ArrayRef> {
    let mut omitted = 0..;
    let picks = is_given.values().iter().enumerate().filter_map(|(row, is_given)| match is_given {
        true => Some((0, row)),
        false => omitted.next().map(|row| (1, row)),
    });
    Ok(interleave(&[values, fillers], &Vec::from_iter(picks))?)
}
