//! Writes a layer's file.
//!
//! Incoming rows are collected into row groups. Once a group is full for each thread, the groups
//! are encoded in parallel, column by column, while the previously encoded groups are written to
//! the store. Parquet's bytes are then cut into checksummed blocks at the page boundaries.

use std::cmp::Reverse;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{Field, FieldRef, Schema as ArrowSchema};
use parquet::arrow::arrow_writer::{
    ArrowColumnChunk, ArrowColumnWriter, ArrowRowGroupWriterFactory, compute_leaves,
};
use parquet::arrow::{ArrowWriter, PARQUET_FIELD_ID_META_KEY};
use parquet::errors::ParquetError;
use parquet::file::writer::SerializedFileWriter;
use rayon::prelude::*;

use super::canonical::canonical;
use super::{decoded_size, encoding};
use crate::{BlockWriter, DataFile, Error, FieldId, Folder, Result};

/// The maximum number of rows in a row group.
const GROUP_ROWS: usize = 128 << 10;
/// The decoded size at which a row group ends. The rows that cross this size still belong to the
/// group.
pub const GROUP_BYTES: usize = 32 << 20;
/// The maximum number of row groups that are encoded together, which bounds the writer's memory.
const MAX_PARALLEL_GROUPS: usize = 8;

/// The size from which a row counts as large. Reading any row also reads its group's dictionaries,
/// so a group with a large row is limited to [`LARGE_ROW_GROUP_ROWS`] rows.
const LARGE_ROW_BYTES: usize = 1 << 20;
const LARGE_ROW_GROUP_ROWS: usize = 256;

/// Less data than this is encoded on the calling thread, since waking others would cost more than
/// it saves.
const PARALLEL_BYTES: usize = 64 << 10;

#[derive(Default)]
struct Group {
    batches: Vec<RecordBatch>,
    rows: usize,
    bytes: usize,
    has_a_large_row: bool,
}

impl Group {
    /// The maximum number of rows in this group.
    fn capacity(&self) -> usize {
        if self.has_a_large_row { LARGE_ROW_GROUP_ROWS } else { GROUP_ROWS }
    }
}

/// The index of a row group and the index of a column.
type ChunkId = (usize, usize);

/// The task of encoding one column of one row group.
struct Job<'a> {
    group: &'a Group,
    id: ChunkId,
    /// One encoder for each of the column's Parquet leaves.
    encoders: Vec<ArrowColumnWriter>,
}

impl<'a> Job<'a> {
    fn columns(&self) -> impl Iterator<Item = &'a ArrayRef> + use<'a> {
        let column = self.id.1;
        self.group.batches.iter().map(move |batch| batch.column(column))
    }

    fn run(
        mut self,
        fields: &[FieldRef],
    ) -> Result<(ChunkId, Vec<ArrowColumnChunk>), ParquetError> {
        for part in self.columns() {
            let leaves = compute_leaves(&fields[self.id.1], part)?;
            self.encoders
                .iter_mut()
                .zip(&leaves)
                .try_for_each(|(encoder, leaf)| encoder.write(leaf))?;
        }
        let chunks = self.encoders.into_iter().map(ArrowColumnWriter::close);
        Ok((self.id, chunks.collect::<Result<_, _>>()?))
    }
}

/// Streams batches into a layer's file, in bounded memory, encoding columns and row groups in parallel.
pub struct LayerWriter {
    ids: Vec<FieldId>,
    fields: Vec<FieldRef>,
    /// Collects Parquet's bytes until they can be cut into blocks.
    parquet: SerializedFileWriter<Vec<u8>>,
    encoders: ArrowRowGroupWriterFactory,
    blocks: BlockWriter,
    /// Encoded columns that have not been stored yet, in file order.
    encoded: Vec<(ChunkId, Vec<ArrowColumnChunk>)>,
    full: Vec<Group>,
    open: Group,
    rows: u32,
    row_bytes: usize,
    /// The maximum bytes of rows that may wait to be encoded.
    max_buffered_bytes: usize,
}

impl LayerWriter {
    /// Creates the file `name` for these columns of a table.
    pub fn create(folder: &Folder, name: String, columns: &[(FieldId, FieldRef)]) -> Result<Self> {
        let fields: Vec<FieldRef> =
            columns.iter().map(|(id, field)| Arc::new(with_id(field, *id))).collect();
        let schema = Arc::new(ArrowSchema::new(fields.clone()));
        let properties = encoding::properties(&schema).map_err(unwritable)?;
        let writer = ArrowWriter::try_new(Vec::new(), schema, Some(properties));
        let (parquet, encoders) =
            writer.and_then(ArrowWriter::into_serialized_writer).map_err(unwritable)?;
        Ok(Self {
            ids: columns.iter().map(|(id, _)| *id).collect(),
            fields,
            parquet,
            encoders,
            blocks: BlockWriter::create(folder, name)?,
            encoded: Vec::new(),
            full: Vec::new(),
            open: Group::default(),
            rows: 0,
            row_bytes: 0,
            max_buffered_bytes: usize::MAX,
        })
    }

    /// Limits the buffered rows to about `bytes`, by ending and encoding row groups sooner.
    #[must_use]
    pub fn holding(self, bytes: usize) -> Self {
        Self { max_buffered_bytes: bytes, ..self }
    }

    /// The number of rows written so far.
    pub fn rows(&self) -> u32 {
        self.rows
    }

    /// Appends rows. Their columns must have the types and the order that were passed to
    /// [`create`](Self::create).
    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let batch = self.prepare(batch)?;
        let rows =
            u32::try_from(batch.num_rows()).ok().and_then(|more| self.rows.checked_add(more));
        self.rows =
            rows.ok_or_else(|| Error::invalid("a fragment must have fewer than 2^32 rows"))?;

        let mut start = 0;
        let group_bytes = GROUP_BYTES.min(self.max_buffered_bytes / 2);
        while start < batch.num_rows() {
            let room = self.open.capacity() - self.open.rows;
            let mut part = batch.slice(start, (batch.num_rows() - start).min(room));
            while part.num_rows() > 1 && size(&part) > group_bytes / 2 {
                part = part.slice(0, part.num_rows() / 2);
            }
            match (!self.open.has_a_large_row).then(|| first_large_row(&part)).flatten() {
                Some(0) => {
                    if self.open.rows >= LARGE_ROW_GROUP_ROWS {
                        self.close_group()?;
                    }
                    self.open.has_a_large_row = true;
                    continue;
                }
                Some(before) => part = part.slice(0, before),
                None => {}
            }
            start += part.num_rows();
            self.open.rows += part.num_rows();
            self.open.bytes += size(&part);
            self.open.batches.push(part);
            if self.open.rows == self.open.capacity() || self.open.bytes >= group_bytes {
                self.close_group()?;
            }
        }
        Ok(())
    }

    fn close_group(&mut self) -> Result<()> {
        self.full.push(std::mem::take(&mut self.open));
        let is_due = self.full.len() >= rayon::current_num_threads().min(MAX_PARALLEL_GROUPS)
            || self.full.iter().map(|group| group.bytes).sum::<usize>() >= self.max_buffered_bytes;
        if is_due { self.flush() } else { Ok(()) }
    }

    /// Ends the current row group and encodes all buffered rows, so that [`finish`](Self::finish)
    /// only has to store them.
    pub fn end_group(&mut self) -> Result<()> {
        self.full.extend(Some(std::mem::take(&mut self.open)).filter(|group| group.rows > 0));
        if self.full.is_empty() { Ok(()) } else { self.flush() }
    }

    /// Stores the remaining rows and the footer, and completes the file.
    pub fn finish(mut self) -> Result<DataFile> {
        self.end_group()?;
        self.store()?;
        let metadata = self.parquet.finish().map_err(unwritable)?;

        // The remaining bytes are an offset index for each column chunk, followed by the footer.
        let chunks = metadata.row_groups().iter().flat_map(|group| group.columns());
        let mut cuts: Vec<u64> = chunks
            .filter_map(|chunk| chunk.offset_index_range())
            .flat_map(|range| [range.start, range.end])
            .collect();
        cuts.sort_unstable();
        let footer = self.cut_blocks(cuts)?;
        let row_bytes = u32::try_from(self.row_bytes).unwrap_or(u32::MAX);
        Ok(DataFile::new(self.blocks.finish(&footer)?, self.ids, self.rows, row_bytes))
    }

    fn prepare(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let stored = |(column, field): (&ArrayRef, &FieldRef)| {
            canonical(column)
                .map_err(|cause| Error::invalid(format!("column '{}': {cause}", field.name())))
        };
        let columns =
            batch.columns().iter().zip(&self.fields).map(stored).collect::<Result<_>>()?;
        Ok(RecordBatch::try_new(Arc::new(ArrowSchema::new(self.fields.clone())), columns)?)
    }

    /// Encodes the full row groups, and concurrently stores the groups that were encoded before.
    fn flush(&mut self) -> Result<()> {
        let groups = std::mem::take(&mut self.full);
        let fields = self.fields.clone();
        let jobs = self.jobs(&groups).map_err(unwritable)?;
        let (stored, encoded) =
            if groups.iter().map(|group| group.bytes).sum::<usize>() < PARALLEL_BYTES {
                (self.store(), jobs.into_iter().map(|job| job.run(&fields)).collect())
            } else {
                let encode = || jobs.into_iter().par_bridge().map(|job| job.run(&fields)).collect();
                rayon::join(|| self.store(), encode)
            };
        stored?;
        self.encoded = Result::map_err(encoded, unwritable)?;
        self.encoded.sort_unstable_by_key(|(id, _)| *id);
        let widths = groups.iter().map(|group| group.bytes.div_ceil(group.rows));
        self.row_bytes = widths.fold(self.row_bytes, usize::max);
        Ok(())
    }

    /// Creates a job for each column of each group, largest first, so that the threads finish
    /// together.
    fn jobs<'a>(&self, groups: &'a [Group]) -> Result<Vec<Job<'a>>, ParquetError> {
        let leaves = self.parquet.schema_descr();
        let width = self.fields.len();
        let first = self.parquet.flushed_row_groups().len() + self.encoded.len() / width.max(1);
        let mut jobs = Vec::new();
        for (number, group) in (first..).zip(groups) {
            let job = |column| Job { group, id: (number, column), encoders: Vec::new() };
            let mut group_jobs: Vec<Job<'_>> = (0..width).map(job).collect();
            for (leaf, encoder) in
                self.encoders.create_column_writers(number)?.into_iter().enumerate()
            {
                group_jobs[leaves.get_column_root_idx(leaf)].encoders.push(encoder);
            }
            jobs.append(&mut group_jobs);
        }
        jobs.sort_by_cached_key(|job| {
            Reverse(job.columns().map(|part| decoded_size(part)).sum::<usize>())
        });
        Ok(jobs)
    }

    fn store(&mut self) -> Result<()> {
        let mut encoded = std::mem::take(&mut self.encoded).into_iter();
        while encoded.len() > 0 {
            let chunks = encoded.by_ref().take(self.fields.len()).flat_map(|(_, chunks)| chunks);
            let cuts = self.append(chunks).map_err(unwritable)?;
            self.cut_blocks(cuts)?;
        }
        Ok(())
    }

    /// Adds a row group to the Parquet bytes, and returns the offsets at which its pages start and
    /// end.
    fn append(
        &mut self,
        chunks: impl Iterator<Item = ArrowColumnChunk>,
    ) -> Result<Vec<u64>, ParquetError> {
        let mut end = self.parquet.bytes_written() as u64;
        let mut cuts = vec![end];
        let mut group = self.parquet.next_row_group()?;
        for chunk in chunks {
            // A chunk is an optional dictionary page followed by data pages. The recorded page
            // offsets are not final yet, so the boundaries are computed from the sizes.
            end += chunk.close().metadata.compressed_size() as u64;
            let pages = chunk.close().offset_index.iter().flat_map(|index| index.page_locations());
            let sizes = pages.map(|page| page.compressed_page_size as u64);
            let mut cut = end - sizes.clone().sum::<u64>();
            cuts.push(cut);
            for size in sizes {
                cut += size;
                cuts.push(cut);
            }
            chunk.append_to_row_group(&mut group)?;
        }
        group.close()?;
        self.parquet.flush()?;
        Ok(cuts)
    }

    /// Writes the buffered Parquet bytes as blocks that end at `cuts`, and returns the bytes after
    /// the last cut.
    fn cut_blocks(&mut self, cuts: Vec<u64>) -> Result<Vec<u8>> {
        let bytes = self.parquet.inner_mut();
        let base = self.blocks.size();
        let mut start = 0;
        for end in cuts.into_iter().map(|cut| (cut - base) as usize) {
            if end > start {
                self.blocks.write(&bytes[start..end])?;
                start = end;
            }
        }
        let rest = bytes[start..].to_vec();
        bytes.clear();
        Ok(rest)
    }
}

fn size(rows: &RecordBatch) -> usize {
    rows.columns().iter().map(|column| decoded_size(column)).sum()
}

/// The position of the first row of at least [`LARGE_ROW_BYTES`].
fn first_large_row(rows: &RecordBatch) -> Option<usize> {
    let count = rows.num_rows();
    let half = rows.num_rows() / 2;
    match size(rows) >= LARGE_ROW_BYTES {
        true if count > 1 => first_large_row(&rows.slice(0, half))
            .or_else(|| Some(half + first_large_row(&rows.slice(half, count - half))?)),
        is_large => is_large.then_some(0),
    }
}

fn with_id(field: &Field, id: FieldId) -> Field {
    let mut field = field.clone();
    field.metadata_mut().insert(PARQUET_FIELD_ID_META_KEY.to_owned(), id.to_string());
    field
}

/// The encoder writes to memory, so only its input can make it fail.
fn unwritable(error: ParquetError) -> Error {
    Error::invalid(format!("the rows cannot be stored as Parquet: {error}"))
}
