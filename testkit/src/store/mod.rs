//! A store that a test can watch, stall and break.

mod disk;
mod distance;
mod serve;

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use fragmenta::store::{Bytes, Store};
use fragmenta::{Database, DatabaseOptions};

use self::disk::Disk;
use self::distance::Distance;

/// The kinds of request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verb {
    /// A read of a whole file, or of a range.
    Read,
    /// The end of an upload.
    Upload,
    /// A sync.
    Sync,
    /// A put-if-absent.
    Put,
    /// A listing.
    List,
    /// A deletion.
    Delete,
}

/// One request to a store.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Request {
    /// What it does.
    pub verb: Verb,
    /// The file or folder.
    pub path: String,
    /// The bytes that it writes, or reads as a range. Empty for any other.
    pub range: Range<u64>,
}

impl Request {
    /// Whether it puts an entry into a log, which is the moment of a commit.
    pub fn is_commit(&self) -> bool {
        self.verb == Verb::Put && self.path.ends_with(".edit")
    }
}

/// The ways that a request can go wrong. To its caller, all but [`Refuse`](Self::Refuse) look the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fault {
    /// It fails, and does nothing.
    Fail,
    /// Like [`Fail`](Self::Fail), but a put reports that it stored nothing, with `StoreError::NotWritten`.
    Refuse,
    /// It does its work, short of making that durable, and reports an error.
    LandThenFail,
    /// It fails, but if it is a put, it lands at [`TestStore::land_late_puts`].
    LandLate,
    /// It fails, and so does every later request of this client, as if its process had died.
    Die,
}

type Script = dyn Fn(&Request) -> Option<Fault> + Send + Sync;

/// Picks a put, and runs while that put is held.
type Stall = (Box<dyn Fn(&Request) -> bool + Send>, Box<dyn FnOnce() + Send>);

/// One client of some files in memory. Clones are the same client, and [`client`](Self::client) makes another.
///
/// ```
/// use fragmenta::arrow::array::record_batch;
/// use fragmenta_testkit::{Fault, TestStore};
///
/// let store = TestStore::new();
/// let table = store.open().create_table("t", record_batch!(("n", Int32, [1]))?)?;
///
/// // The commit lands, but its writer is told that it failed. It must find out, and not append twice.
/// store.once(|request| request.is_commit(), || Some(Fault::LandThenFail));
/// table.append(record_batch!(("n", Int32, [2]))?)?;
/// store.crash();
/// assert_eq!(store.client().open().table("t")?.scan()?.count()?, 2);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Default)]
pub struct TestStore {
    disk: Arc<Disk>,
    script: Arc<Mutex<Option<Arc<Script>>>>,
    stall: Arc<Mutex<Option<Stall>>>,
    requests: Arc<Mutex<Vec<Request>>>,
    is_dead: Arc<AtomicBool>,
    distance: Option<Arc<Distance>>,
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl TestStore {
    /// An empty store that works.
    pub fn new() -> Self {
        Self::default()
    }

    /// Another client of the same files, as another process would be. It has no script, and its own record.
    pub fn client(&self) -> Self {
        Self { disk: self.disk.clone(), ..Self::default() }
    }

    /// The same client, but one that says it is remote, and so is asked as an object store is.
    #[must_use]
    pub fn remote(self) -> Self {
        Self { distance: Some(Arc::default()), ..self }
    }

    /// How many of this client's requests wait for each other while `work` runs. It slows each down to tell.
    ///
    /// # Panics
    /// If it is not [`remote`](Self::remote).
    pub fn round_trips(&self, work: impl FnOnce()) -> usize {
        self.distance.as_ref().expect("the client is remote").measure(work)
    }

    /// A store with a durable copy of each file, which shares nothing with this one.
    pub fn copy(&self) -> Self {
        let copy = Self::new();
        self.paths().iter().for_each(|path| copy.overwrite(path, self.file(path).as_deref()));
        copy
    }

    /// Opens the database in it, through this client, with empty caches.
    pub fn open(&self) -> Database {
        Database::with_store(Arc::new(self.clone()), DatabaseOptions::new().cache_bytes(8 << 20))
    }

    /// Asks `script`, before each request, how it should go wrong. The script may block, or use other clients.
    pub fn script(&self, script: impl Fn(&Request) -> Option<Fault> + Send + Sync + 'static) {
        *locked(&self.script) = Some(Arc::new(script));
    }

    /// A [`script`](Self::script) that calls `then` before the first request that `when` picks.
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

    /// A [`script`](Self::script) that holds up the first request that `when` picks, until the pause is dropped.
    pub fn pause(&self, when: impl Fn(&Request) -> bool + Send + Sync + 'static) -> Pause {
        let ((arrive, arrived), (_resume, resumed)) = (mpsc::channel(), mpsc::channel());
        self.once(when, move || arrive.send(()).ok().and_then(|()| resumed.recv().ok()));
        Pause { arrived, _resume }
    }

    /// Holds the next put that `when` picks while `meanwhile` runs, which may use other clients. The put then
    /// lands if its name is free, even if the files that it follows were deleted in between, as on a real store.
    /// It works beside a [`script`](Self::script), and replaces an earlier stall.
    pub fn stall(
        &self,
        when: impl Fn(&Request) -> bool + Send + 'static,
        meanwhile: impl FnOnce() + Send + 'static,
    ) {
        *locked(&self.stall) = Some((Box::new(when), Box::new(meanwhile)));
    }

    /// Limits the bytes of all files, for every client. A write that does not fit fails with
    /// [`std::io::ErrorKind::StorageFull`] and stores nothing. Deleting files makes room, and `None` lifts the limit.
    pub fn set_quota(&self, bytes: Option<u64>) {
        self.disk.set_quota(bytes);
    }

    /// The bytes of all files. A quota of as many is a full disk.
    pub fn used_bytes(&self) -> u64 {
        self.disk.used_bytes()
    }

    /// Removes the files that `which` picks, durable or not, and returns their paths and contents.
    /// [`overwrite`](Self::overwrite) puts one back.
    pub fn lose(&self, mut which: impl FnMut(&str) -> bool) -> Vec<(String, Bytes)> {
        let picked = self.paths().into_iter().filter(|path| which(path));
        let lost: Vec<_> =
            picked.filter_map(|path| self.file(&path).map(|data| (path, data))).collect();
        lost.iter().for_each(|(path, _)| self.overwrite(path, None));
        lost
    }

    /// This client's requests since the last call.
    pub fn take_requests(&self) -> Vec<Request> {
        std::mem::take(&mut locked(&self.requests))
    }

    /// Lets the puts that were told to land late do so, and says how many found their name free.
    pub fn land_late_puts(&self) -> usize {
        self.disk.land_late_puts()
    }

    /// Makes every file durable, as time does.
    pub fn settle(&self) {
        self.disk.sync(&self.paths()).expect("the files exist");
    }

    /// Cuts the power: every file that is not durable is lost, and this client dies.
    pub fn crash(&self) {
        self.is_dead.store(true, Ordering::SeqCst);
        self.disk.lose_unsynced();
    }

    /// The path of every file, ascending.
    pub fn paths(&self) -> Vec<String> {
        self.disk.files.paths()
    }

    /// A file's content, without making a request.
    pub fn file(&self, path: &str) -> Option<Bytes> {
        self.disk.files.read(path).ok()
    }

    /// Replaces or removes a file, as damage would.
    ///
    /// # Panics
    /// If no store would accept `path`.
    pub fn overwrite(&self, path: &str, content: Option<&[u8]>) {
        let put = |()| {
            content.map_or(Ok(()), |content| self.disk.files.put_if_absent(path, content, &[]))
        };
        self.disk.files.delete(path).and_then(put).expect("the path is valid");
    }
}

/// Holds up a request until it is dropped.
#[derive(Debug)]
pub struct Pause {
    arrived: Receiver<()>,
    _resume: Sender<Fault>,
}

impl Pause {
    /// Blocks until the request has arrived.
    ///
    /// # Panics
    /// If none does within a minute.
    pub fn wait(&self) {
        self.arrived.recv_timeout(std::time::Duration::from_secs(60)).expect("the request arrives");
    }
}
