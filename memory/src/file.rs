//! The temporary file for data that does not fit in memory.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use fragmenta_format::{Error, Result};
use fragmenta_store::StoreError;

/// A file in the system's temporary folder. It exists only while it holds data.
///
/// The file has no name, so no other account can open it, and a killed process leaves nothing behind. All users of
/// one `SpillFile` share one descriptor, and reuse each other's freed space.
#[derive(Debug, Default)]
pub struct SpillFile(Mutex<Weak<Mutex<Space>>>);

#[derive(Debug)]
struct Space {
    file: File,
    end: u64,
    /// The unused ranges below `end`, ascending. Adjacent ranges are merged.
    free: Vec<Range<u64>>,
}

/// A handle to bytes in a [`SpillFile`]. Dropping the handle frees their space.
///
/// The handle owns no heap allocation. A small allocation that outlived each large batch would fragment the heap, and
/// keep the allocator from reusing the batch's memory.
#[derive(Debug)]
pub struct Spilled {
    space: Arc<Mutex<Space>>,
    range: Range<u64>,
    checksum: u32,
}

impl SpillFile {
    /// Writes `bytes` to the file, and returns a handle for reading them back.
    pub fn write(&self, bytes: &[u8]) -> Result<Spilled> {
        let space = self.open().map_err(failed)?;
        let range = lock(&space).allocate(bytes.len() as u64);
        let spilled = Spilled { space, range, checksum: crc32fast::hash(bytes) };
        spilled.transfer(|file| file.write_all(bytes))?;
        Ok(spilled)
    }

    fn open(&self) -> io::Result<Arc<Mutex<Space>>> {
        let mut open = lock(&self.0);
        if let Some(space) = open.upgrade() {
            return Ok(space);
        }
        let file = tempfile::tempfile()?;
        let space = Arc::new(Mutex::new(Space { file, end: 0, free: Vec::new() }));
        *open = Arc::downgrade(&space);
        Ok(space)
    }
}

impl Space {
    /// Takes the first free range that is long enough, or else extends the file.
    fn allocate(&mut self, bytes: u64) -> Range<u64> {
        let Some(index) = self.free.iter().position(|free| free.end - free.start >= bytes) else {
            self.end += bytes;
            return self.end - bytes..self.end;
        };
        let start = self.free[index].start;
        self.free[index].start += bytes;
        if self.free[index].is_empty() {
            self.free.remove(index);
        }
        start..start + bytes
    }

    fn release(&mut self, range: Range<u64>) {
        let first = self.free.partition_point(|free| free.end < range.start);
        let touching = first..self.free.partition_point(|free| free.start <= range.end);
        let joined = self.free[touching.clone()]
            .iter()
            .fold(range, |all, free| all.start.min(free.start)..all.end.max(free.end));
        self.free.splice(touching, [joined]);
    }
}

impl Spilled {
    /// The number of bytes.
    pub fn size(&self) -> u64 {
        self.range.end - self.range.start
    }

    /// Reads the bytes back, and verifies their checksum.
    pub fn read(&self) -> Result<Vec<u8>> {
        let mut bytes = vec![0; self.size() as usize];
        self.transfer(|file| file.read_exact(&mut bytes))?;
        match crc32fast::hash(&bytes) == self.checksum {
            true => Ok(bytes),
            false => Err(failed(io::Error::other("the spilled data failed its checksum"))),
        }
    }

    /// Seeks to the start of the bytes, and calls `transfer` with the file.
    fn transfer(&self, transfer: impl FnOnce(&mut File) -> io::Result<()>) -> Result<()> {
        let file = &mut lock(&self.space).file;
        file.seek(SeekFrom::Start(self.range.start)).and_then(|_| transfer(file)).map_err(failed)
    }
}

impl Drop for Spilled {
    fn drop(&mut self) {
        lock(&self.space).release(self.range.clone());
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn failed(cause: io::Error) -> Error {
    let path = format!("cannot spill to the temporary folder {}", std::env::temp_dir().display());
    let advice = format!("{cause}; set TMPDIR to a folder with room, or raise memory_limit");
    StoreError::Io { path, source: io::Error::new(cause.kind(), advice) }.into()
}
