//! Stores by the name that a user gives them.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::path::{self, Path};
use std::sync::Arc;

use crate::{LocalStore, Result, Store, StoreError};

/// An object store's settings, such as `aws_endpoint`, under the names that its environment variables have.
pub type Options = BTreeMap<String, String>;

/// Whether the option with this name is, or leads to, a credential.
pub fn is_secret(name: &str) -> bool {
    let name = name.to_lowercase();
    ["key", "secret", "token", "password", "credential", "sas", "service_account", "proxy_url"]
        .iter()
        .any(|mark| name.contains(mark))
}

/// The store at `location`: a folder, a `file://` address of one or, with the feature `cloud`, an address that starts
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
    match folder(location) {
        Some(folder) if options.is_empty() => Ok(Arc::new(LocalStore::new(folder)?)),
        Some(_) => Err(refusal(location, "a folder takes no storage options")),
        #[cfg(feature = "cloud")]
        None => Ok(Arc::new(crate::cloud::CloudStore::new(location, options)?)),
        #[cfg(not(feature = "cloud"))]
        None => Err(refusal(
            location.split_inclusive("://").next().unwrap_or_default(),
            "such an address is not supported without the feature `cloud`",
        )),
    }
}

/// `location` as it means the same to a process in any other folder.
pub fn absolute(location: &str) -> Result<String> {
    let failed = |source| StoreError::Io { path: location.to_owned(), source };
    let whole = match folder(location) {
        Some(folder) => {
            let whole = path::absolute(folder).map_err(failed)?.into_os_string();
            whole.into_string().map_err(|_| failed(ErrorKind::InvalidFilename.into()))?
        }
        None => location.trim_end_matches('/').to_owned(),
    };
    open(&whole).map(|_| whole)
}

fn folder(location: &str) -> Option<&Path> {
    match location.split_once("://") {
        None => Some(Path::new(location)),
        Some(("file", folder)) => Some(Path::new(folder)),
        Some(_) => None,
    }
}
