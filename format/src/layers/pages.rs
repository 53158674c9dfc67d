//! Fetches and verifies pages, and passes them to Parquet's decoder, which never sees unverified
//! bytes.

use std::ops::Range;
use std::sync::Arc;

use bytes::buf::Reader;
use bytes::{Buf, Bytes};
use fragmenta_coverage::Span;
use parquet::arrow::arrow_reader::RowGroups;
use parquet::column::page::{PageIterator, PageReader};
use parquet::errors::{ParquetError, Result as ParquetResult};
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData, RowGroupMetaData};
use parquet::file::page_index::offset_index::PageLocation;
use parquet::file::reader::{ChunkReader, Length};
use parquet::file::serialized_reader::SerializedPageReader;

use crate::{BlockFile, Error, Folder, Result};

/// The pages of one column chunk that hold the requested rows, and the chunk's dictionary page.
#[derive(Clone)]
pub(super) struct FetchedChunk {
    /// The fetched byte ranges, each with its offset in the file.
    parts: Vec<(u64, Bytes)>,
    /// The locations of the fetched pages. One extra location stands for all earlier pages and one
    /// for all later pages, so the decoder skips each group in a single step.
    pages: Vec<PageLocation>,
}

impl FetchedChunk {
    pub(super) fn fetch(
        folder: &Folder,
        file: &BlockFile,
        chunk: &ColumnChunkMetaData,
        all: &[PageLocation],
        rows: Span,
    ) -> Result<Self> {
        let first =
            all.partition_point(|page| page.first_row_index <= rows.start.into()).saturating_sub(1);
        let end = all.partition_point(|page| page.first_row_index < rows.end.into());
        if first >= end {
            return Err(Error::corrupt(file.path(), "a column lacks pages"));
        }
        let data = all[first].offset as u64
            ..(all[end - 1].offset as u64).saturating_add(all[end - 1].compressed_page_size as u64);
        let dictionary =
            chunk.dictionary_page_offset().map(|offset| offset as u64..all[0].offset as u64);
        let ranges = match dictionary {
            Some(dictionary) if dictionary.end < data.start => vec![dictionary, data],
            touching => {
                Vec::from([touching.map_or(data.start, |dictionary| dictionary.start)..data.end; 1])
            }
        };
        let parts = folder
            .each(&ranges, |range| Ok((range.start, file.read_bytes(folder, range.clone())?)))?;
        let pages = all[..first.min(1)].iter().chain(&all[first..all.len().min(end + 1)]);
        Ok(Self { parts, pages: pages.cloned().collect() })
    }

    fn bytes_from(&self, start: u64) -> ParquetResult<Bytes> {
        let holder = self
            .parts
            .iter()
            .find(|(offset, bytes)| (*offset..offset + bytes.len() as u64).contains(&start));
        holder.map(|(offset, bytes)| bytes.slice((start - offset) as usize..)).ok_or_else(outside)
    }
}

fn outside() -> ParquetError {
    ParquetError::General("a page is outside the fetched bytes".to_owned())
}

impl Length for FetchedChunk {
    fn len(&self) -> u64 {
        self.parts.last().map_or(0, |(offset, bytes)| offset + bytes.len() as u64)
    }
}

impl ChunkReader for FetchedChunk {
    type T = Reader<Bytes>;

    fn get_read(&self, start: u64) -> ParquetResult<Self::T> {
        self.bytes_from(start).map(Buf::reader)
    }

    fn get_bytes(&self, start: u64, length: usize) -> ParquetResult<Bytes> {
        let bytes = self.bytes_from(start)?;
        (length <= bytes.len()).then(|| bytes.slice(..length)).ok_or_else(outside)
    }
}

/// The fetched pages of one column in adjacent row groups.
pub(super) struct FetchedGroups<'a> {
    pub(super) metadata: &'a ParquetMetaData,
    pub(super) groups: Range<usize>,
    /// The index in the file of each of the column's Parquet leaves.
    pub(super) leaf_columns: &'a [usize],
    /// The fetched chunks, indexed by leaf and then by row group.
    pub(super) leaves: Vec<Vec<FetchedChunk>>,
}

impl RowGroups for FetchedGroups<'_> {
    fn num_rows(&self) -> usize {
        self.row_groups().map(|group| group.num_rows() as usize).sum()
    }

    fn column_chunks(&self, leaf: usize) -> ParquetResult<Box<dyn PageIterator>> {
        let readers = self.row_groups().zip(&self.leaves[leaf]).map(|(group, chunk)| {
            let column = group.column(self.leaf_columns[leaf]);
            let rows = group.num_rows() as usize;
            let reader = SerializedPageReader::new(
                Arc::new(chunk.clone()),
                column,
                rows,
                Some(chunk.pages.clone()),
            )?;
            Ok(Box::new(reader) as Box<dyn PageReader>)
        });
        Ok(Box::new(PageReaders(readers.collect::<Vec<_>>().into_iter())))
    }

    fn row_groups(&self) -> Box<dyn Iterator<Item = &RowGroupMetaData> + '_> {
        Box::new(self.metadata.row_groups()[self.groups.clone()].iter())
    }

    fn metadata(&self) -> &ParquetMetaData {
        self.metadata
    }
}

struct PageReaders(std::vec::IntoIter<ParquetResult<Box<dyn PageReader>>>);

impl Iterator for PageReaders {
    type Item = ParquetResult<Box<dyn PageReader>>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.next()
    }
}

impl PageIterator for PageReaders {}
