//! A list of batches that stays in memory while there is room, and then spills to disk.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, RecordBatchOptions, make_array};
use arrow::compute::take;
use arrow::datatypes::DataType;
use arrow::error::ArrowError;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use fragmenta_format::Result;

use crate::{Memory, Reservation, Spilled, batch_bytes, slices};

/// One spool keeps at most the memory limit divided by this number in memory. Rows pass through several spools on
/// several threads, and the allocator keeps freed memory for the thread that freed it, so the spools' peaks add up.
const LIMIT_DIVISOR: usize = 8;

/// A list of batches of any total size. The batches may have different columns.
#[derive(Debug)]
pub struct Spool {
    memory: Memory,
    reservation: Reservation,
    /// `None` for a batch that was taken.
    entries: Vec<Option<Entry>>,
    rows: u64,
    bytes: u64,
}

#[derive(Debug)]
enum Entry {
    /// A batch in memory, and the bytes that are reserved for it.
    Held(RecordBatch, usize),
    /// A batch on disk, as an Arrow IPC stream.
    Spilled(Spilled),
}

impl Spool {
    /// Creates an empty spool.
    pub fn new(memory: &Memory) -> Self {
        let reservation = memory.reservation();
        Self { memory: memory.clone(), reservation, entries: Vec::new(), rows: 0, bytes: 0 }
    }

    /// Appends rows. A large batch is split into several, and an empty batch is skipped.
    pub fn push(&mut self, batch: RecordBatch) -> Result<()> {
        for batch in slices(batch, self.memory.batch_bytes()) {
            let batch = compacted(&batch)?;
            let bytes = batch_bytes(&batch);
            self.rows += batch.num_rows() as u64;
            self.bytes += bytes as u64;
            let is_within_share =
                self.reservation.bytes() + bytes <= self.memory.limit() / LIMIT_DIVISOR;
            self.entries.push(Some(match is_within_share && self.reservation.try_grow(bytes) {
                true => Entry::Held(batch, bytes),
                false => Entry::Spilled(self.memory.file().write(&encode(&batch, bytes)?)?),
            }));
        }
        Ok(())
    }

    /// The number of batches that were added. The next batch gets this number.
    pub fn batch_count(&self) -> usize {
        self.entries.len()
    }

    /// The number of rows that were added.
    pub fn row_count(&self) -> u64 {
        self.rows
    }

    /// The memory that all the added rows would take.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// Returns the batch with this number, and keeps it in the spool.
    ///
    /// # Panics
    ///
    /// If there is no such batch, or it was taken.
    pub fn get(&self, number: usize) -> Result<RecordBatch> {
        match self.entries[number].as_ref().expect("a batch is taken only once") {
            Entry::Held(batch, _) => Ok(batch.clone()),
            Entry::Spilled(spilled) => Ok(decode(&spilled.read()?)?),
        }
    }

    /// Like [`get`](Self::get), but frees the batch's memory or disk space.
    pub fn take(&mut self, number: usize) -> Result<RecordBatch> {
        let batch = self.get(number);
        if let Some(Entry::Held(_, bytes)) = self.entries[number].take() {
            self.reservation.resize(self.reservation.bytes() - bytes);
        }
        batch
    }

    /// Iterates over the batches, and keeps them in the spool.
    pub fn batches(&self) -> impl Iterator<Item = Result<RecordBatch>> {
        (0..self.batch_count()).map(|number| self.get(number))
    }

    /// Iterates over the batches, and frees each as it is returned.
    pub fn into_batches(mut self) -> impl Iterator<Item = Result<RecordBatch>> + Send + use<> {
        (0..self.batch_count()).map(move |number| self.take(number))
    }
}

fn encode(batch: &RecordBatch, bytes: usize) -> Result<Vec<u8>, ArrowError> {
    let mut writer = StreamWriter::try_new(Vec::with_capacity(bytes + 1024), batch.schema_ref())?;
    writer.write(batch)?;
    writer.into_inner()
}

fn decode(bytes: &[u8]) -> Result<RecordBatch, ArrowError> {
    let batch = StreamReader::try_new(bytes, None)?.next();
    batch.unwrap_or_else(|| Err(ArrowError::IpcError("a spilled stream has no batch".to_owned())))
}

/// Returns `batch` without the view buffers and dictionary values that only rows outside it use. Otherwise every slice
/// would hold or spill all of those values, and they would not be counted.
fn compacted(batch: &RecordBatch) -> Result<RecordBatch, ArrowError> {
    let columns = batch.columns().iter().map(compacted_array).collect::<Result<_, _>>()?;
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    RecordBatch::try_new_with_options(batch.schema(), columns, &options)
}

fn compacted_array(array: &ArrayRef) -> Result<ArrayRef, ArrowError> {
    Ok(match array.data_type() {
        DataType::Utf8View => Arc::new(array.as_string_view().gc()),
        DataType::BinaryView => Arc::new(array.as_binary_view().gc()),
        DataType::Dictionary(..) if array.as_any_dictionary().values().len() > array.len() => {
            // Give each row its own dictionary entry. There are fewer rows than entries, so the new keys fit the key
            // type.
            let dictionary = array.as_any_dictionary();
            let values = compacted_array(&take(dictionary.values(), dictionary.keys(), None)?)?;
            let rows = arrow::array::UInt64Array::from_iter_values(0..array.len() as u64);
            let keys = arrow::compute::cast(&rows, dictionary.keys().data_type())?.into_data();
            let data = keys.into_builder().data_type(array.data_type().clone());
            let data = data.nulls(array.logical_nulls()).child_data(vec![values.into_data()]);
            make_array(data.build()?)
        }
        _ => array.clone(),
    })
}
