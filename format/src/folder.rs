//! Where a table's files are, and how metadata points to them.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;
use fragmenta_store::{CancellableStore, Cancellation, Store, StoreError, overlapped};

use crate::{Error, FileEnd, FileRef, Result, TableId};

/// The folder of one table, or of the database's own log. It counts the bytes read through it.
#[derive(Clone, Debug)]
pub struct Folder {
    store: CancellableStore,
    prefix: Arc<str>,
    /// Where the store is, unless it is the database's.
    base: Option<Arc<str>>,
    /// The stores outside the database that have been opened, by location.
    outside: Arc<Mutex<HashMap<String, Arc<dyn Store>>>>,
    bytes_read: Arc<AtomicU64>,
    /// The end of one file, which takes no request to read.
    held: Option<Arc<FileEnd>>,
    removals: Option<Arc<dyn Removals>>,
}

/// Knows which of a table's files were deleted on purpose.
pub trait Removals: std::fmt::Debug + Send + Sync {
    /// The error for a missing layer or segment with this name, or `None` if the file should be there.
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
            outside: Arc::default(),
            bytes_read: Arc::default(),
            held: None,
            removals: None,
        }
    }

    /// The table's folder in a location outside the database or, with none, this one. The table's id is
    /// in its path there too, so that tables can share a location.
    pub fn at(&self, base: Option<&str>) -> Result<Self> {
        let Some(base) = base else { return Ok(self.clone()) };
        let mut outside = self.outside.lock().unwrap_or_else(PoisonError::into_inner);
        let store = outside.get(base).cloned().map_or_else(|| self.store.open_other(base), Ok)?;
        outside.insert(base.to_owned(), store.clone());
        let store = CancellableStore { store, cancellation: self.store.cancellation.clone() };
        Ok(Self { store, base: Some(base.into()), ..self.clone() })
    }

    /// The location outside the database that it is in, if any.
    pub fn base(&self) -> Option<&str> {
        self.base.as_deref()
    }

    /// The same folder, which asks `removals` before it calls a missing file damaged.
    #[must_use]
    pub fn with_removals(&self, removals: Arc<dyn Removals>) -> Self {
        Self { removals: Some(removals), ..self.clone() }
    }

    /// The same folder, with a count of bytes of its own.
    pub fn metered(&self) -> Self {
        Self { bytes_read: Arc::default(), ..self.clone() }
    }

    /// The same folder, whose requests to an object store end when `cancellation` is cancelled.
    pub fn cancellable(&self, cancellation: &Cancellation) -> Self {
        let mut folder = self.clone();
        folder.store.cancellation = Some(cancellation.clone());
        folder
    }

    /// Fails once a thread that waits for another thread's request should give up.
    pub fn check_cancelled(&self) -> Result<()> {
        if self.store.watch(Cancellation::is_overdue) { Err(Error::Cancelled) } else { Ok(()) }
    }

    /// The same folder, which serves reads within `end` from memory.
    pub fn holding(&self, end: Arc<FileEnd>) -> Self {
        Self { held: Some(end), ..self.clone() }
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

    /// Does `work`, which reads from it, for each of `items`: at the same time if its store is remote.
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

    /// How messages name `file`: from the database on, or in full if it is outside.
    pub fn describe(&self, file: &FileRef) -> String {
        file.base.iter().fold(self.path(&file.name), |path, base| format!("{base}/{path}"))
    }

    /// Makes files durable, wherever they are.
    pub fn sync<'a>(&self, files: impl IntoIterator<Item = &'a FileRef>) -> Result<()> {
        let mut paths: HashMap<Option<&str>, Vec<String>> = HashMap::new();
        for file in files {
            paths.entry(file.base.as_deref()).or_default().push(self.path(&file.name));
        }
        paths.into_iter().try_for_each(|(base, paths)| Ok(self.at(base)?.store.sync(&paths)?))
    }

    /// Finds a file that metadata points to.
    pub(crate) fn locate(&self, file: &FileRef) -> Result<Located> {
        let outside = file.base.as_deref().map(|base| self.at(Some(base))).transpose()?;
        Ok(Located {
            outside: outside.map(|folder| folder.store.store),
            path: self.path(&file.name),
            name: self.describe(file),
        })
    }

    /// Reads from such a file, whose absence is damage.
    pub(crate) fn read_range(&self, file: &Located, range: Range<u64>) -> Result<Bytes> {
        if let Some(bytes) = self.held.as_ref().and_then(|end| end.get(&file.name, &range)) {
            return Ok(bytes);
        }
        self.bytes_read.fetch_add(range.end - range.start, Ordering::Relaxed);
        let store = file.outside.as_ref().unwrap_or(&self.store.store);
        self.store.watch(|| store.read_range(&file.path, range)).map_err(|error| match error {
            StoreError::NotFound { .. } => {
                let name = &file.path[self.prefix.len() + 1..];
                let removed = self.removals.as_ref().and_then(|removals| removals.explain(name));
                removed.unwrap_or_else(|| Error::corrupt(&file.name, "it is missing"))
            }
            StoreError::Truncated { .. } => {
                Error::corrupt(&file.name, "it is shorter than when it was written")
            }
            other => other.into(),
        })
    }
}

/// Where a file is, and how messages name it.
#[derive(Clone, Debug)]
pub(crate) struct Located {
    outside: Option<Arc<dyn Store>>,
    path: String,
    pub(crate) name: String,
}
