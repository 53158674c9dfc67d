//! S3, Google Cloud Storage and Azure Blob Storage.

mod connect;
mod listing;
mod put;
mod runtime;
mod upload;

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{fmt, io};

use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use object_store::path::Path;
use object_store::{Error as CloudError, ObjectStore, ObjectStoreExt};

use self::connect::Secrets;
use self::runtime::wait;
use self::upload::CloudUpload;
use crate::location::Options;
use crate::{Bytes, Listed, Result, Store, StoreError, Upload, path};

/// An empty file that is put twice, to see the second put refused.
const PROBE: &str = "put-if-absent";

/// Some objects below one prefix of a bucket.
pub(crate) struct CloudStore(Arc<Client>);

struct Client {
    address: String,
    objects: Arc<dyn ObjectStore>,
    secrets: Secrets,
    is_probed: AtomicBool,
}

impl Client {
    fn error(&self, path: &str, error: CloudError) -> StoreError {
        match is_missing(&error) {
            true => StoreError::NotFound { path: path.to_owned() },
            false => self.failure(path, &error.to_string()),
        }
    }

    fn failure(&self, path: &str, cause: &str) -> StoreError {
        StoreError::Io {
            path: format!("{}/{path}", self.address),
            source: io::Error::other(self.secrets.scrub(cause)),
        }
    }
}

fn key(path: &str) -> Result<Path> {
    path::check(path).map(|()| Path::from(path))
}

/// Deletes objects in the largest batches that the store takes. A missing object is no error.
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

/// Whether the object is missing. To take a missing bucket for an empty database would hide a typing mistake.
fn is_missing(error: &CloudError) -> bool {
    matches!(error, CloudError::NotFound { .. }) && !error.to_string().contains("NoSuchBucket")
}

impl CloudStore {
    pub(crate) fn new(address: &str, options: &Options) -> Result<Self> {
        let (secrets, scheme) =
            (Secrets::new(options), address.split_inclusive("://").next().unwrap_or_default());
        let objects = connect::client(address, options).map_err(|cause| StoreError::Io {
            path: scheme.to_owned(),
            source: io::Error::new(cause.kind(), secrets.scrub(&cause.to_string())),
        })?;
        let address = address.trim_end_matches('/').to_owned();
        Ok(Self(Arc::new(Client { address, objects, secrets, is_probed: AtomicBool::new(false) })))
    }

    fn request<T, F>(
        &self,
        path: &str,
        request: impl FnOnce(Arc<dyn ObjectStore>, Path) -> F,
    ) -> Result<T>
    where
        T: Send + 'static,
        F: Future<Output = object_store::Result<T>> + Send + 'static,
    {
        wait(request(self.0.objects.clone(), key(path)?)).map_err(|error| self.0.error(path, error))
    }

    fn put_new(&self, path: &str, data: &[u8]) -> Result<()> {
        let data = Bytes::copy_from_slice(data);
        let is_created = self
            .request(path, |objects, key| async move { put::create(&objects, &key, data).await })?;
        if is_created { Ok(()) } else { Err(StoreError::AlreadyExists { path: path.to_owned() }) }
    }

    /// Where a put can replace a file, two writers would both commit one version, and one's write would be lost.
    fn check_writable(&self) -> Result<()> {
        if self.0.is_probed.load(Ordering::Relaxed) {
            return Ok(());
        }
        match self.put_new(PROBE, &[]).and_then(|()| self.put_new(PROBE, &[])) {
            Err(StoreError::AlreadyExists { .. }) => {
                self.0.is_probed.store(true, Ordering::Relaxed);
                Ok(())
            }
            Err(other) => Err(other),
            Ok(()) => Err(self.0.failure(PROBE, "this store ignores put-if-absent (If-None-Match), so it can be read but not safely written")),
        }
    }
}

impl Store for CloudStore {
    fn identity(&self, folder: &str) -> Result<Option<String>> {
        Ok(Some(format!("{}/{folder}", self.0.address.replacen("s3a://", "s3://", 1))))
    }

    fn is_remote(&self) -> bool {
        true
    }

    fn read(&self, path: &str) -> Result<Bytes> {
        self.request(path, |objects, key| async move { objects.get(&key).await?.bytes().await })
    }

    fn read_range(&self, path: &str, range: Range<u64>) -> Result<Bytes> {
        let (Range { start, end }, truncated) =
            (range, || StoreError::Truncated { path: path.to_owned() });
        let read = match start < end {
            true => self.request(path, |objects, key| async move {
                objects.get_range(&key, start..end).await
            }),
            false => Ok(Bytes::new()),
        };
        match read {
            Ok(bytes) if (bytes.len() as u64) < end.saturating_sub(start) => Err(truncated()),
            Err(StoreError::Io { .. }) if self.size(path).is_ok_and(|size| size < end) => {
                Err(truncated())
            }
            read => read,
        }
    }

    fn size(&self, path: &str) -> Result<u64> {
        self.request(path, |objects, key| async move { Ok(objects.head(&key).await?.size) })
    }

    fn create(&self, path: &str) -> Result<Box<dyn Upload>> {
        self.check_writable()?;
        Ok(Box::new(CloudUpload::new(self.0.clone(), path)?))
    }

    /// An object is durable once it can be read.
    fn sync(&self, _paths: &[String]) -> Result<()> {
        Ok(())
    }

    fn put_if_absent(&self, path: &str, data: &[u8], _after: &[String]) -> Result<()> {
        self.check_writable().map_err(StoreError::not_written)?;
        self.put_new(path, data)
    }

    fn list(&self, folder: &str) -> Result<Vec<String>> {
        let listed = self.request(folder, |objects, key| async move {
            objects.list_with_delimiter(Some(&key)).await
        })?;
        let mut names: Vec<String> = listed
            .objects
            .iter()
            .filter_map(|object| Some(object.location.filename()?.to_owned()))
            .collect();
        names.sort();
        Ok(names)
    }

    fn list_after(&self, folder: &str, after: &str, most: usize) -> Result<Vec<String>> {
        let after = after.to_owned();
        self.request(folder, |objects, key| async move {
            listing::names_after(&objects, &key, &after, most).await
        })
    }

    fn inventory(&self, folder: &str) -> Result<Vec<Listed>> {
        let prefix = if folder.is_empty() { None } else { Some(key(folder)?) };
        let objects = self.0.objects.clone();
        wait(async move { listing::inventory(&objects, prefix.as_ref()).await })
            .map_err(|error| self.0.error(folder, error))
    }

    fn delete_all(&self, paths: &[String]) -> Result<()> {
        let keys = paths.iter().map(|path| key(path)).collect::<Result<Vec<Path>>>()?;
        let Some(first) = paths.first() else { return Ok(()) };
        self.request(first, |objects, _| async move {
            delete_each(&objects, stream::iter(keys).map(Ok).boxed()).await
        })
    }

    fn delete(&self, path: &str) -> Result<()> {
        match self.request(path, |objects, key| async move { objects.delete(&key).await }) {
            Err(StoreError::NotFound { .. }) => Ok(()),
            deleted => deleted,
        }
    }

    fn delete_folder(&self, folder: &str) -> Result<()> {
        self.request(folder, |objects, key| async move {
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
