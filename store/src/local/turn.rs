//! Lets the processes that race for one name take turns, so that the losers write and sync nothing.
//!
//! This only saves work. The hard link still decides the race, so a put is right without a turn too.

use std::fs::{File, TryLockError};
use std::path::Path;
use std::time::{Duration, Instant};

use super::folder_of;

/// After this time a put goes on without its turn, because the holder may be stopped, or syncing large files.
const LONGEST_WAIT: Duration = Duration::from_millis(10);

/// The pause between two tries. A blocking lock could not time out.
const PAUSE: Duration = Duration::from_micros(200);

/// An advisory lock on a folder.
pub(super) struct Turn(File);

impl Turn {
    /// Waits for the turn to create `file`. Returns `None` if another process creates it meanwhile, if the wait is too
    /// long, or if the folder cannot be locked.
    pub(super) fn wait_for(file: &Path) -> Option<Self> {
        let (folder, started) = (File::open(folder_of(file)).ok()?, Instant::now());
        loop {
            match folder.try_lock() {
                Ok(()) => return Some(Self(folder)),
                Err(TryLockError::WouldBlock)
                    if !file.exists() && started.elapsed() < LONGEST_WAIT =>
                {
                    std::thread::sleep(PAUSE);
                }
                Err(_) => return None,
            }
        }
    }
}

impl Drop for Turn {
    /// Closing the folder would not unlock it while a forked child has it open.
    fn drop(&mut self) {
        self.0.unlock().unwrap_or_default();
    }
}
