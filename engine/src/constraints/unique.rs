//! Looks for duplicate values of a key.
//!
//! The rows that could be duplicates are the written ones, and the others that a lookup of their values
//! finds. The hashes of those rows' keys are sorted, and rows with equal hashes are compared.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt64Array};
use arrow::compute::concat;
use fragmenta_coverage::RowSet;
use fragmenta_format::{IndexKey, StoredConstraint};
use fragmenta_memory::{Sorter, sort_keys};
use fragmenta_scan::ids_in;

use super::enforce::describe;
use crate::keys::{Guard, KeyBatch, KeyReader, KeyTable, LOOKUP_RATIO, RowKeys};
use crate::{Result, RowId, Snapshot};

/// The hashes of keys, each with its row.
type Hashes = Vec<(u64, RowId)>;

impl Snapshot {
    /// Fails if one of `rows` has the same value of `key` as any other row. Returns a guard for the values in
    /// `rows`.
    pub(super) fn check_unique(
        &self,
        constraint: &StoredConstraint,
        key: &[IndexKey],
        rows: &RowSet,
    ) -> Result<Guard> {
        let search = Duplicates { snapshot: self, constraint, reader: KeyReader::new(self, key)? };
        let guard = |hashes: &mut dyn Iterator<Item = Result<Vec<u64>>>| {
            Guard::of_hashes(self, key.to_vec(), search.reader.cache_id(), hashes)
        };
        if rows.len() <= Guard::FEW as u64 {
            let hashes = search.among_few(rows)?;
            return guard(&mut std::iter::once(Ok(hashes)));
        }
        let mut sorter = Sorter::new(self.memory());
        let others = self.manifest().fragments().live() - rows;
        let looks_up = others.len() / LOOKUP_RATIO >= rows.len();
        let guard = guard(&mut search.reader.read(rows.clone(), None)?.map(|batch| {
            let batch = batch?;
            sorter.push(sortable(batch.hashes().collect())?)?;
            if looks_up {
                sorter.push(sortable(search.look_up(&batch, others.clone())?)?)?;
            }
            Ok(batch.hashes().map(|(hash, _)| hash).collect())
        }))?;
        if !looks_up {
            for batch in search.reader.read(others, None)? {
                sorter.push(sortable(batch?.hashes().collect())?)?;
            }
        }
        let mut run = Vec::new();
        for batch in self.sorted(sorter)? {
            let batch = batch?;
            search.among_sorted(
                sort_keys(&batch).iter().copied().zip(ids_in(batch.column(1))),
                &mut run,
            )?;
        }
        Ok(guard)
    }
}

fn sortable(hashes: Hashes) -> Result<RecordBatch> {
    let (hashes, ids): (Vec<u64>, Vec<u64>) =
        hashes.into_iter().map(|(hash, id)| (hash, id.get())).unzip();
    let column = |numbers: Vec<u64>| Arc::new(UInt64Array::from(numbers)) as ArrayRef;
    Ok(RecordBatch::try_from_iter([("hash", column(hashes)), ("row", column(ids))])?)
}

struct Duplicates<'a> {
    snapshot: &'a Snapshot,
    constraint: &'a StoredConstraint,
    reader: KeyReader<'a>,
}

impl Duplicates<'_> {
    /// Checks a few `rows` in memory, and returns the sorted hashes of their keys.
    fn among_few(&self, rows: &RowSet) -> Result<Vec<u64>> {
        let manifest = self.snapshot.manifest();
        let batches = self.reader.read(rows.clone(), None)?.collect::<Result<Vec<KeyBatch>>>()?;
        let mut hashes: Hashes = batches.iter().flat_map(KeyBatch::hashes).collect();
        let located = manifest.fragments().locate(rows);
        let whole = located.iter().filter(|(fragment, rows)| rows.len() == fragment.live_count());
        self.reader.cache(&Vec::from_iter(whole.map(|(fragment, _)| *fragment)), &hashes);
        let mut written = Vec::from_iter(hashes.iter().map(|(hash, _)| *hash));
        written.sort_unstable();

        let others = self.reader.rows_to_search(&self.constraint.name, &written, rows)?;
        for batch in batches.iter().filter(|_| !others.is_empty()) {
            hashes.extend(self.look_up(batch, others.clone())?);
        }
        hashes.sort_unstable();
        self.among_sorted(hashes.into_iter(), &mut Vec::new()).map(|()| written)
    }

    /// Returns the rows among `others` that may have one of the keys in `batch`.
    fn look_up(&self, batch: &KeyBatch, others: RowSet) -> Result<Hashes> {
        let mut found = Vec::new();
        for batch in self.reader.read(others, Some(&self.reader.any_of(&batch.values)))? {
            found.extend(batch?.hashes());
        }
        Ok(found)
    }

    /// Compares the rows that have equal hashes. `run` holds the rows of the last hash so far.
    fn among_sorted(
        &self,
        hashes: impl Iterator<Item = (u64, RowId)>,
        run: &mut Hashes,
    ) -> Result<()> {
        for (hash, id) in hashes {
            if run.last().is_some_and(|(last, _)| *last != hash) {
                run.clear();
            }
            if !run.contains(&(hash, id)) {
                run.push((hash, id));
                if run.len() > 1 {
                    self.compare(run.iter().map(|(_, id)| *id).collect())?;
                }
            }
        }
        Ok(())
    }

    /// Fails if two of `rows` have the same key.
    fn compare(&self, rows: RowSet) -> Result<()> {
        let batches = self.reader.read(rows, None)?.collect::<Result<Vec<KeyBatch>>>()?;
        let part = |index: usize| {
            concat(&Vec::from_iter(batches.iter().map(|batch| batch.values[index].as_ref())))
        };
        let values =
            (0..self.reader.operands.len()).map(part).collect::<Result<Vec<ArrayRef>, _>>()?;
        let table = KeyTable::new(RowKeys::new(&values)?);
        let Some(row) = (0..values[0].len()).find(|row| table.previous(*row as u32).is_some())
        else {
            return Ok(());
        };
        // The error reveals that the other row exists, so a serializable transaction must count it as read.
        let current = Snapshot { is_current: true, ..self.snapshot.clone() };
        let duplicate = Vec::from_iter(values.iter().map(|values| values.slice(row, 1)));
        current.record_read(|| self.reader.columns(), Some(&self.reader.any_of(&duplicate)), None);

        let names = Vec::from_iter(self.reader.operands.iter().map(ToString::to_string));
        Err(self.snapshot.violation(
            self.constraint,
            format!("duplicate key {}", describe(&names, &values, row)?),
        ))
    }
}
