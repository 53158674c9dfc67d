//! A small file goes up in one request, and a large one in parts, several at a time.

use std::sync::Arc;

use object_store::buffered::BufWriter;
use tokio::io::AsyncWriteExt;

use super::runtime::{handle, wait};
use super::{Client, key};
use crate::{Result, Upload};

const PART_BYTES: usize = 8 << 20;
const PARTS_AT_ONCE: usize = 3;

/// So much is gathered before the store's threads are woken.
const STEP_BYTES: usize = 1 << 20;

pub(super) struct CloudUpload {
    client: Arc<Client>,
    path: String,
    gathered: Vec<u8>,
    /// It is gone after a failure.
    writer: Option<BufWriter>,
}

impl CloudUpload {
    pub(super) fn new(client: Arc<Client>, path: &str) -> Result<Self> {
        let writer = BufWriter::with_capacity(client.objects.clone(), key(path)?, PART_BYTES)
            .with_max_concurrency(PARTS_AT_ONCE);
        Ok(Self { client, path: path.to_owned(), gathered: Vec::new(), writer: Some(writer) })
    }

    fn send(&mut self, is_last: bool) -> Result<()> {
        let (writer, data) = (self.writer.take(), std::mem::take(&mut self.gathered));
        let failed = |source| object_store::Error::Generic { store: "upload", source };
        let sent = wait(async move {
            let mut writer = writer.ok_or_else(|| failed("an earlier part failed".into()))?;
            if let Err(error) = writer.put(data.into()).await {
                return writer.abort().await.and(Err(error));
            }
            match is_last {
                true => {
                    writer.shutdown().await.map(|()| None).map_err(|cause| failed(cause.into()))
                }
                false => Ok(Some(writer)),
            }
        });
        self.writer = sent.map_err(|error| self.client.error(&self.path, error))?;
        Ok(())
    }
}

impl Upload for CloudUpload {
    fn write(&mut self, data: &[u8]) -> Result<()> {
        self.gathered.extend_from_slice(data);
        if self.gathered.len() < STEP_BYTES { Ok(()) } else { self.send(false) }
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        self.send(true)
    }
}

/// Parts that are never joined would be kept, and paid for, unseen.
impl Drop for CloudUpload {
    fn drop(&mut self) {
        if let (Some(mut writer), Ok(runtime)) = (self.writer.take(), handle()) {
            runtime.spawn(async move { writer.abort().await });
        }
    }
}
