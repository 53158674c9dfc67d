//! Reads and writes files of checksummed blocks, the container of layers, segments and view state.
//!
//! The blocks come first, followed by the tail. The tail holds the length and checksum of each
//! block, and then a trailer whose content depends on the kind of file. The [`FileRef`] in the
//! manifest holds the tail's checksum, so every byte that is read is verified.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use fragmenta_store::Upload;

use crate::envelope::{FORMAT_VERSION, strip_header, too_short};
use crate::folder::Located;
use crate::{Error, FileEnd, FileRef, Folder, FormatError, Result};

const MAGIC: &[u8; 4] = b"FRGB";

/// Where the bytes of a new file go.
enum Target {
    /// The file may still become inline, so it has not been created in this folder.
    Memory(Vec<u8>, Folder),
    Store(Box<dyn Upload>),
}

/// Writes a file block by block.
pub struct BlockWriter {
    target: Target,
    base: Option<String>,
    name: String,
    size: u64,
    table: Vec<[u32; 2]>,
}

impl BlockWriter {
    /// Creates the file `name` in `folder`.
    pub fn create(folder: &Folder, name: String) -> Result<Self> {
        let target = match folder.inline_bytes {
            0 => Target::Store(folder.store().create(&folder.path(&name))?),
            _ => Target::Memory(Vec::new(), folder.clone()),
        };
        Ok(Self {
            target,
            base: folder.base().map(str::to_owned),
            name,
            size: 0,
            table: Vec::new(),
        })
    }

    /// The number of blocks written, which is also the index of the next block.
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
        self.append(block)
    }

    fn append(&mut self, bytes: &[u8]) -> Result<()> {
        match &mut self.target {
            Target::Store(upload) => upload.write(bytes)?,
            Target::Memory(held, folder) if held.len() + bytes.len() <= folder.inline_bytes => {
                held.extend_from_slice(bytes)
            }
            Target::Memory(held, folder) => {
                let mut upload = folder.store().create(&folder.path(&self.name))?;
                upload.write(held)?;
                upload.write(bytes)?;
                self.target = Target::Store(upload);
            }
        }
        Ok(())
    }

    /// Writes the tail with `trailer` at its end, and completes the file.
    pub fn finish(mut self, trailer: &[u8]) -> Result<FileRef> {
        let mut tail = [*MAGIC, FORMAT_VERSION.to_le_bytes(), self.blocks().to_le_bytes()].concat();
        tail.extend(self.table.as_flattened().iter().flat_map(|number| number.to_le_bytes()));
        tail.extend_from_slice(trailer);
        let tail_size = self.length(&tail)?;
        self.append(&tail)?;
        let content = match self.target {
            Target::Store(upload) => upload.finish().map(|()| None)?,
            Target::Memory(held, _) => Some(Bytes::copy_from_slice(&held)),
        };
        let size = self.size + u64::from(tail_size);
        Ok(FileRef {
            base: self.base,
            name: self.name,
            size,
            tail_size,
            tail_checksum: crc32fast::hash(&tail),
            content,
        })
    }

    fn length(&self, block: &[u8]) -> Result<u32> {
        u32::try_from(block.len())
            .map_err(|_| Error::invalid(format!("a page of {} would exceed 4 GiB", self.name)))
    }
}

/// An open block file: its parsed tail, which locates and verifies each block.
#[derive(Debug)]
pub struct BlockFile {
    location: Located,
    /// The offset of each block, followed by the end of the last block.
    offsets: Vec<u64>,
    checksums: Vec<u32>,
    trailer: Bytes,
}

impl BlockFile {
    /// Reads and checks the tail of `file`, with one request.
    pub fn open(folder: &Folder, file: &FileRef) -> Result<Self> {
        let location = folder.locate(file)?;
        let tail = folder
            .read_range(&location, file.size.saturating_sub(file.tail_size.into())..file.size)?;
        Self::parse(location.clone(), file, &tail).map_err(|error| error.in_file(&location.name))
    }

    /// Reads the last `bytes` bytes of `file` with one request, and verifies the tail and every
    /// complete block in that range.
    pub fn read_end(folder: &Folder, file: &FileRef, bytes: u64) -> Result<FileEnd> {
        let location = folder.locate(file)?;
        let start = file.size.saturating_sub(bytes);
        // The response may be a slice of a larger buffer, which a cache would keep alive uncounted.
        let bytes = Bytes::copy_from_slice(&folder.read_range(&location, start..file.size)?);
        let end = FileEnd { name: location.name, start, bytes };
        let folder = folder.holding(Arc::new(end.clone()));
        let blocks = Self::open(&folder, file)?;
        let first = blocks.offsets.partition_point(|offset| *offset < start) as u32;
        if first < blocks.blocks() {
            blocks.read_joined(&folder, first..blocks.blocks())?;
        }
        Ok(end)
    }

    fn parse(location: Located, file: &FileRef, tail: &[u8]) -> Result<Self, FormatError> {
        FormatError::ensure(
            crc32fast::hash(tail) == file.tail_checksum,
            "the checksum of its tail does not match",
        )?;
        let (count, rest) = strip_header(MAGIC, tail)?.split_first_chunk().ok_or_else(too_short)?;
        let table_size = (u32::from_le_bytes(*count) as usize).saturating_mul(8);
        let (table, trailer) = rest.split_at_checked(table_size).ok_or_else(too_short)?;

        let mut offsets = vec![0];
        let mut checksums = Vec::with_capacity(table_size / 8);
        let mut end = 0;
        for [length, checksum] in table.as_chunks::<4>().0.as_chunks::<2>().0 {
            end += u64::from(u32::from_le_bytes(*length));
            offsets.push(end);
            checksums.push(u32::from_le_bytes(*checksum));
        }
        FormatError::ensure(
            end + tail.len() as u64 == file.size,
            "its blocks do not add up to its size",
        )?;
        Ok(Self { location, offsets, checksums, trailer: Bytes::copy_from_slice(trailer) })
    }

    /// The file's path, for error messages.
    pub fn path(&self) -> &str {
        self.location.name.as_str()
    }

    /// The number of blocks.
    pub fn blocks(&self) -> u32 {
        self.checksums.len() as u32
    }

    /// The trailer that was passed to [`BlockWriter::finish`].
    pub fn trailer(&self) -> &[u8] {
        &self.trailer
    }

    /// The memory that this value takes, in bytes.
    pub fn weight(&self) -> usize {
        self.offsets.len() * 12 + self.trailer.len() + 2 * self.path().len()
    }

    /// Reads and verifies a range of blocks, with one request.
    pub fn read(&self, folder: &Folder, blocks: Range<u32>) -> Result<Vec<Bytes>> {
        let bytes = self.read_joined(folder, blocks.clone())?;
        Ok(blocks.clone().map(|block| bytes.slice(self.byte_range(blocks.start, block))).collect())
    }

    /// Reads and verifies `blocks`, which must ascend. Blocks that lie near each other share a request.
    pub fn read_each(&self, folder: &Folder, blocks: &[u32]) -> Result<Vec<Bytes>> {
        blocks.last().map_or(Ok(()), |last| self.check_range(&(*last..last.saturating_add(1))))?;
        let start = |block: u32| self.offsets[block as usize];
        let gap = Self::gap_bytes(folder);
        let groups = Vec::from_iter(blocks.chunk_by(|a, b| start(*b) <= start(a + 1) + gap));
        let extent = |group: &&[u32]| start(group[0])..start(group[group.len() - 1] + 1);
        let fetched =
            folder.read_ranges(&self.location, &Vec::from_iter(groups.iter().map(extent)))?;
        let mut found = Vec::with_capacity(blocks.len());
        for (group, bytes) in groups.into_iter().zip(fetched) {
            for block in group {
                self.verify(&bytes, group[0], *block)?;
                found.push(bytes.slice(self.byte_range(group[0], *block)));
            }
        }
        Ok(found)
    }

    /// Returns how many unwanted bytes cost less to read than another request does.
    pub(crate) fn gap_bytes(folder: &Folder) -> u64 {
        if folder.store().is_remote() { 256 << 10 } else { 4 << 10 }
    }

    /// Returns the end of the longest range of blocks that starts at `first` and fits in `bytes`
    /// bytes.
    pub fn end_within(&self, first: u32, bytes: u64) -> u32 {
        let limit = self.offsets.get(first as usize).map_or(0, |start| start.saturating_add(bytes));
        self.offsets.partition_point(|end| *end <= limit) as u32 - 1
    }

    /// Reads and verifies all of `file`, and passes its bytes to `take` in order. A small file
    /// needs only one request.
    pub fn read_whole(
        folder: &Folder,
        file: &FileRef,
        mut take: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        const REQUEST_BYTES: u64 = 8 << 20;
        if file.size <= REQUEST_BYTES {
            return take(&Self::read_end(folder, file, file.size)?.bytes);
        }
        let end = Arc::new(Self::read_end(folder, file, file.tail_size.into())?);
        let blocks = Self::open(&folder.holding(end.clone()), file)?;
        let mut first = 0;
        while first < blocks.blocks() {
            let next = blocks.end_within(first, REQUEST_BYTES).max(first + 1);
            take(&blocks.read_joined(folder, first..next)?)?;
            first = next;
        }
        take(&end.bytes)
    }

    /// Reads and verifies a byte range, which must start and end at block boundaries.
    #[cfg(feature = "layers")]
    pub(crate) fn read_bytes(&self, folder: &Folder, range: Range<u64>) -> Result<Bytes> {
        self.read_joined(folder, self.blocks_in(&range)?)
    }

    /// Like [`read_bytes`](Self::read_bytes), for several ranges.
    #[cfg(feature = "layers")]
    pub(crate) fn read_byte_ranges(
        &self,
        folder: &Folder,
        ranges: &[Range<u64>],
    ) -> Result<Vec<Bytes>> {
        let blocks =
            ranges.iter().map(|range| self.blocks_in(range)).collect::<Result<Vec<_>>>()?;
        blocks.iter().try_for_each(|blocks| self.check_range(blocks))?;
        let fetched = folder.read_ranges(&self.location, ranges)?;
        for (blocks, bytes) in blocks.into_iter().zip(&fetched) {
            blocks.clone().try_for_each(|block| self.verify(bytes, blocks.start, block))?;
        }
        Ok(fetched)
    }

    #[cfg(feature = "layers")]
    fn blocks_in(&self, range: &Range<u64>) -> Result<Range<u32>> {
        match (self.offsets.binary_search(&range.start), self.offsets.binary_search(&range.end)) {
            (Ok(start), Ok(end)) => Ok(start as u32..end as u32),
            _ => Err(Error::corrupt(
                self.path(),
                format!("bytes {} to {} are not whole blocks", range.start, range.end),
            )),
        }
    }

    fn read_joined(&self, folder: &Folder, blocks: Range<u32>) -> Result<Bytes> {
        self.check_range(&blocks)?;
        let range = self.offsets[blocks.start as usize]..self.offsets[blocks.end as usize];
        let bytes = folder.read_range(&self.location, range)?;
        blocks.clone().try_for_each(|block| self.verify(&bytes, blocks.start, block))?;
        Ok(bytes)
    }

    fn check_range(&self, blocks: &Range<u32>) -> Result<()> {
        match blocks.start > blocks.end || blocks.end > self.blocks() {
            true => Err(Error::corrupt(
                self.path(),
                format!("blocks {} to {} are missing", blocks.start, blocks.end),
            )),
            false => Ok(()),
        }
    }

    /// Checks `block` in `bytes`, which start with the block `first`.
    fn verify(&self, bytes: &[u8], first: u32, block: u32) -> Result<()> {
        let checksum = bytes.get(self.byte_range(first, block)).map(crc32fast::hash);
        match checksum == Some(self.checksums[block as usize]) {
            true => Ok(()),
            false => Err(Error::corrupt(
                self.path(),
                format!("the checksum of block {block} does not match"),
            )),
        }
    }

    /// Returns the byte range of `block`, relative to the start of the block `first`.
    fn byte_range(&self, first: u32, block: u32) -> Range<usize> {
        let offset =
            |block: u32| (self.offsets[block as usize] - self.offsets[first as usize]) as usize;
        offset(block)..offset(block + 1)
    }
}
