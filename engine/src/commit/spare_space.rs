//! Committing on a full disk.
//!
//! A vacuum must commit before it deletes anything, and a commit needs space. A database on a local
//! disk therefore keeps a small file, the reserve, which it can delete to make room.

use std::io::ErrorKind;

use fragmenta_store::StoreError;
use xxhash_rust::xxh3::xxh3_64;

use crate::{Database, Error, Result};

pub(crate) const RESERVE: &str = ".fragmenta-reserve";

/// Size of the reserve, in file system blocks. A commit needs one or two blocks.
const BLOCKS: u64 = 8;
const BLOCK_BYTES: u64 = 4096;

/// Returns whether `error` means that the disk was full and nothing was committed.
pub(crate) fn is_disk_full(error: &Error) -> bool {
    let Error::Io(cause) = error else { return false };
    let cause = if let StoreError::NotWritten(inner) = cause { inner } else { cause };
    matches!(cause, StoreError::Io { source, .. }
        if matches!(source.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded))
}

impl Database {
    /// Runs `commit`. If the disk is full, deletes the reserve and runs it again.
    ///
    /// Use this for a commit that allows files to be deleted, and call
    /// [`restore_reserve`](Self::restore_reserve) after deleting them.
    pub(crate) fn using_reserve<T>(&self, commit: impl Fn() -> Result<T>) -> Result<T> {
        self.using_reserve_above(0, commit)
    }

    /// Like [`using_reserve`](Self::using_reserve), but only while more than half of the reserve is
    /// left. Use this for a commit that frees no space by itself, such as a delete, so that a
    /// vacuum can still follow it.
    pub(crate) fn using_spare_reserve<T>(&self, commit: impl Fn() -> Result<T>) -> Result<T> {
        self.using_reserve_above(BLOCKS / 2 * BLOCK_BYTES, commit)
    }

    fn using_reserve_above<T>(&self, bytes: u64, commit: impl Fn() -> Result<T>) -> Result<T> {
        let store = self.store();
        match commit() {
            Err(error)
                if is_disk_full(&error) && store.size(RESERVE).is_ok_and(|size| size > bytes) =>
            {
                store.delete(RESERVE)?;
                let outcome = commit();
                self.restore_reserve();
                outcome
            }
            outcome => outcome,
        }
    }

    /// Rewrites the reserve, or as much of it as fits. Does nothing if the reserve is complete or
    /// the database is not on a local disk.
    pub(crate) fn restore_reserve(&self) {
        let store = self.store();
        let is_on_disk =
            !store.is_remote() && store.identity("catalog").is_ok_and(|id| id.is_some());
        if !is_on_disk || store.size(RESERVE).is_ok_and(|size| size >= BLOCKS * BLOCK_BYTES) {
            return;
        }
        // Zeros would take no space on a file system that compresses.
        let noise = (0..BLOCKS * BLOCK_BYTES / 8)
            .flat_map(|word| xxh3_64(&word.to_le_bytes()).to_le_bytes());
        let noise: Vec<u8> = noise.collect();
        let write = |blocks: u64| -> Result<()> {
            store.delete(RESERVE)?;
            let mut upload = store.create(RESERVE)?;
            upload.write(&noise[..(blocks * BLOCK_BYTES) as usize])?;
            Ok(upload.finish()?)
        };
        // The preceding commit has succeeded, so a failure here must not be reported.
        (1..=BLOCKS).rev().find(|blocks| !write(*blocks).is_err_and(|error| is_disk_full(&error)));
    }
}
