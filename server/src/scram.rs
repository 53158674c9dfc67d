//! The server's side of SCRAM-SHA-256 (RFC 5802 and RFC 7677), without channel binding.

use std::fmt;
use std::num::NonZeroU32;

use aws_lc_rs::{constant_time, digest, hmac, pbkdf2, rand};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use fragmenta_postgres::error::{Failure, Result};

pub(crate) const MECHANISM: &str = "SCRAM-SHA-256";

/// As in PostgreSQL.
const ITERATIONS: NonZeroU32 = NonZeroU32::new(4096).unwrap();

type Key = [u8; 32];

pub(crate) fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    rand::fill(&mut bytes).expect("the system has a source of random numbers");
    bytes
}

fn sign(key: &[u8], text: &[u8]) -> Key {
    let signature = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), text);
    std::array::from_fn(|at| signature.as_ref()[at])
}

fn hash(bytes: &[u8]) -> Key {
    let digest = digest::digest(&digest::SHA256, bytes);
    std::array::from_fn(|at| digest.as_ref()[at])
}

/// What the server keeps of a password. It is not enough to log in with.
#[derive(Clone)]
pub(crate) struct Verifier {
    iterations: NonZeroU32,
    salt: Vec<u8>,
    stored_key: Key,
    server_key: Key,
}

impl Verifier {
    pub(crate) fn new(password: &str) -> Self {
        let salt = random::<16>().to_vec();
        // Clients use a password as it is if it cannot be normalized.
        let password = stringprep::saslprep(password).unwrap_or(password.into());
        let mut salted = Key::default();
        pbkdf2::derive(
            pbkdf2::PBKDF2_HMAC_SHA256,
            ITERATIONS,
            &salt,
            password.as_bytes(),
            &mut salted,
        );
        let (stored_key, server_key) =
            (hash(&sign(&salted, b"Client Key")), sign(&salted, b"Server Key"));
        Self { iterations: ITERATIONS, salt, stored_key, server_key }
    }

    /// Returns a verifier that no password matches. Its salt is the same for each attempt at `user`, so a client cannot
    /// tell that there is no such user.
    pub(crate) fn decoy(user: &str, secret: &[u8]) -> Self {
        let salt = sign(secret, user.as_bytes())[..16].to_vec();
        Self { iterations: ITERATIONS, salt, stored_key: random(), server_key: random() }
    }

    /// Parses the form that PostgreSQL stores, and that `Display` writes.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let [MECHANISM, iterations, salt, stored_key, server_key] =
            Vec::from_iter(text.split(['$', ':']))[..]
        else {
            return None;
        };
        let key = |text: &str| STANDARD.decode(text).ok()?.try_into().ok();
        let (iterations, salt) = (iterations.parse().ok()?, STANDARD.decode(salt).ok()?);
        Some(Self { iterations, salt, stored_key: key(stored_key)?, server_key: key(server_key)? })
    }
}

impl fmt::Display for Verifier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [salt, stored, server] = [&self.salt[..], &self.stored_key, &self.server_key]
            .map(|bytes| STANDARD.encode(bytes));
        write!(f, "{MECHANISM}${}:{salt}${stored}:{server}", self.iterations)
    }
}

/// A login between its two steps.
pub(crate) struct Exchange {
    verifier: Verifier,
    client_first: String,
    /// The server's answer to the first message.
    pub(crate) challenge: String,
    /// What the client's last message must have before its proof.
    expected: String,
}

fn malformed() -> Failure {
    Failure::protocol("a SCRAM message is malformed")
}

impl Exchange {
    pub(crate) fn start(verifier: Verifier, first: &[u8]) -> Result<Self> {
        let server_nonce = STANDARD.encode(random::<18>());
        let first = str::from_utf8(first).map_err(|_| malformed())?;
        let Some((header @ ("n,," | "y,,"), bare)) = first.split_at_checked(3) else {
            return Err(malformed());
        };
        let nonce =
            bare.strip_prefix("n=").and_then(|rest| rest.split(',').nth(1)?.strip_prefix("r="));
        let nonce = format!("{}{server_nonce}", nonce.ok_or_else(malformed)?);
        Ok(Self {
            client_first: bare.to_owned(),
            challenge: format!(
                "r={nonce},s={},i={}",
                STANDARD.encode(&verifier.salt),
                verifier.iterations
            ),
            expected: format!("c={},r={nonce}", STANDARD.encode(header)),
            verifier,
        })
    }

    /// Returns the server's last message, or `None` if the client has not proved that it knows the password.
    pub(crate) fn finish(self, last: &[u8]) -> Option<String> {
        let proof = last.strip_prefix(self.expected.as_bytes())?.strip_prefix(b",p=")?;
        let proof: Key = STANDARD.decode(proof).ok()?.try_into().ok()?;
        let transcript = [self.client_first, self.challenge, self.expected].join(",");
        let signature = sign(&self.verifier.stored_key, transcript.as_bytes());
        let client_key: Key = std::array::from_fn(|at| proof[at] ^ signature[at]);
        constant_time::verify_slices_are_equal(&hash(&client_key), &self.verifier.stored_key)
            .ok()?;
        Some(format!(
            "v={}",
            STANDARD.encode(sign(&self.verifier.server_key, transcript.as_bytes()))
        ))
    }
}
