//! Aborts requests to an object store when the work that made them is cancelled.
//!
//! The methods of `Store` take no cancellation token. Instead, each thread has a list of the tokens that it watches,
//! and an object store checks that list while it waits for a response.

use std::cell::RefCell;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use crate::{Bytes, Listed, Result, Store, Upload};

/// How long cancelled work may keep making requests, to learn the outcome of its commit and remove its files.
const GRACE: Duration = Duration::from_millis(1500);

thread_local! {
    static WATCHED: RefCell<Vec<Cancellation>> = const { RefCell::new(Vec::new()) };
}

/// A cancellation token, which ends requests to object stores with
/// [`StoreError::Cancelled`](crate::StoreError::Cancelled). Cancelling a clone cancels the original too.
///
/// Ranged reads and uploads end at once. All other requests share a grace period of 1.5 seconds, so that a commit still
/// learns its outcome if the store is responding. Requests to a local folder always complete.
#[derive(Clone, Debug, Default)]
pub struct Cancellation(Arc<Token>);

#[derive(Debug, Default)]
struct Token {
    is_cancelled: AtomicBool,
    /// When the grace period ends. The period starts when a request first checks it after the cancellation.
    grace_end: OnceLock<Instant>,
    parent: Option<Cancellation>,
}

impl Cancellation {
    /// How often a waiting thread checks whether it was cancelled.
    pub const CHECK_INTERVAL: Duration = Duration::from_millis(50);

    /// Creates a token that is cancelled when this one is, and can also be cancelled on its own.
    #[must_use]
    pub fn child(&self) -> Self {
        Self(Arc::new(Token { parent: Some(self.clone()), ..Token::default() }))
    }

    /// Cancels this token and its children. This cannot be undone.
    pub fn cancel(&self) {
        self.0.is_cancelled.store(true, Ordering::Relaxed);
    }

    /// Whether this token or one of its ancestors was cancelled.
    pub fn is_cancelled(&self) -> bool {
        self.cancelled_tokens().next().is_some()
    }

    fn cancelled_tokens(&self) -> impl Iterator<Item = &Token> {
        std::iter::successors(Some(&*self.0), |token| Some(&*token.parent.as_ref()?.0))
            .filter(|token| token.is_cancelled.load(Ordering::Relaxed))
    }

    /// Runs `work`, and ends its requests if this token is cancelled. That covers requests from this thread, and from
    /// the threads of [`overlapped`](crate::overlapped) and [`both`](crate::both). Calls may nest.
    pub fn watch<T>(&self, work: impl FnOnce() -> T) -> T {
        watching(std::slice::from_ref(self), work)
    }

    /// Whether a token that this thread [watches](Self::watch) was cancelled and its grace period is over. A thread
    /// that waits for another thread's request calls this to know when to give up.
    pub fn is_overdue() -> bool {
        WATCHED.with_borrow(|watched| watched.iter().any(Self::is_past_grace))
    }

    pub(crate) fn is_past_grace(&self) -> bool {
        self.cancelled_tokens()
            .any(|token| *token.grace_end.get_or_init(|| Instant::now() + GRACE) <= Instant::now())
    }
}

/// Returns the tokens that this thread watches.
pub(crate) fn watched() -> Vec<Cancellation> {
    WATCHED.with_borrow(Vec::clone)
}

/// Runs `work` while this thread also watches `tokens`.
pub(crate) fn watching<T>(tokens: &[Cancellation], work: impl FnOnce() -> T) -> T {
    struct Restore(usize);
    impl Drop for Restore {
        fn drop(&mut self) {
            WATCHED.with_borrow_mut(|watched| watched.truncate(self.0));
        }
    }

    let _restore = Restore(WATCHED.with_borrow(Vec::len));
    WATCHED.with_borrow_mut(|watched| watched.extend_from_slice(tokens));
    work()
}

/// A store whose requests watch a [`Cancellation`], whichever thread makes them.
#[derive(Clone, Debug)]
pub struct CancellableStore {
    /// The store that serves the requests.
    pub store: Arc<dyn Store>,
    /// The token that cancels the requests, if there is one.
    pub cancellation: Option<Cancellation>,
}

impl CancellableStore {
    /// Runs `work` while this thread watches the token.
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

    fn read_ranges(&self, path: &str, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        self.watch(|| self.store.read_ranges(path, ranges))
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

    fn list_after(&self, folder: &str, after: &str, limit: usize) -> Result<Vec<String>> {
        self.watch(|| self.store.list_after(folder, after, limit))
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
