//! What the store needs from a key-value database.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;

use fragmenta_store::Bytes;

/// The value that is stored for one file.
#[derive(Clone, Debug)]
pub struct Record {
    /// The file's content.
    pub content: Bytes,
    /// When the file was written. A vacuum spares young files that no commit names yet.
    pub written: SystemTime,
}

/// An ordered key-value database whose writes are durable when they return.
pub trait Backend: Debug + Send + Sync + 'static {
    /// Returns the record under `key`, if there is one.
    fn get(&self, key: &str) -> Option<Record>;

    /// Stores `record` unless `key` is taken, and returns whether it did. The check and the write must be one atomic
    /// step, because that is how concurrent commits are ordered.
    fn insert_new(&self, key: &str, record: Record) -> bool;

    /// Removes `key`, if it exists.
    fn remove(&self, key: &str);

    /// Returns the entries whose keys start with `prefix`, ascending by key.
    fn scan(&self, prefix: &str) -> Vec<(String, Record)>;
}

/// A backend in memory.
#[derive(Debug, Default)]
pub struct Map(Mutex<BTreeMap<String, Record>>);

impl Map {
    fn records(&self) -> MutexGuard<'_, BTreeMap<String, Record>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Backend for Map {
    fn get(&self, key: &str) -> Option<Record> {
        self.records().get(key).cloned()
    }

    fn insert_new(&self, key: &str, record: Record) -> bool {
        let mut records = self.records();
        let is_free = !records.contains_key(key);
        if is_free {
            records.insert(key.to_owned(), record);
        }
        is_free
    }

    fn remove(&self, key: &str) {
        self.records().remove(key);
    }

    fn scan(&self, prefix: &str) -> Vec<(String, Record)> {
        let records = self.records();
        let found =
            records.range(prefix.to_owned()..).take_while(|(key, _)| key.starts_with(prefix));
        found.map(|(key, record)| (key.clone(), record.clone())).collect()
    }
}
