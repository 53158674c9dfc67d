//! Applies a delta or a rebuild to the table that stores a view's rows.
//!
//! A delta names rows by their values, and a table deletes them by id. So the view keeps an index of *row ids*, whose
//! entries are the 128-bit hash of a row's values and then its id. New rows get consecutive ids, which are known before
//! the commit, because only a refresh adds rows to a view.

use std::sync::Arc;

use datafusion::arrow::array::{AsArray, BooleanArray, RecordBatch};
use datafusion::arrow::compute::filter_record_batch;
use datafusion::arrow::datatypes::{SchemaRef, UInt64Type};
use fragmenta::{Database, Error, Pending, Predicate, Result, RowId, Rows, Snapshot, WriteOptions};
use xxhash_rust::xxh3::xxh3_128;

use crate::delta::{inconsistent_delta, retyped};
use crate::state::{Buffer, Codec, Index, Ranges, Runs, Weighted, read_integer, write_integer};

/// The label of the index of row ids.
pub(super) const ROW_IDS: &str = "ids of the view's rows";

/// The memory that a rebuild needs for each existing row, to recognize it among the new rows.
const KEPT_ROW_BYTES: usize = size_of::<(u128, RowId)>() + size_of::<usize>() + size_of::<bool>();

/// Numbers the rows that a refresh appends, and collects the delta of the index of row ids.
pub(super) struct RowIds<'a> {
    database: &'a Database,
    /// The columns of the view's query, and their encoding.
    schema: SchemaRef,
    pub(super) codec: Codec,
    delta: Buffer<'a>,
}

impl<'a> RowIds<'a> {
    pub(super) fn new(schema: SchemaRef, database: &'a Database) -> Result<Self> {
        Ok(Self {
            database,
            codec: Codec::new(schema.fields(), &[])?,
            schema,
            delta: Buffer::new(database),
        })
    }

    /// Like [`new`](Self::new), for an existing `view`. Its computed columns are no part of its query.
    pub(super) fn of(view: &'a Snapshot) -> Result<Self> {
        Self::new(Arc::new(view.writable_schema()), view.table().database())
    }

    /// Returns `old` with the delta so far.
    pub(super) fn finish(&self, old: Index) -> Result<Index> {
        Ok(old.then(self.delta.finish()?))
    }

    fn hashes(&self, rows: &RecordBatch) -> Result<Vec<u128>> {
        Ok(self.codec.encode(0, rows.columns(), rows.num_rows())?.iter().map(xxh3_128).collect())
    }

    fn insert(&self, rows: impl Iterator<Item = (u128, u64)>) -> Result<()> {
        let mut entries = Weighted::default();
        for (hash, id) in rows {
            entries.push_with(1, |out| {
                [hash as i128, id.into()].into_iter().for_each(|number| write_integer(out, number))
            });
        }
        self.delta.push(entries)
    }

    /// Returns `rows`, and records them as the rows with the ids from `first` on while they are read.
    pub(super) fn numbered<'r>(
        &'r self,
        rows: impl Iterator<Item = Result<RecordBatch>> + 'r,
        first: RowId,
    ) -> Rows<'r> {
        let mut ids = first.get()..;
        let number = move |batch: Result<RecordBatch>| {
            let batch = retyped(&self.schema, &batch?)?;
            self.insert(self.hashes(&batch)?.into_iter().zip(&mut ids)).map(|()| batch)
        };
        Rows::new(self.schema.clone(), rows.map(number))
    }

    /// Prepares the writes that apply `delta` to `view`, whose index of row ids is `ids`.
    pub(super) fn patch(
        &self,
        view: &Snapshot,
        delta: Runs<'_>,
        ids: &Index,
    ) -> Result<Vec<Pending>> {
        let mut deleted = Vec::new();
        let max_bytes = self.database.memory().batch_bytes();
        let inserted = delta.all(self.database)?.flat_map(|batch| {
            let inserted = batch.and_then(|batch| self.take_deleted(batch, ids, &mut deleted));
            let (rows, error) = inserted
                .and_then(|rows| self.codec.decode_delta(rows))
                .map_or_else(|error| (None, Some(error)), |rows| (Some(rows), None));
            rows.map(|rows| rows.copies(self.schema.clone(), max_bytes))
                .into_iter()
                .flatten()
                .chain(error.map(Err))
        });
        let append =
            view.prepare_append(self.numbered(inserted, view.next_row_id()), &WriteOptions::new())?;
        let delete = view.prepare_delete(deleted.iter().copied());
        match delete.outcome().rows_deleted == deleted.len() as u64 {
            true => Ok(vec![delete, append]),
            false => Err(inconsistent_delta()),
        }
    }

    /// Adds one id to `deleted` for each copy that `batch` deletes. Returns the rows that it inserts.
    fn take_deleted(
        &self,
        batch: Weighted,
        ids: &Index,
        deleted: &mut Vec<RowId>,
    ) -> Result<Weighted> {
        let (mut inserted, mut removed) = (Weighted::default(), Weighted::default());
        let mut wanted = Vec::new();
        for (row, weight) in batch.iter() {
            if weight > 0 {
                inserted.push(row, weight)
            } else {
                wanted.push((xxh3_128(row) as i128, -weight))
            }
        }
        wanted.sort_unstable();
        let (mut ranges, mut key) = (Ranges::default(), Vec::new());
        for (hash, _) in &wanted {
            key.clear();
            write_integer(&mut key, *hash);
            ranges.push_key(&key);
        }
        let expected =
            deleted.len() + wanted.iter().map(|(_, copies)| *copies as usize).sum::<usize>();
        ids.after().visit(&ranges, |position, stored| {
            for _ in 0..wanted[position].1 {
                let (entry, _) = stored.next()?.ok_or_else(inconsistent_delta)?;
                let id = read_integer(&mut &entry[ranges.get(position).0.len()..])
                    .ok_or_else(inconsistent_delta)?;
                deleted.push(RowId::new(id as u64));
                self.delta.gather(&mut removed, entry, -1)?;
            }
            Ok(())
        })?;
        if deleted.len() == expected {
            self.delta.push(removed).map(|()| inserted)
        } else {
            Err(inconsistent_delta())
        }
    }

    /// Prepares the writes that replace the contents of `view` with `rows`. Existing rows that are also in `rows` are
    /// left in place. If their hashes do not fit in the memory limit, every row is rewritten.
    pub(super) fn replace(&self, view: &Snapshot, rows: Rows<'_>) -> Result<Vec<Pending>> {
        let mut reservation = self.database.memory().reservation();
        let fits = reservation.try_grow(view.row_count() as usize * KEPT_ROW_BYTES);
        let old = match fits.then(|| self.stored_hashes(view)) {
            // A damaged table is rewritten in full, which repairs it.
            None | Some(Err(Error::Corrupt { .. })) => {
                let append = view.prepare_append(
                    self.numbered(rows, view.next_row_id()),
                    &WriteOptions::new(),
                )?;
                return Ok(vec![view.prepare_delete_where(&Predicate::all([]))?, append]);
            }
            Some(old) => old?,
        };
        // Equal rows are adjacent in `old`. For the equal hashes that start at `i`, `kept[i]` counts the rows matched so far.
        let (mut kept, mut is_kept) = (vec![0; old.len()], vec![false; old.len()]);
        let new = rows.map(|batch| {
            let batch = retyped(&self.schema, &batch?)?;
            let mut found = Vec::new();
            let is_new = |hash: u128| {
                let first = old.partition_point(|(other, _)| *other < hash);
                let next = first + kept.get(first).unwrap_or(&0);
                let is_there = old.get(next).is_some_and(|(other, _)| *other == hash);
                if is_there {
                    (kept[first], is_kept[next]) = (kept[first] + 1, true);
                    found.push((hash, old[next].1.get()));
                }
                !is_there
            };
            let is_new =
                BooleanArray::from(Vec::from_iter(self.hashes(&batch)?.into_iter().map(is_new)));
            self.insert(found.into_iter())?;
            Ok(filter_record_batch(&batch, &is_new)?)
        });
        let append =
            view.prepare_append(self.numbered(new, view.next_row_id()), &WriteOptions::new())?;
        let deleted =
            old.iter().zip(is_kept).filter(|(_, is_kept)| !is_kept).map(|((_, id), _)| *id);
        Ok(vec![view.prepare_delete(deleted), append])
    }

    /// Returns the hash and the id of each row of `view`, sorted.
    fn stored_hashes(&self, view: &Snapshot) -> Result<Vec<(u128, RowId)>> {
        let mut all = Vec::with_capacity(view.row_count() as usize);
        for batch in view
            .scan()
            .select(self.schema.fields().iter().map(|field| field.name()))
            .batches_with_ids()?
        {
            let mut batch = batch?;
            let ids = batch.remove_column(0);
            let ids = ids.as_primitive::<UInt64Type>().values().iter().copied().map(RowId::new);
            all.extend(self.hashes(&batch)?.into_iter().zip(ids));
        }
        all.sort_unstable();
        Ok(all)
    }
}
