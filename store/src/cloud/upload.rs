//! Uploads to an object store. A small file takes one request. A large file is a multipart upload, which sends several
//! parts concurrently.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use object_store::path::Path;
use object_store::{MultipartUpload, ObjectStoreExt, PutPayload, PutPayloadMut};
use tokio::sync::Mutex;
use tokio::task::JoinSet;

use super::runtime::{OnCancel, handle, wait};
use super::{Client, key};
use crate::cancel::{Cancellation, watched, watching};
use crate::{Result, Upload};

const MAX_PARTS_IN_FLIGHT: usize = 3;

/// The maximum number of parts that S3 and GCS accept in one upload.
const MAX_PARTS: usize = 10_000;

/// A part is buffered in blocks of this size, so that a small file takes little memory.
const BLOCK_BYTES: usize = 64 << 10;

/// How long a failed write waits for its upload to be aborted. After that, the abort continues in the background.
const ABORT_WAIT: Duration = Duration::from_secs(5);

/// Returns the size of the part with this number, counted from 0. The first 5,000 parts have 8 MiB, since some stores
/// require parts of equal size. The size then doubles every 1,000 parts, which allows files of 523 GiB.
fn part_bytes(number: usize) -> usize {
    (8 << 20) << (number / 1000).saturating_sub(4)
}

/// Returns the maximum size of a file.
fn max_file_bytes() -> u64 {
    (0..MAX_PARTS).map(|number| part_bytes(number) as u64).sum()
}

pub(super) struct CloudUpload {
    client: Arc<Client>,
    path: String,
    key: Path,
    /// The tokens that the creating thread watched. They are kept because another thread may finish or drop the upload.
    cancellations: Vec<Cancellation>,
    next_part: PutPayloadMut,
    parts: usize,
    bytes: u64,
    multipart: Arc<Mutex<Multipart>>,
    /// Whether the store may hold parts of an upload that was not completed.
    needs_abort: bool,
    has_failed: bool,
}

/// A multipart upload, once it has started, and its parts in flight.
#[derive(Default)]
struct Multipart {
    upload: Option<Box<dyn MultipartUpload>>,
    sending: JoinSet<object_store::Result<()>>,
}

impl Multipart {
    /// Waits until at most `limit` parts are in flight.
    async fn drain(&mut self, limit: usize) -> object_store::Result<()> {
        while self.sending.len() > limit
            && let Some(sent) = self.sending.join_next().await
        {
            sent??;
        }
        Ok(())
    }
}

impl CloudUpload {
    pub(super) fn new(client: Arc<Client>, path: &str) -> Result<Self> {
        Ok(Self {
            client,
            path: path.to_owned(),
            key: key(path)?,
            cancellations: watched(),
            next_part: PutPayloadMut::new().with_block_size(BLOCK_BYTES),
            parts: 0,
            bytes: 0,
            multipart: Arc::default(),
            needs_abort: false,
            has_failed: false,
        })
    }

    fn run(
        &mut self,
        on_cancel: OnCancel,
        request: impl Future<Output = object_store::Result<()>> + Send + 'static,
    ) -> Result<()> {
        if self.has_failed {
            return Err(self
                .client
                .io_error(&self.path, io::Error::other("an earlier part failed")));
        }
        let outcome =
            watching(&self.cancellations, || self.client.wait(&self.path, on_cancel, request));
        let outcome =
            outcome.and_then(|sent| sent.map_err(|error| self.client.failure(&self.path, &error)));
        self.has_failed = outcome.is_err();
        outcome
    }

    fn take_part(&mut self) -> PutPayload {
        std::mem::replace(&mut self.next_part, PutPayloadMut::new().with_block_size(BLOCK_BYTES))
            .freeze()
    }

    fn send_part(&mut self) -> Result<()> {
        if self.parts == 0 {
            let objects = self.client.objects.clone();
            let key = self.key.clone();
            let multipart = self.multipart.clone();
            self.needs_abort = true;
            // This request may outlast a cancellation, because its response is needed to abort the upload.
            self.run(OnCancel::AfterGrace, async move {
                multipart.lock().await.upload = Some(objects.put_multipart(&key).await?);
                Ok(())
            })?;
        }
        let part = self.take_part();
        let multipart = self.multipart.clone();
        self.parts += 1;
        self.run(OnCancel::AtOnce, async move {
            let mut multipart = multipart.lock().await;
            multipart.drain(MAX_PARTS_IN_FLIGHT - 1).await?;
            if let Some(request) = multipart.upload.as_mut().map(|upload| upload.put_part(part)) {
                multipart.sending.spawn(request);
            }
            Ok(())
        })
    }
}

impl Upload for CloudUpload {
    fn write(&mut self, mut data: &[u8]) -> Result<()> {
        self.bytes += data.len() as u64;
        while !data.is_empty() {
            if self.parts == MAX_PARTS {
                self.has_failed = true;
                let cause = format!(
                    "a file in an object store can have at most {} GiB",
                    max_file_bytes() >> 30
                );
                return Err(self
                    .client
                    .io_error(&self.path, io::Error::new(io::ErrorKind::FileTooLarge, cause)));
            }
            let room = part_bytes(self.parts) - self.next_part.content_length();
            let (now, later) = data.split_at(room.min(data.len()));
            self.next_part.extend_from_slice(now);
            if now.len() == room {
                self.send_part()?;
            }
            data = later;
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        let objects = self.client.objects.clone();
        let key = self.key.clone();
        let bytes = self.bytes;
        if self.parts == 0 {
            let whole = self.take_part();
            return self
                .run(OnCancel::AtOnce, async move { objects.put(&key, whole).await.map(drop) });
        }
        if !self.next_part.is_empty() {
            self.send_part()?;
        }
        let multipart = self.multipart.clone();
        self.run(OnCancel::AtOnce, async move {
            let mut multipart = multipart.lock().await;
            multipart.drain(0).await?;
            let Some(upload) = &mut multipart.upload else { return Ok(()) };
            let Err(error) = upload.complete().await else { return Ok(()) };
            // When the response to a completion is lost, the repeated request finds no such upload.
            let is_gone = error.to_string().contains("NoSuchUpload");
            match is_gone && objects.head(&key).await.is_ok_and(|object| object.size == bytes) {
                true => Ok(()),
                false => Err(error),
            }
        })?;
        self.needs_abort = false;
        Ok(())
    }
}

/// Aborts an incomplete upload, whose parts the store would otherwise keep invisibly and bill for. It waits for the
/// abort, because the process may be about to exit. A failed abort is ignored, so the caller sees the original error.
impl Drop for CloudUpload {
    fn drop(&mut self) {
        let (true, Ok(runtime)) = (self.needs_abort, handle()) else { return };
        let multipart = self.multipart.clone();
        let abort = runtime.spawn(async move {
            let mut multipart = multipart.lock().await;
            multipart.sending.shutdown().await;
            multipart.upload.as_mut()?.abort().await.ok()
        });
        let abort = async { tokio::time::timeout(ABORT_WAIT, abort).await };
        let _ = watching(&self.cancellations, || wait(OnCancel::AfterGrace, abort));
    }
}
