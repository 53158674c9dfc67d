//! Access to the files of one table, both inside the database and in external locations.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;
use fragmenta_store::{CancellableStore, Cancellation, Store, StoreError, overlapped};

use crate::{Error, FileEnd, FileRef, Result, TableId};

/// The folder of one table, or of the database's log. It counts the bytes that are read through it.
#[derive(Clone, Debug)]
pub struct Folder {
    store: CancellableStore,
    prefix: Arc<str>,
    /// The external location of `store`, or `None` for the database's own store.
    base: Option<Arc<str>>,
    /// The external stores opened so far, by location.
    external: Arc<Mutex<HashMap<String, Arc<dyn Store>>>>,
    bytes_read: Arc<AtomicU64>,
    /// The end of one file, from which reads are served without a request.
    cached_end: Option<Arc<FileEnd>>,
    removals: Option<Arc<dyn Removals>>,
    /// The size up to which new files are [inline](FileRef::content).
    pub(crate) inline_bytes: usize,
}

/// Tells files that were deleted on purpose, as by a vacuum, from files that are lost.
pub trait Removals: std::fmt::Debug + Send + Sync {
    /// Returns the error to report for the missing layer or segment `name`, or `None` if the file
    /// should still exist.
    fn explain(&self, name: &str) -> Option<Error>;
}

impl Folder {
    /// The folder of the database's own log.
    pub fn catalog(store: Arc<dyn Store>) -> Self {
        Self::new(store, "catalog")
    }

    /// The folder of a table.
    pub fn table(store: Arc<dyn Store>, id: TableId) -> Self {
        Self::new(store, &format!("tables/{id}"))
    }

    fn new(store: Arc<dyn Store>, prefix: &str) -> Self {
        Self {
            store: CancellableStore { store, cancellation: None },
            prefix: prefix.into(),
            base: None,
            external: Arc::default(),
            bytes_read: Arc::default(),
            cached_end: None,
            removals: None,
            inline_bytes: 0,
        }
    }

    /// Returns the table's folder in the external location `base`, or this folder if `base` is
    /// `None`. The path includes the table's id there too, so that tables can share a location.
    pub fn at(&self, base: Option<&str>) -> Result<Self> {
        let Some(base) = base else { return Ok(self.clone()) };
        let mut external = self.external.lock().unwrap_or_else(PoisonError::into_inner);
        let store = external.get(base).cloned().map_or_else(|| self.store.open_other(base), Ok)?;
        external.insert(base.to_owned(), store.clone());
        let store = CancellableStore { store, cancellation: self.store.cancellation.clone() };
        Ok(Self { store, base: Some(base.into()), ..self.clone() })
    }

    /// The folder's external location, or `None` if it is inside the database.
    pub fn base(&self) -> Option<&str> {
        self.base.as_deref()
    }

    /// Returns a copy that consults `removals` before it reports a missing file as damage.
    #[must_use]
    pub fn with_removals(&self, removals: Arc<dyn Removals>) -> Self {
        Self { removals: Some(removals), ..self.clone() }
    }

    /// Returns a copy whose new files are [inline](FileRef::content) if they have at most `bytes` bytes.
    #[must_use]
    pub fn inlining(&self, bytes: usize) -> Self {
        Self { inline_bytes: bytes, ..self.clone() }
    }

    /// Returns a copy whose [`bytes_read`](Self::bytes_read) counts separately, from 0.
    pub fn metered(&self) -> Self {
        Self { bytes_read: Arc::default(), ..self.clone() }
    }

    /// Returns a copy whose requests to an object store stop when `cancellation` is cancelled.
    pub fn cancellable(&self, cancellation: &Cancellation) -> Self {
        let mut folder = self.clone();
        folder.store.cancellation = Some(cancellation.clone());
        folder
    }

    /// Fails if cancellation is overdue. A thread that waits for another thread's request calls
    /// this to learn when to give up.
    pub fn check_cancelled(&self) -> Result<()> {
        if self.store.watch(Cancellation::is_overdue) { Err(Error::Cancelled) } else { Ok(()) }
    }

    /// Returns a copy that serves reads within `end` from memory.
    pub fn holding(&self, end: Arc<FileEnd>) -> Self {
        Self { cached_end: Some(end), ..self.clone() }
    }

    /// Whether `file` is in a store that [is remote](Store::is_remote).
    pub fn is_remote(&self, file: &FileRef) -> Result<bool> {
        Ok(match file.base.as_deref() {
            None => self.store.is_remote(),
            base => self.at(base)?.store.is_remote(),
        })
    }

    /// The bytes of layers and segments read so far, through this value and its clones.
    pub fn bytes_read(&self) -> u64 {
        self.bytes_read.load(Ordering::Relaxed)
    }

    /// The store.
    pub fn store(&self) -> &dyn Store {
        &self.store
    }

    /// Runs `work` on each of `items`: concurrently if the store is remote, to overlap the latency
    /// of requests.
    pub fn each<T: Sync, R: Send>(
        &self,
        items: &[T],
        work: impl Fn(&T) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        overlapped(self.store(), items, work)
    }

    /// The folder's own path in the store.
    pub fn prefix(&self) -> &str {
        &self.prefix
    }

    /// The path in the store of `name` in this folder.
    pub fn path(&self, name: &str) -> String {
        format!("{}/{name}", self.prefix)
    }

    /// Returns the path of `file` for messages: relative to the database, or complete for an
    /// external file.
    pub fn describe(&self, file: &FileRef) -> String {
        file.base.iter().fold(self.path(&file.name), |path, base| format!("{base}/{path}"))
    }

    /// Makes `files` durable, including those in external locations.
    pub fn sync<'a>(&self, files: impl IntoIterator<Item = &'a FileRef>) -> Result<()> {
        let mut paths: HashMap<Option<&str>, Vec<String>> = HashMap::new();
        for file in files {
            paths.entry(file.base.as_deref()).or_default().push(self.path(&file.name));
        }
        paths.into_iter().try_for_each(|(base, paths)| Ok(self.at(base)?.store.sync(&paths)?))
    }

    /// Resolves `file` to its store and path.
    pub(crate) fn locate(&self, file: &FileRef) -> Result<Located> {
        let external = file.base.as_deref().map(|base| self.at(Some(base))).transpose()?;
        Ok(Located {
            external: external.map(|folder| folder.store.store),
            path: self.path(&file.name),
            name: self.describe(file),
            content: file.content.clone(),
        })
    }

    /// Reads a byte range of `file`. Metadata refers to the file, so a missing or short file is
    /// reported as damage, unless it was removed on purpose.
    pub(crate) fn read_range(&self, file: &Located, range: Range<u64>) -> Result<Bytes> {
        if let Some(bytes) = self.cached_end.as_ref().and_then(|end| end.get(&file.name, &range)) {
            return Ok(bytes);
        }
        if let Some(content) = &file.content {
            let within = range.start as usize..range.end as usize;
            let bytes = content.get(within.clone()).map(|_| content.slice(within));
            return bytes.ok_or_else(|| Error::corrupt(&file.name, TOO_SHORT));
        }
        self.bytes_read.fetch_add(range.end - range.start, Ordering::Relaxed);
        let store = file.external.as_ref().unwrap_or(&self.store.store);
        let read = self.store.watch(|| store.read_range(&file.path, range));
        read.map_err(|error| self.read_error(file, error))
    }

    /// Like [`read_range`](Self::read_range), for several ranges. Requests to a remote store overlap.
    pub(crate) fn read_ranges(&self, file: &Located, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let store = file.external.as_ref().unwrap_or(&self.store.store);
        let is_in_memory = self.cached_end.is_some() || file.content.is_some();
        if ranges.len() < 2 || store.is_remote() || is_in_memory {
            return self.each(ranges, |range| self.read_range(file, range.clone()));
        }
        let bytes = ranges.iter().map(|range| range.end - range.start).sum();
        self.bytes_read.fetch_add(bytes, Ordering::Relaxed);
        store.read_ranges(&file.path, ranges).map_err(|error| self.read_error(file, error))
    }

    fn read_error(&self, file: &Located, error: StoreError) -> Error {
        match error {
            StoreError::NotFound { .. } => {
                let name = &file.path[self.prefix.len() + 1..];
                let removed = self.removals.as_ref().and_then(|removals| removals.explain(name));
                removed.unwrap_or_else(|| Error::corrupt(&file.name, "it is missing"))
            }
            StoreError::Truncated { .. } => Error::corrupt(&file.name, TOO_SHORT),
            other => other.into(),
        }
    }
}

const TOO_SHORT: &str = "it is shorter than when it was written";

/// A file's store and path, and its name in error messages.
#[derive(Clone, Debug)]
pub(crate) struct Located {
    external: Option<Arc<dyn Store>>,
    path: String,
    pub(crate) name: String,
    content: Option<Bytes>,
}
