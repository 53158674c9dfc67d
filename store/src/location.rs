//! Opens a store from a location that a user writes: a folder, a `file:` URL or the address of an object store.

use std::io::{self, ErrorKind};
use std::path::{self, PathBuf};
use std::sync::Arc;

use percent_encoding::percent_decode_str;

pub use crate::options::{Options, is_secret};
use crate::{LocalStore, Result, Store, StoreError};

/// Opens the store at `location`, without making a request.
///
/// The location is a folder, a `file:` URL of a folder or, with the feature `cloud`, an address that starts with
/// `s3://`, `gs://` or `az://`. An object store is configured by environment variables.
pub fn open(location: &str) -> Result<Arc<dyn Store>> {
    open_with(location, &Options::new())
}

/// Like [`open`], with options that take precedence over environment variables.
pub fn open_with(location: &str, options: &Options) -> Result<Arc<dyn Store>> {
    let unsupported = |path: &str, reason: &str| StoreError::Io {
        path: path.to_owned(),
        source: io::Error::new(ErrorKind::Unsupported, reason),
    };
    match folder(location)? {
        Some(folder) if options.is_empty() => Ok(Arc::new(LocalStore::new(folder)?)),
        Some(_) => Err(unsupported(location, "a folder takes no storage options")),
        #[cfg(feature = "cloud")]
        None => Ok(Arc::new(crate::cloud::CloudStore::new(location, options, open_with)?)),
        #[cfg(not(feature = "cloud"))]
        None => Err(unsupported(
            location.split_inclusive("://").next().unwrap_or_default(),
            "such an address is not supported without the feature `cloud`",
        )),
    }
}

/// Like [`resolve`], but also fails if the location could not be opened with any options.
pub fn absolute(location: &str) -> Result<String> {
    let resolved = resolve(location)?;
    #[cfg(feature = "cloud")]
    if folder(&resolved)?.is_none() {
        return crate::cloud::check_address(&resolved).map(|()| resolved);
    }
    open(&resolved).map(|_| resolved)
}

/// Returns `location` in a form that does not depend on the working directory.
pub fn resolve(location: &str) -> Result<String> {
    let failed = |source| StoreError::Io { path: location.to_owned(), source };
    Ok(match folder(location)? {
        Some(folder) => {
            let resolved = path::absolute(folder).map_err(failed)?.into_os_string();
            resolved.into_string().map_err(|_| failed(ErrorKind::InvalidFilename.into()))?
        }
        None => location.trim_end_matches('/').to_owned(),
    })
}

/// Returns the folder that `location` names, or `None` for the address of an object store.
fn folder(location: &str) -> Result<Option<PathBuf>> {
    let invalid = |path: &str, reason: &str| StoreError::Io {
        path: path.to_owned(),
        source: io::Error::new(ErrorKind::InvalidInput, reason),
    };
    // A single letter is not a scheme, but a drive on Windows.
    let is_scheme = |text: &str| {
        text.len() > 1 && text.chars().all(|c| c.is_ascii_alphanumeric() || "+-".contains(c))
    };
    match location.split_once(":/").filter(|(scheme, _)| is_scheme(scheme)) {
        None => Ok(Some(location.into())),
        Some((scheme, rest)) if scheme.eq_ignore_ascii_case("file") => {
            let path = match rest.strip_prefix('/') {
                None => Some(rest),
                Some(rest) => rest.strip_prefix("localhost").unwrap_or(rest).strip_prefix('/'),
            };
            let path = path.ok_or_else(|| {
                invalid(location, "a file URL has an absolute path and no host, as in file:///data")
            })?;
            let decoded = percent_decode_str(path).decode_utf8();
            let decoded = decoded.map_err(|_| invalid(location, "the path is not UTF-8"))?;
            Ok(Some(format!("/{decoded}").into()))
        }
        Some((_, rest)) if rest.starts_with('/') => Ok(None),
        // The rest is left out of the message, since it may hold a credential.
        Some((scheme, _)) => Err(invalid(
            &format!("{scheme}:/"),
            "an address needs two slashes after its scheme. A path object, such as Python's Path, drops one, so pass the address as a string. If this is a folder, start it with ./",
        )),
    }
}
