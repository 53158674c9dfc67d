//! An idle timeout, which fails a request when no data moves. A limit on the whole request would fail every large
//! transfer on a slow link.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures::channel::oneshot;
use futures::future::{self, Either};
use http_body::{Body, Frame, SizeHint};
use object_store::PutPayload;
use object_store::client::{
    HttpClient, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpResponseBody,
};
use tokio::time::{Instant, Sleep, sleep, timeout};

use crate::Bytes;

/// The maximum number of unsent bytes that the operating system buffers for one socket.
const SOCKET_BUFFER_BYTES: usize = 4 << 20;

/// The minimum number of bytes that an upload must send, on average, in each timeout period. TCP usually detects a dead
/// peer during an upload, and this bound covers the cases where it does not.
const MIN_PROGRESS_BYTES: usize = 128 << 10;

/// Sends requests, and fails a request that is idle for longer than `limit`.
#[derive(Debug)]
pub(super) struct Watchdog {
    client: HttpClient,
    limit: Duration,
    /// The bytes of unanswered requests that may still be in the buffers of sockets.
    buffered: AtomicUsize,
}

impl Watchdog {
    pub(super) fn new(client: HttpClient, limit: Duration) -> Self {
        Self { client, limit, buffered: AtomicUsize::new(0) }
    }

    pub(super) async fn send(&self, mut request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let length = request.body().content_length();
        let sent = track_body(&mut request).await?;
        let response = self.client.execute(request);
        let expired = self.expired(sent, length);
        match future::select(std::pin::pin!(response), std::pin::pin!(expired)).await {
            Either::Left((response, _)) => Ok(response?.map(|body| {
                HttpResponseBody::new(TimedBody {
                    body,
                    limit: self.limit,
                    timer: Box::pin(sleep(self.limit)),
                })
            })),
            Either::Right(_) => Err(timed_out(self.limit)),
        }
    }

    /// Completes when a request with a body of `length` bytes has waited too long for its response.
    async fn expired(&self, sent: oneshot::Receiver<()>, length: usize) {
        let start = Instant::now();
        let contribution = Contribution::new(&self.buffered, length.min(SOCKET_BUFFER_BYTES));
        let periods = (length / MIN_PROGRESS_BYTES + 1).try_into().unwrap_or(u32::MAX);
        if timeout(self.limit.saturating_mul(periods), sent).await.is_err() {
            return;
        }
        // The body is now in the socket's buffer. We cannot observe that buffer draining, and all uploads share the
        // link. So the wait for the response is extended by the time that sending took, and by one timeout period for
        // each full buffer of pending uploads.
        let sending = start.elapsed();
        let waiting = Instant::now();
        sleep(self.limit).await;
        let allowed = || {
            self.limit.mul_f64(1.0 + contribution.total() as f64 / SOCKET_BUFFER_BYTES as f64)
                + sending
        };
        while length > 0 && waiting.elapsed() < allowed() {
            sleep(self.limit / 16).await;
        }
    }
}

fn timed_out(limit: Duration) -> HttpError {
    let cause = format!("the store was silent for {}", humantime::format_duration(limit));
    HttpError::new_boxed(HttpErrorKind::Timeout, cause.into())
}

/// Adds an amount to a shared counter, and subtracts it again when dropped.
struct Contribution<'a>(&'a AtomicUsize, usize);

impl<'a> Contribution<'a> {
    fn new(sum: &'a AtomicUsize, part: usize) -> Self {
        sum.fetch_add(part, Ordering::Relaxed);
        Self(sum, part)
    }

    fn total(&self) -> usize {
        self.0.load(Ordering::Relaxed)
    }
}

impl Drop for Contribution<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(self.1, Ordering::Relaxed);
    }
}

/// Returns a channel that closes when the HTTP client drops the request's payload, which it does once it has
/// written the payload to the socket. The client reports progress in no other way.
async fn track_body(request: &mut HttpRequest) -> Result<oneshot::Receiver<()>, HttpError> {
    struct Chunk {
        bytes: Bytes,
        _open: Arc<oneshot::Sender<()>>,
    }
    impl AsRef<[u8]> for Chunk {
        fn as_ref(&self) -> &[u8] {
            &self.bytes
        }
    }

    let (open, closed) = oneshot::channel();
    // Only a body that is a payload is tracked. The other bodies are short, and lack the Content-Length header that a
    // payload needs.
    if request.body().as_bytes().is_none() {
        let open = Arc::new(open);
        let mut chunks = Vec::new();
        while let Some(frame) =
            future::poll_fn(|cx| Pin::new(request.body_mut()).poll_frame(cx)).await
        {
            let chunk = frame?.into_data().map(|bytes| Chunk { bytes, _open: open.clone() });
            chunks.extend(chunk.map(Bytes::from_owner));
        }
        *request.body_mut() = PutPayload::from_iter(chunks).into();
    }
    Ok(closed)
}

/// The body of a response, which fails when no byte arrives within the limit.
struct TimedBody {
    body: HttpResponseBody,
    limit: Duration,
    timer: Pin<Box<Sleep>>,
}

impl Body for TimedBody {
    type Data = Bytes;
    type Error = HttpError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, HttpError>>> {
        let limit = self.limit;
        if let Poll::Ready(frame) = Pin::new(&mut self.body).poll_frame(cx) {
            self.timer.set(sleep(limit));
            return Poll::Ready(frame);
        }
        ready!(self.timer.as_mut().poll(cx));
        Poll::Ready(Some(Err(timed_out(limit))))
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
