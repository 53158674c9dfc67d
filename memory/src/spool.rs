//! Batches that wait in memory while there is room, and then on disk.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, RecordBatchOptions, make_array};
use arrow::compute::take;
use arrow::datatypes::DataType;
use arrow::error::ArrowError;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use fragmenta_format::Result;

use crate::{Memory, Reservation, Spilled, batch_bytes, slices};

/// A spool holds at most one of so many parts of the limit. Rows pass through several spools on several threads, and the
/// allocator keeps each thread's freed memory for that thread, so the peaks add up.
const SHARES: usize = 8;

/// A list of batches of any total size. They may differ in their columns.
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
    /// With the bytes that are reserved for it.
    Held(RecordBatch, usize),
    /// As an Arrow IPC stream.
    Spilled(Spilled),
}

impl Spool {
    /// An empty spool.
    pub fn new(memory: &Memory) -> Self {
        let (memory, reservation) = (memory.clone(), memory.reservation());
        Self { memory, reservation, entries: Vec::new(), rows: 0, bytes: 0 }
    }

    /// Adds rows at the end. A large batch becomes several, and an empty one none.
    pub fn push(&mut self, batch: RecordBatch) -> Result<()> {
        for batch in slices(batch, self.memory.batch_bytes()) {
            let batch = compacted(&batch)?;
            let bytes = batch_bytes(&batch);
            self.rows += batch.num_rows() as u64;
            self.bytes += bytes as u64;
            let is_within_share = self.reservation.bytes() + bytes <= self.memory.limit() / SHARES;
            self.entries.push(Some(match is_within_share && self.reservation.try_grow(bytes) {
                true => Entry::Held(batch, bytes),
                false => Entry::Spilled(self.memory.file().write(&encode(&batch, bytes)?)?),
            }));
        }
        Ok(())
    }

    /// The number of batches that were added, which is also the number of the next.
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

    /// The batch with this number.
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

    /// Like [`get`](Self::get), but it frees the batch's memory or disk space.
    pub fn take(&mut self, number: usize) -> Result<RecordBatch> {
        let batch = self.get(number);
        if let Some(Entry::Held(_, bytes)) = self.entries[number].take() {
            self.reservation.resize(self.reservation.bytes() - bytes);
        }
        batch
    }

    /// All the batches, which stay in the spool.
    pub fn batches(&self) -> impl Iterator<Item = Result<RecordBatch>> {
        (0..self.batch_count()).map(|number| self.get(number))
    }

    /// All the batches, each freed as it is given.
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

/// `batch` without the values that its views and dictionaries share with rows outside it. Those would be held or
/// written with every slice, and not counted.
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
            // Each row gets an entry of its own. There are fewer rows than entries, so the key type can count them.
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
