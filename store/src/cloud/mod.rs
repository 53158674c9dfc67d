//! S3, Google Cloud Storage and Azure Blob Storage.

mod connect;
mod runtime;
mod upload;

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{fmt, io};

use futures::{StreamExt, TryStreamExt};
use object_store::path::Path;
use object_store::{Error as CloudError, ObjectStore, ObjectStoreExt, PutMode};

use self::connect::Secrets;
use self::runtime::wait;
use self::upload::CloudUpload;
use crate::location::Options;
use crate::{Bytes, Result, Store, StoreError, Upload, path};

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
        match error {
            // To take a missing bucket for an empty database would hide a typing mistake.
            CloudError::NotFound { .. } if !error.to_string().contains("NoSuchBucket") => {
                StoreError::NotFound { path: path.to_owned() }
            }
            CloudError::AlreadyExists { .. } | CloudError::Precondition { .. } => {
                StoreError::AlreadyExists { path: path.to_owned() }
            }
            other => self.failure(path, &other.to_string()),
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
        self.request(path, |objects, key| async move {
            objects.put_opts(&key, data.into(), PutMode::Create.into()).await.map(drop)
        })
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
        let offset = key(&format!("{folder}/{after}"))?;
        let listed: Vec<_> = self.request(folder, |objects, key| async move {
            objects.list_with_offset(Some(&key), &offset).take(most).try_collect().await
        })?;
        Ok(listed
            .iter()
            .filter_map(|object: &object_store::ObjectMeta| {
                Some(object.location.filename()?.to_owned())
            })
            .collect())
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
            objects.delete_stream(all).try_for_each(async |_| Ok(())).await
        })
    }
}

impl fmt::Debug for CloudStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "CloudStore({})", self.0.address)
    }
}
