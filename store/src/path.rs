//! The paths that a store accepts.

use crate::{Result, StoreError};

/// Fails with [`StoreError::InvalidPath`] if `path` could name something outside the store.
///
/// No part of a path may be empty, `.` or `..`, or contain a backslash, a colon or a NUL.
pub fn check_path(path: &str) -> Result<()> {
    let is_name =
        |part: &str| !matches!(part, "" | "." | "..") && !part.contains(['\\', ':', '\0']);
    if path.split('/').all(is_name) {
        Ok(())
    } else {
        Err(StoreError::InvalidPath { path: path.to_owned() })
    }
}
