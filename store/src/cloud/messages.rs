//! Builds the error message for a failed request. It shows the store's status, code and message, and never a
//! credential.

use std::error::Error as _;
use std::io::{self, ErrorKind};

use object_store::Error;
use object_store::client::{HttpError, HttpErrorKind, HttpRequest};
use percent_encoding::percent_decode_str;

use crate::options::{Options, is_secret};

const HIDDEN: &str = "<hidden>";

/// The text that `object_store` puts before the status of a failed response.
const BEFORE_STATUS: &str = "non-2xx status code: ";

/// The text that `object_store` puts before an error body that came with status 200.
const BEFORE_BODY: &str = "returned error response: ";

/// Credentials, which must not appear in any message.
pub(super) struct Secrets(Vec<String>);

impl Secrets {
    /// The credentials in `options` and in the environment.
    pub(super) fn new(options: &Options, environment: &Options) -> Self {
        let secrets =
            options.iter().chain(environment).filter(|(name, value)| is_secret(name, value));
        Self::of(secrets.map(|(_, value)| value.clone()))
    }

    /// The credentials that a request carries.
    pub(super) fn of_request(request: &HttpRequest) -> Self {
        let headers = request.headers().iter();
        let headers =
            headers.filter_map(|(name, value)| Some((name.as_str(), value.to_str().ok()?)));
        // An authorization starts with its scheme, and may list several values.
        let words = headers
            .filter(|(name, value)| *name == "authorization" || is_secret(name, value))
            .flat_map(|(_, value)| value.split([' ', ',']));
        let signatures = request
            .uri()
            .query()
            .into_iter()
            .flat_map(|query| query.split('&'))
            .filter_map(|pair| pair.strip_prefix("sig="));
        let decoded = signatures
            .clone()
            .map(|value| percent_decode_str(value).decode_utf8_lossy().into_owned());
        Self::of(words.chain(signatures).map(str::to_owned).chain(decoded))
    }

    fn of(values: impl Iterator<Item = String>) -> Self {
        let mut values: Vec<String> = values.filter(|value| !value.is_empty()).collect();
        // Longest first, so that replacing a short secret cannot leave parts of a longer one that contains it.
        values.sort_by_key(|value| std::cmp::Reverse(value.len()));
        Self(values)
    }

    /// Removes the secrets from `message`, because a server's reply may quote a key. Also removes the query of each
    /// URL, which may be a signature.
    pub(super) fn scrub(&self, message: &str) -> String {
        let words = message.split(' ').map(|word| match word.split_once('?') {
            Some((address, _)) if address.contains("://") => address,
            _ => word,
        });
        self.0.iter().fold(words.collect::<Vec<&str>>().join(" "), |message, secret| {
            message.replace(secret, HIDDEN)
        })
    }
}

/// Extracts the code and the message from the body of an error response. The rest of the body is dropped, because it
/// may echo the request with its tokens.
pub(super) fn summary(body: &str) -> String {
    let element = |name: &str| {
        let (text, _) =
            body.split_once(&format!("<{name}>"))?.1.split_once(&format!("</{name}>"))?;
        // Azure adds lines with the request's id and time.
        text.trim().lines().next().map(str::to_owned)
    };
    let parts: Vec<String> = ["Code", "Message"].into_iter().filter_map(element).collect();
    if !parts.is_empty() {
        return parts.join(": ");
    }
    // Services that hand out tokens answer in JSON.
    let json: serde_json::Value = serde_json::from_str(body).unwrap_or_default();
    let fields = ["/error", "/error/message", "/error_description"].into_iter();
    fields.filter_map(|field| json.pointer(field)?.as_str()).collect::<Vec<&str>>().join(": ")
}

/// Whether the error means that the object is missing. A missing bucket does not count: treating it as an empty
/// database would hide a typing mistake.
pub(super) fn is_missing(error: &Error) -> bool {
    let is_mentioned = |code: &&str| error.to_string().contains(code);
    matches!(error, Error::NotFound { .. })
        && !["NoSuchBucket", "ContainerNotFound"].iter().any(is_mentioned)
}

/// Converts the error of a failed request, and sets an `ErrorKind` for the causes that callers distinguish.
pub(super) fn describe(error: &Error, secrets: &Secrets) -> io::Error {
    let text = error.to_string();
    let causes = std::iter::successors(error.source(), |&cause| cause.source());
    let (kind, message) = if let Some((_, response)) = text.split_once(BEFORE_STATUS) {
        let kind = match response.get(..3) {
            Some("401" | "403") => ErrorKind::PermissionDenied,
            Some("416") => ErrorKind::UnexpectedEof,
            Some("507") => ErrorKind::StorageFull,
            _ => ErrorKind::Other,
        };
        (kind, response.trim_end_matches([':', ' ']).to_owned())
    } else if let Some((_, body)) = text.split_once(BEFORE_BODY) {
        (ErrorKind::Other, summary(body))
    } else if let Some(http) = causes.clone().find_map(|cause| cause.downcast_ref::<HttpError>()) {
        let deepest = causes.last().map(ToString::to_string).unwrap_or_default();
        match http.kind() {
            HttpErrorKind::Timeout => (ErrorKind::TimedOut, deepest),
            // Keep the full text. It names the address that was tried, which may be a credential provider's.
            _ => (ErrorKind::Other, format!("{text}: {deepest}")),
        }
    } else {
        (ErrorKind::InvalidData, text)
    };
    io::Error::new(kind, secrets.scrub(&message))
}
