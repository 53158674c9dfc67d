//! The change feed: the net difference between two versions.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, RecordBatch, StringArray, new_null_array};
use arrow::compute::{concat_batches, filter_record_batch};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use fragmenta_coverage::RowSet;
use fragmenta_format::layers::widened;
use fragmenta_format::{Edit, Fragment, Result, RowChanges, Warning};

use crate::chunk::{CHUNK_BYTES, Chunk};
use crate::stale::StaleCells;
use crate::{Column, Reader};

/// The name of the column that says what happened to a row.
const CHANGE_TYPE: &str = "_change_type";

#[derive(Clone, Copy, Debug)]
enum Kind {
    Delete,
    Update,
    Insert,
}

/// An iterator over the rows that differ between two versions, which it reads lazily.
///
/// A batch has the later version's columns and then `_change_type`, which is `delete`,
/// `update_preimage`, `update_postimage` or `insert`.
#[derive(Clone, Debug)]
pub struct Changes {
    old: Arc<Reader>,
    new: Arc<Reader>,
    schema: SchemaRef,
    warnings: Vec<Warning>,
    /// The maximum size of one batch of old or new rows.
    chunk_bytes: u64,
    fragments: std::vec::IntoIter<(Kind, Arc<Fragment>, RowSet)>,
    /// The unread chunks of the current fragment.
    chunks: (Kind, std::vec::IntoIter<Chunk>),
    ready: VecDeque<RecordBatch>,
}

impl Changes {
    /// Compares two versions, holding about `held_bytes` of rows in memory at a time. `edits` are
    /// the edits between them. Without the edits, every row that is in both versions is compared.
    ///
    /// A column of both versions must have the same type in `new`, or a wider one.
    pub fn new(
        old: Arc<Reader>,
        new: Arc<Reader>,
        edits: Option<&[Edit]>,
        held_bytes: u64,
    ) -> Self {
        let before = old.manifest.fragments().live();
        let after = new.manifest.fragments().live();
        let mut maybe_updated = before & after;
        if let Some(updated) = edits.and_then(|edits| RowChanges::of(edits).updated()) {
            maybe_updated &= &updated;
        }
        let mut fragments = Vec::new();
        let mut stale = StaleCells::default();
        for (kind, reader, rows) in [
            (Kind::Delete, &old, before - after),
            (Kind::Update, &new, maybe_updated),
            (Kind::Insert, &new, after - before),
        ] {
            stale.add(reader, &Vec::from_iter(Column::all(new.manifest.schema())), &rows);
            let located = reader.manifest.fragments().locate(&rows);
            fragments
                .extend(located.into_iter().map(|(fragment, rows)| (kind, fragment.clone(), rows)));
        }
        let columns = new
            .manifest
            .schema()
            .arrow()
            .fields()
            .iter()
            .map(|field| field.as_ref().clone().with_nullable(true));
        let fields: Vec<Field> =
            columns.chain([Field::new(CHANGE_TYPE, DataType::Utf8, false)]).collect();
        let schema = Arc::new(Schema::new(fields));
        Self {
            old,
            new,
            schema,
            warnings: stale.warnings(),
            chunk_bytes: held_bytes / 4,
            fragments: fragments.into_iter(),
            chunks: (Kind::Delete, Vec::new().into_iter()),
            ready: VecDeque::new(),
        }
    }

    /// Returns warnings about stale computed cells in the inserted, deleted and written rows.
    pub fn warnings(&self) -> &[Warning] {
        &self.warnings
    }

    /// Returns the approximate size of a row in memory, in the version whose rows are wider.
    pub fn row_bytes(&self) -> u64 {
        let bytes = |reader: &Reader| reader.manifest.fragments().row_bytes();
        bytes(&self.old).max(bytes(&self.new))
    }

    /// Returns the schema of the batches.
    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    /// Reads `rows` from the version of `reader`. A column that this version lacks is NULL.
    fn image(&self, reader: &Arc<Reader>, rows: &RowSet, change: &str) -> Result<RecordBatch> {
        let wanted = self.new.manifest.schema();
        let stored = reader.manifest.schema();
        let columns =
            wanted.ids().iter().filter_map(|id| Some(Column::stored(*id, stored.by_id(*id)?)));
        let found = reader.read_rows(rows, columns.collect())?;
        let count = rows.len() as usize;
        let mut found = found.columns().iter().cloned();
        let array =
            |(id, field): (_, &Arc<Field>)| match stored.by_id(id).and_then(|_| found.next()) {
                Some(values) => widened(&values, field.data_type()),
                None => Ok(new_null_array(field.data_type(), count)),
            };
        let mut arrays = wanted.columns().map(array).collect::<Result<Vec<ArrayRef>, _>>()?;
        arrays.push(Arc::new(StringArray::new_repeated(change, count)));
        Ok(RecordBatch::try_new(self.schema.clone(), arrays)?)
    }

    fn read(&self, kind: Kind, rows: &RowSet) -> Result<RecordBatch> {
        let (before, after) = match kind {
            Kind::Delete => return self.image(&self.old, rows, "delete"),
            Kind::Insert => return self.image(&self.new, rows, "insert"),
            Kind::Update => (
                self.image(&self.old, rows, "update_preimage")?,
                self.image(&self.new, rows, "update_postimage")?,
            ),
        };
        let pairs = before.columns().iter().zip(after.columns()).take(before.num_columns() - 1);
        let unequal: Vec<(&ArrayRef, &ArrayRef)> =
            pairs.filter(|(before, after)| before != after).collect();
        let differs = |row: usize| {
            Some(
                unequal.iter().any(|(before, after)| *before.slice(row, 1) != *after.slice(row, 1)),
            )
        };
        let changed: BooleanArray = (0..before.num_rows()).map(differs).collect();
        Ok(concat_batches(
            &self.schema,
            &[filter_record_batch(&before, &changed)?, filter_record_batch(&after, &changed)?],
        )?)
    }

    /// Returns the next chunk without consuming it.
    fn peek_chunk(&mut self) -> Option<&Chunk> {
        while self.chunks.1.as_slice().is_empty() {
            let (kind, fragment, rows) = self.fragments.next()?;
            let files = if let Kind::Delete = kind { &self.old.files } else { &self.new.files };
            self.chunks =
                (kind, Chunk::cut_within(self.chunk_bytes, files, &fragment, &rows).into_iter());
        }
        self.chunks.1.as_slice().first()
    }

    /// Returns the rows to read next. That is one chunk or, to overlap an object store's requests,
    /// as many small chunks as fit into the size of one.
    fn next_reads(&mut self) -> Vec<(Kind, RowSet)> {
        let is_remote = self.new.files.folder().store().is_remote();
        let max_bytes = self.chunk_bytes.min(CHUNK_BYTES);
        let mut reads = Vec::new();
        let mut bytes = 0;
        while (reads.is_empty() || is_remote)
            && let Some(chunk) = self.peek_chunk()
        {
            bytes += chunk.bytes();
            if bytes > max_bytes && !reads.is_empty() {
                break;
            }
            reads.extend(self.chunks.1.next().map(|chunk| (self.chunks.0, chunk.rows())));
        }
        reads
    }
}

impl Iterator for Changes {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        while self.ready.is_empty() {
            let reads = Some(self.next_reads()).filter(|reads| !reads.is_empty())?;
            match self.new.files.folder().each(&reads, |(kind, rows)| self.read(*kind, rows)) {
                Ok(batches) => {
                    self.ready.extend(batches.into_iter().filter(|batch| batch.num_rows() > 0))
                }
                Err(error) => return Some(Err(error)),
            }
        }
        self.ready.pop_front().map(Ok)
    }
}
