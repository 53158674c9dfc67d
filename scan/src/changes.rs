//! The change feed: the net difference between two versions.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, RecordBatch, StringArray, new_null_array};
use arrow::compute::{concat_batches, filter_record_batch};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use fragmenta_coverage::RowSet;
use fragmenta_format::{Edit, Fragment, Result, RowChanges, Warning};

use crate::chunk::{CHUNK_BYTES, Chunk};
use crate::stale::StaleCells;
use crate::{Column, Reader};

/// The name of the column that says what happened to a row.
pub const CHANGE_TYPE: &str = "_change_type";

#[derive(Clone, Copy, Debug)]
enum Kind {
    Delete,
    Update,
    Insert,
}

/// The rows that differ between two versions, in the later one's columns and then [`CHANGE_TYPE`]:
/// `delete`, `update_preimage`, `update_postimage` or `insert`. They are read as they are asked for.
#[derive(Clone, Debug)]
pub struct Changes {
    old: Arc<Reader>,
    new: Arc<Reader>,
    schema: SchemaRef,
    warnings: Vec<Warning>,
    /// The most bytes in one image of some rows.
    piece_bytes: u64,
    fragments: std::vec::IntoIter<(Kind, Arc<Fragment>, RowSet)>,
    /// What is left of the fragment that is being read.
    pieces: (Kind, std::vec::IntoIter<Chunk>),
    ready: VecDeque<RecordBatch>,
}

impl Changes {
    /// `edits` are those between the two. Without them, any row that is in both may have changed. It holds about
    /// `held_bytes` of rows at a time.
    pub fn new(
        old: Arc<Reader>,
        new: Arc<Reader>,
        edits: Option<&[Edit]>,
        held_bytes: u64,
    ) -> Self {
        let (before, after) = (old.manifest.fragments().live(), new.manifest.fragments().live());
        let mut maybe_updated = before & after;
        if let Some(updated) = edits.and_then(|edits| RowChanges::of(edits).updated()) {
            maybe_updated &= &updated;
        }
        let (mut fragments, mut stale) = (Vec::new(), StaleCells::default());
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
            piece_bytes: held_bytes / 4,
            fragments: fragments.into_iter(),
            pieces: (Kind::Delete, Vec::new().into_iter()),
            ready: VecDeque::new(),
        }
    }

    /// The stale cells of computed columns in the rows that came, went or were written.
    pub fn warnings(&self) -> &[Warning] {
        &self.warnings
    }

    /// About how many bytes a row takes in memory, in the version whose rows are wider.
    pub fn row_bytes(&self) -> u64 {
        let bytes = |reader: &Reader| reader.manifest.fragments().row_bytes();
        bytes(&self.old).max(bytes(&self.new))
    }

    /// The schema of the batches.
    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    /// `rows` as `reader` has them. A column that it lacks is NULL.
    fn image(&self, reader: &Arc<Reader>, rows: &RowSet, change: &str) -> Result<RecordBatch> {
        let (wanted, own) = (self.new.manifest.schema(), reader.manifest.schema());
        let columns =
            wanted.ids().iter().filter_map(|id| Some(Column::stored(*id, own.by_id(*id)?)));
        let (found, count) = (reader.read_rows(rows, columns.collect())?, rows.len() as usize);
        let mut found = found.columns().iter().cloned();
        let array = |(id, field): (_, &Arc<Field>)| {
            own.by_id(id)
                .and_then(|_| found.next())
                .unwrap_or_else(|| new_null_array(field.data_type(), count))
        };
        let mut arrays: Vec<ArrayRef> = wanted.columns().map(array).collect();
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

    /// The next piece, which stays in `pieces`.
    fn peek_piece(&mut self) -> Option<&Chunk> {
        while self.pieces.1.as_slice().is_empty() {
            let (kind, fragment, rows) = self.fragments.next()?;
            let files = if let Kind::Delete = kind { &self.old.files } else { &self.new.files };
            self.pieces =
                (kind, Chunk::cut_within(self.piece_bytes, files, &fragment, &rows).into_iter());
        }
        self.pieces.1.as_slice().first()
    }

    /// The rows to read next: one piece, or from an object store as many as fit into the bytes of one.
    fn next_reads(&mut self) -> Vec<(Kind, RowSet)> {
        let (is_remote, most_bytes) =
            (self.new.files.folder().store().is_remote(), self.piece_bytes.min(CHUNK_BYTES));
        let (mut reads, mut bytes) = (Vec::new(), 0);
        while (reads.is_empty() || is_remote)
            && let Some(piece) = self.peek_piece()
        {
            bytes += piece.bytes();
            if bytes > most_bytes && !reads.is_empty() {
                break;
            }
            reads.extend(self.pieces.1.next().map(|piece| (self.pieces.0, piece.rows())));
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
