//! Stores by the name that a user gives them.

use std::io::{self, ErrorKind};
use std::path::{self, Path};
use std::sync::Arc;

use crate::{LocalStore, Result, Store, StoreError};

/// The store at `location`: a folder, or a `file://` address of one.
pub fn open(location: &str) -> Result<Arc<dyn Store>> {
    Ok(Arc::new(LocalStore::new(folder(location)?)?))
}

/// `location` as it means the same to a process in any other folder.
pub fn absolute(location: &str) -> Result<String> {
    let failed = |source| StoreError::Io { path: location.to_owned(), source };
    let whole = path::absolute(folder(location)?).map_err(failed)?.into_os_string();
    let whole = whole.into_string().map_err(|_| failed(ErrorKind::InvalidFilename.into()))?;
    open(&whole).map(|_| whole)
}

fn folder(location: &str) -> Result<&Path> {
    match location.split_once("://") {
        None => Ok(Path::new(location)),
        Some(("file", folder)) => Ok(Path::new(folder)),
        Some((scheme, _)) => Err(StoreError::Io {
            path: format!("{scheme}://"),
            source: io::Error::new(ErrorKind::Unsupported, "such an address is not supported"),
        }),
    }
}
