//! Lazy, cached access to a segment's pages.

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;

use fragmenta_format::{BlockFile, Error, Folder, FormatError, Result};

use crate::codec::Decoder;

/// A decoded page, of a type that only its method knows.
pub type Page = Arc<dyn Any + Send + Sync>;

/// A cache for the decoded pages of one segment. `()` caches nothing.
pub trait PageCache: Sync {
    /// Returns the page in `slot`, if it is cached.
    fn get(&self, slot: u32) -> Option<Page>;

    /// Offers a page that takes `weight` bytes of memory.
    fn put(&self, slot: u32, page: Page, weight: usize);
}

impl PageCache for () {
    fn get(&self, _slot: u32) -> Option<Page> {
        None
    }

    fn put(&self, _slot: u32, _page: Page, _weight: usize) {}
}

/// The decoded form of a block or of the trailer in a segment's file.
pub trait Decode: Any + Send + Sync + Sized {
    /// Decodes a page. Malformed bytes must cause an error, never a panic.
    fn decode(bytes: &mut Decoder<'_>) -> Result<Self, FormatError>;

    /// The memory that the decoded page takes, in bytes. The cache counts it against its capacity.
    fn weight(&self) -> usize;
}

/// The cache slot of the root. The slot of any other page is its block number.
const ROOT_SLOT: u32 = u32::MAX;

/// A segment's file, as a method reads it: a root in the trailer, and a page in each block.
#[derive(Clone, Copy)]
pub struct SegmentFile<'a> {
    folder: &'a Folder,
    file: &'a BlockFile,
    cache: &'a dyn PageCache,
}

impl<'a> SegmentFile<'a> {
    /// Reads `file` from `folder`, and keeps what it decodes in `cache`.
    pub fn new(folder: &'a Folder, file: &'a BlockFile, cache: &'a dyn PageCache) -> Self {
        Self { folder, file, cache }
    }

    /// Returns the root, which is decoded from the file's trailer and needs no request.
    pub fn root<T: Decode>(&self) -> Result<Arc<T>> {
        self.cached(ROOT_SLOT).map_or_else(|| self.decode(ROOT_SLOT, self.file.trailer()), Ok)
    }

    /// Returns the pages in `blocks`. Adjacent blocks that are not cached are read with one request.
    pub(crate) fn pages<T: Decode>(&self, blocks: Range<u32>) -> Result<Vec<Arc<T>>> {
        if blocks.end > self.file.blocks() {
            return Err(self.missing_block(blocks.end - 1));
        }
        let cached: Vec<(u32, Option<Arc<T>>)> =
            blocks.map(|block| (block, self.cached(block))).collect();
        let mut pages = Vec::with_capacity(cached.len());
        for run in cached.chunk_by(|(_, a), (_, b)| a.is_none() && b.is_none()) {
            match &run[0] {
                (_, Some(page)) => pages.push(page.clone()),
                (first, None) => {
                    let blocks = *first..first + run.len() as u32;
                    for (block, bytes) in blocks.clone().zip(self.file.read(self.folder, blocks)?) {
                        pages.push(self.decode(block, &bytes)?);
                    }
                }
            }
        }
        Ok(pages)
    }

    /// Returns the pages in `blocks`, which must ascend. Those that are not cached are requested together.
    pub(crate) fn pages_in<T: Decode>(&self, blocks: &[u32]) -> Result<Vec<Arc<T>>> {
        if let Some(missing) = blocks.last().filter(|last| **last >= self.file.blocks()) {
            return Err(self.missing_block(*missing));
        }
        let mut pages = Vec::from_iter(blocks.iter().map(|block| self.cached(*block)));
        let (holes, wanted): (Vec<_>, Vec<u32>) =
            pages.iter_mut().zip(blocks).filter(|(page, _)| page.is_none()).unzip();
        if !wanted.is_empty() {
            let read = wanted.iter().zip(self.file.read_each(self.folder, &wanted)?);
            for (hole, (block, bytes)) in holes.into_iter().zip(read) {
                *hole = Some(self.decode(*block, &bytes)?);
            }
        }
        Ok(pages.into_iter().flatten().collect())
    }

    /// Returns the page in `block`, from the cache if it is there.
    pub fn page<T: Decode>(&self, block: u32) -> Result<Arc<T>> {
        if block >= self.file.blocks() {
            return Err(self.missing_block(block));
        }
        let read = || self.decode(block, &self.file.read(self.folder, block..block + 1)?[0]);
        self.cached(block).map_or_else(read, Ok)
    }

    /// Decodes each of `blocks` in turn, without the cache. Each request reads about `ahead` bytes.
    pub(crate) fn stream<T, F>(
        &self,
        mut blocks: Range<u32>,
        ahead: usize,
        decode: F,
    ) -> impl Iterator<Item = Result<T>> + use<'a, T, F>
    where
        F: Fn(&mut Decoder<'_>) -> Result<T, FormatError>,
    {
        let Self { folder, file, .. } = *self;
        let mut read = Vec::new().into_iter();
        std::iter::from_fn(move || {
            if read.len() == 0 && !blocks.is_empty() {
                let end =
                    file.end_within(blocks.start, ahead as u64).clamp(blocks.start + 1, blocks.end);
                match file.read(folder, std::mem::replace(&mut blocks.start, end)..end) {
                    Ok(more) => read = more.into_iter(),
                    Err(error) => return Some(Err(error)),
                }
            }
            Some(
                decode(&mut Decoder::new(&read.next()?))
                    .map_err(|error| error.in_file(file.path())),
            )
        })
    }

    /// Creates an error that reports this file as corrupt.
    pub(crate) fn damaged(&self, detail: &str) -> Error {
        Error::corrupt(self.file.path(), detail)
    }

    fn missing_block(&self, block: u32) -> Error {
        self.damaged(&format!("it lacks block {block}"))
    }

    fn cached<T: Decode>(&self, slot: u32) -> Option<Arc<T>> {
        self.cache.get(slot)?.downcast().ok()
    }

    fn decode<T: Decode>(&self, slot: u32, bytes: &[u8]) -> Result<Arc<T>> {
        let page = Arc::new(
            T::decode(&mut Decoder::new(bytes)).map_err(|error| error.in_file(self.file.path()))?,
        );
        self.cache.put(slot, page.clone(), page.weight());
        Ok(page)
    }
}
