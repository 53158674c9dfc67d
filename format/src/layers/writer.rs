//! Writing a layer's file.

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

/// A row group ends at either limit. The writer holds a group for each thread, up to a limit too, and as many encoded.
const GROUP_ROWS: usize = 128 << 10;
/// The decoded size at which a row group ends. The rows that take it past this size are still in it.
pub const GROUP_BYTES: usize = 32 << 20;
const GROUPS_AT_ONCE: usize = 8;

/// Reading a row costs its pages and its group's dictionaries. So a row of this size shares its group with few others.
const LARGE_ROW_BYTES: usize = 1 << 20;
const ROWS_BESIDE_A_LARGE_ONE: usize = 256;

/// Below this, waking other threads costs more than they save.
const PARALLEL_BYTES: usize = 64 << 10;

#[derive(Default)]
struct Group {
    batches: Vec<RecordBatch>,
    rows: usize,
    bytes: usize,
    has_a_large_row: bool,
}

impl Group {
    /// The most rows that it takes.
    fn capacity(&self) -> usize {
        if self.has_a_large_row { ROWS_BESIDE_A_LARGE_ONE } else { GROUP_ROWS }
    }
}

/// A row group's number, and a column's.
type Place = (usize, usize);

/// The encoding of one column of one group.
struct Job<'a> {
    group: &'a Group,
    place: Place,
    /// One for each of the column's leaves.
    encoders: Vec<ArrowColumnWriter>,
}

impl<'a> Job<'a> {
    fn columns(&self) -> impl Iterator<Item = &'a ArrayRef> + use<'a> {
        let column = self.place.1;
        self.group.batches.iter().map(move |batch| batch.column(column))
    }

    fn run(mut self, fields: &[FieldRef]) -> Result<(Place, Vec<ArrowColumnChunk>), ParquetError> {
        for part in self.columns() {
            let leaves = compute_leaves(&fields[self.place.1], part)?;
            self.encoders
                .iter_mut()
                .zip(&leaves)
                .try_for_each(|(encoder, leaf)| encoder.write(leaf))?;
        }
        let chunks = self.encoders.into_iter().map(ArrowColumnWriter::close);
        Ok((self.place, chunks.collect::<Result<_, _>>()?))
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
    /// In order, and yet to be stored.
    encoded: Vec<(Place, Vec<ArrowColumnChunk>)>,
    full: Vec<Group>,
    open: Group,
    rows: u32,
    row_bytes: usize,
    /// The most bytes of rows that wait to be encoded.
    held_bytes: usize,
}

impl LayerWriter {
    /// Starts the file `name`, for these columns of a table.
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
            held_bytes: usize::MAX,
        })
    }

    /// Holds about so many bytes of rows at most, by ending and encoding row groups sooner.
    #[must_use]
    pub fn holding(self, bytes: usize) -> Self {
        Self { held_bytes: bytes, ..self }
    }

    /// The rows so far.
    pub fn rows(&self) -> u32 {
        self.rows
    }

    /// Appends rows. Their columns must have the types, and the order, given at the start.
    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let batch = self.prepare(batch)?;
        let rows =
            u32::try_from(batch.num_rows()).ok().and_then(|more| self.rows.checked_add(more));
        self.rows = rows.ok_or_else(|| Error::invalid("a fragment holds fewer than 2^32 rows"))?;

        let (mut start, group_bytes) = (0, GROUP_BYTES.min(self.held_bytes / 2));
        while start < batch.num_rows() {
            let room = self.open.capacity() - self.open.rows;
            let mut part = batch.slice(start, (batch.num_rows() - start).min(room));
            while part.num_rows() > 1 && size(&part) > group_bytes / 2 {
                part = part.slice(0, part.num_rows() / 2);
            }
            match (!self.open.has_a_large_row).then(|| first_large_row(&part)).flatten() {
                Some(0) => {
                    if self.open.rows >= ROWS_BESIDE_A_LARGE_ONE {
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
        let is_due = self.full.len() >= rayon::current_num_threads().min(GROUPS_AT_ONCE)
            || self.full.iter().map(|group| group.bytes).sum::<usize>() >= self.held_bytes;
        if is_due { self.flush() } else { Ok(()) }
    }

    /// Ends the row group, and encodes all rows so far, so that [`finish`](Self::finish) has only to store them.
    pub fn end_group(&mut self) -> Result<()> {
        self.full.extend(Some(std::mem::take(&mut self.open)).filter(|group| group.rows > 0));
        if self.full.is_empty() { Ok(()) } else { self.flush() }
    }

    /// Ends the file.
    pub fn finish(mut self) -> Result<DataFile> {
        self.end_group()?;
        self.store()?;
        let metadata = self.parquet.finish().map_err(unwritable)?;

        // What is left is an offset index for each column chunk, and then the footer.
        let chunks = metadata.row_groups().iter().flat_map(|group| group.columns());
        let mut cuts: Vec<u64> = chunks
            .filter_map(|chunk| chunk.offset_index_range())
            .flat_map(|at| [at.start, at.end])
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

    /// Encodes the full groups, and meanwhile stores those that were encoded before.
    fn flush(&mut self) -> Result<()> {
        let (groups, fields) = (std::mem::take(&mut self.full), self.fields.clone());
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
        self.encoded.sort_unstable_by_key(|(place, _)| *place);
        let widths = groups.iter().map(|group| group.bytes.div_ceil(group.rows));
        self.row_bytes = widths.fold(self.row_bytes, usize::max);
        Ok(())
    }

    /// One for each column of each group, largest first, so that the threads end together.
    fn jobs<'a>(&self, groups: &'a [Group]) -> Result<Vec<Job<'a>>, ParquetError> {
        let (leaves, width) = (self.parquet.schema_descr(), self.fields.len());
        let first = self.parquet.flushed_row_groups().len() + self.encoded.len() / width.max(1);
        let mut jobs = Vec::new();
        for (number, group) in (first..).zip(groups) {
            let job = |column| Job { group, place: (number, column), encoders: Vec::new() };
            let mut own: Vec<Job<'_>> = (0..width).map(job).collect();
            for (leaf, encoder) in
                self.encoders.create_column_writers(number)?.into_iter().enumerate()
            {
                own[leaves.get_column_root_idx(leaf)].encoders.push(encoder);
            }
            jobs.append(&mut own);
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

    /// Adds a row group to the Parquet bytes, and gives the offsets at which its pages start and end.
    fn append(
        &mut self,
        chunks: impl Iterator<Item = ArrowColumnChunk>,
    ) -> Result<Vec<u64>, ParquetError> {
        let mut end = self.parquet.bytes_written() as u64;
        let mut cuts = vec![end];
        let mut group = self.parquet.next_row_group()?;
        for chunk in chunks {
            // A chunk is its dictionary, if it has one, and then its pages. Their offsets are not final yet.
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

    /// Moves the Parquet bytes so far into blocks that end at `cuts`, and gives what is left over.
    fn cut_blocks(&mut self, cuts: Vec<u64>) -> Result<Vec<u8>> {
        let (bytes, base) = (self.parquet.inner_mut(), self.blocks.size());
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
    let (count, half) = (rows.num_rows(), rows.num_rows() / 2);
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

/// The encoder writes to memory, so it fails only on what it is given.
fn unwritable(error: ParquetError) -> Error {
    Error::invalid(format!("the rows cannot be stored as Parquet: {error}"))
}
