//! Ending requests to an object store when the work that made them is cancelled.

use std::cell::RefCell;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use crate::{Bytes, Listed, Result, Store, Upload};

/// How long cancelled work may go on learning the outcome of its commit and removing its files.
const GRACE: Duration = Duration::from_millis(1500);

thread_local! {
    static WATCHED: RefCell<Vec<Cancellation>> = const { RefCell::new(Vec::new()) };
}

/// A switch that ends requests to object stores with [`StoreError::Cancelled`](crate::StoreError::Cancelled).
/// Clones share the switch.
///
/// Ranged reads and uploads end at once. All other requests share a grace period of 1.5 seconds, so that a
/// commit on a store that answers still learns its outcome. Requests to a local folder always run to their end.
#[derive(Clone, Debug, Default)]
pub struct Cancellation(Arc<Switch>);

#[derive(Debug, Default)]
struct Switch {
    is_cancelled: AtomicBool,
    /// Set by the first request that finds the switch cancelled and is given grace.
    grace_end: OnceLock<Instant>,
    parent: Option<Cancellation>,
}

impl Cancellation {
    /// How often a thread that waits looks whether it is cancelled.
    pub const CHECK_INTERVAL: Duration = Duration::from_millis(50);

    /// A switch that is cancelled with this one, but can also be cancelled alone.
    #[must_use]
    pub fn child(&self) -> Self {
        Self(Arc::new(Switch { parent: Some(self.clone()), ..Switch::default() }))
    }

    /// Cancels, for good.
    pub fn cancel(&self) {
        self.0.is_cancelled.store(true, Ordering::Relaxed);
    }

    /// Whether this switch or one of its ancestors was cancelled.
    pub fn is_cancelled(&self) -> bool {
        self.cancelled_switches().next().is_some()
    }

    fn cancelled_switches(&self) -> impl Iterator<Item = &Switch> {
        std::iter::successors(Some(&*self.0), |switch| Some(&*switch.parent.as_ref()?.0))
            .filter(|switch| switch.is_cancelled.load(Ordering::Relaxed))
    }

    /// Runs `work`, whose requests end when this switch is cancelled. That covers requests from this thread, and
    /// from the threads of [`overlapped`](crate::overlapped) and [`both`](crate::both). Calls may nest.
    pub fn watch<T>(&self, work: impl FnOnce() -> T) -> T {
        watching(std::slice::from_ref(self), work)
    }

    /// Whether a switch that this thread [watches](Self::watch) was cancelled and its grace period is over.
    /// A thread that waits for the request of another thread asks this to know when to give up.
    pub fn is_overdue() -> bool {
        WATCHED.with_borrow(|watched| watched.iter().any(Self::is_past_grace))
    }

    pub(crate) fn is_past_grace(&self) -> bool {
        self.cancelled_switches().any(|switch| {
            *switch.grace_end.get_or_init(|| Instant::now() + GRACE) <= Instant::now()
        })
    }
}

/// The switches that this thread watches.
pub(crate) fn watched() -> Vec<Cancellation> {
    WATCHED.with_borrow(Vec::clone)
}

/// Runs `work` while this thread also watches `switches`.
pub(crate) fn watching<T>(switches: &[Cancellation], work: impl FnOnce() -> T) -> T {
    struct Restore(usize);
    impl Drop for Restore {
        fn drop(&mut self) {
            WATCHED.with_borrow_mut(|watched| watched.truncate(self.0));
        }
    }

    let _restore = Restore(WATCHED.with_borrow(Vec::len));
    WATCHED.with_borrow_mut(|watched| watched.extend_from_slice(switches));
    work()
}

/// A store whose requests watch a [`Cancellation`], whichever thread makes them.
#[derive(Clone, Debug)]
pub struct CancellableStore {
    /// The store that serves the requests.
    pub store: Arc<dyn Store>,
    /// The switch, if there is one.
    pub cancellation: Option<Cancellation>,
}

impl CancellableStore {
    /// Runs `work` while this thread watches the switch.
    pub fn watch<T>(&self, work: impl FnOnce() -> T) -> T {
        watching(self.cancellation.as_slice(), work)
    }
}

impl Store for CancellableStore {
    fn is_remote(&self) -> bool {
        self.store.is_remote()
    }

    fn identity(&self, folder: &str) -> Result<Option<String>> {
        self.store.identity(folder)
    }

    fn open_other(&self, location: &str) -> Result<Arc<dyn Store>> {
        self.store.open_other(location)
    }

    fn read(&self, path: &str) -> Result<Bytes> {
        self.watch(|| self.store.read(path))
    }

    fn read_range(&self, path: &str, range: Range<u64>) -> Result<Bytes> {
        self.watch(|| self.store.read_range(path, range))
    }

    fn size(&self, path: &str) -> Result<u64> {
        self.watch(|| self.store.size(path))
    }

    fn create(&self, path: &str) -> Result<Box<dyn Upload>> {
        self.watch(|| self.store.create(path))
    }

    fn sync(&self, paths: &[String]) -> Result<()> {
        self.watch(|| self.store.sync(paths))
    }

    fn put_if_absent(&self, path: &str, data: &[u8], after: &[String]) -> Result<()> {
        self.watch(|| self.store.put_if_absent(path, data, after))
    }

    fn list(&self, folder: &str) -> Result<Vec<String>> {
        self.watch(|| self.store.list(folder))
    }

    fn list_after(&self, folder: &str, after: &str, most: usize) -> Result<Vec<String>> {
        self.watch(|| self.store.list_after(folder, after, most))
    }

    fn folders(&self, folder: &str) -> Result<Vec<String>> {
        self.watch(|| self.store.folders(folder))
    }

    fn inventory(&self, folder: &str) -> Result<Vec<Listed>> {
        self.watch(|| self.store.inventory(folder))
    }

    fn delete(&self, path: &str) -> Result<()> {
        self.watch(|| self.store.delete(path))
    }

    fn delete_all(&self, paths: &[String]) -> Result<()> {
        self.watch(|| self.store.delete_all(paths))
    }

    fn delete_folder(&self, folder: &str) -> Result<()> {
        self.watch(|| self.store.delete_folder(folder))
    }
}
