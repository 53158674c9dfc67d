//! The temporary file that takes what does not fit in memory.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use fragmenta_format::{Error, Result};
use fragmenta_store::StoreError;

/// A file in the system's temporary folder, which exists only while it holds something.
///
/// The file has no name, so no other account can open it, and a killed process leaves nothing behind. All users of
/// one `SpillFile` share one descriptor, and reuse each other's freed space.
#[derive(Debug, Default)]
pub struct SpillFile(Mutex<Weak<Mutex<Space>>>);

#[derive(Debug)]
struct Space {
    file: File,
    end: u64,
    free: Vec<Range<u64>>,
}

/// Bytes in a [`SpillFile`]. Dropping them frees their space.
#[derive(Debug)]
pub struct Spilled {
    space: Arc<Mutex<Space>>,
    ranges: Vec<Range<u64>>,
    checksum: u32,
}

impl SpillFile {
    /// Stores `bytes`.
    pub fn write(&self, bytes: &[u8]) -> Result<Spilled> {
        let space = self.open().map_err(failed)?;
        let ranges = lock(&space).allocate(bytes.len() as u64);
        let spilled = Spilled { space, ranges, checksum: crc32fast::hash(bytes) };
        spilled.each_range(|file, part| file.write_all(&bytes[part]))?;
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
    fn allocate(&mut self, mut bytes: u64) -> Vec<Range<u64>> {
        let mut ranges = Vec::with_capacity(1);
        while bytes > 0 {
            let free = self.free.pop().unwrap_or(self.end..self.end + bytes);
            let end = free.end.min(free.start + bytes);
            self.free.extend((end < free.end).then_some(end..free.end));
            self.end = self.end.max(end);
            bytes -= end - free.start;
            ranges.push(free.start..end);
        }
        ranges
    }
}

impl Spilled {
    /// The number of bytes.
    pub fn size(&self) -> u64 {
        self.ranges.iter().map(|range| range.end - range.start).sum()
    }

    /// Reads the bytes back, and checks them.
    pub fn read(&self) -> Result<Vec<u8>> {
        let mut bytes = vec![0; self.size() as usize];
        self.each_range(|file, part| file.read_exact(&mut bytes[part]))?;
        match crc32fast::hash(&bytes) == self.checksum {
            true => Ok(bytes),
            false => Err(failed(io::Error::other("what was read is not what was written"))),
        }
    }

    /// Calls `transfer` with the file at the start of each range, and the part of the bytes that lies there.
    fn each_range(
        &self,
        mut transfer: impl FnMut(&mut File, Range<usize>) -> io::Result<()>,
    ) -> Result<()> {
        let (file, mut start) = (&mut lock(&self.space).file, 0);
        for range in &self.ranges {
            let end = start + (range.end - range.start) as usize;
            file.seek(SeekFrom::Start(range.start))
                .and_then(|_| transfer(file, start..end))
                .map_err(failed)?;
            start = end;
        }
        Ok(())
    }
}

impl Drop for Spilled {
    fn drop(&mut self) {
        lock(&self.space).free.append(&mut self.ranges);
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
