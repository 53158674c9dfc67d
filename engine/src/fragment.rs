//! Access to single fragments, for work that is split by fragment and committed together.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{RecordBatch, UInt32Array};
use arrow::compute::{concat_batches, take, take_record_batch};
use fragmenta_format::Fragment as Stored;
use fragmenta_memory::batch_bytes;
use fragmenta_planner::partition_name;

use crate::change::with_ids;
use crate::keys::{KeyTable, RowKeys, typed_like};
use crate::{Entity, Error, FragmentId, Pending, Result, RowId, Rows, Scan, Snapshot};

/// One fragment of a table at one version.
///
/// The methods that change a fragment return a [`Pending`], and any number of those can be
/// committed together. To create fragments in the same way, use [`Snapshot::prepare_append`].
///
/// ```
/// use fragmenta::arrow::array::record_batch;
/// use fragmenta::{Database, WriteOptions, col};
///
/// let rows = record_batch!(("id", Int32, [1, 2, 3]))?;
/// let table = Database::in_memory().create_table_with("t", rows, &WriteOptions::new().rows_per_fragment(2))?;
/// let names = record_batch!(("id", Int32, [1, 3]), ("name", Utf8, ["a", "c"]))?;
/// let changes = table.snapshot()?.fragments().into_iter().map(|fragment| fragment.merge_columns(names.clone(), "id", "id"));
/// table.commit("add_names", changes.collect::<Result<Vec<_>, _>>()?)?;
/// assert_eq!(table.scan()?.filter(col("name").is_null()).count()?, 1);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Fragment {
    snapshot: Snapshot,
    stored: Arc<Stored>,
}

/// A fragment's row counts, partition and files.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FragmentMetadata {
    /// The fragment's id.
    pub id: FragmentId,
    /// The partition in the syntax of [`Partitions`](crate::Partitions), or `None` if the table is
    /// not partitioned.
    pub partition: Option<String>,
    /// The number of rows, including deleted ones. Row offsets range over these rows.
    pub physical_rows: u32,
    /// The number of deleted rows.
    pub deleted_rows: u64,
    /// The id of the row at offset 0.
    pub first_row_id: RowId,
    /// The name and size in bytes of each layer's file, oldest first.
    pub files: Vec<(String, u64)>,
}

impl Snapshot {
    /// Returns the fragments in the table's order.
    pub fn fragments(&self) -> Vec<Fragment> {
        self.record_count();
        self.manifest()
            .fragments()
            .iter()
            .map(|stored| Fragment { snapshot: self.clone(), stored: stored.clone() })
            .collect()
    }

    /// Returns the fragment with this `id`.
    pub fn fragment(&self, id: FragmentId) -> Result<Fragment> {
        self.record_count();
        let stored = self
            .manifest()
            .fragments()
            .get(id)
            .ok_or_else(|| Error::missing(Entity::Fragment, id))?;
        Ok(Fragment { snapshot: self.clone(), stored: stored.clone() })
    }
}

impl Fragment {
    /// Returns the fragment's id.
    pub fn id(&self) -> FragmentId {
        self.stored.id
    }

    /// Returns the number of rows that are not deleted.
    pub fn row_count(&self) -> u64 {
        self.stored.live_count()
    }

    /// Returns the fragment's row counts, partition and files.
    pub fn metadata(&self) -> FragmentMetadata {
        let Stored { id, partition, rows, deleted, layers, .. } = self.stored.as_ref();
        let files = layers
            .iter()
            .map(|layer| (layer.data.file.name.clone(), layer.data.file.size))
            .collect();
        FragmentMetadata {
            id: *id,
            partition: partition_name(self.snapshot.manifest().schema(), partition),
            physical_rows: rows.count(),
            deleted_rows: deleted.len(),
            first_row_id: rows.first(),
            files,
        }
    }

    /// Starts a scan of this fragment's rows.
    pub fn scan(&self) -> Scan {
        self.snapshot.scan().within(self.stored.rows.set().clone())
    }

    /// Prepares to delete the rows at `offsets`. Also returns the fragment's metadata after the
    /// delete, or `None` if no row would be left.
    pub fn delete_rows(&self, offsets: &[u32]) -> Result<(Pending, Option<FragmentMetadata>)> {
        if let Some(offset) = offsets.iter().find(|offset| **offset >= self.stored.rows.count()) {
            return Err(Error::invalid(format!(
                "fragment {} has no row at offset {offset}",
                self.id()
            )));
        }
        let change = self.snapshot.prepare_delete(
            self.stored.rows.iter_at(offsets.iter().map(|offset| *offset..offset + 1)),
        );
        let mut after = self.metadata();
        after.deleted_rows += change.outcome().rows_deleted;
        Ok((change, Some(after).filter(|after| after.deleted_rows < after.physical_rows.into())))
    }

    /// Prepares to add the columns of `rows`, except `right_on`, by a left join on
    /// `left_on = right_on`.
    ///
    /// A row without a match gets NULL. If several rows match, the last one wins. `left_on` may be
    /// `_rowid` or `_rowaddr`.
    pub fn merge_columns<'a>(
        &self,
        rows: impl Into<Rows<'a>>,
        left_on: &str,
        right_on: &str,
    ) -> Result<Pending> {
        self.snapshot
            .prepare_add_columns(self.join(rows.into(), left_on, right_on)?)?
            .depending_on([left_on])
    }

    /// Like [`merge_columns`](Self::merge_columns), but updates existing columns. A row without a
    /// match keeps its values.
    pub fn update_columns<'a>(
        &self,
        rows: impl Into<Rows<'a>>,
        left_on: &str,
        right_on: &str,
    ) -> Result<Pending> {
        self.snapshot
            .prepare_update(self.join(rows.into(), left_on, right_on)?)?
            .depending_on([left_on])
    }

    /// Pairs each of `rows` with the id of every matching row of this fragment. The fragment's keys
    /// are held in memory, and `rows` are streamed.
    fn join<'a>(&self, rows: Rows<'a>, left_on: &str, right_on: &str) -> Result<Rows<'a>> {
        let mut left = Vec::new();
        let mut reservation = self.snapshot.memory().reservation();
        let scan = self.scan().select([left_on]).batches_to_change()?;
        let schema = scan.schema().clone();
        for batch in scan {
            let batch = batch?;
            let bytes = 2 * batch_bytes(&batch) + KeyTable::ROW_BYTES * batch.num_rows();
            reservation.grow(bytes, format_args!("the join with fragment {}", self.id()))?;
            left.push(batch);
        }
        let left = concat_batches(&schema, &std::mem::take(&mut left))?;
        let table = KeyTable::new(RowKeys::new([left.column(1)])?);
        let right_on = right_on.to_owned();
        let no_rows = RecordBatch::new_empty(rows.schema().clone());
        let join = move |mut right: RecordBatch| {
            let _held = &reservation;
            let names = right.schema_ref().fields().iter().map(|field| field.name());
            let key = right
                .schema_ref()
                .index_of(&right_on)
                .map_err(|_| Error::not_found(Entity::Column, &right_on, names))?;
            let keys = RowKeys::new([&typed_like(&right.remove_column(key), schema.field(1))?])?;
            // If several rows of the batch match one fragment row, the last wins.
            let last: BTreeMap<u32, u32> = table
                .find(&keys)
                .zip(0..)
                .filter_map(|(left, right)| Some((left?, right)))
                .collect();
            let pairs = last.into_iter().flat_map(|(left, right)| {
                std::iter::successors(Some(left), |row| table.previous(*row))
                    .map(move |left| (left, right))
            });
            let (lefts, rights): (Vec<u32>, Vec<u32>) = pairs.unzip();
            let ids = take(left.column(0), &UInt32Array::from(lefts), None)?;
            with_ids(ids, &take_record_batch(&right, &UInt32Array::from(rights))?)
        };
        let joined = join(no_rows)?.schema();
        Ok(Rows::new(joined, rows.map(move |batch| join(batch?))))
    }
}
