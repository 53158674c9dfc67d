//! The sink that writes the rows of an `INSERT`.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::datasource::sink::DataSink;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::dml::InsertOp;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType};
use fragmenta::{Error, Snapshot, WriteOptions};

use crate::bridge;
use crate::errors::to_datafusion;

/// Writes all of a query's rows in one commit.
#[derive(Debug)]
pub(super) struct Sink {
    /// The table version that the statement read.
    read: Snapshot,
    schema: SchemaRef,
    overwrites: bool,
}

impl Sink {
    pub(super) fn new(
        read: Snapshot,
        schema: SchemaRef,
        operation: InsertOp,
    ) -> fragmenta::Result<Self> {
        match operation {
            InsertOp::Append | InsertOp::Overwrite => {
                Ok(Self { read, schema, overwrites: operation == InsertOp::Overwrite })
            }
            other => Err(Error::unsupported(other.name().to_uppercase())),
        }
    }
}

impl DisplayAs for Sink {
    fn fmt_as(&self, _format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "FragmentaWrite: table={}", self.read.table().name())
    }
}

#[async_trait]
impl DataSink for Sink {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    async fn write_all(
        &self,
        data: SendableRecordBatchStream,
        _context: &Arc<TaskContext>,
    ) -> Result<u64> {
        let (read, overwrites) = (self.read.clone(), self.overwrites);
        let written = bridge::write(data, self.read.table().monitor(), move |rows, monitor| {
            match read.table().with_monitor(monitor) {
                table if overwrites => table.overwrite(rows, &WriteOptions::new()),
                table => table.append_after(&read, rows, &WriteOptions::new()),
            }
        });
        Ok(written.await.map_err(to_datafusion)?.rows_inserted)
    }
}
