//! Sorts rows by partition, in bounded memory and with few files open.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use arrow::array::{ArrayRef, RecordBatch};
use fragmenta_commit::NewFragment;
use fragmenta_filter::{KeyShape, Keys};
use fragmenta_format::layers::canonical;
use fragmenta_format::{DataFile, Partition, Schema};
use fragmenta_memory::{Memory, Reservation, Spool, batch_bytes, gather};
use rayon::prelude::*;

use crate::{Error, Result};

const BATCH_ROWS: usize = 8192;

/// Which of the held batches a row is in, and where.
type Pick = (usize, usize);

/// `schema`, partitioned by the columns with these names.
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

/// The tuple of each row's partition, from the values that will be stored in the partition columns.
pub(crate) fn tuples<'a>(columns: impl IntoIterator<Item = &'a ArrayRef>) -> Result<Keys> {
    let keys =
        columns.into_iter().map(|column| Keys::encode(&canonical(column)?).map_err(Error::invalid));
    Ok(Keys::join(&keys.collect::<Result<Vec<Keys>>>()?))
}

/// Holds rows until it has them all, so that each partition is written in one go.
pub(super) struct Sorter {
    /// The positions of the partition columns.
    columns: Vec<usize>,
    memory: Memory,
    held: Held,
    reservation: Reservation,
    /// The rows that did not fit, and for each partition the numbers of its batches there.
    spool: Spool,
    spooled: BTreeMap<Partition, Vec<Range<usize>>>,
}

#[derive(Default)]
struct Held {
    batches: Vec<RecordBatch>,
    picks: HashMap<Vec<u8>, Vec<Pick>>,
}

impl Sorter {
    pub(super) fn new(schema: &Schema, memory: &Memory) -> Self {
        let position = |id| schema.ids().iter().position(|own| own == id);
        Self {
            columns: schema.partition().iter().filter_map(position).collect(),
            memory: memory.clone(),
            held: Held::default(),
            reservation: memory.reservation(),
            spool: Spool::new(memory),
            spooled: BTreeMap::new(),
        }
    }

    /// `batch` has the table's columns.
    pub(super) fn push(&mut self, batch: RecordBatch) -> Result<()> {
        let (held, limit) = (self.reservation.bytes(), self.memory.limit());
        if held > limit / 4 || held > limit / 16 && self.memory.reserved() > limit / 2 {
            self.spill()?;
        }
        let (Held { batches, picks }, rows) = (&mut self.held, batch.num_rows());
        let tuples = tuples(self.columns.iter().map(|at| batch.column(*at)))?;
        for row in 0..rows {
            tuples.with_key(row, |tuple| match picks.get_mut(tuple) {
                Some(own) => own.push((batches.len(), row)),
                None => drop(picks.insert(tuple.to_vec(), vec![(batches.len(), row)])),
            });
        }
        let bytes = rows * 2 * size_of::<Pick>() + batch_bytes(&batch);
        self.reservation.resize(self.reservation.bytes() + bytes);
        batches.push(batch);
        Ok(())
    }

    /// Gives `write` the rows of each partition, in the order that they came in.
    pub(super) fn finish(
        mut self,
        write: impl Fn(&mut dyn Iterator<Item = Result<RecordBatch>>) -> Result<Vec<DataFile>> + Sync,
    ) -> Result<Vec<NewFragment>> {
        let written: Vec<(Partition, Vec<DataFile>)> = if self.spooled.is_empty() {
            let (batches, partitions, step) = self.take_held();
            let each = partitions.into_par_iter().map(|(partition, picks)| {
                let mut rows =
                    picks.chunks(step).map(|picks| gather(&batches, picks.iter().copied()));
                Ok((partition, write(&mut rows)?))
            });
            each.collect::<Result<_>>()?
        } else {
            self.spill()?;
            let each = self.spooled.into_iter().map(|(partition, numbers)| {
                let mut rows = numbers.into_iter().flatten().map(|number| self.spool.take(number));
                Ok((partition, write(&mut rows)?))
            });
            each.collect::<Result<_>>()?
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
            for picks in picks.chunks(step) {
                self.spool.push(gather(&batches, picks.iter().copied())?)?;
            }
            self.spooled.entry(partition).or_default().push(first..self.spool.batch_count());
        }
        self.reservation.resize(0);
        Ok(())
    }

    /// The held batches, the rows of each partition, and how many rows to gather at a time.
    fn take_held(&mut self) -> (Vec<RecordBatch>, BTreeMap<Partition, Vec<Pick>>, usize) {
        let Held { batches, picks } = std::mem::take(&mut self.held);
        let rows: usize = batches.iter().map(RecordBatch::num_rows).sum();
        let row_bytes = self.reservation.bytes() / rows.max(1);
        let step = (self.memory.batch_bytes() / row_bytes.max(1)).clamp(1, BATCH_ROWS);
        let partitions = picks.into_iter().map(|(tuple, picks)| (Partition::new(tuple), picks));
        (batches, partitions.collect(), step)
    }
}
