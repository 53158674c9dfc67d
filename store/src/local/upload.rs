//! A local file that is being written.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::panic;
use std::path::PathBuf;
use std::thread::{self, JoinHandle};

use super::failure;
use crate::{Result, Upload};

const BUFFER_BYTES: usize = 64 << 10;

/// A background sync starts after this many bytes, so that the commit's own sync has little left to wait for.
const WRITE_BEHIND_BYTES: usize = 4 << 20;

pub(super) struct LocalUpload {
    file: BufWriter<File>,
    path: PathBuf,
    unsynced: usize,
    is_finished: bool,
    write_behind: Option<JoinHandle<io::Result<()>>>,
}

impl LocalUpload {
    pub(super) fn new(file: File, path: PathBuf) -> Self {
        Self {
            file: BufWriter::with_capacity(BUFFER_BYTES, file),
            path,
            unsynced: 0,
            is_finished: false,
            write_behind: None,
        }
    }

    fn append(&mut self, data: &[u8]) -> io::Result<()> {
        self.file.write_all(data)?;
        self.unsynced += data.len();
        let disk_is_idle = self.write_behind.as_ref().is_none_or(JoinHandle::is_finished);
        if self.unsynced >= WRITE_BEHIND_BYTES && disk_is_idle {
            self.join()?;
            let file = self.file.get_ref().try_clone()?;
            self.write_behind = thread::Builder::new().spawn(move || file.sync_data()).ok();
            self.unsynced = 0;
        }
        Ok(())
    }

    /// Waits for the background sync. The kernel reports a failed write-back only once, so its error must not be
    /// dropped.
    fn join(&mut self) -> io::Result<()> {
        self.write_behind
            .take()
            .map_or(Ok(()), |sync| sync.join().unwrap_or_else(|p| panic::resume_unwind(p)))
    }
}

impl Upload for LocalUpload {
    fn write(&mut self, data: &[u8]) -> Result<()> {
        self.append(data).map_err(failure(&self.path))
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        self.file.flush().and_then(|()| self.join()).map_err(failure(&self.path))?;
        self.is_finished = true;
        Ok(())
    }
}

impl Drop for LocalUpload {
    fn drop(&mut self) {
        if !self.is_finished {
            // A vacuum removes the file if this fails.
            let _ = std::fs::remove_file(&self.path);
        }
    }
}
