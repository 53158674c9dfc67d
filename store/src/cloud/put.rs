//! Put-if-absent on an object store, and the probe that checks whether a store supports it.

use std::io;
use std::sync::Arc;

use object_store::{Error, ObjectStoreExt, PutMode, PutOptions, RetryConfig};

use super::transport::Attempts;
use super::{Client, key};
use crate::{Bytes, Result, StoreError};

/// The name of the probe's empty object. Once the object exists, the store must refuse another put of it.
const PROBE: &str = "put-if-absent";

/// The factor by which the pause grows after each conflict.
const PAUSE_GROWTH: f64 = 1.3;

impl Client {
    /// Creates an object, and returns false if one of that name exists.
    ///
    /// S3 and GCS answer 409 when a concurrent request interfered and nothing was stored, which `object_store` reports
    /// as "already exists". Such a put is retried, with the same retry limit as a 503.
    pub(super) async fn create(
        &self,
        path: &str,
        data: Bytes,
        attempts: &Arc<Attempts>,
    ) -> Result<bool> {
        let key = key(path)?;
        let mut options = PutOptions::from(PutMode::Create);
        options.extensions.insert(attempts.clone());
        let RetryConfig { backoff, max_retries: mut retries_left, .. } = RetryConfig::default();
        let mut pause = backoff.init_backoff;
        let failure = loop {
            let conflict =
                match self.objects.put_opts(&key, data.clone().into(), options.clone()).await {
                    Ok(_) => return Ok(true),
                    Err(conflict @ Error::AlreadyExists { .. }) => conflict,
                    Err(other) => break other,
                };
            if attempts.last_status() != 409
                || conflict.to_string().contains("BlobAlreadyExists")
                || self.objects.head(&key).await.is_ok()
            {
                return Ok(false);
            }
            if retries_left == 0 {
                break conflict;
            }
            tokio::time::sleep(pause.mul_f64(1.0 + fastrand::f64())).await;
            (retries_left, pause) = (retries_left - 1, pause.mul_f64(PAUSE_GROWTH));
        };
        Err(self.failure(path, &failure))
    }

    /// Fails if the store lets a put-if-absent replace an object. Two writers could then commit the same version, and
    /// one write would be lost. The probe takes one request, unless the database is new or the request is throttled.
    pub(super) async fn probe(&self) -> Result<()> {
        let attempts = Arc::new(Attempts::failing_when_throttled());
        let is_refused = match self.is_second_put_refused(PROBE, &attempts).await {
            // GCS allows one write a second to each name, and many processes may start at once. Use a new name.
            Err(_) if attempts.is_throttled() => {
                // The name includes the process id, because a forked process repeats its parent's random numbers.
                let path = format!("{}-{:016x}.{PROBE}", std::process::id(), fastrand::u64(..));
                let is_refused = self.is_second_put_refused(&path, &Arc::default()).await;
                // If the delete fails, only an empty object is left behind.
                let _ = self.objects.delete(&key(&path)?).await;
                is_refused?
            }
            is_refused => is_refused?,
        };
        is_refused.then_some(()).ok_or_else(|| StoreError::Io {
            path: self.address.clone(),
            source: io::Error::new(
                io::ErrorKind::Unsupported,
                "this store ignores put-if-absent (If-None-Match), so it can be read but not safely written",
            ),
        })
    }

    async fn is_second_put_refused(&self, path: &str, attempts: &Arc<Attempts>) -> Result<bool> {
        Ok(!self.create(path, Bytes::new(), attempts).await?
            || !self.create(path, Bytes::new(), attempts).await?)
    }
}
