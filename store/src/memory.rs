//! A store in memory.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fmt;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;

use crate::{Bytes, Listed, Result, Store, StoreError, Upload, check_path};

/// A store that keeps its files in memory. Clones share the files.
#[derive(Clone, Default)]
pub struct MemoryStore {
    files: Arc<Mutex<BTreeMap<String, File>>>,
}

struct File {
    data: Bytes,
    modified: SystemTime,
}

impl MemoryStore {
    /// Creates an empty store.
    pub fn new() -> Self {
        Self::default()
    }

    fn files(&self) -> MutexGuard<'_, BTreeMap<String, File>> {
        self.files.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn insert(&self, path: &str, data: Bytes) -> Result<()> {
        check_path(path)?;
        match self.files().entry(path.to_owned()) {
            Entry::Occupied(_) => Err(StoreError::AlreadyExists { path: path.to_owned() }),
            Entry::Vacant(slot) => {
                slot.insert(File { data, modified: SystemTime::now() });
                Ok(())
            }
        }
    }
}

impl Store for MemoryStore {
    fn read(&self, path: &str) -> Result<Bytes> {
        check_path(path)?;
        self.files()
            .get(path)
            .map(|file| file.data.clone())
            .ok_or_else(|| StoreError::NotFound { path: path.to_owned() })
    }

    fn read_range(&self, path: &str, range: Range<u64>) -> Result<Bytes> {
        let file = self.read(path)?;
        if range.start > range.end || range.end > file.len() as u64 {
            return Err(StoreError::Truncated { path: path.to_owned() });
        }
        Ok(file.slice(range.start as usize..range.end as usize))
    }

    fn size(&self, path: &str) -> Result<u64> {
        Ok(self.read(path)?.len() as u64)
    }

    fn create(&self, path: &str) -> Result<Box<dyn Upload>> {
        check_path(path)?;
        Ok(Box::new(MemoryUpload { store: self.clone(), path: path.to_owned(), data: Vec::new() }))
    }

    fn sync(&self, paths: &[String]) -> Result<()> {
        paths.iter().try_for_each(|path| self.read(path).map(drop))
    }

    fn put_if_absent(&self, path: &str, data: &[u8], after: &[String]) -> Result<()> {
        self.sync(after).map_err(StoreError::not_written)?;
        self.insert(path, Bytes::copy_from_slice(data))
    }

    fn list(&self, folder: &str) -> Result<Vec<String>> {
        self.list_after(folder, "", usize::MAX)
    }

    fn list_after(&self, folder: &str, after: &str, limit: usize) -> Result<Vec<String>> {
        check_path(folder)?;
        let prefix = format!("{folder}/");
        let files = self.files();
        let later = files
            .range(format!("{prefix}{after}")..)
            .map_while(|(path, _)| path.strip_prefix(&prefix));
        Ok(later
            .filter(|name| *name != after && !name.contains('/'))
            .take(limit)
            .map(str::to_owned)
            .collect())
    }

    fn inventory(&self, folder: &str) -> Result<Vec<Listed>> {
        let prefix = match folder {
            "" => String::new(),
            _ => check_path(folder).map(|()| format!("{folder}/"))?,
        };
        let files = self.files();
        let below = files.range(prefix.clone()..).take_while(|(path, _)| path.starts_with(&prefix));
        Ok(below
            .map(|(path, file)| Listed {
                path: path.clone(),
                size: file.data.len() as u64,
                modified: file.modified,
            })
            .collect())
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

impl fmt::Debug for MemoryStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "MemoryStore({} files)", self.files().len())
    }
}

struct MemoryUpload {
    store: MemoryStore,
    path: String,
    data: Vec<u8>,
}

impl Upload for MemoryUpload {
    fn write(&mut self, data: &[u8]) -> Result<()> {
        self.data.extend_from_slice(data);
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<()> {
        self.store.insert(&self.path, self.data.into())
    }
}
