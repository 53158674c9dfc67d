//! An example of a [`Store`] that is written outside the engine. It keeps each file as one record of a key-value
//! database, with the file's path as the key.

mod backend;

use std::ops::Range;
use std::sync::Arc;
use std::time::SystemTime;

use fragmenta_store::{Bytes, Listed, Result, Store, StoreError, Upload, check_path};

pub use backend::{Backend, Map, Record};

/// A store on top of a key-value [`Backend`].
#[derive(Debug)]
pub struct KeyValueStore(Arc<dyn Backend>);

impl KeyValueStore {
    /// Creates a store that keeps its files in `backend`.
    pub fn new(backend: impl Backend) -> Self {
        Self(Arc::new(backend))
    }
}

/// Returns the prefix of all keys below `folder`.
fn prefix_of(folder: &str) -> Result<String> {
    check_path(folder).map(|()| format!("{folder}/"))
}

fn insert(backend: &dyn Backend, path: &str, content: Bytes) -> Result<()> {
    match backend.insert_new(path, Record { content, written: SystemTime::now() }) {
        true => Ok(()),
        false => Err(StoreError::AlreadyExists { path: path.to_owned() }),
    }
}

impl Store for KeyValueStore {
    fn read(&self, path: &str) -> Result<Bytes> {
        check_path(path)?;
        let record =
            self.0.get(path).ok_or_else(|| StoreError::NotFound { path: path.to_owned() })?;
        Ok(record.content)
    }

    fn read_range(&self, path: &str, range: Range<u64>) -> Result<Bytes> {
        let content = self.read(path)?;
        if range.start > range.end || range.end > content.len() as u64 {
            return Err(StoreError::Truncated { path: path.to_owned() });
        }
        Ok(content.slice(range.start as usize..range.end as usize))
    }

    fn size(&self, path: &str) -> Result<u64> {
        Ok(self.read(path)?.len() as u64)
    }

    fn create(&self, path: &str) -> Result<Box<dyn Upload>> {
        check_path(path)?;
        Ok(Box::new(BufferedUpload {
            backend: self.0.clone(),
            path: path.to_owned(),
            content: Vec::new(),
        }))
    }

    /// The backend's writes are already durable, so this only checks that the files exist.
    fn sync(&self, paths: &[String]) -> Result<()> {
        paths.iter().try_for_each(|path| self.size(path).map(drop))
    }

    fn put_if_absent(&self, path: &str, data: &[u8], after: &[String]) -> Result<()> {
        check_path(path)?;
        // `NotWritten` tells the engine that the commit has certainly not happened.
        self.sync(after).map_err(|cause| StoreError::NotWritten(cause.into()))?;
        insert(&*self.0, path, Bytes::copy_from_slice(data))
    }

    fn list(&self, folder: &str) -> Result<Vec<String>> {
        let prefix = prefix_of(folder)?;
        let names = self.0.scan(&prefix).into_iter().map(|(key, _)| key[prefix.len()..].to_owned());
        Ok(names.filter(|name| !name.contains('/')).collect())
    }

    fn inventory(&self, folder: &str) -> Result<Vec<Listed>> {
        let prefix = if folder.is_empty() { String::new() } else { prefix_of(folder)? };
        let files = self.0.scan(&prefix).into_iter().map(|(path, record)| Listed {
            path,
            size: record.content.len() as u64,
            modified: record.written,
        });
        Ok(files.collect())
    }

    fn delete(&self, path: &str) -> Result<()> {
        check_path(path)?;
        self.0.remove(path);
        Ok(())
    }

    fn delete_folder(&self, folder: &str) -> Result<()> {
        self.0.scan(&prefix_of(folder)?).iter().for_each(|(key, _)| self.0.remove(key));
        Ok(())
    }
}

/// Collects a file in memory and stores it when it is finished, so an upload that is dropped leaves nothing behind.
struct BufferedUpload {
    backend: Arc<dyn Backend>,
    path: String,
    content: Vec<u8>,
}

impl Upload for BufferedUpload {
    fn write(&mut self, data: &[u8]) -> Result<()> {
        self.content.extend_from_slice(data);
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<()> {
        insert(&*self.backend, &self.path, self.content.into())
    }
}
