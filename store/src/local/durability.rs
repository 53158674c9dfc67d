//! Syncs files and their ancestor folders, so that they survive a crash.

use std::collections::HashSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::{panic, thread};

use super::{failure, folder_of};
use crate::Result;

/// The maximum number of concurrent syncs. Beyond it, syncs do not share the disk's flushes any better.
const MAX_CONCURRENT_SYNCS: usize = 16;

/// The stack size of a sync thread. The C library reuses small stacks, but unmaps large ones when a thread ends.
const SYNC_STACK_BYTES: usize = 256 << 10;

pub(super) fn sync(path: &Path) -> Result<()> {
    File::open(path).and_then(|file| file.sync_all()).map_err(failure(path))
}

/// Syncs files and folders concurrently, so that they share one wait for the disk.
pub(super) fn sync_concurrently(paths: &[PathBuf]) -> Result<()> {
    let sync_each = |paths: &[PathBuf]| paths.iter().try_for_each(|path| sync(path));
    let mut chunks = paths.chunks(paths.len().div_ceil(MAX_CONCURRENT_SYNCS).max(1));
    let last_chunk = chunks.next_back().unwrap_or_default();
    thread::scope(|scope| {
        let mut helpers = Vec::new();
        for chunk in chunks {
            match thread::Builder::new()
                .stack_size(SYNC_STACK_BYTES)
                .spawn_scoped(scope, move || sync_each(chunk))
            {
                Ok(helper) => helpers.push(helper),
                Err(_) => sync_each(chunk)?,
            }
        }
        sync_each(last_chunk)?;
        helpers
            .into_iter()
            .try_for_each(|helper| helper.join().unwrap_or_else(|p| panic::resume_unwind(p)))
    })
}

/// Remembers which folders are known to survive a crash.
#[derive(Debug, Default)]
pub(super) struct Folders {
    durable: Mutex<HashSet<PathBuf>>,
}

impl Folders {
    /// Creates `folder` and its missing ancestors, durably.
    pub(super) fn create(&self, folder: &Path) -> Result<()> {
        let missing = folder.ancestors().take_while(|ancestor| !ancestor.exists());
        let parents: Vec<PathBuf> = missing.map(|new| folder_of(new).to_owned()).collect();
        fs::create_dir_all(folder).map_err(failure(folder))?;
        sync_concurrently(&parents)
    }

    /// Syncs the ancestors of `folder` up to `root`, the first time that it is called for `folder`. Another process may
    /// have created the folder and died before it synced them.
    pub(super) fn sync_ancestors(&self, root: &Path, folder: &Path) -> Result<()> {
        let mut durable = self.durable.lock().unwrap_or_else(PoisonError::into_inner);
        if !durable.contains(folder) {
            let above =
                folder.ancestors().skip(1).take_while(|ancestor| ancestor.starts_with(root));
            sync_concurrently(&above.map(Path::to_owned).collect::<Vec<PathBuf>>())?;
            durable.insert(folder.to_owned());
        }
        Ok(())
    }
}
