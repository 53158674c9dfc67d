//! Finds the new rows that would break a key, so that a statement can skip them or update the stored rows.
//!
//! For each key, the values of the new rows and of the stored rows that may match are sorted by hash. That
//! pairs each new row with the first row that has its value. The pairs are then sorted back into the order of the
//! new rows, because whether a row is a duplicate depends on which earlier ones were skipped.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, AsArray, BooleanArray, BooleanBufferBuilder, LargeBinaryBuilder, RecordBatch,
    UInt64Array,
};
use arrow::datatypes::{DataType, Field, Schema as ArrowSchema, UInt64Type};
use fragmenta_coverage::RowSet;
use fragmenta_filter::Keys;
use fragmenta_format::{IndexKey, StoredRule};
use fragmenta_memory::{Sorted, Sorter, Spool, sort_keys};
use fragmenta_scan::ids_in;
use xxhash_rust::xxh3::xxh3_64;

use crate::keys::{Guard, KeyReader, LOOKUP_RATIO, RowKeys};
use crate::{Error, Pending, Predicate, Result, RowId, Rows, Snapshot};

/// A stored or new row that has some value of a key.
#[derive(Clone, Copy)]
struct KeyRow {
    is_stored: bool,
    /// The id of a stored row, or the position of a new one.
    number: u64,
}

impl Snapshot {
    /// [Completes](Self::complete_rows) `rows`, and tests them in order against the enforced keys named `keys`.
    ///
    /// The result has two more columns at its end. The first has the id of a stored row with the same value of
    /// a key, or NULL. The second is true if the row can be inserted: neither a stored row nor an earlier row
    /// that can be inserted has one of its keys. A key that contains a NULL equals no other.
    ///
    /// The returned changes write nothing. Commit them with the inserted rows, and a concurrent write of one of
    /// the keys is a conflict instead of a broken constraint.
    pub fn find_duplicates(
        &self,
        rows: Rows<'_>,
        keys: &[&str],
    ) -> Result<(Rows<'static>, Vec<Pending>)> {
        let mut new = Spool::new(self.memory());
        for batch in self.complete_rows(rows) {
            let batch = batch?;
            for start in (0..batch.num_rows()).step_by(Guard::FEW) {
                new.push(batch.slice(start, Guard::FEW.min(batch.num_rows() - start)))?;
            }
        }
        let mut pairs = Sorter::new(self.memory());
        let mut guards = Vec::new();
        for (number, name) in (0..).zip(keys) {
            let constraint = self.manifest().schema().rules().constraint(name);
            let Some((name, StoredRule::Key(_, key))) =
                constraint.filter(|key| key.is_enforced).map(|key| (&key.name, &key.rule))
            else {
                return Err(Error::invalid(format!("'{name}' is not an enforced key")));
            };
            let lookup =
                Lookup { snapshot: self, name, reader: KeyReader::new(self, key)?, new: &new };
            pair_with_first_rows(self.sorted(lookup.values()?)?, number, &mut pairs)?;
            guards.push(Pending { guard: Some(lookup.guard(key)?), ..self.prepare_delete([]) });
        }

        let mut fields = self.writable_schema().fields().to_vec();
        fields.push(Arc::new(Field::new("stored row", DataType::UInt64, true)));
        fields.push(Arc::new(Field::new("is new", DataType::Boolean, false)));
        let schema = Arc::new(ArrowSchema::new(fields));
        let mut classifier = Classifier {
            pairs: self.sorted(pairs)?,
            taken: keys.iter().map(|_| BooleanBufferBuilder::new(0)).collect(),
            position: 0,
        };
        let marked_schema = schema.clone();
        let marked = new.into_batches().map(move |batch| {
            let batch = batch?;
            let marks = classifier.next(batch.num_rows())?;
            Ok(RecordBatch::try_new(marked_schema.clone(), [batch.columns(), &marks[..]].concat())?)
        });
        Ok((Rows::new(schema, marked), guards))
    }
}

/// Reads one key in the new rows, and in the stored rows that may have the same values.
struct Lookup<'a> {
    snapshot: &'a Snapshot,
    name: &'a str,
    reader: KeyReader<'a>,
    new: &'a Spool,
}

impl Lookup<'_> {
    /// Returns the parts of the key for each batch of new rows.
    fn new_keys(&self) -> impl Iterator<Item = Result<Vec<ArrayRef>>> {
        self.new.batches().map(|batch| {
            self.snapshot.table.monitor().check()?;
            let batch = batch?;
            let parts = self.reader.operands.iter();
            parts.map(|operand| operand.evaluate(&batch).map_err(Error::invalid)).collect()
        })
    }

    fn guard(&self, key: &[IndexKey]) -> Result<Guard> {
        let hashes = self.new_keys().map(|parts| hashes_of(&parts?));
        Guard::of_hashes(self.snapshot, key.to_vec(), self.reader.cache_id(), hashes)
    }

    /// Returns a sorter with the values of the stored rows, and after them those of the new rows.
    fn values(&self) -> Result<Sorter> {
        let Self { snapshot, reader, .. } = self;
        let mut sorter = Sorter::new(snapshot.memory());
        let live = snapshot.manifest().fragments().live();
        let mut add_stored = |rows, filter: Option<&Predicate>| {
            snapshot.record_read(|| reader.columns(), filter, None);
            reader.read(rows, filter)?.try_for_each(|batch| {
                let batch = batch?;
                sorter.push(encoded(&batch.values, true, ids_in(&batch.ids).map(RowId::get))?)
            })
        };
        if self.new.row_count() > (Guard::FEW as u64).max(live.len() / LOOKUP_RATIO) {
            add_stored(live.clone(), None)?;
        } else {
            for parts in self.new_keys() {
                let parts = parts?;
                let mut hashes = hashes_of(&parts)?;
                hashes.sort_unstable();
                let rows = reader.rows_to_search(self.name, &hashes, &RowSet::new())?;
                add_stored(rows, Some(&reader.any_of(&parts)))?;
            }
        }
        let mut position = 0;
        for parts in self.new_keys() {
            let parts = parts?;
            let end = position + parts[0].len() as u64;
            sorter.push(encoded(&parts, false, position..end)?)?;
            position = end;
        }
        Ok(sorter)
    }
}

fn hashes_of(parts: &[ArrayRef]) -> Result<Vec<u64>> {
    Ok(RowKeys::new(parts)?.hashes().flatten().collect())
}

/// Returns the hash, the bytes and the [`KeyRow`] of each key in `parts` that has no NULL.
fn encoded(
    parts: &[ArrayRef],
    is_stored: bool,
    numbers: impl Iterator<Item = u64>,
) -> Result<RecordBatch> {
    let parts = parts.iter().map(|part| Keys::encode(part).map_err(Error::invalid));
    let parts = parts.collect::<Result<Vec<Keys>>>()?;
    let (mut hashes, mut keys, mut rows) = (Vec::new(), LargeBinaryBuilder::new(), Vec::new());
    let mut key = Vec::new();
    for (row, number) in numbers.enumerate() {
        key.clear();
        let mut extend = |bytes: &[u8]| {
            key.extend((bytes.len() as u32).to_le_bytes());
            key.extend(bytes);
        };
        if parts.iter().all(|part| part.with_key(row, &mut extend).is_some()) {
            hashes.push(xxh3_64(&key));
            keys.append_value(&key);
            rows.push(KeyRow { is_stored, number });
        }
    }
    with_rows(hashes, Arc::new(keys.finish()), &rows)
}

/// Builds a batch for a sorter.
fn with_rows(order: Vec<u64>, key: ArrayRef, rows: &[KeyRow]) -> Result<RecordBatch> {
    let is_stored = Vec::from_iter(rows.iter().map(|row| row.is_stored));
    let numbers = UInt64Array::from_iter_values(rows.iter().map(|row| row.number));
    Ok(RecordBatch::try_from_iter([
        ("order", Arc::new(UInt64Array::from(order)) as ArrayRef),
        ("key", key),
        ("is stored", Arc::new(BooleanArray::from(is_stored))),
        ("number", Arc::new(numbers)),
    ])?)
}

fn rows_in(batch: &RecordBatch) -> impl Iterator<Item = KeyRow> {
    let numbers = batch.column(3).as_primitive::<UInt64Type>().values();
    let rows = batch.column(2).as_boolean().values().iter().zip(numbers.iter());
    rows.map(|(is_stored, number)| KeyRow { is_stored, number: *number })
}

/// Adds to `pairs` the position of each new row that is not the first with its value, the number of the `key`,
/// and that first row.
fn pair_with_first_rows(values: Sorted, key: u64, pairs: &mut Sorter) -> Result<()> {
    let mut last_hash = None;
    let mut same_hash: Vec<(Vec<u8>, KeyRow)> = Vec::new();
    for batch in values {
        let batch = batch?;
        let bytes = batch.column(1).as_binary::<i64>();
        let (mut positions, mut rows) = (Vec::new(), Vec::new());
        for (row, (hash, this)) in sort_keys(&batch).iter().zip(rows_in(&batch)).enumerate() {
            if last_hash.replace(*hash) != Some(*hash) {
                same_hash.clear();
            }
            match same_hash.iter().find(|(value, _)| value == bytes.value(row)) {
                None => same_hash.push((bytes.value(row).to_vec(), this)),
                Some(_) if this.is_stored => {}
                Some((_, first)) => {
                    positions.push(this.number);
                    rows.push(*first);
                }
            }
        }
        let keys = Arc::new(UInt64Array::from_value(key, positions.len()));
        pairs.push(with_rows(positions, keys, &rows)?)?;
    }
    Ok(())
}

/// Decides, in order, which new rows can be inserted.
struct Classifier {
    pairs: Sorted,
    /// For each key, a bit for each new row so far. It is set if that row is the first with its value, and some
    /// row with that value is inserted.
    taken: Vec<BooleanBufferBuilder>,
    position: u64,
}

impl Classifier {
    /// Returns the two added columns for the next `count` rows.
    fn next(&mut self, count: usize) -> Result<[ArrayRef; 2]> {
        let positions = self.position..self.position + count as u64;
        self.position = positions.end;
        self.taken.iter_mut().for_each(|taken| taken.append_n(count, false));
        let mut pairs = Vec::new();
        while let Some(batch) = self.pairs.next_while(|position| position < positions.end) {
            let batch = batch?;
            let keys = batch.column(1).as_primitive::<UInt64Type>().values().iter().copied();
            pairs.extend(sort_keys(&batch).iter().copied().zip(keys).zip(rows_in(&batch)));
        }
        let mut pairs = pairs.into_iter().peekable();
        let (mut stored_rows, mut are_new) = (Vec::new(), Vec::new());
        let mut firsts = vec![0; self.taken.len()];
        for position in positions {
            firsts.fill(position as usize);
            let mut stored = None;
            while let Some(((_, key), first)) = pairs.next_if(|((row, _), _)| *row == position) {
                match first.is_stored {
                    true => stored = stored.or(Some(first.number)),
                    false => firsts[key as usize] = first.number as usize,
                }
            }
            let is_new = stored.is_none()
                && !self.taken.iter().zip(&firsts).any(|(taken, first)| taken.get_bit(*first));
            if is_new {
                self.taken.iter_mut().zip(&firsts).for_each(|(taken, at)| taken.set_bit(*at, true));
            }
            stored_rows.push(stored);
            are_new.push(is_new);
        }
        Ok([Arc::new(UInt64Array::from(stored_rows)), Arc::new(BooleanArray::from(are_new))])
    }
}
