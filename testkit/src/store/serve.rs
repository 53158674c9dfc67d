//! How a test store answers requests, and where its faults strike.

use std::ops::Range;
use std::sync::atomic::Ordering;
use std::{fmt, io};

use fragmenta::store::{Bytes, Listed, Result, Store, StoreError, Upload};

use super::{Fault, Request, TestStore, Verb, locked};

impl TestStore {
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
        let error =
            StoreError::Io { path: request.path, source: io::Error::other("injected fault") };
        match (fault, verb) {
            (Some(Fault::Refuse), Verb::Put) => Err(StoreError::NotWritten(error.into())),
            _ => Err(error),
        }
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
        let request =
            Request { verb: Verb::Put, path: path.to_owned(), range: 0..data.len() as u64 };
        self.serve(Verb::Put, path, request.range.clone(), |fault| {
            self.disk.prepare_put(path, data, after)?;
            let stall = locked(&self.stall).take_if(|(when, _)| when(&request));
            if let Some((_, meanwhile)) = stall {
                meanwhile();
            }
            match fault {
                Some(Fault::LandLate) => self.disk.delay(path, data),
                Some(_) => self.disk.land(path, data)?,
                None => self.disk.land(path, data).map(|()| self.disk.sync_puts_beside(path))?,
            }
            Ok(())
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
            self.store.disk.check_room(&self.path, &self.data)?;
            self.store.disk.land(&self.path, &self.data)
        })
    }
}
