//! The paths that a store accepts.

use crate::{Result, StoreError};

/// Refuses a path that could name something outside the store.
pub fn check_path(path: &str) -> Result<()> {
    let is_name =
        |part: &str| !matches!(part, "" | "." | "..") && !part.contains(['\\', ':', '\0']);
    if path.split('/').all(is_name) {
        Ok(())
    } else {
        Err(StoreError::InvalidPath { path: path.to_owned() })
    }
}
