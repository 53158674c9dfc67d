//! Decodes a *flat* column: one that is not nested, and holds numbers or strings.
//!
//! Parquet's general decoder sets up a reader for each request, and expands every value. This one goes from a page's
//! bytes straight to the values of the wanted rows. It knows only the pages that our writer makes. For any other page,
//! and for a malformed one, it returns `None`, and the general decoder takes over.

mod bits;
mod numbers;
mod page;
mod rows;
mod strings;

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use arrow::array::{ArrayRef, NullBufferBuilder};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::datatypes::DataType;
use bytes::Bytes;
use parquet::basic::{Compression, Type};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::page_index::offset_index::PageLocation;

use self::numbers::Numbers;
use self::page::{PLAIN, Page};
pub(super) use self::rows::Rows;
use self::strings::{Codes, Entries, Strings};
use crate::{BlockFile, Folder, Result};

/// A decoded dictionary is cached if it has at most this many bytes.
const KEPT_DICTIONARY_BYTES: u64 = 32 << 10;

#[derive(Debug)]
enum Dictionary {
    Numbers(Vec<i64>),
    Strings(Entries),
}

/// The wanted rows of one page.
struct Part<'a> {
    rows: Rows<'a>,
    /// The position of the page's first row.
    first: u32,
    /// The number of values up to the last wanted row, without the NULLs.
    count: usize,
    /// 1 or 0 for each row up to the last wanted one. It is empty if no row is NULL.
    is_valid: &'a [u32],
    dictionary: Option<&'a Dictionary>,
}

/// Collects the values of the wanted rows, page by page.
trait Values {
    fn append(&mut self, page: &Page<'_>, part: &Part<'_>) -> Option<()>;
    fn finish(self: Box<Self>, data_type: &DataType, nulls: Option<NullBuffer>)
    -> Option<ArrayRef>;
}

/// The column's chunk in one row group.
#[derive(Debug)]
struct Group {
    /// The index of its first page among the column's pages.
    first_page: usize,
    dictionary_bytes: Option<Range<u64>>,
    dictionary: OnceLock<Arc<Dictionary>>,
}

#[derive(Debug)]
pub(super) struct FlatColumn {
    data_type: DataType,
    /// The bytes of a stored number, or `None` for strings.
    width: Option<usize>,
    groups: Vec<Group>,
    /// The bytes of each data page in the file.
    pages: Vec<Range<u64>>,
}

/// Byte ranges of a file that have been read and verified, in ascending order.
struct Fetched(Vec<(u64, Bytes)>);

impl Fetched {
    fn get(&self, range: &Range<u64>) -> Option<&[u8]> {
        let after = self.0.partition_point(|(start, _)| *start <= range.start);
        let (start, bytes) = &self.0[after.checked_sub(1)?];
        bytes.get((range.start - start) as usize..range.end.checked_sub(*start)? as usize)
    }
}

impl FlatColumn {
    /// Returns `None` unless the column is flat, and is stored as `data_type`. `written` is the type that its Parquet
    /// schema implies.
    pub(super) fn new<'a>(
        data_type: &DataType,
        written: &DataType,
        chunks: impl Iterator<Item = (&'a ColumnChunkMetaData, &'a Vec<PageLocation>)>,
    ) -> Option<Self> {
        use DataType::*;
        let mut chunks = chunks.peekable();
        let leaf = chunks.peek()?.0.column_descr();
        let width = match (leaf.physical_type(), data_type) {
            (Type::BYTE_ARRAY, Utf8 | LargeUtf8 | Utf8View | Binary | LargeBinary) => None,
            (_, other) if other.is_numeric() && other != written => return None,
            (Type::INT32 | Type::FLOAT, Decimal128(..) | Date32 | Time32(_) | Float32) => Some(4),
            (Type::INT32, integer) if integer.is_integer() => Some(4),
            (Type::INT64, Decimal128(..) | Int64 | UInt64 | Timestamp(..) | Time64(_)) => Some(8),
            (Type::DOUBLE, Float64) => Some(8),
            _ => return None,
        };
        let (mut groups, mut pages) = (Vec::new(), Vec::new());
        for (chunk, locations) in chunks {
            (chunk.compression() == Compression::LZ4_RAW).then_some(())?;
            let data_start = locations.first()?.offset as u64;
            groups.push(Group {
                first_page: pages.len(),
                dictionary_bytes: chunk.dictionary_page_offset().map(|at| at as u64..data_start),
                dictionary: OnceLock::new(),
            });
            pages.extend(locations.iter().map(|page| {
                let start = page.offset as u64;
                start..start.saturating_add(page.compressed_page_size as u64)
            }));
        }
        Some(Self { data_type: data_type.clone(), width, groups, pages })
    }

    /// An estimate of the memory that this value takes once it has its dictionaries.
    pub(super) fn weight(&self) -> usize {
        let stored = self.groups.iter().flat_map(|group| &group.dictionary_bytes);
        let kept = stored.map(|bytes| bytes.end.saturating_sub(bytes.start));
        let kept: u64 = kept.filter(|bytes| *bytes <= KEPT_DICTIONARY_BYTES).sum();
        4 * kept as usize + size_of_val(&self.pages[..]) + size_of_val(&self.groups[..])
    }

    /// Reads `rows`. `page_starts` has the position of each page's first row, followed by the number of rows. With
    /// `is_coded`, the result is a dictionary array, and the rows must share a dictionary.
    pub(super) fn read(
        &self,
        folder: &Folder,
        file: &BlockFile,
        page_starts: &[u32],
        mut rows: Rows<'_>,
        is_coded: bool,
    ) -> Result<Option<ArrayRef>> {
        let mut parts = Vec::new();
        while let Some(extent) = rows.extent() {
            let page = page_starts.partition_point(|start| *start <= extent.start) - 1;
            let Some(end) = page_starts.get(page + 1) else { return Ok(None) };
            parts.push((page, rows.take_before(*end)));
        }
        let gap = BlockFile::gap_bytes(folder);
        let mut ranges: Vec<Range<u64>> = Vec::new();
        for in_group in parts.chunk_by(|a, b| self.group_of(a.0) == self.group_of(b.0)) {
            let group = &self.groups[self.group_of(in_group[0].0)];
            let dictionary =
                group.dictionary_bytes.iter().filter(|_| group.dictionary.get().is_none());
            for bytes in dictionary.chain(in_group.iter().map(|(page, _)| &self.pages[*page])) {
                match ranges.last_mut() {
                    Some(last) if bytes.start <= last.end.saturating_add(gap) => {
                        last.end = bytes.end
                    }
                    _ => ranges.push(bytes.clone()),
                }
            }
        }
        let starts = ranges.iter().map(|range| range.start);
        let fetched = Fetched(starts.zip(file.read_byte_ranges(folder, &ranges)?).collect());
        Ok(self.decode(&fetched, page_starts, &parts, is_coded))
    }

    fn group_of(&self, page: usize) -> usize {
        self.groups.partition_point(|group| group.first_page <= page) - 1
    }

    fn decode(
        &self,
        fetched: &Fetched,
        page_starts: &[u32],
        parts: &[(usize, Rows<'_>)],
        is_coded: bool,
    ) -> Option<ArrayRef> {
        let total = parts.iter().map(|(_, rows)| rows.len()).sum();
        let mut values: Option<Box<dyn Values>> = None;
        let mut nulls = NullBufferBuilder::new(total);
        let (mut buffer, mut is_valid, mut picked) = (Vec::new(), Vec::new(), Vec::new());
        for in_group in parts.chunk_by(|a, b| self.group_of(a.0) == self.group_of(b.0)) {
            let group = &self.groups[self.group_of(in_group[0].0)];
            let dictionary = match &group.dictionary_bytes {
                Some(bytes) => Some(self.dictionary(group, bytes, fetched)?),
                None => None,
            };
            let values = match (&mut values, dictionary.as_deref()) {
                (Some(values), _) if !is_coded => values,
                (first @ None, _) if !is_coded => first.insert(self.values(total)),
                (first @ None, Some(Dictionary::Strings(entries))) => {
                    first.insert(Box::new(Codes::new(entries, total)))
                }
                _ => return None,
            };
            for (number, rows) in in_group {
                let first = page_starts[*number];
                let page = Page::parse(fetched.get(&self.pages[*number])?, &mut buffer)?;
                (page.rows == (page_starts[number + 1] - first) as usize).then_some(())?;
                let count = page.validity((rows.extent()?.end - first) as usize, &mut is_valid)?;
                let dictionary = dictionary.as_deref();
                let part =
                    Part { rows: rows.clone(), first, count, is_valid: &is_valid, dictionary };
                values.append(&page, &part)?;
                if is_valid.is_empty() {
                    nulls.append_n_non_nulls(rows.len());
                } else {
                    picked.clear();
                    rows.pick(first, &is_valid, &mut picked, |level| level != 0);
                    let bits = BooleanBuffer::collect_bool(picked.len(), |row| picked[row]);
                    nulls.append_buffer(&NullBuffer::new(bits));
                }
            }
        }
        values?.finish(&self.data_type, nulls.finish())
    }

    fn dictionary(
        &self,
        group: &Group,
        bytes: &Range<u64>,
        fetched: &Fetched,
    ) -> Option<Arc<Dictionary>> {
        if let Some(kept) = group.dictionary.get() {
            return Some(kept.clone());
        }
        let mut buffer = Vec::new();
        let page =
            Page::parse(fetched.get(bytes)?, &mut buffer).filter(|page| page.encoding == PLAIN)?;
        let dictionary = Arc::new(match self.width {
            Some(width) => {
                let mut entries = Vec::new();
                numbers::plain(page.values, width, page.rows, &mut entries)?;
                Dictionary::Numbers(entries)
            }
            None => Dictionary::Strings(Entries::parse(&page, &self.data_type)?),
        });
        if (page.values.len() as u64).max(bytes.end - bytes.start) <= KEPT_DICTIONARY_BYTES {
            group.dictionary.get_or_init(|| dictionary.clone());
        }
        Some(dictionary)
    }

    fn values(&self, rows: usize) -> Box<dyn Values> {
        let Some(width) = self.width else { return Box::new(Strings::new(rows)) };
        match (self.data_type.primitive_width(), width) {
            (Some(1), _) => Box::new(Numbers::new(width, rows, |bits| bits as i8)),
            (Some(2), _) => Box::new(Numbers::new(width, rows, |bits| bits as i16)),
            (Some(4), _) => Box::new(Numbers::new(width, rows, |bits| bits as i32)),
            (Some(8), _) => Box::new(Numbers::new(width, rows, |bits| bits)),
            (_, 4) => Box::new(Numbers::new(width, rows, |bits| i128::from(bits as i32))),
            _ => Box::new(Numbers::new(width, rows, i128::from)),
        }
    }
}
