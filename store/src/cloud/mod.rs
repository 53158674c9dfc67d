//! A store on S3, Google Cloud Storage or Azure Blob Storage.
//!
//! It wraps the asynchronous client of `object_store`. Each call runs its request on a private runtime, and blocks
//! until the request is done or cancelled.

mod connect;
mod idle_timeout;
mod listing;
mod messages;
mod put;
mod runtime;
mod transport;
mod upload;

use std::fmt;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::sync::Arc;

use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use object_store::path::Path;
use object_store::{ListResult, ObjectStore, ObjectStoreExt};
use tokio::sync::OnceCell;

use self::connect::{Address, Provider};
use self::messages::{Secrets, describe, is_missing};
use self::runtime::OnCancel;
use self::transport::Attempts;
use self::upload::CloudUpload;
use crate::options::Options;
use crate::{Bytes, Listed, Result, Store, StoreError, Upload, check_path};

/// The objects below one prefix of a bucket.
pub(crate) struct CloudStore(Arc<Client>);

/// Opens the store at a location, which may be a local folder or any provider's bucket.
type Opener = fn(&str, &Options) -> Result<Arc<dyn Store>>;

struct Client {
    address: String,
    provider: Provider,
    options: Options,
    open_other: Opener,
    objects: Arc<dyn ObjectStore>,
    secrets: Secrets,
    /// Set once the store has shown that it supports put-if-absent.
    probed: OnceCell<()>,
}

impl Client {
    fn io_error(&self, path: &str, source: io::Error) -> StoreError {
        StoreError::Io { path: format!("{}/{path}", self.address), source }
    }

    fn failure(&self, path: &str, error: &object_store::Error) -> StoreError {
        self.io_error(path, describe(error, &self.secrets))
    }

    /// Blocks until `request` is done or cancelled.
    fn wait<T: Send + 'static>(
        &self,
        path: &str,
        on_cancel: OnCancel,
        request: impl Future<Output = T> + Send + 'static,
    ) -> Result<T> {
        let outcome =
            runtime::wait(on_cancel, request).map_err(|cause| self.io_error(path, cause))?;
        outcome.ok_or(StoreError::Cancelled)
    }
}

fn key(path: &str) -> Result<Path> {
    check_path(path).map(|()| Path::from(path))
}

/// Returns the last part of each key, ascending.
fn names<'a>(keys: impl IntoIterator<Item = &'a Path>) -> Vec<String> {
    let mut names: Vec<String> =
        keys.into_iter().filter_map(|key| Some(key.filename()?.to_owned())).collect();
    names.sort();
    names
}

/// Returns the error for an invalid address. It shows only the scheme, since the rest may hold a credential.
fn address_error(address: &str, source: io::Error) -> StoreError {
    StoreError::Io {
        path: address.split_inclusive("://").next().unwrap_or_default().to_owned(),
        source,
    }
}

/// Fails unless `address` is a valid address of an object store.
pub(crate) fn check_address(address: &str) -> Result<()> {
    Address::parse(address).map(drop).map_err(|cause| address_error(address, cause))
}

/// Deletes objects in the largest batches that the store accepts. A missing object is not an error.
async fn delete_each(
    objects: &dyn ObjectStore,
    keys: BoxStream<'static, object_store::Result<Path>>,
) -> object_store::Result<()> {
    let mut outcomes = objects.delete_stream(keys);
    while let Some(outcome) = outcomes.next().await {
        match outcome {
            Err(error) if !is_missing(&error) => return Err(error),
            _ => {}
        }
    }
    Ok(())
}

impl CloudStore {
    /// Creates a client without making a request. `open_other` serves [`Store::open_other`].
    pub(crate) fn new(address: &str, options: &Options, open_other: Opener) -> Result<Self> {
        let parsed = Address::parse(address).map_err(|cause| address_error(address, cause))?;
        let environment = parsed.provider.environment();
        let secrets = Secrets::new(options, &environment);
        let objects = parsed.connect(options, &environment).map_err(|cause| {
            address_error(address, io::Error::new(cause.kind(), secrets.scrub(&cause.to_string())))
        })?;
        Ok(Self(Arc::new(Client {
            address: address.trim_end_matches('/').to_owned(),
            provider: parsed.provider,
            options: options.clone(),
            open_other,
            objects,
            secrets,
            probed: OnceCell::new(),
        })))
    }

    /// Makes a request about `path`, which is a file or a folder.
    fn request<T, F>(
        &self,
        path: &str,
        on_cancel: OnCancel,
        request: impl FnOnce(Arc<dyn ObjectStore>, Path) -> F,
    ) -> Result<T>
    where
        T: Send + 'static,
        F: Future<Output = object_store::Result<T>> + Send + 'static,
    {
        let outcome = self.0.wait(path, on_cancel, request(self.0.objects.clone(), key(path)?))?;
        outcome.map_err(|error| match is_missing(&error) {
            true => StoreError::NotFound { path: path.to_owned() },
            false => self.0.failure(path, &error),
        })
    }

    fn list_one_level(&self, folder: &str) -> Result<ListResult> {
        self.request(folder, OnCancel::AfterGrace, |objects, key| async move {
            objects.list_with_delimiter(Some(&key)).await
        })
    }

    /// Checks before the first write that the store supports put-if-absent. Concurrent writers share one probe.
    fn check_writable(&self, path: &str, on_cancel: OnCancel) -> Result<()> {
        if self.0.probed.initialized() {
            return Ok(());
        }
        let client = self.0.clone();
        self.0.wait(path, on_cancel, async move {
            client.probed.get_or_try_init(|| client.probe()).await.copied()
        })?
    }
}

impl Store for CloudStore {
    fn identity(&self, folder: &str) -> Result<Option<String>> {
        Ok(Some(format!("{}/{folder}", self.0.address.replacen("s3a://", "s3://", 1))))
    }

    fn is_remote(&self) -> bool {
        true
    }

    fn open_other(&self, location: &str) -> Result<Arc<dyn Store>> {
        match Address::parse(location).is_ok_and(|other| other.provider == self.0.provider) {
            true => (self.0.open_other)(location, &self.0.options),
            false => (self.0.open_other)(location, &Options::new()),
        }
    }

    fn read(&self, path: &str) -> Result<Bytes> {
        self.request(path, OnCancel::AfterGrace, |objects, key| async move {
            objects.get(&key).await?.bytes().await
        })
    }

    fn read_range(&self, path: &str, Range { start, end }: Range<u64>) -> Result<Bytes> {
        if start >= end {
            return Ok(Bytes::new());
        }
        let read = self.request(path, OnCancel::AtOnce, |objects, key| async move {
            objects.get_range(&key, start..end).await
        });
        let is_truncated = match &read {
            Ok(bytes) => (bytes.len() as u64) < end - start,
            // Stores differ in how they answer a range that starts past the end.
            Err(StoreError::Io { source, .. }) => {
                matches!(source.kind(), ErrorKind::UnexpectedEof | ErrorKind::InvalidData)
                    && self.size(path).is_ok_and(|size| size < end)
            }
            Err(_) => false,
        };
        if is_truncated { Err(StoreError::Truncated { path: path.to_owned() }) } else { read }
    }

    fn size(&self, path: &str) -> Result<u64> {
        self.request(path, OnCancel::AfterGrace, |objects, key| async move {
            Ok(objects.head(&key).await?.size)
        })
    }

    fn create(&self, path: &str) -> Result<Box<dyn Upload>> {
        self.check_writable(path, OnCancel::AtOnce)?;
        Ok(Box::new(CloudUpload::new(self.0.clone(), path)?))
    }

    /// Does nothing, because an object is durable as soon as it can be read.
    fn sync(&self, _paths: &[String]) -> Result<()> {
        Ok(())
    }

    fn put_if_absent(&self, path: &str, data: &[u8], _after: &[String]) -> Result<()> {
        check_path(path)?;
        self.check_writable(path, OnCancel::AfterGrace).map_err(StoreError::not_written)?;
        if OnCancel::AfterGrace.is_due() {
            return Err(StoreError::Cancelled.not_written());
        }
        let client = self.0.clone();
        let name = path.to_owned();
        let data = Bytes::copy_from_slice(data);
        self.0.wait(path, OnCancel::AfterGrace, async move {
            let attempts = Arc::new(Attempts::default());
            match client.create(&name, data, &attempts).await {
                Ok(true) => Ok(()),
                Ok(false) => Err(StoreError::AlreadyExists { path: name }),
                Err(error) if attempts.stored_nothing() => Err(error.not_written()),
                Err(error) => Err(error),
            }
        })?
    }

    fn list(&self, folder: &str) -> Result<Vec<String>> {
        let listed = self.list_one_level(folder)?;
        // Some tools mark a folder with an empty object, which is listed under the folder's own name.
        Ok(names(
            listed
                .objects
                .iter()
                .map(|object| &object.location)
                .filter(|key| key.as_ref() != folder),
        ))
    }

    fn list_after(&self, folder: &str, after: &str, limit: usize) -> Result<Vec<String>> {
        let after = after.to_owned();
        self.request(folder, OnCancel::AfterGrace, |objects, key| async move {
            listing::names_after(&objects, &key, &after, limit).await
        })
    }

    fn folders(&self, folder: &str) -> Result<Vec<String>> {
        Ok(names(&self.list_one_level(folder)?.common_prefixes))
    }

    fn inventory(&self, folder: &str) -> Result<Vec<Listed>> {
        let prefix = if folder.is_empty() { None } else { Some(key(folder)?) };
        let objects = self.0.objects.clone();
        let request = async move { listing::inventory(&objects, prefix.as_ref()).await };
        self.0
            .wait(folder, OnCancel::AfterGrace, request)?
            .map_err(|error| self.0.failure(folder, &error))
    }

    fn delete(&self, path: &str) -> Result<()> {
        self.delete_all(&[path.to_owned()])
    }

    fn delete_all(&self, paths: &[String]) -> Result<()> {
        let keys = paths.iter().map(|path| key(path)).collect::<Result<Vec<Path>>>()?;
        let Some(first) = paths.first() else { return Ok(()) };
        self.request(first, OnCancel::AfterGrace, |objects, _| async move {
            delete_each(&objects, stream::iter(keys).map(Ok).boxed()).await
        })
    }

    fn delete_folder(&self, folder: &str) -> Result<()> {
        self.request(folder, OnCancel::AfterGrace, |objects, key| async move {
            let all = objects.list(Some(&key)).map_ok(|object| object.location).boxed();
            delete_each(&objects, all).await
        })
    }
}

impl fmt::Debug for CloudStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "CloudStore({})", self.0.address)
    }
}
