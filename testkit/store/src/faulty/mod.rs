//! A store wrapper that lets a test record, delay and fail requests.

mod disk;
mod round_trips;
mod serve;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use fragmenta_store::{Bytes, MemoryStore, Store, StoreError};

use self::disk::Disk;
use self::round_trips::RoundTrips;
use crate::{Fault, Request};

type Script = dyn Fn(&Request) -> Option<Fault> + Send + Sync;

/// A predicate that selects a put, and the work to run while that put is held.
type Stall = (Box<dyn Fn(&Request) -> bool + Send>, Box<dyn FnOnce() + Send>);

/// One client of a store, with its own script of faults and its own record of requests.
///
/// Clones are the same client. [`client`](Self::client) creates another client of the same files.
///
/// ```
/// use fragmenta_store::Store;
/// use fragmenta_test_store::{Fault, TestStore, Verb};
///
/// let store = TestStore::new();
/// store.once(|request| request.verb == Verb::Put, || Some(Fault::LandThenFail));
///
/// // The put reports an error, but its file is visible. The file is not durable, so a crash loses it.
/// assert!(store.put_if_absent("log/1", b"entry", &[]).is_err());
/// assert_eq!(store.paths(), ["log/1"]);
/// store.crash();
/// assert!(store.paths().is_empty());
/// ```
#[derive(Clone, Default)]
pub struct TestStore {
    disk: Arc<Disk>,
    script: Arc<Mutex<Option<Arc<Script>>>>,
    stall: Arc<Mutex<Option<Stall>>>,
    requests: Arc<Mutex<Vec<Request>>>,
    is_dead: Arc<AtomicBool>,
    /// Present if this client is remote.
    round_trips: Option<Arc<RoundTrips>>,
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl TestStore {
    /// Creates an empty store in memory. No request fails until a test sets a script.
    pub fn new() -> Self {
        Self::default()
    }

    /// Creates a test store that keeps its files in `store`. Faults are injected above `store`, which serves every
    /// request that takes effect. Files that are already in `store` count as durable.
    pub fn over(store: impl Store + 'static) -> Self {
        Self { disk: Arc::new(Disk::new(Box::new(store))), ..Self::default() }
    }

    /// Creates another client of the same files, like a second process. The new client has no script, and its own
    /// record of requests.
    pub fn client(&self) -> Self {
        Self { disk: self.disk.clone(), ..Self::default() }
    }

    /// Makes this client report that it is remote, so that the engine treats it as an object store.
    #[must_use]
    pub fn remote(self) -> Self {
        Self { round_trips: Some(Arc::default()), ..self }
    }

    /// Runs `work`, and returns how many sequential round trips this client made. Concurrent requests count as one
    /// round trip. Each round trip is slowed to at least 100 ms, to tell concurrent requests from sequential ones.
    ///
    /// # Panics
    /// If this client is not [`remote`](Self::remote).
    pub fn round_trips(&self, work: impl FnOnce()) -> usize {
        self.round_trips.as_ref().expect("the client is remote").measure(work)
    }

    /// Returns an independent store in memory, with a durable copy of each file.
    pub fn copy(&self) -> Self {
        self.copy_to(MemoryStore::new())
    }

    /// Like [`copy`](Self::copy), but keeps the copies in `store`.
    pub fn copy_to(&self, store: impl Store + 'static) -> Self {
        let copy = Self::over(store);
        self.paths().iter().for_each(|path| copy.overwrite(path, self.file(path).as_deref()));
        copy
    }

    /// Calls `script` before each request of this client, and injects the fault that it returns. The script may block,
    /// or use other clients. It replaces any earlier script.
    pub fn script(&self, script: impl Fn(&Request) -> Option<Fault> + Send + Sync + 'static) {
        *locked(&self.script) = Some(Arc::new(script));
    }

    /// Sets a [`script`](Self::script) that calls `then` before the first request that matches `when`.
    pub fn once(
        &self,
        when: impl Fn(&Request) -> bool + Send + Sync + 'static,
        then: impl FnOnce() -> Option<Fault> + Send + 'static,
    ) {
        let then = Mutex::new(Some(then));
        self.script(move |request| {
            when(request).then(|| locked(&then).take()).flatten().and_then(|then| then())
        });
    }

    /// Sets a [`script`](Self::script) that blocks the first request that matches `when`, until the returned pause is
    /// dropped.
    pub fn pause(&self, when: impl Fn(&Request) -> bool + Send + Sync + 'static) -> Pause {
        let (arrive, arrived) = mpsc::channel();
        let (_resume, resumed) = mpsc::channel();
        self.once(when, move || arrive.send(()).ok().and_then(|()| resumed.recv().ok()));
        Pause { arrived, _resume }
    }

    /// Holds the next put that matches `when` while `concurrent_work` runs, which may use other clients.
    ///
    /// The put is held after it has synced the files in its `after` list. As on a real store, it then succeeds if its
    /// name is free, even if those files were deleted in between. A stall can be combined with a
    /// [`script`](Self::script), and replaces any earlier stall.
    pub fn stall(
        &self,
        when: impl Fn(&Request) -> bool + Send + 'static,
        concurrent_work: impl FnOnce() + Send + 'static,
    ) {
        *locked(&self.stall) = Some((Box::new(when), Box::new(concurrent_work)));
    }

    /// Limits the total size of the files, for every client. A write that does not fit fails with
    /// [`std::io::ErrorKind::StorageFull`] and stores nothing. Deleting files makes room, and `None` lifts the limit.
    pub fn set_quota(&self, bytes: Option<u64>) {
        self.disk.set_quota(bytes);
    }

    /// The total size of the files in bytes. Use it as the quota to simulate a full disk.
    pub fn used_bytes(&self) -> u64 {
        self.disk.used_bytes()
    }

    /// Removes the files whose paths match `which`, durable or not, and returns their paths and contents.
    /// [`overwrite`](Self::overwrite) can put them back.
    pub fn lose(&self, mut which: impl FnMut(&str) -> bool) -> Vec<(String, Bytes)> {
        let picked = self.paths().into_iter().filter(|path| which(path));
        let lost: Vec<_> =
            picked.filter_map(|path| self.file(&path).map(|data| (path, data))).collect();
        lost.iter().for_each(|(path, _)| self.overwrite(path, None));
        lost
    }

    /// Returns the requests that this client has made since the last call.
    pub fn take_requests(&self) -> Vec<Request> {
        std::mem::take(&mut locked(&self.requests))
    }

    /// Carries out the puts that [`Fault::LandLate`] delayed, and returns how many found their name free.
    pub fn land_late_puts(&self) -> usize {
        self.disk.land_late_puts()
    }

    /// Makes every file durable, as an operating system does after a while.
    pub fn settle(&self) {
        self.disk.sync(&self.paths()).expect("the files exist");
    }

    /// Simulates a power cut: every file that is not durable is lost, and all later requests of this client fail.
    pub fn crash(&self) {
        self.is_dead.store(true, Ordering::SeqCst);
        self.disk.lose_unsynced();
    }

    /// The path of every file, ascending.
    pub fn paths(&self) -> Vec<String> {
        self.disk.inventory().into_iter().map(|file| file.path).collect()
    }

    /// Returns a file's content, or `None` if it is missing. No request is recorded, and no fault applies.
    pub fn file(&self, path: &str) -> Option<Bytes> {
        match self.disk.files.read(path) {
            Ok(content) => Some(content),
            Err(StoreError::NotFound { .. }) => None,
            Err(error) => panic!("the underlying store cannot read a file: {error}"),
        }
    }

    /// Replaces a file's content, or removes the file, to simulate damage.
    ///
    /// # Panics
    /// If `path` is invalid, or the underlying store fails.
    pub fn overwrite(&self, path: &str, content: Option<&[u8]>) {
        let put = |()| {
            content.map_or(Ok(()), |content| self.disk.files.put_if_absent(path, content, &[]))
        };
        self.disk.files.delete(path).and_then(put).expect("the underlying store replaces a file");
    }
}

/// Blocks a request until this value is dropped. See [`TestStore::pause`].
#[derive(Debug)]
pub struct Pause {
    arrived: Receiver<()>,
    _resume: Sender<Fault>,
}

impl Pause {
    /// Blocks until the request has arrived.
    ///
    /// # Panics
    /// If the request does not arrive within a minute.
    pub fn wait(&self) {
        self.arrived.recv_timeout(std::time::Duration::from_secs(60)).expect("the request arrives");
    }
}
