//! A small file goes up in one request, and a large one in parts, several at a time.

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

const PARTS_AT_ONCE: usize = 3;

/// S3 and GCS take no more parts than this.
const MOST_PARTS: usize = 10_000;

/// A part is gathered in blocks of this size, so that a small file takes little memory.
const BLOCK_BYTES: usize = 64 << 10;

/// How long a failed write waits for the abort of its upload, which then goes on in the background.
const ABORT_WAIT: Duration = Duration::from_secs(5);

/// The size of the part with this number, counted from 0. The first 5,000 parts have 8 MiB, since some stores
/// want equal parts. After those, the size doubles every 1,000 parts, which allows for files of 523 GiB.
fn part_bytes(number: usize) -> usize {
    (8 << 20) << (number / 1000).saturating_sub(4)
}

/// The size of a file with the most parts.
fn most_bytes() -> u64 {
    (0..MOST_PARTS).map(|number| part_bytes(number) as u64).sum()
}

pub(super) struct CloudUpload {
    client: Arc<Client>,
    path: String,
    key: Path,
    /// The switches that its creator watched. Another thread may finish or drop the upload.
    cancellations: Vec<Cancellation>,
    next_part: PutPayloadMut,
    parts: usize,
    bytes: u64,
    multipart: Arc<Mutex<Multipart>>,
    /// Whether the store may hold parts that are not joined yet.
    needs_abort: bool,
    has_failed: bool,
}

/// An upload in parts, once it has begun, and the parts that are on their way.
#[derive(Default)]
struct Multipart {
    upload: Option<Box<dyn MultipartUpload>>,
    sending: JoinSet<object_store::Result<()>>,
}

impl Multipart {
    /// Waits until at most `most` parts are on their way.
    async fn drain(&mut self, most: usize) -> object_store::Result<()> {
        while self.sending.len() > most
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
            let (objects, key, multipart) =
                (self.client.objects.clone(), self.key.clone(), self.multipart.clone());
            self.needs_abort = true;
            // Without the response, the upload could not be aborted.
            self.run(OnCancel::Linger, async move {
                multipart.lock().await.upload = Some(objects.put_multipart(&key).await?);
                Ok(())
            })?;
        }
        let (part, multipart) = (self.take_part(), self.multipart.clone());
        self.parts += 1;
        self.run(OnCancel::Stop, async move {
            let mut multipart = multipart.lock().await;
            multipart.drain(PARTS_AT_ONCE - 1).await?;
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
            if self.parts == MOST_PARTS {
                self.has_failed = true;
                let cause = format!(
                    "a file in an object store can have at most {} GiB",
                    most_bytes() >> 30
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
        let (objects, key, bytes) = (self.client.objects.clone(), self.key.clone(), self.bytes);
        if self.parts == 0 {
            let whole = self.take_part();
            return self
                .run(OnCancel::Stop, async move { objects.put(&key, whole).await.map(drop) });
        }
        if !self.next_part.is_empty() {
            self.send_part()?;
        }
        let multipart = self.multipart.clone();
        self.run(OnCancel::Stop, async move {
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

/// Parts that are never joined would be kept, and paid for, unseen. The process may be about to exit, so
/// this waits for the abort. Whether the abort works changes nothing about the error that led here.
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
        let _ = watching(&self.cancellations, || wait(OnCancel::Linger, abort));
    }
}
