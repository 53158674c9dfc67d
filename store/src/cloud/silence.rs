//! Timing out on silence. A limit on a whole request would fail every large transfer on a slow link.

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

/// The most bytes that the operating system takes for one socket before it has sent them.
const SOCKET_BUFFER_BYTES: usize = 4 << 20;

/// While a body is being sent, TCP notices silence and breaks the connection. Where TCP does not, the
/// request fails once it has sent fewer bytes than this for each period of the timeout.
const LEAST_PROGRESS_BYTES: usize = 128 << 10;

/// Sends requests, and fails those on which nothing moves for too long.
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
        let (response, silence) = (self.client.execute(request), self.silence(sent, length));
        match future::select(std::pin::pin!(response), std::pin::pin!(silence)).await {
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

    /// Ends when a request with a body of `length` bytes has waited too long for its response.
    async fn silence(&self, sent: oneshot::Receiver<()>, length: usize) {
        let (start, share) =
            (Instant::now(), Share::new(&self.buffered, length.min(SOCKET_BUFFER_BYTES)));
        let periods = (length / LEAST_PROGRESS_BYTES + 1).try_into().unwrap_or(u32::MAX);
        if timeout(self.limit.saturating_mul(periods), sent).await.is_err() {
            return;
        }
        // Bytes leave the buffers unseen, on a link that all uploads share. So the wait for the response
        // grows with the time that sending took, and by one period for each full buffer.
        let (sending, waiting) = (start.elapsed(), Instant::now());
        sleep(self.limit).await;
        let allowed = || {
            self.limit.mul_f64(1.0 + share.total() as f64 / SOCKET_BUFFER_BYTES as f64) + sending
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

/// A part of a sum, until it is dropped.
struct Share<'a>(&'a AtomicUsize, usize);

impl<'a> Share<'a> {
    fn new(sum: &'a AtomicUsize, part: usize) -> Self {
        sum.fetch_add(part, Ordering::Relaxed);
        Self(sum, part)
    }

    fn total(&self) -> usize {
        self.0.load(Ordering::Relaxed)
    }
}

impl Drop for Share<'_> {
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
    // Other bodies are short, and have no Content-Length header to go with a payload.
    if request.body().as_bytes().is_none() {
        let (open, mut chunks) = (Arc::new(open), Vec::new());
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
