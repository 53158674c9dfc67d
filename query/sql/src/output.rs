//! The result of a statement, and builders for the columns of results.

use std::fmt;
use std::sync::{Arc, Weak};

use datafusion::arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use fragmenta::{Result, Snapshot, Warning};
use fragmenta_provider::from_datafusion;
use futures::StreamExt;

use crate::runtime::in_runtime;
use crate::transaction::OpenTransaction;

/// A statement's rows and warnings. A write has already happened; a query runs as its rows are read.
///
/// Inside a transaction, read the rows before the transaction ends, because its end may delete the files that hold them.
#[derive(Default)]
pub struct Output {
    rows: Option<SendableRecordBatchStream>,
    warnings: Vec<Warning>,
    sources: Vec<Snapshot>,
    /// The transaction that fails if the rows cannot be read.
    transaction: Weak<OpenTransaction>,
}

impl Output {
    pub(crate) fn streaming(rows: SendableRecordBatchStream) -> Self {
        Self { rows: Some(rows), ..Self::default() }
    }

    pub(crate) fn ready(schema: SchemaRef, batches: Vec<RecordBatch>) -> Self {
        Self::streaming(Box::pin(RecordBatchStreamAdapter::new(
            schema,
            futures::stream::iter(batches).map(Ok),
        )))
    }

    pub(crate) fn of(columns: impl IntoIterator<Item = (&'static str, ArrayRef)>) -> Result<Self> {
        let batch = batch(columns)?;
        Ok(Self::ready(batch.schema(), vec![batch]))
    }

    pub(crate) fn with_warnings(self, warnings: Vec<Warning>) -> Self {
        Self { warnings, ..self }
    }

    pub(crate) fn with_sources(self, sources: Vec<Snapshot>) -> Self {
        Self { sources, ..self }
    }

    pub(crate) fn within(self, transaction: &Arc<OpenTransaction>) -> Self {
        Self { transaction: Arc::downgrade(transaction), ..self }
    }

    pub(crate) fn fail_transaction(&self) {
        self.transaction.upgrade().iter().for_each(|transaction| transaction.fail());
    }

    /// Returns the table versions that a query reads. If its rows will replace a table, pass these versions to
    /// [`Rows::read_from`](fragmenta::Rows::read_from), so that the write can detect a conflict.
    pub fn sources(&self) -> &[Snapshot] {
        &self.sources
    }

    /// Returns the columns, or `None` for a statement without a result, such as `CREATE TABLE`.
    pub fn schema(&self) -> Option<SchemaRef> {
        self.rows.as_ref().map(|rows| rows.schema())
    }

    /// Returns warnings about what the statement left out.
    pub fn warnings(&self) -> &[Warning] {
        &self.warnings
    }

    /// Returns the next batch of rows, or `None` after the last.
    pub async fn next(&mut self) -> Result<Option<RecordBatch>> {
        let Some(rows) = &mut self.rows else { return Ok(None) };
        let batch =
            in_runtime(async { rows.next().await.transpose().map_err(from_datafusion) }).await;
        batch.inspect_err(|_| self.fail_transaction())
    }

    /// Returns all remaining rows.
    pub async fn collect(mut self) -> Result<Vec<RecordBatch>> {
        let mut batches = Vec::new();
        while let Some(batch) = self.next().await? {
            batches.push(batch);
        }
        Ok(batches)
    }
}

impl fmt::Debug for Output {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Output")
            .field("schema", &self.schema())
            .field("warnings", &self.warnings)
            .finish()
    }
}

/// Builds a batch with nullable columns, so that its schema is the same whether or not it contains a NULL.
pub(crate) fn batch(
    columns: impl IntoIterator<Item = (&'static str, ArrayRef)>,
) -> Result<RecordBatch> {
    Ok(RecordBatch::try_from_iter_with_nullable(
        columns.into_iter().map(|(name, values)| (name, values, true)),
    )?)
}

pub(crate) fn texts<T: AsRef<str>>(values: impl IntoIterator<Item = T>) -> ArrayRef {
    optional_texts(values.into_iter().map(Some))
}

pub(crate) fn optional_texts<T: AsRef<str>>(
    values: impl IntoIterator<Item = Option<T>>,
) -> ArrayRef {
    Arc::new(values.into_iter().collect::<StringArray>())
}

/// Builds a column of counts. They are signed `BIGINT`s, so that subtracting them in SQL cannot underflow.
pub(crate) fn counts(values: impl IntoIterator<Item = impl Into<Option<u64>>>) -> ArrayRef {
    Arc::new(
        values
            .into_iter()
            .map(|count| count.into().map(|count| count as i64))
            .collect::<Int64Array>(),
    )
}
