//! Stores DataFusion's spill files as blocks in the database's single unnamed temporary file.

use std::io::{self, Write};
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use datafusion::common::Result;
use datafusion::execution::{SpillFile, SpillWriter, TempFileFactory};
use fragmenta_memory::{Memory, Spilled};
use futures::{Stream, stream};

use crate::errors::to_datafusion;

/// The maximum size of the blocks in which a spill file is written and read.
const BLOCK_BYTES: usize = 128 << 10;

pub(super) struct SpillFiles(pub(super) Memory);

impl TempFileFactory for SpillFiles {
    fn create_temp_file(&self, _description: &str) -> Result<Arc<dyn SpillFile>> {
        Ok(Arc::new(File { memory: self.0.clone(), blocks: Arc::default() }))
    }
}

#[derive(Clone)]
struct File {
    memory: Memory,
    blocks: Arc<Mutex<Vec<Spilled>>>,
}

impl File {
    fn blocks(&self) -> MutexGuard<'_, Vec<Spilled>> {
        self.blocks.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl SpillFile for File {
    fn size(&self) -> Option<u64> {
        Some(self.blocks().iter().map(Spilled::size).sum())
    }

    /// A repartition reads a file while it is still being written, so the stream checks for more
    /// blocks each time it is polled.
    fn read_stream(&self) -> Result<Pin<Box<dyn Stream<Item = Result<Bytes>> + Send>>> {
        let file = self.clone();
        let mut next = 0;
        Ok(Box::pin(stream::iter(std::iter::from_fn(move || {
            let block = file.blocks().get(next)?.read();
            next += 1;
            Some(block.map(Bytes::from).map_err(to_datafusion))
        }))))
    }

    fn open_writer(&self) -> Result<Box<dyn SpillWriter>> {
        Ok(Box::new(Writer { file: self.clone(), block: Vec::new() }))
    }
}

struct Writer {
    file: File,
    block: Vec<u8>,
}

impl Write for Writer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.block.len() == BLOCK_BYTES {
            self.flush()?;
        }
        let count = bytes.len().min(BLOCK_BYTES - self.block.len());
        self.block.extend_from_slice(&bytes[..count]);
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        if !self.block.is_empty() {
            let spilled = self.file.memory.file().write(&self.block).map_err(io::Error::other)?;
            self.file.blocks().push(spilled);
            self.block.clear();
        }
        Ok(())
    }
}

impl SpillWriter for Writer {
    fn finish(&mut self) -> Result<()> {
        Ok(self.flush()?)
    }
}
