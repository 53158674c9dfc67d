//! Stores by the name that a user gives them.

use std::io::{self, ErrorKind};
use std::path::{self, PathBuf};
use std::sync::Arc;

use percent_encoding::percent_decode_str;

pub use crate::options::{Options, is_secret};
use crate::{LocalStore, Result, Store, StoreError};

/// The store at `location`: a folder, a `file:` URL of one or, with the feature `cloud`, an address that starts
/// with `s3://`, `gs://` or `az://`. An object store is configured by the environment. It makes no request.
pub fn open(location: &str) -> Result<Arc<dyn Store>> {
    open_with(location, &Options::new())
}

/// [`open`], with options that go before the environment's.
pub fn open_with(location: &str, options: &Options) -> Result<Arc<dyn Store>> {
    let refusal = |path: &str, reason: &str| StoreError::Io {
        path: path.to_owned(),
        source: io::Error::new(ErrorKind::Unsupported, reason),
    };
    match folder(location)? {
        Some(folder) if options.is_empty() => Ok(Arc::new(LocalStore::new(folder)?)),
        Some(_) => Err(refusal(location, "a folder takes no storage options")),
        #[cfg(feature = "cloud")]
        None => Ok(Arc::new(crate::cloud::CloudStore::new(location, options, open_with)?)),
        #[cfg(not(feature = "cloud"))]
        None => Err(refusal(
            location.split_inclusive("://").next().unwrap_or_default(),
            "such an address is not supported without the feature `cloud`",
        )),
    }
}

/// [`resolve`], which also fails for a location that no options could open.
pub fn absolute(location: &str) -> Result<String> {
    let whole = resolve(location)?;
    #[cfg(feature = "cloud")]
    if folder(&whole)?.is_none() {
        return crate::cloud::check_address(&whole).map(|()| whole);
    }
    open(&whole).map(|_| whole)
}

/// `location` as it means the same to a process in any other folder.
pub fn resolve(location: &str) -> Result<String> {
    let failed = |source| StoreError::Io { path: location.to_owned(), source };
    Ok(match folder(location)? {
        Some(folder) => {
            let whole = path::absolute(folder).map_err(failed)?.into_os_string();
            whole.into_string().map_err(|_| failed(ErrorKind::InvalidFilename.into()))?
        }
        None => location.trim_end_matches('/').to_owned(),
    })
}

/// The folder that `location` names, or `None` for the address of an object store.
fn folder(location: &str) -> Result<Option<PathBuf>> {
    let invalid = |path: &str, reason: &str| StoreError::Io {
        path: path.to_owned(),
        source: io::Error::new(ErrorKind::InvalidInput, reason),
    };
    // A single letter is a drive on Windows.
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
            "an address has two slashes after its scheme, and a path object drops one; give the address as text, or start a folder's name with ./",
        )),
    }
}
