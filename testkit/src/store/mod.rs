//! A store that a test can watch, stall and break.

mod disk;
mod distance;

use std::fmt;
use std::io;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use fragmenta::store::{Bytes, Listed, Result, Store, StoreError, Upload};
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

/// The ways that a request can go wrong. To its caller, they all look the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fault {
    /// It fails, and does nothing.
    Fail,
    /// It does its work, short of making that durable, and reports an error.
    LandThenFail,
    /// It fails, but if it is a put, it lands at [`TestStore::land_late_puts`].
    LandLate,
    /// It fails, and so does every later request of this client, as if its process had died.
    Die,
}

type Script = dyn Fn(&Request) -> Option<Fault> + Send + Sync;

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

    /// Records a request, and does `work` unless the script says otherwise. `work` is told of a fault that lets it run.
    fn serve<T>(
        &self,
        verb: Verb,
        path: &str,
        range: Range<u64>,
        work: impl FnOnce(Option<Fault>) -> Result<T>,
    ) -> Result<T> {
        let request = Request { verb, path: path.to_owned(), range };
        locked(&self.requests).push(request.clone());
        self.distance.iter().for_each(|distance| distance.travel());
        let script = locked(&self.script).clone().filter(|_| !self.is_dead.load(Ordering::SeqCst));
        let fault = script.and_then(|script| script(&request));
        match fault {
            _ if self.is_dead.load(Ordering::SeqCst) => {}
            None => return work(None),
            Some(Fault::Die) => self.is_dead.store(true, Ordering::SeqCst),
            Some(Fault::LandThenFail) => drop(work(fault)),
            Some(Fault::LandLate) if verb == Verb::Put => drop(work(fault)),
            Some(_) => {}
        }
        Err(StoreError::Io { path: request.path, source: io::Error::other("injected fault") })
    }
}

impl Store for TestStore {
    fn is_remote(&self) -> bool {
        self.distance.is_some()
    }

    fn read(&self, path: &str) -> Result<Bytes> {
        self.serve(Verb::Read, path, 0..0, |_| self.disk.files.read(path))
    }

    fn read_range(&self, path: &str, range: Range<u64>) -> Result<Bytes> {
        self.serve(Verb::Read, path, range.clone(), |_| self.disk.files.read_range(path, range))
    }

    fn size(&self, path: &str) -> Result<u64> {
        self.serve(Verb::Read, path, 0..0, |_| self.disk.files.size(path))
    }

    fn create(&self, path: &str) -> Result<Box<dyn Upload>> {
        Ok(Box::new(TestUpload { store: self.clone(), path: path.to_owned(), data: Vec::new() }))
    }

    fn sync(&self, paths: &[String]) -> Result<()> {
        paths.iter().try_for_each(|path| {
            self.serve(Verb::Sync, path, 0..0, |fault| {
                if fault.is_none() { self.disk.sync(std::slice::from_ref(path)) } else { Ok(()) }
            })
        })
    }

    fn put_if_absent(&self, path: &str, data: &[u8], after: &[String]) -> Result<()> {
        self.serve(Verb::Put, path, 0..data.len() as u64, |fault| match fault {
            Some(Fault::LandLate) => {
                self.disk.delay(path, data, after);
                Ok(())
            }
            Some(_) => self.disk.land(path, data, after),
            None => self.disk.land(path, data, after).map(|()| self.disk.sync_puts_beside(path)),
        })
    }

    fn list(&self, folder: &str) -> Result<Vec<String>> {
        self.serve(Verb::List, folder, 0..0, |_| self.disk.files.list(folder))
    }

    fn list_after(&self, folder: &str, after: &str, most: usize) -> Result<Vec<String>> {
        self.serve(Verb::List, folder, 0..0, |_| self.disk.files.list_after(folder, after, most))
    }

    fn inventory(&self, folder: &str) -> Result<Vec<Listed>> {
        self.serve(Verb::List, folder, 0..0, |_| self.disk.files.inventory(folder))
    }

    /// Each file is a request of its own, so that a fault can strike between any two. The last goes first,
    /// since no order is promised. A remote client takes one round trip for all.
    fn delete_all(&self, paths: &[String]) -> Result<()> {
        self.distance.iter().filter(|_| !paths.is_empty()).for_each(|distance| distance.travel());
        let near = Self { distance: None, ..self.clone() };
        paths.iter().rev().try_for_each(|path| near.delete(path))
    }

    fn delete(&self, path: &str) -> Result<()> {
        self.serve(Verb::Delete, path, 0..0, |_| self.disk.files.delete(path))
    }

    fn delete_folder(&self, folder: &str) -> Result<()> {
        self.serve(Verb::Delete, folder, 0..0, |_| self.disk.files.delete_folder(folder))
    }
}

impl fmt::Debug for TestStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "TestStore({} files)", self.paths().len())
    }
}

struct TestUpload {
    store: TestStore,
    path: String,
    data: Vec<u8>,
}

impl Upload for TestUpload {
    fn write(&mut self, data: &[u8]) -> Result<()> {
        self.data.extend_from_slice(data);
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<()> {
        self.store.serve(Verb::Upload, &self.path, 0..self.data.len() as u64, |_| {
            self.store.disk.land(&self.path, &self.data, &[])
        })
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
