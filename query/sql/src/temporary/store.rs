//! The store of temporary tables. It keeps every file inside one unnamed file in the system's temporary folder, so the
//! rows take no memory, no other process can open them, and a killed process leaves nothing behind.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;
use std::{fmt, io};

use fragmenta::Error;
use fragmenta::store::{Bytes, Listed, Result, Store, StoreError, Upload, check_path};
use fragmenta_memory::{SpillFile, Spilled};

/// A file is kept in blocks of this size, so that reading a range does not read the whole file.
const BLOCK_BYTES: usize = 64 << 10;

#[derive(Clone, Default)]
pub(super) struct UnnamedStore {
    space: Arc<SpillFile>,
    files: Arc<Mutex<BTreeMap<String, Arc<File>>>>,
}

struct File {
    blocks: Vec<Spilled>,
    size: u64,
    modified: SystemTime,
}

impl UnnamedStore {
    fn files(&self) -> MutexGuard<'_, BTreeMap<String, Arc<File>>> {
        self.files.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn file(&self, path: &str) -> Result<Arc<File>> {
        check_path(path)?;
        self.files().get(path).cloned().ok_or_else(|| StoreError::NotFound { path: path.into() })
    }
}

impl Store for UnnamedStore {
    fn read(&self, path: &str) -> Result<Bytes> {
        self.read_range(path, 0..self.size(path)?)
    }

    fn read_range(&self, path: &str, range: Range<u64>) -> Result<Bytes> {
        let file = self.file(path)?;
        if range.start > range.end || range.end > file.size {
            return Err(StoreError::Truncated { path: path.to_owned() });
        }
        let (start, end) = (range.start as usize, range.end as usize);
        let mut bytes = Vec::with_capacity(end - start);
        for number in start / BLOCK_BYTES..end.div_ceil(BLOCK_BYTES) {
            let (block, first) =
                (file.blocks[number].read().map_err(failed)?, number * BLOCK_BYTES);
            bytes.extend(&block[start.saturating_sub(first)..block.len().min(end - first)]);
        }
        Ok(bytes.into())
    }

    fn size(&self, path: &str) -> Result<u64> {
        Ok(self.file(path)?.size)
    }

    fn create(&self, path: &str) -> Result<Box<dyn Upload>> {
        check_path(path)?;
        let (store, path) = (self.clone(), path.to_owned());
        Ok(Box::new(NewFile { store, path, blocks: Vec::new(), last_block: Vec::new() }))
    }

    fn sync(&self, paths: &[String]) -> Result<()> {
        paths.iter().try_for_each(|path| self.file(path).map(drop))
    }

    fn put_if_absent(&self, path: &str, data: &[u8], after: &[String]) -> Result<()> {
        let put = || {
            self.sync(after)?;
            let mut upload = self.create(path)?;
            upload.write(data)?;
            upload.finish()
        };
        put().map_err(|error| match error {
            StoreError::AlreadyExists { .. } => error,
            other => StoreError::NotWritten(Box::new(other)),
        })
    }

    fn list(&self, folder: &str) -> Result<Vec<String>> {
        check_path(folder)?;
        let (prefix, files) = (format!("{folder}/"), self.files());
        let below = files.range(prefix.clone()..).map_while(|(path, _)| path.strip_prefix(&prefix));
        Ok(below.filter(|name| !name.contains('/')).map(str::to_owned).collect())
    }

    fn inventory(&self, folder: &str) -> Result<Vec<Listed>> {
        let prefix = if folder.is_empty() { String::new() } else { format!("{folder}/") };
        let files = self.files();
        let below = files.range(prefix.clone()..).take_while(|(path, _)| path.starts_with(&prefix));
        let listed = |(path, file): (&String, &Arc<File>)| Listed {
            path: path.clone(),
            size: file.size,
            modified: file.modified,
        };
        Ok(below.map(listed).collect())
    }

    fn delete(&self, path: &str) -> Result<()> {
        check_path(path)?;
        self.files().remove(path);
        Ok(())
    }

    fn delete_folder(&self, folder: &str) -> Result<()> {
        check_path(folder)?;
        let prefix = format!("{folder}/");
        self.files().retain(|path, _| !path.starts_with(&prefix));
        Ok(())
    }
}

impl fmt::Debug for UnnamedStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("UnnamedStore").finish_non_exhaustive()
    }
}

struct NewFile {
    store: UnnamedStore,
    path: String,
    blocks: Vec<Spilled>,
    /// The bytes that do not yet fill a block.
    last_block: Vec<u8>,
}

impl NewFile {
    fn end_block(&mut self) -> Result<()> {
        self.blocks.push(self.store.space.write(&self.last_block).map_err(failed)?);
        self.last_block.clear();
        Ok(())
    }
}

impl Upload for NewFile {
    fn write(&mut self, mut data: &[u8]) -> Result<()> {
        while !data.is_empty() {
            let (first, rest) = data.split_at(data.len().min(BLOCK_BYTES - self.last_block.len()));
            self.last_block.extend(first);
            if self.last_block.len() == BLOCK_BYTES {
                self.end_block()?;
            }
            data = rest;
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        if !self.last_block.is_empty() {
            self.end_block()?;
        }
        let Self { store, path, blocks, .. } = *self;
        let size = blocks.iter().map(Spilled::size).sum();
        match store.files().entry(path) {
            Entry::Occupied(taken) => Err(StoreError::AlreadyExists { path: taken.key().clone() }),
            Entry::Vacant(slot) => {
                slot.insert(Arc::new(File { blocks, size, modified: SystemTime::now() }));
                Ok(())
            }
        }
    }
}

fn failed(cause: Error) -> StoreError {
    StoreError::Io { path: "a temporary table".to_owned(), source: io::Error::other(cause) }
}
