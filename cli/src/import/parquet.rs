//! Parquet, from any writer.

use std::cell::Cell;
use std::fmt::Display;
use std::fs::File;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use arrow::array::RecordBatch;
use arrow::datatypes::{Fields, Schema};
use fragmenta::{Error, Result, convert};
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;

use super::source::Source;
use super::{BATCH_BYTES, BATCH_ROWS, Batches, columns_for};

fn open(source: &Source<'_>) -> Result<ParquetRecordBatchReaderBuilder<File>> {
    let file = source.file().map_err(|cause| source.error(cause))?;
    guarded(|| ParquetRecordBatchReaderBuilder::try_new(file)).map_err(|cause| source.error(cause))
}

/// The `parquet` crate panics on some damage. This makes that an error like the others, and keeps it off the screen.
fn guarded<T, E: Display>(decode: impl FnOnce() -> Result<T, E>) -> Result<T> {
    thread_local!(static IS_GUARDED: Cell<bool> = const { Cell::new(false) });
    static QUIET: Once = Once::new();
    QUIET.call_once(|| {
        let usual = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if !IS_GUARDED.get() {
                usual(panic);
            }
        }));
    });
    IS_GUARDED.set(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(decode));
    IS_GUARDED.set(false);
    outcome.map_err(|_| Error::invalid("it is damaged"))?.map_err(unreadable)
}

fn unreadable(cause: impl Display) -> Error {
    let cause = cause.to_string();
    let wrappers = ["Parquet argument error: ", "Parquet error: ", "External: "];
    let detail = wrappers.iter().fold(&*cause, |rest, wrapper| rest.trim_start_matches(wrapper));
    Error::invalid(format!("it cannot be read as Parquet: {detail}"))
}

pub(super) fn survey(source: &Source<'_>) -> Result<Fields> {
    Ok(open(source)?.schema().fields().clone())
}

pub(super) fn read<'a>(source: &'a Source<'a>, table: &Schema) -> Result<Batches<'a>> {
    let file = open(source)?;
    let schema =
        columns_for(file.schema().fields().iter().map(|field| field.name().as_str()), table)
            .map_err(|cause| source.error(cause))?;
    let groups = file.metadata().row_groups();
    let total = groups.iter().map(|group| group.num_rows() as u64).fold(0, u64::saturating_add);
    let row_bytes = groups
        .iter()
        .map(|group| group.total_byte_size() / group.num_rows().max(1))
        .max()
        .unwrap_or(1)
        .max(1);
    let file = file.with_batch_size((BATCH_BYTES / row_bytes as usize).clamp(1, BATCH_ROWS));
    let mut reader = guarded(|| file.build()).map_err(|cause| source.error(cause))?;
    let batches = std::iter::from_fn(move || guarded(|| reader.next().transpose()).transpose());

    let mut done = 0;
    let mut typed = move |batch: RecordBatch| -> Result<RecordBatch> {
        let before = done;
        done += batch.num_rows() as u64;
        source.work.show("importing", done, Some(total));
        let columns = batch.columns().iter().zip(schema.fields()).map(|(values, field)| {
            convert(values, field).map_err(|cause| {
                let fits = |row: &usize| convert(&values.slice(*row, 1), field).is_ok();
                let row = (0..values.len()).find(|row| !fits(row)).unwrap_or(0) as u64;
                Error::invalid(format!("in row {}, {cause}", before + row + 1))
            })
        });
        Ok(RecordBatch::try_new(schema.clone(), columns.collect::<Result<_>>()?)?)
    };
    Ok(Box::new(
        batches.map(move |batch| batch.and_then(&mut typed).map_err(|cause| source.error(cause))),
    ))
}
