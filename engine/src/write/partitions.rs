//! Sorts rows by partition, in bounded memory and with few files open.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use arrow::array::{ArrayRef, RecordBatch};
use fragmenta_commit::NewFragment;
use fragmenta_filter::{KeyShape, Keys};
use fragmenta_format::layers::canonical;
use fragmenta_format::{DataFile, Partition, Schema};
use fragmenta_memory::{Memory, Reservation, Spool, batch_bytes, gather};
use fragmenta_store::{Store, overlapped_within};
use rayon::prelude::*;

use crate::{Error, Result};

const BATCH_ROWS: usize = 8192;

/// The position of a row in memory: the index of its batch, and its index in that batch.
type Pick = (usize, usize);

/// Returns `schema`, partitioned by the columns `names`.
pub(crate) fn partitioned(schema: Schema, names: &[String]) -> Result<Schema> {
    let mut ids = Vec::new();
    for name in names {
        let (id, field) = schema.field(name)?;
        if KeyShape::of(field.data_type()).is_none() {
            return Err(Error::invalid(format!(
                "column '{name}' of type {} cannot partition a table",
                field.data_type()
            )));
        }
        if ids.contains(&id) {
            return Err(Error::invalid(format!("the partition column '{name}' is given twice")));
        }
        ids.push(id);
    }
    schema.partitioned_by(ids)
}

/// Encodes each row's partition tuple from the values of its partition `columns`.
pub(crate) fn tuples<'a>(columns: impl IntoIterator<Item = &'a ArrayRef>) -> Result<Keys> {
    let keys =
        columns.into_iter().map(|column| Keys::encode(&canonical(column)?).map_err(Error::invalid));
    Ok(Keys::join(&keys.collect::<Result<Vec<Keys>>>()?))
}

/// Groups all rows of a write by partition, so that each partition is written in one pass. Rows
/// that do not fit in memory are spilled.
pub(super) struct Sorter {
    /// The positions of the partition columns.
    columns: Vec<usize>,
    memory: Memory,
    held: Held,
    reservation: Reservation,
    /// The spilled rows. `spooled` tells which batches belong to each partition.
    spool: Spool,
    spooled: BTreeMap<Partition, Spooled>,
}

#[derive(Default)]
struct Spooled {
    /// The numbers of a partition's batches in the spool.
    batches: Vec<Range<usize>>,
    bytes: u64,
}

#[derive(Default)]
struct Held {
    batches: Vec<RecordBatch>,
    picks: HashMap<Vec<u8>, Vec<Pick>>,
}

impl Sorter {
    pub(super) fn new(schema: &Schema, memory: &Memory) -> Self {
        let position = |id| schema.ids().iter().position(|other| other == id);
        Self {
            columns: schema.partition().iter().filter_map(position).collect(),
            memory: memory.clone(),
            held: Held::default(),
            reservation: memory.reservation(),
            spool: Spool::new(memory),
            spooled: BTreeMap::new(),
        }
    }

    /// Adds `batch`, which must have the table's columns.
    pub(super) fn push(&mut self, batch: RecordBatch) -> Result<()> {
        let held = self.reservation.bytes();
        let limit = self.memory.limit();
        if held > limit / 4 || held > limit / 16 && self.memory.reserved() > limit / 2 {
            self.spill()?;
        }
        let Held { batches, picks } = &mut self.held;
        let rows = batch.num_rows();
        let tuples = tuples(self.columns.iter().map(|position| batch.column(*position)))?;
        for row in 0..rows {
            tuples.with_key(row, |tuple| match picks.get_mut(tuple) {
                Some(rows) => rows.push((batches.len(), row)),
                None => drop(picks.insert(tuple.to_vec(), vec![(batches.len(), row)])),
            });
        }
        let bytes = rows * 2 * size_of::<Pick>() + batch_bytes(&batch);
        self.reservation.resize(self.reservation.bytes() + bytes);
        batches.push(batch);
        Ok(())
    }

    /// Calls `write` once for each partition, with its rows in their original order. Partitions may
    /// be written concurrently.
    pub(super) fn finish(
        mut self,
        store: &dyn Store,
        write: impl Fn(&mut dyn Iterator<Item = Result<RecordBatch>>) -> Result<Vec<DataFile>> + Sync,
    ) -> Result<Vec<NewFragment>> {
        let max_bytes = self.memory.limit() as u64 / 16;
        let written: Vec<(Partition, Vec<DataFile>)> = if self.spooled.is_empty() {
            let row_bytes = self.row_bytes();
            let (batches, partitions, step) = self.take_held();
            let partitions = Vec::from_iter(partitions);
            let write = |(partition, picks): &(Partition, Vec<Pick>)| {
                let mut rows =
                    picks.chunks(step).map(|picks| gather(&batches, picks.iter().copied()));
                write(&mut rows).map(|files| (partition.clone(), files))
            };
            let bytes = |(_, picks): &(Partition, Vec<Pick>)| (picks.len() * row_bytes) as u64;
            match store.is_remote() {
                true => overlapped_within(store, max_bytes, &partitions, bytes, write)?,
                false => partitions.par_iter().map(write).collect::<Result<_>>()?,
            }
        } else {
            self.spill()?;
            let partitions = Vec::from_iter(self.spooled);
            let spool = Mutex::new(self.spool);
            let take = |number| spool.lock().unwrap_or_else(PoisonError::into_inner).take(number);
            let write = |(partition, spooled): &(Partition, Spooled)| {
                let mut rows = spooled.batches.iter().cloned().flatten().map(take);
                write(&mut rows).map(|files| (partition.clone(), files))
            };
            overlapped_within(store, max_bytes, &partitions, |(_, spooled)| spooled.bytes, write)?
        };
        let fragments = written.into_iter().flat_map(|(partition, files)| {
            files.into_iter().map(move |data| NewFragment::new(partition.clone(), data))
        });
        Ok(fragments.collect())
    }

    fn spill(&mut self) -> Result<()> {
        let (batches, partitions, step) = self.take_held();
        for (partition, picks) in partitions {
            let first = self.spool.batch_count();
            let bytes_before = self.spool.bytes();
            for picks in picks.chunks(step) {
                self.spool.push(gather(&batches, picks.iter().copied())?)?;
            }
            let spooled = self.spooled.entry(partition).or_default();
            spooled.batches.push(first..self.spool.batch_count());
            spooled.bytes += self.spool.bytes() - bytes_before;
        }
        self.reservation.resize(0);
        Ok(())
    }

    /// Returns the average size of a row in memory.
    fn row_bytes(&self) -> usize {
        let rows: usize = self.held.batches.iter().map(RecordBatch::num_rows).sum();
        (self.reservation.bytes() / rows.max(1)).max(1)
    }

    /// Takes the batches in memory. Returns them with the rows of each partition, and the number of
    /// rows to gather into one batch.
    fn take_held(&mut self) -> (Vec<RecordBatch>, BTreeMap<Partition, Vec<Pick>>, usize) {
        let step = (self.memory.batch_bytes() / self.row_bytes()).clamp(1, BATCH_ROWS);
        let Held { batches, picks } = std::mem::take(&mut self.held);
        let partitions = picks.into_iter().map(|(tuple, picks)| (Partition::new(tuple), picks));
        (batches, partitions.collect(), step)
    }
}
