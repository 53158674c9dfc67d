//! Wraps our iterators and streams as DataFusion tables and plan inputs.

use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use async_trait::async_trait;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::streaming::StreamingTable;
use datafusion::catalog::{Session, TableProvider};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::{
    RecordBatchReceiverStreamBuilder, RecordBatchStreamAdapter,
};
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use fragmenta::Result;
use futures::{Stream, StreamExt, stream};

use crate::errors::{from_datafusion, to_datafusion};

/// Returns a table that calls `read` for each scan, and consumes the iterator on a thread that may
/// block. `row_bytes` estimates the memory per row.
pub fn streaming_table<I: Iterator<Item = Result<RecordBatch>> + Send + 'static>(
    schema: SchemaRef,
    row_bytes: u64,
    read: impl Fn() -> I + Send + Sync + 'static,
) -> Result<Arc<dyn TableProvider>> {
    let columns = schema.clone();
    let start = move || {
        let mut stream = RecordBatchReceiverStreamBuilder::new(columns.clone(), 1);
        let (batches, sender) = (read(), stream.tx());
        stream.spawn_blocking(move || {
            for batch in batches {
                if sender.blocking_send(Ok(batch.map_err(to_datafusion)?)).is_err() {
                    break;
                }
            }
            Ok(())
        });
        stream.build()
    };
    let partition = Arc::new(Partition { schema: schema.clone(), start: Box::new(start) });
    let table = StreamingTable::try_new(schema, vec![partition]).map_err(from_datafusion)?;
    Ok(Arc::new(Streamed { table: Arc::new(table), row_bytes }))
}

/// The table that [`streaming_table`] makes.
#[derive(Clone, Debug)]
pub(super) struct Streamed {
    table: Arc<StreamingTable>,
    /// The estimated memory per row.
    pub(super) row_bytes: u64,
}

#[async_trait]
impl TableProvider for Streamed {
    fn schema(&self) -> SchemaRef {
        self.table.schema()
    }

    fn table_type(&self) -> TableType {
        self.table.table_type()
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&[usize]>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> datafusion::common::Result<Arc<dyn ExecutionPlan>> {
        self.table.scan(state, projection, filters, limit).await
    }
}

/// Returns a plan that produces `batches` on its first run, and nothing on later runs.
pub(super) fn input(
    schema: SchemaRef,
    batches: impl Stream<Item = datafusion::common::Result<RecordBatch>> + Send + 'static,
) -> Result<Arc<dyn ExecutionPlan>> {
    let (columns, batches) = (schema.clone(), Mutex::new(Some(batches)));
    let start = move || -> SendableRecordBatchStream {
        let batches = batches.lock().unwrap_or_else(PoisonError::into_inner).take();
        Box::pin(RecordBatchStreamAdapter::new(columns.clone(), stream::iter(batches).flatten()))
    };
    let partition = Arc::new(Partition { schema: schema.clone(), start: Box::new(start) });
    let plan = StreamingTableExec::try_new(schema, vec![partition], None, [], false, None);
    Ok(Arc::new(plan.map_err(from_datafusion)?))
}

struct Partition {
    schema: SchemaRef,
    start: Box<dyn Fn() -> SendableRecordBatchStream + Send + Sync>,
}

impl PartitionStream for Partition {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        (self.start)()
    }
}

impl fmt::Debug for Partition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Partition").field("schema", &self.schema).finish_non_exhaustive()
    }
}
