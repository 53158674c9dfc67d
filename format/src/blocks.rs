//! Files made of checksummed blocks. Layers and segments are both such files.
//!
//! The blocks come first, then the tail: a table of their lengths and checksums, and a trailer that
//! belongs to the kind of file. The [`FileRef`] holds the checksum of the tail.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use fragmenta_store::Upload;

use crate::envelope::{FORMAT_VERSION, strip_header, too_short};
use crate::folder::Located;
use crate::{Error, FileEnd, FileRef, Folder, FormatError, Result};

const MAGIC: &[u8; 4] = b"FRGB";

/// Writes a file block by block.
pub struct BlockWriter {
    upload: Box<dyn Upload>,
    base: Option<String>,
    name: String,
    size: u64,
    table: Vec<[u32; 2]>,
}

impl BlockWriter {
    /// Starts the file `name` in `folder`.
    pub fn create(folder: &Folder, name: String) -> Result<Self> {
        Ok(Self {
            upload: folder.store().create(&folder.path(&name))?,
            base: folder.base().map(str::to_owned),
            name,
            size: 0,
            table: Vec::new(),
        })
    }

    /// The number of blocks so far, which is the number that the next one gets.
    pub fn blocks(&self) -> u32 {
        self.table.len() as u32
    }

    /// The bytes written so far.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// Appends a block.
    pub fn write(&mut self, block: &[u8]) -> Result<()> {
        self.table.push([self.length(block)?, crc32fast::hash(block)]);
        self.size += block.len() as u64;
        Ok(self.upload.write(block)?)
    }

    /// Ends the file with `trailer`.
    pub fn finish(mut self, trailer: &[u8]) -> Result<FileRef> {
        let mut tail = [*MAGIC, FORMAT_VERSION.to_le_bytes(), self.blocks().to_le_bytes()].concat();
        tail.extend(self.table.as_flattened().iter().flat_map(|number| number.to_le_bytes()));
        tail.extend_from_slice(trailer);
        let tail_size = self.length(&tail)?;
        self.upload.write(&tail)?;
        self.upload.finish()?;
        let size = self.size + u64::from(tail_size);
        Ok(FileRef {
            base: self.base,
            name: self.name,
            size,
            tail_size,
            tail_checksum: crc32fast::hash(&tail),
        })
    }

    fn length(&self, block: &[u8]) -> Result<u32> {
        u32::try_from(block.len())
            .map_err(|_| Error::invalid(format!("a page of {} would exceed 4 GiB", self.name)))
    }
}

/// The tail of a file, with which any of its blocks can be read and checked.
#[derive(Debug)]
pub struct BlockFile {
    place: Located,
    /// Where each block starts, and then where the last one ends.
    offsets: Vec<u64>,
    checksums: Vec<u32>,
    trailer: Bytes,
}

impl BlockFile {
    /// Reads and checks the tail of `file`, with one request.
    pub fn open(folder: &Folder, file: &FileRef) -> Result<Self> {
        let place = folder.locate(file)?;
        let tail = folder
            .read_range(&place, file.size.saturating_sub(file.tail_size.into())..file.size)?;
        Self::parse(place.clone(), file, &tail).map_err(|error| error.in_file(&place.name))
    }

    /// Reads the last `bytes` of `file` with one request, and checks the tail and each whole block in them.
    pub fn read_end(folder: &Folder, file: &FileRef, bytes: u64) -> Result<FileEnd> {
        let (place, start) = (folder.locate(file)?, file.size.saturating_sub(bytes));
        // The response may be a slice of a larger buffer, which a cache would keep alive uncounted.
        let bytes = Bytes::copy_from_slice(&folder.read_range(&place, start..file.size)?);
        let end = FileEnd { name: place.name, start, bytes };
        let folder = folder.holding(Arc::new(end.clone()));
        let blocks = Self::open(&folder, file)?;
        let first = blocks.offsets.partition_point(|offset| *offset < start) as u32;
        if first < blocks.blocks() {
            blocks.read_joined(&folder, first..blocks.blocks())?;
        }
        Ok(end)
    }

    fn parse(place: Located, file: &FileRef, tail: &[u8]) -> Result<Self, FormatError> {
        FormatError::ensure(
            crc32fast::hash(tail) == file.tail_checksum,
            "the checksum of its tail does not match",
        )?;
        let (count, rest) = strip_header(MAGIC, tail)?.split_first_chunk().ok_or_else(too_short)?;
        let table_size = (u32::from_le_bytes(*count) as usize).saturating_mul(8);
        let (table, trailer) = rest.split_at_checked(table_size).ok_or_else(too_short)?;

        let (mut offsets, mut checksums, mut end) =
            (vec![0], Vec::with_capacity(table_size / 8), 0);
        for [length, checksum] in table.as_chunks::<4>().0.as_chunks::<2>().0 {
            end += u64::from(u32::from_le_bytes(*length));
            offsets.push(end);
            checksums.push(u32::from_le_bytes(*checksum));
        }
        FormatError::ensure(
            end + tail.len() as u64 == file.size,
            "its blocks do not add up to its size",
        )?;
        Ok(Self { place, offsets, checksums, trailer: Bytes::copy_from_slice(trailer) })
    }

    /// How messages name the file.
    pub fn path(&self) -> &str {
        self.place.name.as_str()
    }

    /// The number of blocks.
    pub fn blocks(&self) -> u32 {
        self.checksums.len() as u32
    }

    /// What the writer ended the file with.
    pub fn trailer(&self) -> &[u8] {
        &self.trailer
    }

    /// The memory that this value takes, in bytes.
    pub fn weight(&self) -> usize {
        self.offsets.len() * 12 + self.trailer.len() + 2 * self.path().len()
    }

    /// Reads and checks neighbouring blocks, with one request.
    pub fn read(&self, folder: &Folder, blocks: Range<u32>) -> Result<Vec<Bytes>> {
        let bytes = self.read_joined(folder, blocks.clone())?;
        Ok(blocks.clone().map(|block| bytes.slice(self.within(blocks.start, block))).collect())
    }

    /// Where the blocks from `first` on end, if they may take so many bytes between them.
    pub fn end_within(&self, first: u32, bytes: u64) -> u32 {
        let limit = self.offsets.get(first as usize).map_or(0, |start| start.saturating_add(bytes));
        self.offsets.partition_point(|end| *end <= limit) as u32 - 1
    }

    /// Reads and checks the whole of `file`, and gives its bytes to `take`, in order. A small file takes one request.
    pub fn read_whole(
        folder: &Folder,
        file: &FileRef,
        mut take: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        const AT_ONCE: u64 = 8 << 20;
        if file.size <= AT_ONCE {
            return take(&Self::read_end(folder, file, file.size)?.bytes);
        }
        let end = Arc::new(Self::read_end(folder, file, file.tail_size.into())?);
        let (blocks, mut first) = (Self::open(&folder.holding(end.clone()), file)?, 0);
        while first < blocks.blocks() {
            let next = blocks.end_within(first, AT_ONCE).max(first + 1);
            take(&blocks.read_joined(folder, first..next)?)?;
            first = next;
        }
        take(&end.bytes)
    }

    /// Reads and checks a range of bytes that starts and ends where blocks do.
    #[cfg(feature = "layers")]
    pub(crate) fn read_bytes(&self, folder: &Folder, range: Range<u64>) -> Result<Bytes> {
        match (self.offsets.binary_search(&range.start), self.offsets.binary_search(&range.end)) {
            (Ok(start), Ok(end)) => self.read_joined(folder, start as u32..end as u32),
            _ => Err(Error::corrupt(self.path(), format!("bytes {range:?} are not whole blocks"))),
        }
    }

    fn read_joined(&self, folder: &Folder, blocks: Range<u32>) -> Result<Bytes> {
        if blocks.start > blocks.end || blocks.end > self.blocks() {
            return Err(Error::corrupt(self.path(), format!("it lacks the blocks {blocks:?}")));
        }
        let range = self.offsets[blocks.start as usize]..self.offsets[blocks.end as usize];
        let bytes = folder.read_range(&self.place, range)?;
        for block in blocks.clone() {
            if bytes.get(self.within(blocks.start, block)).map(crc32fast::hash)
                != Some(self.checksums[block as usize])
            {
                return Err(Error::corrupt(
                    self.path(),
                    format!("the checksum of block {block} does not match"),
                ));
            }
        }
        Ok(bytes)
    }

    /// Where `block` is in bytes that start with the block `first`.
    fn within(&self, first: u32, block: u32) -> Range<usize> {
        let offset =
            |block: u32| (self.offsets[block as usize] - self.offsets[first as usize]) as usize;
        offset(block)..offset(block + 1)
    }
}
