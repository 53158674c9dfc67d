//! Put-if-absent on an object store.

use std::time::Duration;

use object_store::path::Path;
use object_store::{Error, ObjectStore, ObjectStoreExt, PutMode, Result, RetryConfig};

use crate::Bytes;

/// Creates an object, and returns false if one of that name exists.
///
/// S3 and GCS answer 409 when a concurrent request got in the way and nothing was stored, which
/// `object_store` reports as "already exists". Such a put is repeated as often as one that got a 503.
pub(super) async fn create(objects: &dyn ObjectStore, key: &Path, data: Bytes) -> Result<bool> {
    let RetryConfig { backoff, mut max_retries, .. } = RetryConfig::default();
    let mut pause: Duration = backoff.init_backoff;
    loop {
        let conflict =
            match objects.put_opts(key, data.clone().into(), PutMode::Create.into()).await {
                Ok(_) => return Ok(true),
                Err(Error::AlreadyExists { source, .. }) => source,
                Err(other) => return Err(other),
            };
        let reply = conflict.to_string();
        let proofs = ["412 Precondition Failed", "304 Not Modified", "BlobAlreadyExists"];
        if proofs.iter().any(|proof| reply.contains(proof)) || objects.head(key).await.is_ok() {
            return Ok(false);
        }
        if max_retries == 0 {
            return Err(Error::Generic { store: "put", source: conflict });
        }
        tokio::time::sleep(pause.mul_f64(1.0 + fastrand::f64())).await;
        (max_retries, pause) = (max_retries - 1, pause.mul_f64(1.3));
    }
}
