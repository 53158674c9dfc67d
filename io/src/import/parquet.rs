//! Reads a Parquet file for an import, and converts its columns to the table's types.

use arrow::array::RecordBatch;
use arrow::datatypes::{Fields, Schema};
use fragmenta::conform::convert;
use fragmenta::{Error, Result};

use super::Batches;
use super::panics::catch_panic;
use super::schema::columns_for;
use super::source::Source;
use crate::columns::batch_of;
use crate::parquet::{ParquetFile, check_same_geometry};

fn open(source: &Source<'_>) -> Result<(ParquetFile, Fields)> {
    let file = source.file().map_err(|cause| source.io_error(cause))?;
    let opened = catch_panic(|| {
        let file = ParquetFile::open(file)?;
        file.schema().map(|schema| (file, schema.fields().clone()))
    });
    opened.map_err(|cause| source.error(cause))
}

pub(super) fn infer_columns(source: &Source<'_>) -> Result<Fields> {
    Ok(open(source)?.1)
}

pub(super) fn read<'a>(source: &'a Source<'a>, table: &Schema) -> Result<Batches<'a>> {
    let (file, fields) = open(source)?;
    let schema = columns_for(fields.iter().map(|field| field.name().as_str()), table)
        .map_err(|cause| source.error(cause))?;
    for (given, column) in fields.iter().zip(schema.fields()) {
        check_same_geometry(given, column).map_err(|cause| source.error(cause))?;
    }
    let total = file.row_count();
    let mut reader = catch_panic(|| file.batches(source.context.batch_bytes))
        .map_err(|cause| source.error(cause))?;
    let batches = std::iter::from_fn(move || catch_panic(|| reader.next().transpose()).transpose());

    let mut done = 0;
    let mut typed = move |batch: RecordBatch| -> Result<RecordBatch> {
        let before = done;
        done += batch.num_rows() as u64;
        source.context.report("importing", done, total);
        let columns = batch.columns().iter().zip(schema.fields()).map(|(values, field)| {
            convert(values, field).map_err(|cause| {
                let fits = |row: &usize| convert(&values.slice(*row, 1), field).is_ok();
                let row = (0..values.len()).find(|row| !fits(row)).unwrap_or(0) as u64;
                Error::invalid(format!("in row {}, {cause}", before + row + 1))
            })
        });
        batch_of(schema.clone(), columns.collect::<Result<_>>()?, batch.num_rows())
    };
    Ok(Box::new(
        batches.map(move |batch| batch.and_then(&mut typed).map_err(|cause| source.error(cause))),
    ))
}
