//! Joins an upsert's rows with the table's keys.
//!
//! If the rows fit in memory, they go into a hash table that the table's keys probe. Otherwise both sides are sorted by
//! the hash of their keys, and are joined in the same way, one range of hashes at a time.

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::compute::{concat, interleave};
use fragmenta_coverage::RowSet;
use fragmenta_memory::{Sorter, batch_bytes, sort_keys, with_sort_keys};
use xxhash_rust::xxh3::xxh3_64;

use super::source::{Source, SourceLayout};
use crate::keys::{KeyTable, RowKeys};
use crate::{Result, RowId, Snapshot};

/// Maximum size of an in-memory chunk. Each key column of a chunk is one Arrow array, whose offsets
/// have 32 bits.
const MAX_CHUNK_BYTES: u64 = 1 << 30;

/// Maximum number of rows that are gathered from a chunk into one batch.
const STEP_ROWS: usize = 64 << 10;

/// The source's rows, split into updates and inserts.
pub(super) struct Matches {
    /// The values and masks for each table row that has a source key, sorted by row id.
    pub(super) updated: Sorter,
    /// The ids of those table rows, if the caller asked for them.
    pub(super) rows: Option<RowSet>,
    /// For each column, whether any updated row gets a value for it.
    pub(super) is_updated: Vec<bool>,
    /// The values and masks for each key that is not in the table, sorted by position in the source.
    pub(super) new: Sorter,
}

/// Joins `source` with `stored`, which yields the row id and key of every table row that may match.
pub(super) fn join(
    snapshot: &Snapshot,
    source: &Source,
    layout: &SourceLayout,
    stored: impl Iterator<Item = Result<RecordBatch>>,
    collects_rows: bool,
) -> Result<Matches> {
    let memory = snapshot.memory();
    let mut matches = Matches {
        updated: Sorter::new(memory),
        rows: collects_rows.then(RowSet::new),
        is_updated: vec![false; layout.ids.len()],
        new: Sorter::new(memory),
    };
    let row_bytes = KeyTable::ROW_BYTES + 8 * (layout.partial.len() + layout.keys.len());
    let bytes = 2 * source.spool.bytes() + source.spool.row_count() * row_bytes as u64;
    let mut reservation = memory.reservation();
    if bytes <= MAX_CHUNK_BYTES && reservation.try_grow(bytes as usize) {
        let batches = source.batches(layout).collect::<Result<Vec<RecordBatch>>>()?;
        let chunk = Chunk::new(snapshot, layout, batches)?;
        chunk.join(stored, chunk.len(), &mut matches)?;
    } else {
        join_by_ranges(snapshot, source, layout, stored, &mut matches)?;
    }
    Ok(matches)
}

/// Joins a source that does not fit in memory, by merging both sides in order of key hash.
fn join_by_ranges(
    snapshot: &Snapshot,
    source: &Source,
    layout: &SourceLayout,
    stored: impl Iterator<Item = Result<RecordBatch>>,
    matches: &mut Matches,
) -> Result<()> {
    let mut given = Sorter::new(snapshot.memory());
    for batch in source.batches(layout) {
        snapshot.table.monitor().check()?;
        let batch = batch?;
        // A key with a NULL matches nothing, so such rows may go to any range.
        let keys = layout.keys_of(&batch)?;
        let hashes = keys.hashes().zip(layout.positions(&batch));
        let hashes =
            hashes.map(|(hash, position)| hash.unwrap_or_else(|| xxh3_64(&position.to_le_bytes())));
        given.push(with_sort_keys(hashes.collect(), &batch)?)?;
    }
    let mut given = snapshot.sorted(given)?;
    let mut table = Sorter::new(snapshot.memory());
    for batch in stored {
        snapshot.table.monitor().check()?;
        let batch = batch?;
        let hashes =
            RowKeys::new(&batch.columns()[1..])?.hashes().map(Option::unwrap_or_default).collect();
        table.push(with_sort_keys(hashes, &batch)?)?;
    }
    let mut table = snapshot.sorted(table)?;

    // Rows with a batch's last hash may continue in the next batch. They are carried over to the
    // next chunk, merged into one row for each key.
    let mut carried = None;
    let mut next = given.next().transpose()?;
    while let Some(mut batch) = next {
        next = given.next().transpose()?;
        let hashes = sort_keys(&batch);
        let is_last = next.is_none();
        let last_hash = hashes[hashes.len() - 1];
        let is_complete = |hash: u64| hash < last_hash || is_last && hash == last_hash;
        let mut complete = hashes.partition_point(|hash| is_complete(*hash));
        batch.remove_column(0);
        let before = carried.take().map(|(hash, rows): (u64, RecordBatch)| {
            complete += if is_complete(hash) { rows.num_rows() } else { 0 };
            rows
        });
        let chunk = Chunk::new(snapshot, layout, before.into_iter().chain([batch]).collect())?;
        let stored = std::iter::from_fn(|| table.next_while(is_complete)).map(|batch| {
            let mut batch = batch?;
            batch.remove_column(0);
            Ok(batch)
        });
        chunk.join(stored, complete, matches)?;
        let open = (complete..chunk.len()).filter(|row| chunk.is_last[*row]);
        carried = Some((last_hash, chunk.merged(&Vec::from_iter(open.map(|row| row as u32)))?));
    }
    Ok(())
}

/// Source rows in memory, with a hash table on their keys. Rows with the same key are in source
/// order.
struct Chunk<'a> {
    snapshot: &'a Snapshot,
    layout: &'a SourceLayout,
    /// Never empty.
    batches: Vec<RecordBatch>,
    /// The first row of each batch.
    starts: Vec<u32>,
    table: KeyTable,
    /// For each row, whether no later row has its key.
    is_last: Vec<bool>,
    /// For each partial column and each row, the row that supplies the value: the latest row up to
    /// this one that has the same key and sets the column. If no row sets it, this is the first row
    /// with the key, whose mask is false.
    value_rows: Vec<Vec<u32>>,
}

impl<'a> Chunk<'a> {
    fn new(
        snapshot: &'a Snapshot,
        layout: &'a SourceLayout,
        mut batches: Vec<RecordBatch>,
    ) -> Result<Self> {
        if batches.is_empty() {
            batches.push(RecordBatch::new_empty(layout.schema.clone()));
        }
        let mut starts = Vec::new();
        let mut count = 0;
        for batch in &batches {
            starts.push(count);
            count += batch.num_rows() as u32;
        }
        let whole = |index: usize| Ok(concat(&column(&batches, index))?);
        let keys = layout.keys.iter().map(|index| whole(*index)).collect::<Result<Vec<ArrayRef>>>();
        let keys = RowKeys::new(&keys?)?;
        let (table, mut is_last) = (KeyTable::new(keys), vec![true; count as usize]);
        (0..count)
            .filter_map(|row| table.previous(row))
            .for_each(|row| is_last[row as usize] = false);
        let value_rows = (0..layout.partial.len()).map(|number| {
            let mask = whole(layout.ids.len() + number)?;
            let mut value_rows = Vec::new();
            for (row, is_named) in (0..).zip(mask.as_boolean().values()) {
                let previous = table.previous(row).filter(|_| !is_named);
                value_rows.push(previous.map_or(row, |previous| value_rows[previous as usize]));
            }
            Ok(value_rows)
        });
        let value_rows = value_rows.collect::<Result<_>>()?;
        Ok(Self { snapshot, layout, batches, starts, table, is_last, value_rows })
    }

    fn len(&self) -> usize {
        self.is_last.len()
    }

    /// Probes the chunk with `stored` and adds the results to `matches`. An unmatched key among the
    /// first `complete` rows becomes an insert. Later rows are left for the next chunk.
    fn join(
        &self,
        stored: impl Iterator<Item = Result<RecordBatch>>,
        complete: usize,
        matches: &mut Matches,
    ) -> Result<()> {
        let layout = self.layout;
        let monitor = self.snapshot.table.monitor();
        let row_bytes =
            self.batches.iter().map(batch_bytes).sum::<usize>().div_ceil(self.len().max(1));
        let step = (self.snapshot.memory().batch_bytes() / row_bytes).clamp(1, STEP_ROWS);
        let mut is_new = self.is_last[..complete].to_vec();
        for batch in stored {
            monitor.check()?;
            let batch = batch?;
            let keys = RowKeys::new(&batch.columns()[1..])?;
            let found = sort_keys(&batch).iter().zip(self.table.find(&keys));
            let (ids, rows): (Vec<u64>, Vec<u32>) =
                found.filter_map(|(id, row)| Some((*id, row?))).unzip();
            if let Some(matched) = &mut matches.rows {
                *matched |= &ids.iter().copied().map(RowId::new).collect();
            }
            rows.iter().for_each(|row| is_new[*row as usize] = false);
            for (ids, rows) in ids.chunks(step).zip(rows.chunks(step)) {
                let merged = self.merged(rows)?;
                for (index, is_updated) in matches.is_updated.iter_mut().enumerate() {
                    *is_updated |= !layout.keys.contains(&index)
                        && layout.mask(&merged, index).is_none_or(|mask| mask.true_count() > 0);
                }
                matches.updated.push(with_sort_keys(ids.to_vec(), &layout.cells_of(&merged)?)?)?;
            }
        }
        let mut new = (0..complete as u32).filter(|row| is_new[*row as usize]).peekable();
        while new.peek().is_some() {
            monitor.check()?;
            let merged = self.merged(&Vec::from_iter(new.by_ref().take(step)))?;
            let values =
                merged.project(&Vec::from_iter(0..layout.ids.len() + layout.partial.len()))?;
            matches.new.push(with_sort_keys(layout.positions(&merged).to_vec(), &values)?)?;
        }
        Ok(())
    }

    /// Merges each of `rows` with the earlier rows that have its key. For each column, the last
    /// value that was set wins.
    fn merged(&self, rows: &[u32]) -> Result<RecordBatch> {
        let place = |row: u32| {
            let batch = self.starts.partition_point(|start| *start <= row) - 1;
            (batch, (row - self.starts[batch]) as usize)
        };
        let last = Vec::from_iter(rows.iter().map(|row| place(*row)));
        let merge = |index: usize| {
            let number = self.layout.partial.iter().position(|partial| *partial == index);
            let value_rows = number
                .or(index.checked_sub(self.layout.ids.len()))
                .and_then(|number| self.value_rows.get(number));
            let picks = value_rows.map(|value_rows| {
                Vec::from_iter(rows.iter().map(|row| place(value_rows[*row as usize])))
            });
            interleave(&column(&self.batches, index), picks.as_ref().unwrap_or(&last))
        };
        let columns =
            (0..self.layout.schema.fields().len()).map(merge).collect::<Result<_, _>>()?;
        Ok(RecordBatch::try_new(self.layout.schema.clone(), columns)?)
    }
}

fn column(batches: &[RecordBatch], index: usize) -> Vec<&dyn Array> {
    batches.iter().map(|batch| batch.column(index).as_ref()).collect()
}
