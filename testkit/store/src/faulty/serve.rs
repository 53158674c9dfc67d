//! The `Store` implementation of [`TestStore`], which records each request and injects the script's faults.

use std::ops::Range;
use std::sync::atomic::Ordering;
use std::{fmt, io};

use fragmenta_store::{Bytes, Listed, Result, Store, StoreError, Upload};

use super::{TestStore, locked};
use crate::{Fault, Request, Verb};

impl TestStore {
    /// Records a request, and runs `work` unless a fault prevents it. If a fault lets the request take effect, `work`
    /// is passed that fault, and the caller gets an error whatever `work` returns.
    fn serve<T>(
        &self,
        verb: Verb,
        path: &str,
        range: Range<u64>,
        work: impl FnOnce(Option<Fault>) -> Result<T>,
    ) -> Result<T> {
        let request = Request { verb, path: path.to_owned(), range };
        locked(&self.requests).push(request.clone());
        self.round_trips.iter().for_each(|round_trips| round_trips.hold());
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
        self.round_trips.is_some()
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
            if let Some((_, concurrent_work)) = stall {
                concurrent_work();
            }
            match fault {
                Some(Fault::LandLate) => self.disk.delay_put(path, data),
                Some(_) => self.disk.land_put(path, data)?,
                None => self.disk.land_put(path, data).map(|()| self.disk.sync_folder_of(path))?,
            }
            Ok(())
        })
    }

    fn list(&self, folder: &str) -> Result<Vec<String>> {
        self.serve(Verb::List, folder, 0..0, |_| self.disk.files.list(folder))
    }

    fn list_after(&self, folder: &str, after: &str, limit: usize) -> Result<Vec<String>> {
        self.serve(Verb::List, folder, 0..0, |_| self.disk.files.list_after(folder, after, limit))
    }

    fn folders(&self, folder: &str) -> Result<Vec<String>> {
        self.serve(Verb::List, folder, 0..0, |_| self.disk.files.folders(folder))
    }

    fn inventory(&self, folder: &str) -> Result<Vec<Listed>> {
        self.serve(Verb::List, folder, 0..0, |_| self.disk.files.inventory(folder))
    }

    /// Deletes each file by a separate request, so that a fault can fall between any two. The files go in reverse, to
    /// catch callers that rely on an order. A remote client counts one round trip for the whole batch.
    fn delete_all(&self, paths: &[String]) -> Result<()> {
        if let Some(round_trips) = &self.round_trips
            && !paths.is_empty()
        {
            round_trips.hold();
        }
        let local = Self { round_trips: None, ..self.clone() };
        paths.iter().rev().try_for_each(|path| local.delete(path))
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
            self.store.disk.upload(&self.path, &self.data)
        })
    }
}
