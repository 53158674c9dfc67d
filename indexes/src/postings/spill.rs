//! Runs that wait on disk.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::sync::{Arc, Mutex, PoisonError};

use fragmenta_format::{Error, Result};
use fragmenta_store::StoreError;

use super::{Layout, Run, drain};
use crate::codec::Decoder;

/// Small, since a merge holds a page of each run.
const LAYOUT: Layout = Layout::Rows(4096);

const NAME: &str = "a temporary file";

/// A file in the system's temporary folder. It is made at first use and has no name, so not even a
/// crash leaves it behind.
#[derive(Clone, Default)]
pub(crate) struct Spill(Arc<Mutex<Option<File>>>);

impl Spill {
    /// Writes all of `run`, and gives a run that reads it back.
    pub(crate) fn keep(&self, run: Run<'_>) -> Result<Run<'static>> {
        let mut pages = Vec::new();
        drain(run, |groups| {
            LAYOUT.encode(groups, |page, _| {
                let start = self.with_file(|file| {
                    file.seek(SeekFrom::End(0))
                        .and_then(|start| file.write_all(page).map(|()| start))
                })?;
                pages.push((start, page.len(), crc32fast::hash(page)));
                Ok(())
            })
        })?;
        let spill = self.clone();
        Ok(Box::new(pages.into_iter().map(move |(start, len, checksum)| {
            let mut page = vec![0; len];
            spill.with_file(|file| {
                file.seek(SeekFrom::Start(start)).and_then(|_| file.read_exact(&mut page))
            })?;
            if crc32fast::hash(&page) != checksum {
                return Err(Error::corrupt(NAME, "a page's checksum does not match"));
            }
            LAYOUT.decode(&mut Decoder::new(&page)).map_err(|flaw| flaw.in_file(NAME))
        })))
    }

    fn with_file<T>(&self, act: impl FnOnce(&mut File) -> io::Result<T>) -> Result<T> {
        let outcome = match &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner) {
            Some(file) => act(file),
            none => tempfile::tempfile().and_then(|file| act(none.insert(file))),
        };
        let path = || format!("{NAME} in {}", std::env::temp_dir().display());
        outcome.map_err(|source| StoreError::Io { path: path(), source }.into())
    }
}
