//! The types in which Java gets rows: the stored types, or the portable ones that Spark and Flink read.

use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use fragmenta::conform::{convert, portable};
use fragmenta::{Error, FRAGMENT_ID, ROW_ADDRESS, ROW_ID, Result};

use crate::call::Port;

/// Sends rows to Java, in their own types or in portable ones. A value that its portable type cannot hold is an error.
pub(crate) fn send_rows(
    port: &Port,
    columns: &Schema,
    batches: impl Iterator<Item = Result<RecordBatch>>,
    is_portable: bool,
) -> Result<()> {
    let columns = schema(columns, is_portable);
    port.send_rows(&columns, batches.map(|batch| converted(&batch?, &columns)))
}

fn converted(batch: &RecordBatch, to: &SchemaRef) -> Result<RecordBatch> {
    let columns = batch.columns().iter().zip(to.fields()).map(|(values, field)| {
        convert(values, field)
            .map_err(|cause| Error::invalid(format!("in Spark or Flink, {cause}")))
    });
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    Ok(RecordBatch::try_new_with_options(to.clone(), columns.collect::<Result<_>>()?, &options)?)
}

/// Returns the schema that Java gets for `given`. A type that has no portable form stays as it is.
pub(crate) fn schema(given: &Schema, is_portable: bool) -> SchemaRef {
    if !is_portable {
        let fields = Vec::from_iter(given.fields().iter().map(readable));
        return Arc::new(Schema::new_with_metadata(fields, given.metadata().clone()));
    }
    let column = |field: &FieldRef| {
        // Ids and addresses stay far below the sign bit.
        let data_type = match (field.name().as_str(), field.data_type()) {
            (ROW_ID | ROW_ADDRESS, DataType::UInt64) => DataType::Int64,
            (FRAGMENT_ID, DataType::UInt32) => DataType::Int32,
            (_, other) => portable(other),
        };
        let mut metadata = field.metadata().clone();
        metadata.retain(|name, _| name == "comment");
        Field::new(field.name(), data_type, field.is_nullable()).with_metadata(metadata)
    };
    Arc::new(Schema::new(Vec::from_iter(given.fields().iter().map(column))))
}

/// Widens the decimals of 32 and 64 bits, which Arrow for Java lacks.
fn readable(given: &FieldRef) -> FieldRef {
    use DataType::*;
    let data_type = match given.data_type() {
        Decimal32(digits, scale) | Decimal64(digits, scale) => Decimal128(*digits, *scale),
        List(item) => List(readable(item)),
        LargeList(item) => LargeList(readable(item)),
        FixedSizeList(item, size) => FixedSizeList(readable(item), *size),
        Map(entry, is_sorted) => Map(readable(entry), *is_sorted),
        Struct(fields) => Struct(fields.iter().map(readable).collect()),
        _ => return given.clone(),
    };
    Arc::new(Field::clone(given).with_data_type(data_type))
}
