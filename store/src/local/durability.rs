//! Making files, and the folders that lead to them, survive a crash.

use std::collections::HashSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::{panic, thread};

use super::{failure, folder_of};
use crate::Result;

/// More syncs than this in flight no longer share the disk's flushes any better.
const MAX_CONCURRENT_SYNCS: usize = 16;

/// The C library keeps small stacks for the next thread, where it would unmap large ones.
const SYNC_STACK_BYTES: usize = 256 << 10;

pub(super) fn sync(path: &Path) -> Result<()> {
    File::open(path).and_then(|file| file.sync_all()).map_err(failure(path))
}

/// Syncs files and folders side by side, so that they wait for the disk once and not in turn.
pub(super) fn sync_together(paths: &[PathBuf]) -> Result<()> {
    let sync_each = |paths: &[PathBuf]| paths.iter().try_for_each(|path| sync(path));
    let mut shares = paths.chunks(paths.len().div_ceil(MAX_CONCURRENT_SYNCS).max(1));
    let own = shares.next_back().unwrap_or_default();
    thread::scope(|scope| {
        let mut helpers = Vec::new();
        for share in shares {
            match thread::Builder::new()
                .stack_size(SYNC_STACK_BYTES)
                .spawn_scoped(scope, move || sync_each(share))
            {
                Ok(helper) => helpers.push(helper),
                Err(_) => sync_each(share)?,
            }
        }
        sync_each(own)?;
        helpers
            .into_iter()
            .try_for_each(|helper| helper.join().unwrap_or_else(|p| panic::resume_unwind(p)))
    })
}

/// Remembers which folders are known to survive a crash.
#[derive(Debug, Default)]
pub(super) struct Folders {
    anchored: Mutex<HashSet<PathBuf>>,
}

impl Folders {
    /// Creates `folder` and its missing ancestors, durably.
    pub(super) fn create(&self, folder: &Path) -> Result<()> {
        let missing = folder.ancestors().take_while(|ancestor| !ancestor.exists());
        let parents: Vec<PathBuf> = missing.map(|new| folder_of(new).to_owned()).collect();
        fs::create_dir_all(folder).map_err(failure(folder))?;
        sync_together(&parents)
    }

    /// Syncs the way from `root` to `folder`, once. Another process may have created the folder
    /// and died before it could do so.
    pub(super) fn anchor(&self, root: &Path, folder: &Path) -> Result<()> {
        let mut anchored = self.anchored.lock().unwrap_or_else(PoisonError::into_inner);
        if !anchored.contains(folder) {
            let above =
                folder.ancestors().skip(1).take_while(|ancestor| ancestor.starts_with(root));
            sync_together(&above.map(Path::to_owned).collect::<Vec<PathBuf>>())?;
            anchored.insert(folder.to_owned());
        }
        Ok(())
    }
}
