//! The HTTP layer below `object_store`. It sees each attempt at a request, including the retries that `object_store`
//! makes on its own.

use std::sync::Arc;
use std::sync::atomic::{AtomicU16, AtomicUsize, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
    ReqwestConnector,
};
use object_store::{ClientConfigKey, ClientOptions};

use super::idle_timeout::Watchdog;
use super::messages::{Secrets, summary};

/// The maximum timeout, which stands for no timeout. Arithmetic on a longer one could overflow.
const NO_TIMEOUT: Duration = Duration::from_secs(365 * 24 * 3600);

/// Creates HTTP clients that treat the options `timeout` and `read_timeout` as an idle timeout.
#[derive(Debug)]
pub(super) struct Connector;

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        let keys = [ClientConfigKey::ReadTimeout, ClientConfigKey::Timeout];
        let text = keys.iter().find_map(|key| options.get_config_value(key));
        let limit = text.map_or(Ok(NO_TIMEOUT), |text| {
            humantime::parse_duration(&text).ok().filter(|limit| !limit.is_zero()).ok_or_else(
                || {
                    let source =
                        format!("the timeout must be a duration such as 30s, not '{text}'").into();
                    object_store::Error::Generic { store: "option", source }
                },
            )
        })?;
        let untimed = options.clone().with_timeout_disabled().with_read_timeout_disabled();
        let client = ReqwestConnector::default().connect(&untimed)?;
        Ok(HttpClient::new(Transport(Watchdog::new(client, limit.min(NO_TIMEOUT)))))
    }
}

/// Records the outcomes of the attempts at one put. It is attached to the request as an extension.
#[derive(Debug, Default)]
pub(super) struct Attempts {
    /// Whether a throttled request fails at once. By default `object_store` retries it.
    fails_when_throttled: bool,
    /// The number of attempts that may have stored the object, or may still do so.
    in_doubt: AtomicUsize,
    last_status: AtomicU16,
}

impl Attempts {
    pub(super) fn failing_when_throttled() -> Self {
        Self { fails_when_throttled: true, ..Self::default() }
    }

    /// Whether every attempt was refused or never reached the store.
    pub(super) fn stored_nothing(&self) -> bool {
        self.in_doubt.load(Ordering::SeqCst) == 0
    }

    /// The HTTP status of the last response, or 0.
    pub(super) fn last_status(&self) -> u16 {
        self.last_status.load(Ordering::SeqCst)
    }

    pub(super) fn is_throttled(&self) -> bool {
        matches!(self.last_status(), 429 | 503)
    }

    async fn record(
        &self,
        attempt: impl Future<Output = Result<HttpResponse, HttpError>>,
    ) -> Result<HttpResponse, HttpError> {
        self.in_doubt.fetch_add(1, Ordering::SeqCst);
        let outcome = attempt.await;
        let status = outcome.as_ref().map_or(0, |response| response.status().as_u16());
        self.last_status.store(status, Ordering::SeqCst);
        let is_unsent = outcome.as_ref().is_err_and(|error| error.kind() == HttpErrorKind::Connect);
        // A gateway may answer 408 or 5xx for a request that the store behind it still carries out.
        if is_unsent || (matches!(status, 300..500) && status != 408) {
            self.in_doubt.fetch_sub(1, Ordering::SeqCst);
        }
        if self.fails_when_throttled && self.is_throttled() {
            return Err(HttpError::new_boxed(HttpErrorKind::Unknown, "too many requests".into()));
        }
        outcome
    }
}

#[derive(Debug)]
struct Transport(Watchdog);

#[async_trait]
impl HttpService for Transport {
    /// Reduces the body of an error response to its code and message, and removes credentials from it. That must happen
    /// here, because credentials that came from the machine's identity provider are visible only in the request.
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let secrets = Secrets::of_request(&request);
        let response = match request.extensions().get::<Arc<Attempts>>().cloned() {
            Some(attempts) => attempts.record(self.0.send(request)).await?,
            None => self.0.send(request).await?,
        };
        if response.status().is_success() {
            return Ok(response);
        }
        let (head, body) = response.into_parts();
        let summary = summary(&String::from_utf8_lossy(&body.bytes().await?));
        Ok(HttpResponse::from_parts(head, secrets.scrub(&summary).into()))
    }
}
