//! Reads a layer's file, one column and one range of rows at a time.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef};
use arrow::compute::{cast, concat};
use arrow::datatypes::{DataType, Field, Fields};
use fragmenta_coverage::Span;
use parquet::arrow::arrow_reader::{ParquetRecordBatchReader, RowSelector};
use parquet::arrow::{
    FieldLevels, ProjectionMask, parquet_to_arrow_field_levels, parquet_to_arrow_schema,
};
use parquet::basic::Encoding;
use parquet::errors::ParquetError;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData, ParquetMetaDataReader};
use parquet::file::page_index::index_reader::decode_offset_index;
use parquet::file::page_index::offset_index::PageLocation;
use parquet::schema::types::{SchemaDescriptor, Type, TypePtr};

use super::flat::{FlatColumn, Rows};
use super::pages::{FetchedChunk, FetchedGroups};
use super::widen::{as_written, widened};
use crate::{BlockFile, DataFile, Error, Folder, FormatError, Result};

/// The parsed footer of a layer's file.
#[derive(Debug)]
pub struct LayerFile {
    blocks: BlockFile,
    metadata: ParquetMetaData,
    /// The position of each row group's first row, followed by the total number of rows.
    group_starts: Vec<u32>,
}

impl LayerFile {
    /// Reads and checks the footer, with one request.
    pub fn open(folder: &Folder, data: &DataFile) -> Result<Self> {
        let blocks = BlockFile::open(folder, &data.file)?;
        let damaged = |error: FormatError| error.in_file(blocks.path());
        // Parquet ends with the footer's length and a magic number.
        let footer = &blocks.trailer()[..blocks.trailer().len().saturating_sub(8)];
        let metadata = ParquetMetaDataReader::decode_metadata(footer)
            .map_err(|error| damaged(FormatError::malformed(error)))?;

        let mut group_starts = vec![0u32];
        for group in metadata.row_groups() {
            let end = u32::try_from(group.num_rows())
                .ok()
                .and_then(|rows| rows.checked_add(*group_starts.last()?));
            group_starts
                .push(end.ok_or_else(|| damaged(FormatError::malformed("it has too many rows")))?);
        }
        let columns = metadata.file_metadata().schema().get_fields().len();
        let fits = group_starts.last() == Some(&data.rows) && columns == data.fields.len();
        FormatError::ensure(fits, "its number of rows or columns differs from the manifest")
            .map_err(damaged)?;
        Ok(Self { blocks, metadata, group_starts })
    }

    /// The memory that this value takes, in bytes.
    pub fn weight(&self) -> usize {
        self.blocks.weight() + self.metadata.memory_size()
    }

    /// The positions in each row group, with the group's uncompressed size in bytes.
    pub fn groups(&self) -> impl Iterator<Item = (Span, u64)> {
        let sizes = self.metadata.row_groups().iter().map(|group| group.total_byte_size() as u64);
        self.group_starts.windows(2).map(|ends| ends[0]..ends[1]).zip(sizes)
    }

    /// Opens the column at `position` in the file by reading its page locations. `field` is the
    /// column's definition in the version that is read, whose type may be wider than the file's.
    pub fn column(
        self: &Arc<Self>,
        folder: &Folder,
        position: usize,
        field: &Field,
    ) -> Result<LayerColumn> {
        let schema = self.metadata.file_metadata().schema_descr();
        let root = schema
            .root_schema()
            .get_fields()
            .get(position)
            .ok_or_else(|| self.damaged("it lacks a column"))?;
        let leaves: Vec<usize> = (0..schema.num_columns())
            .filter(|leaf| schema.get_column_root_idx(*leaf) == position)
            .collect();
        let chunks = || {
            self.metadata
                .row_groups()
                .iter()
                .flat_map(|group| leaves.iter().map(|leaf| group.column(*leaf)))
        };
        let pages =
            folder.each(&Vec::from_iter(chunks()), |chunk| self.page_locations(folder, chunk))?;

        let mut page_starts = Vec::new();
        for (group, leaves) in self.group_starts.windows(2).zip(pages.chunks(leaves.len().max(1))) {
            let most_pages = leaves.iter().max_by_key(|pages| pages.len()).into_iter().flatten();
            page_starts.extend(
                most_pages.map(|page| group[0].saturating_add(page.first_row_index as u32)),
            );
        }
        page_starts.extend(self.group_starts.last());
        if page_starts.first() != Some(&0) || !page_starts.is_sorted() {
            return Err(self.damaged("its pages are out of order"));
        }

        let coded = coded(field.data_type()).filter(|_| chunks().all(is_all_dictionary));
        let decoder = |data_type: &DataType| {
            Decoder::new(root, field, data_type).map_err(|error| self.damaged(error))
        };
        let plain = decoder(field.data_type())?;
        let coded = coded.as_ref().map(decoder).transpose()?;
        let flat = (root.is_primitive() && !field.data_type().is_nested())
            .then(|| {
                FlatColumn::new(field.data_type(), plain.implied.as_ref()?, chunks().zip(&pages))
            })
            .flatten();
        Ok(LayerColumn { file: self.clone(), leaves, pages, page_starts, plain, coded, flat })
    }

    fn page_locations(
        &self,
        folder: &Folder,
        chunk: &ColumnChunkMetaData,
    ) -> Result<Vec<PageLocation>> {
        let range =
            chunk.offset_index_range().ok_or_else(|| self.damaged("it lacks an offset index"))?;
        let index = decode_offset_index(&self.blocks.read_bytes(folder, range)?)
            .map_err(|error| self.damaged(error))?;
        Ok(index.page_locations().clone())
    }

    fn damaged(&self, detail: impl std::fmt::Display) -> Error {
        Error::corrupt(self.blocks.path(), detail)
    }
}

/// Returns the dictionary-encoded form of a string or binary type, or of a list of such values.
fn coded(plain: &DataType) -> Option<DataType> {
    match plain {
        DataType::Utf8 | DataType::Binary => {
            Some(DataType::Dictionary(Box::new(DataType::Int32), Box::new(plain.clone())))
        }
        DataType::List(item) => Some(DataType::List(Arc::new(
            item.as_ref().clone().with_data_type(coded(item.data_type())?),
        ))),
        _ => None,
    }
}

fn is_all_dictionary(chunk: &ColumnChunkMetaData) -> bool {
    chunk
        .page_encoding_stats_mask()
        .is_some_and(|encodings| encodings.is_only(Encoding::RLE_DICTIONARY))
}

/// Decodes a column's Parquet leaves into an Arrow array of `data_type`.
#[derive(Debug)]
struct Decoder {
    levels: FieldLevels,
    /// The type that the column's Parquet schema implies.
    implied: Option<DataType>,
    /// The type that the leaves are decoded as. `data_type` may be wider.
    written: DataType,
    data_type: DataType,
}

impl Decoder {
    fn new(root: &TypePtr, field: &Field, data_type: &DataType) -> Result<Self, ParquetError> {
        // Describe a file with only this column, since other columns may have been dropped and this
        // one renamed.
        let alone = Type::group_type_builder("column").with_fields(vec![root.clone()]).build()?;
        let alone = SchemaDescriptor::new(Arc::new(alone));
        let implied = parquet_to_arrow_schema(&alone, None)?;
        let implied = implied.fields().first().map(|column| column.data_type().clone());
        // Parquet's decoder ignores the type hint for a top-level integer or float, so those are cast afterwards.
        let written = match &implied {
            Some(plain) if data_type.is_nested() || data_type.is_decimal() => {
                as_written(data_type, plain)
            }
            _ => data_type.clone(),
        };
        let hint =
            Fields::from(vec![Field::new(root.name(), written.clone(), field.is_nullable())]);
        let levels = parquet_to_arrow_field_levels(&alone, ProjectionMask::all(), Some(&hint))?;
        Ok(Self { levels, implied, written, data_type: data_type.clone() })
    }
}

/// An open column of a layer's file, with the locations of its pages.
#[derive(Debug)]
pub struct LayerColumn {
    file: Arc<LayerFile>,
    leaves: Vec<usize>,
    /// The page locations of each column chunk, ordered by row group and then by leaf.
    pages: Vec<Vec<PageLocation>>,
    page_starts: Vec<u32>,
    plain: Decoder,
    coded: Option<Decoder>,
    flat: Option<FlatColumn>,
}

impl LayerColumn {
    /// The position of each page's first row, followed by the total number of rows. A page is the
    /// smallest unit that can be read.
    pub fn page_starts(&self) -> &[u32] {
        &self.page_starts
    }

    /// The memory that this value takes, in bytes.
    pub fn weight(&self) -> usize {
        let pages: usize = self.pages.iter().map(Vec::len).sum();
        let flat = self.flat.as_ref().map_or(0, FlatColumn::weight);
        1024 + flat + pages * size_of::<PageLocation>() + self.page_starts.len() * 4
    }

    /// Reads the values at the positions in `span`, fetching only the pages that hold them.
    pub fn read(&self, folder: &Folder, span: Span) -> Result<ArrayRef> {
        match self.read_flat(folder, Rows::Span(span.clone()), false)? {
            Some(values) => Ok(values),
            None => self.decode(folder, span, &self.plain),
        }
    }

    /// Reads the values at `positions`, which must ascend, and decodes little more than those. With `may_be_coded`,
    /// strings may be returned as a dictionary array. Returns `None` if the column can be read only by spans.
    pub fn read_at(
        &self,
        folder: &Folder,
        positions: &[u32],
        may_be_coded: bool,
    ) -> Result<Option<ArrayRef>> {
        let group_of = |at: &u32| self.file.group_starts.partition_point(|start| start <= at);
        let is_coded = may_be_coded
            && self.coded.is_some()
            && positions.first().map(group_of) == positions.last().map(group_of);
        self.read_flat(folder, Rows::At(positions), is_coded)
    }

    /// Whether the column holds plain numbers or strings, which [`read_at`](Self::read_at) can read.
    pub fn is_flat(&self) -> bool {
        self.flat.is_some()
    }

    fn read_flat(
        &self,
        folder: &Folder,
        rows: Rows<'_>,
        is_coded: bool,
    ) -> Result<Option<ArrayRef>> {
        let Some(flat) = &self.flat else { return Ok(None) };
        flat.read(folder, &self.file.blocks, &self.page_starts, rows, is_coded)
    }

    /// Like [`read`](Self::read), but returns dictionary-encoded strings as a dictionary array.
    pub fn read_coded(&self, folder: &Folder, span: Span) -> Result<ArrayRef> {
        let Some(coded) = &self.coded else { return self.read(folder, span) };
        // Decode each row group separately. Across groups, the decoder would expand every string
        // and build a new dictionary.
        let inside = self
            .file
            .group_starts
            .iter()
            .filter(|start| span.start < **start && **start < span.end);
        let cuts: Vec<u32> =
            [span.start].iter().chain(inside).chain([&span.end]).copied().collect();
        let spans: Vec<Span> = cuts.windows(2).map(|cut| cut[0]..cut[1]).collect();
        let parts = folder.each(&spans, |part| {
            let flat = self.read_flat(folder, Rows::Span(part.clone()), true)?;
            flat.map_or_else(|| self.decode(folder, part.clone(), coded), Ok)
        })?;
        Ok(concat(&parts.iter().map(AsRef::as_ref).collect::<Vec<&dyn Array>>())?)
    }

    fn decode(&self, folder: &Folder, span: Span, decoder: &Decoder) -> Result<ArrayRef> {
        let starts = &self.file.group_starts;
        if span.is_empty() || starts.last().is_none_or(|rows| span.end > *rows) {
            return Err(Error::invalid(format!(
                "cannot read rows {} to {} of {}",
                span.start,
                span.end,
                self.file.blocks.path()
            )));
        }
        let groups = starts.partition_point(|start| *start <= span.start) - 1
            ..starts.partition_point(|start| *start < span.end);
        let skipped = (span.start - starts[groups.start]) as usize;
        let fetched = self.fetch(folder, groups, &span)?;

        // With a single selected range, the decoder never reads a page outside that range.
        let selection = vec![RowSelector::skip(skipped), RowSelector::select(span.len())].into();
        let reader = ParquetRecordBatchReader::try_new_with_row_groups(
            &decoder.levels,
            &fetched,
            span.len(),
            Some(selection),
        );
        let batch = reader
            .map_err(|error| self.file.damaged(error))?
            .next()
            .transpose()
            .map_err(|error| self.file.damaged(error))?;
        match batch.as_ref().map(|batch| batch.columns()) {
            Some([array])
                if array.len() == span.len() && *array.data_type() == decoder.data_type =>
            {
                Ok(array.clone())
            }
            Some([array]) if array.len() == span.len() => {
                let written = cast(array, &decoder.written);
                written
                    .and_then(|written| widened(&written, &decoder.data_type))
                    .map_err(|error| self.file.damaged(error))
            }
            _ => Err(self.file.damaged("a column has too few rows")),
        }
    }

    fn fetch(
        &self,
        folder: &Folder,
        groups: Range<usize>,
        span: &Span,
    ) -> Result<FetchedGroups<'_>> {
        let LayerFile { blocks, metadata, group_starts } = self.file.as_ref();
        let chunks = Vec::from_iter(
            groups.clone().flat_map(|group| (0..self.leaves.len()).map(move |leaf| (group, leaf))),
        );
        let fetched = folder.each(&chunks, |&(group, leaf)| {
            let (start, end) = (group_starts[group], group_starts[group + 1]);
            let rows = span.start.max(start) - start..span.end.min(end) - start;
            let chunk = metadata.row_group(group).column(self.leaves[leaf]);
            let pages = &self.pages[group * self.leaves.len() + leaf];
            FetchedChunk::fetch(folder, blocks, chunk, pages, rows)
        })?;
        let mut leaves: Vec<Vec<FetchedChunk>> = vec![Vec::new(); self.leaves.len()];
        chunks.iter().zip(fetched).for_each(|((_, leaf), chunk)| leaves[*leaf].push(chunk));
        Ok(FetchedGroups { metadata, groups, leaf_columns: &self.leaves, leaves })
    }
}
